"""Flat values as Python holds them, for the interpreter and native code alike.

A scalar is a NumPy scalar, a Python number or a `str`; a tensor is an `ndarray`, of objects when
its elements are strings or enums.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from esque.ir.values import Enum, Type, element_of

Value: TypeAlias = Any


class EnumValue:
    """A variant's number and its contents: the sizes that it binds, then its fields' leaves.

    Values may nest a million deep, so nothing here recurses.
    """

    __slots__ = ("contents", "tag")

    def __init__(self, tag: int, contents: Iterable[Value] = ()) -> None:
        self.tag = tag
        self.contents = tuple(contents)

    def __repr__(self) -> str:
        shown = ("..." if _children(item) else repr(item) for item in self.contents)
        return f"EnumValue({self.tag}, [{', '.join(shown)}])"

    def __reduce__(self) -> tuple[Any, ...]:
        nodes = nodes_in([self])
        numbers = {node: _Link(k) for k, node in enumerate(nodes)}
        rows = [(n.tag, [_replace(v, EnumValue, numbers.get) for v in n.contents]) for n in nodes]
        return _rebuild, (rows,)


def dtype_of(type: Type) -> np.dtype[Any]:
    element = element_of(type)
    if isinstance(element, Enum) or element.kind == "string":
        return np.dtype(object)
    if element.kind == "bool":
        return np.dtype(bool)
    if not element.bits:
        raise TypeError(f"the type parameter {element} has no values")
    letter = {"signed": "i", "unsigned": "u", "float": "f"}[element.kind]
    return np.dtype(f"{letter}{element.bits // 8}")


def nodes_in(values: Iterable[Value]) -> list[EnumValue]:
    """Each enum value inside `values` once, after those that it holds."""
    ordered: list[EnumValue] = []
    seen: set[EnumValue] = set()
    pending = [(node, False) for value in values for node in _children(value)][::-1]
    while pending:
        node, is_finished = pending.pop()
        if is_finished:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            pending += [(kid, False) for item in node.contents for kid in _children(item)][::-1]
    return ordered


def flatten(values: Iterable[Value]) -> list[Value]:
    """The scalars and tensors in `values`, in order, with each enum as its tag and contents."""
    flat = []
    pending = list(values)[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, EnumValue):
            flat.append(value.tag)
            pending += value.contents[::-1]
        elif _holds_objects(value):
            pending += list(value.flat)[::-1]
        else:
            flat.append(value)
    return flat


class _Link(int):
    """An enum value's place in a pickled list of them."""


def _rebuild(rows: list[tuple[int, list[Value]]]) -> EnumValue:
    nodes: list[EnumValue] = []
    for tag, contents in rows:
        nodes.append(EnumValue(tag, [_replace(v, _Link, nodes.__getitem__) for v in contents]))
    return nodes[-1]


def _replace(value: Value, kind: type, change: Callable[[Any], Value]) -> Value:
    if _holds_objects(value):
        items = (_replace(item, kind, change) for item in value.flat)
        return np.fromiter(items, object, value.size).reshape(value.shape)
    return change(value) if isinstance(value, kind) else value


def _holds_objects(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _children(value: Value) -> list[EnumValue]:
    items = value.flat if _holds_objects(value) else [value]
    return [item for item in items if isinstance(item, EnumValue)]

"""Flat values seen as one vector of all their floats, and each float's name: `net.w[0, 1]`.

In the path of a leaf, `:` stands for an axis of a tensor of structs: `net.layers[:].w`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from esque.api.arrays import Array
from esque.api.instance import at_any_depth
from esque.ir.data import EnumValue, Value, flatten
from esque.ir.layout import Layout, Records, Tuple, fields, leaves
from esque.ir.nodes import Function
from esque.ir.values import Enum, Type, element_of

_LONGEST_PATH = 200


def is_float(value: Value) -> bool:
    return isinstance(value, float) or (hasattr(value, "dtype") and value.dtype.kind == "f")


def ravel(values: Sequence[Value]) -> Array:
    return np.concatenate([np.zeros(0), *(np.ravel(v) for v in flatten(values) if is_float(v))])


def unravel(vector: Array, like: Sequence[Value]) -> list[Value]:
    """`like`, with its floats taken from `vector`."""
    return at_any_depth(_unravel, vector, like)


def _unravel(vector: Array, like: Sequence[Value]) -> list[Value]:
    taken = 0

    def fill(value: Value) -> Value:
        nonlocal taken
        if isinstance(value, EnumValue):
            return EnumValue(value.tag, [fill(item) for item in value.contents])
        if isinstance(value, np.ndarray) and value.dtype == object:
            items = [fill(item) for item in value.flat]
            return np.fromiter(items, object, value.size).reshape(value.shape)
        if not is_float(value):
            return value
        taken += np.size(value)
        return vector[taken - np.size(value) : taken].reshape(np.shape(value))[()]

    return [fill(value) for value in like]


class Leaf(NamedTuple):
    path: str
    type: Type


def leaves_of(name: str, layout: Layout) -> list[Leaf]:
    return list(map(Leaf, _paths(name, layout), leaves(layout)))


def _paths(name: str, layout: Layout) -> list[str]:
    if isinstance(layout, Records):
        name += f"[{', '.join(':' * len(layout.shape))}]"
    if (parts := fields(layout)) is None:
        return [name]
    return [path for field, part in parts for path in _paths(f"{name}.{field}", part)]


def parameter_leaves(function: Function, last: Sequence[tuple[str, Layout]] = ()) -> list[Leaf]:
    """Named by `last` or by the signature, and any that come before those by their variables."""
    declared = last or (function.signature.params if function.signature else ())
    named = [leaf for name, layout in declared for leaf in leaves_of(name, layout)]
    others = function.params[: len(function.params) - len(named)]
    return [Leaf(param.name or "x", param.type) for param in others] + named


def result_leaves(function: Function, layout: Layout | None = None) -> list[Leaf]:
    types = function.result_types
    layout = layout or (function.signature.result if function.signature else None)
    return leaves_of("result", layout or (types[0] if len(types) == 1 else Tuple(types)))


def named_parts(named: Sequence[Leaf], values: Sequence[Value]) -> Iterator[tuple[str, Value]]:
    """The scalars and tensors in order, those in trees with paths such as `t.Node.1.Leaf.0`."""
    pending = list(zip(named, values))[::-1]
    while pending:
        (path, type), value = pending.pop()
        if len(path) > _LONGEST_PATH:
            path = f"{path[: _LONGEST_PATH // 4]}...{path[-_LONGEST_PATH // 4 :]}"
        element = element_of(type)
        if not isinstance(element, Enum):
            yield path, value
        elif isinstance(value, EnumValue):
            variant = element.definition.variants[value.tag]
            inner = leaves_of(f"{path}.{variant.name}", Tuple(variant.fields))
            pending += list(zip(inner, value.contents[len(variant.sizes) :]))[::-1]
        else:
            indices = list(np.ndindex(value.shape))[::-1]
            pending += [(Leaf(_indexed(path, at), element), value[at]) for at in indices]


def element_name(named: Sequence[Leaf], values: Sequence[Value], position: int) -> str:
    """The name of one element of `ravel(values)`."""
    for path, value in named_parts(named, values):
        if is_float(value):
            if position < np.size(value):
                return _indexed(path, np.unravel_index(position, np.shape(value)))
            position -= np.size(value)
    raise IndexError(position)


def _indexed(path: str, index: Sequence[int | np.intp]) -> str:
    outer = path.count(":")
    inner = [int(k) for k in index[outer:]]
    return path.replace(":", "{}").format(*index) + f"{inner or ''}"

"""Flat values seen as one vector of all their floats, those in trees included."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from esque.api.arrays import Array
from esque.api.instance import at_any_depth
from esque.ceir.data import EnumValue, Value, flatten
from esque.ceir.values import Enum, Type, const, element_of
from esque.scalars import I64


def _is_float(value: Value) -> bool:
    return isinstance(value, float) or getattr(value, "dtype", None) == np.float64


def ravel(values: Sequence[Value]) -> Array:
    return np.concatenate([np.zeros(0), *(np.ravel(v) for v in flatten(values) if _is_float(v))])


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
            return np.fromiter([fill(v) for v in value.flat], object, value.size).reshape(
                value.shape
            )
        if not _is_float(value):
            return value
        taken += np.size(value)
        return vector[taken - np.size(value) : taken].reshape(np.shape(value))[()]

    return [fill(value) for value in like]


def parts(name: str, type: Type, value: Value) -> Iterator[tuple[str, Any]]:
    """The scalars and tensors in a value, in order, each with a path such as `t.Node.1.Leaf.0`."""
    element = element_of(type)
    if not isinstance(element, Enum):
        yield name, value
    elif isinstance(value, EnumValue):
        variant = element.definition.variants[value.tag]
        own = len(variant.sizes)
        types = variant.leaf_types(element, [const(n, I64) for n in value.contents[:own]])
        for k, (leaf, item) in enumerate(zip(types, value.contents[own:])):
            yield from parts(f"{name}.{variant.name}.{k}", leaf, item)
    else:
        for index in np.ndindex(value.shape):
            yield from parts(f"{name}{list(index)}", element, value[index])


def element_name(named: Sequence[tuple[str, Any]], position: int) -> str:
    """The name of one element of the vector, such as `w[2, 0]`."""
    for name, value in named:
        if _is_float(value):
            if position < np.size(value):
                index = [int(k) for k in np.unravel_index(position, np.shape(value))]
                return f"{name}{index or ''}"
            position -= np.size(value)
    raise IndexError(position)

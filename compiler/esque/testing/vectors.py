"""Flat values seen as one vector of all their floats, those in trees included."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from esque.api.arrays import Array
from esque.api.instance import at_any_depth
from esque.ir.data import EnumValue, Value, flatten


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
            return np.fromiter([fill(v) for v in value.flat], object, value.size).reshape(
                value.shape
            )
        if not is_float(value):
            return value
        taken += np.size(value)
        return vector[taken - np.size(value) : taken].reshape(np.shape(value))[()]

    return [fill(value) for value in like]

"""The rules by which a Python value becomes an array of one element type."""

from __future__ import annotations

import sys
import warnings
from collections import UserList, deque
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from esque.base.scalars import BOOL, F32, F64, I64, SCALARS, STRING, Scalar
from esque.ir.data import dtype_of

Array: TypeAlias = NDArray[Any]

_MOST_AXES = 64  # of a NumPy array
_PLAIN = {int, float, bool, str, np.ndarray, *np.sctypeDict.values()}


class OverflowWarning(RuntimeWarning):
    """A finite argument is too large for its float type, and has become an infinity."""


def scalar_of(dtype: np.dtype[Any]) -> Scalar:
    """The element type that holds a dtype's values best."""
    if dtype.kind in "iu":
        return SCALARS[f"{dtype.kind}{8 * dtype.itemsize}"]
    if dtype.kind == "f":
        return F32 if dtype.itemsize <= 4 else F64
    return {"b": BOOL, "U": STRING}.get(dtype.kind, I64)


def view(value: object, label: str) -> Array:
    """Any array-like value as an array, without a copy where it has memory to share."""
    if type(value) is np.ndarray:
        return value
    value = _as_stored(value, label)
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError) as error:
            raise TypeError(f"`{label}` cannot be read as an array on the CPU: {error}") from None
    try:
        return np.asarray(memoryview(value) if isinstance(value, bytes) else value)
    except ValueError:
        raise ValueError(f"`{label}` is ragged: its rows differ in length") from None
    except RuntimeError as error:  # from an item of a list, such as another library's tensor
        raise TypeError(f"`{label}` cannot be read as an array: {error}") from None


def _as_stored(value: Any, label: str, depth: int = 0) -> Any:
    """NumPy and DLPack read an array's memory, and miss a mask or a sign that is kept beside it."""
    if isinstance(value, list | tuple | deque | UserList):
        if depth == _MOST_AXES:
            raise ValueError(f"`{label}` is nested more than {depth} deep, which no tensor is")
        is_plain = _PLAIN.issuperset(map(type, value))
        return value if is_plain else [_as_stored(item, label, depth + 1) for item in value]
    if hasattr(value, "__array__") and not hasattr(value, "__dlpack__"):
        value = np.asanyarray(value)
    if hasattr(value, "get_mask") or (hasattr(value, "mask") and np.ma.is_masked(value)):
        raise ValueError(f"`{label}` has masked elements: fill them first")
    return value.resolve_conj().resolve_neg() if hasattr(value, "resolve_neg") else value


def convert(value: object, scalar: Scalar, label: str) -> Array:
    """A dense, aligned array of `scalar`s. One that already is that comes back as it is."""
    array, dtype = view(value, label), dtype_of(scalar)
    if scalar == STRING:
        if not all(isinstance(item, str) for item in np.asarray(value, object).flat):
            raise _wrong_type(value, array, scalar, label)
        return np.asarray(value, object, order="C")
    if array.dtype == dtype or not array.size:
        dense = array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype
        return array if dense else array.astype(dtype, order="C")
    # NumPy turns a list with very large integers into floats or objects.
    if array.dtype.kind == "O" or (scalar.is_integer and array.dtype.kind == "f"):
        exact = np.asarray(value, object) if isinstance(value, list | tuple) else array
        allowed = int | np.integer if scalar.is_integer else int | float | np.integer | np.floating
        if scalar == BOOL or not all(isinstance(item, allowed) for item in exact.flat):
            raise _wrong_type(value, array, scalar, label)
        array = exact
    elif not np.can_cast(array.dtype, np.int64 if scalar.is_integer else dtype, "same_kind"):
        raise _wrong_type(value, array, scalar, label)
    if scalar.is_integer:
        for extreme in (int(array.min()), int(array.max())):
            if extreme not in scalar.range:
                raise ValueError(f"`{label}` holds {extreme}, which does not fit in {scalar}")
    try:
        with np.errstate(over="ignore"):
            converted = array.astype(dtype, order="C")
    except OverflowError:
        raise ValueError(f"`{label}` holds an integer too large for {scalar}") from None
    if scalar.is_float and (is_infinite := np.isinf(converted)).any():
        for value in array[is_infinite & (array != converted)][:1]:
            message = f"`{label}` holds {value!s}, which is too large for {scalar}"
            warnings.warn(message, OverflowWarning, stacklevel=_caller_level())
    return converted


def _caller_level() -> int:
    """The `stacklevel` of the first function outside esque."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("esque."):
        level, frame = level + 1, frame.f_back
    return level


def _wrong_type(value: object, array: Array, scalar: Scalar, label: str) -> TypeError:
    found = f"{array.dtype.name} values"
    if not array.ndim:
        found = f"a value of type {type(value).__name__}"
    elif array.dtype.kind in "OUS":
        odd = next((item for item in array.flat if not isinstance(item, int | float)), None)
        found = f"{type(odd).__name__.rstrip('_')} values"
    return TypeError(f"`{label}` takes {scalar} values, but got {found}")

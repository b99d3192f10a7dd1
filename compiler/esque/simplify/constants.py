"""Primitives on constants. Only those whose result is the same on every machine are folded."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from esque.base.primitives import COMPARISONS
from esque.base.scalars import BOOL, Scalar
from esque.ir.values import Const, const

_EXACT: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg", "abs")},
    "not": operator.not_,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
}


def fold_primitive(name: str, args: Sequence[Const]) -> Const | None:
    type = args[-1].type
    values: list[Any] = [arg.value for arg in args]
    if type.bits == 0:  # a type parameter: only what is exact in every type can be folded
        exact = name in ("neg", "add", "sub", "mul") and all(x in range(-8, 9) for x in values)
        return const(_EXACT[name](*values), type) if exact else None
    if name in _EXACT:
        return const(_EXACT[name](*values), BOOL if name in COMPARISONS else type)
    if type.is_float:
        return const(values[0] / values[1], type) if name == "div" and values[1] else None
    if name in ("min", "max"):
        return const(min(values) if name == "min" else max(values), type)
    if name in ("div", "rem") and values[1]:
        a, b = values
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return const(quotient if name == "div" else a - quotient * b, type)
    return None


def fold_conversion(arg: Const, to: Scalar) -> Const | None:
    value = arg.value
    assert not isinstance(value, str)
    if not to.bits or not arg.type.bits:
        return None
    if arg.type.is_float and to.is_integer:
        return const(0 if math.isnan(value) else min(max(value, to.range[0]), to.range[-1]), to)
    # A larger integer would be rounded twice on its way to `f32`.
    return const(value, to) if arg.type.is_float or to.is_integer or abs(value) < 2**53 else None

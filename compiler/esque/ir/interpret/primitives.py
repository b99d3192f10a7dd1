"""The element-wise primitives and conversions, on NumPy scalars and arrays."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from esque import errors
from esque.base.scalars import Scalar
from esque.ir.data import Value, dtype_of

# B(2), B(4), ...: the coefficients of the asymptotic series for polygamma.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


class Fault(Exception):
    """A run-time error's message. The machine adds the place."""

    def __init__(self, wording: tuple[str, ...], *values: object) -> None:
        super().__init__(errors.worded(wording, *values))


def convert(x: Value, to: Scalar) -> Value:
    dtype = dtype_of(to)
    if x.dtype.kind != "f" or to.is_float:
        return x.astype(dtype)
    low, high = to.range.start, to.range.stop
    x = x.astype(np.float64)
    inside = np.where((x > low) & (x < high), x, 0).astype(dtype)
    return np.where(x <= low, dtype.type(low), np.where(x >= high, dtype.type(high - 1), inside))


def _remainder(a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        dividends, divisors = np.broadcast_arrays(a, b)
        if not divisors.all():
            raise Fault(errors.DIVISION_BY_ZERO, dividends[divisors == 0][0])
    return np.fmod(a, b)


def _divide(a: Value, b: Value) -> Value:
    return a / b if a.dtype.kind == "f" else (a - _remainder(a, b)) // b


def _shift(direction: np.ufunc) -> Callable[..., Value]:
    return lambda a, count: direction(a, count & a.dtype.type(8 * a.itemsize - 1))


def _in_f64(function: Callable[..., float]) -> Callable[..., Value]:
    """A function of Python numbers, element by element, rounded to its last operand's type."""
    lifted = np.vectorize(function, otypes=[np.float64])
    return lambda *args: lifted(*args).astype(args[-1].dtype)


def _ndtr(x: float) -> float:
    return math.erfc(-x / math.sqrt(2)) / 2


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # a pole, or past the largest float
        return math.inf


def _polygamma(order: int, at: float) -> float:
    n, x = int(order), np.float64(at)
    if n < 0 or np.isnan(x) or x == -math.inf:
        return math.nan
    if x <= 0 and x == np.floor(x):
        return math.inf if n % 2 else -math.inf if x == 0 else math.nan
    if x < 0:
        return (-1.0 if n % 2 else 1.0) * _polygamma(n, 1 - at) - _cotangent_derivative(n, at)
    # The series needs a large argument, so the first terms of the defining sum are taken apart.
    skipped = x + np.arange(max(0.0, 15 + min(n, 200) - x))
    x += len(skipped)
    # The factorial goes inside the powers as its root, or they might underflow without it.
    root = math.exp(math.lgamma(n + 1) / n) if n > 1 else 1.0
    power = (x / root) ** -float(n)
    total = np.sum((skipped / root) ** -float(n) / skipped) + power / x / 2
    total += power / n if n else -np.log(x)
    term = power * (n + 1) / 2 / x / x
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        total += bernoulli * term
        term *= (2 * k + n) * (2 * k + n + 1) / ((2 * k + 1) * (2 * k + 2)) / x / x
    return float(total if n % 2 else -total)


def _cotangent_derivative(n: int, x: float) -> float:
    """Derivative `n` of `pi * cot(pi * x)`, which is a polynomial in the cotangent."""
    polynomial = np.polynomial.Polynomial([0, math.pi])
    for _ in range(min(n, 200)):  # by then it has overflowed
        polynomial = polynomial.deriv() * np.polynomial.Polynomial([-math.pi, 0, -math.pi])
    offset = x - round(x)
    return float(polynomial(0.0 if abs(offset) == 0.5 else 1 / np.tan(math.pi * offset)))


def _select(condition: Value, a: Value, b: Value) -> Value:
    return np.where(condition, *(np.array(x, object) if isinstance(x, str) else x for x in (a, b)))


_NAMED_ALIKE = "abs sign floor ceil sqrt exp expm1 log log1p sin cos tan tanh atan2 hypot"

EVALUATE: dict[str, Callable[..., Value]] = {
    **{name: getattr(np, name) for name in _NAMED_ALIKE.split()},
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": _remainder,
    "min": np.minimum,
    "max": np.maximum,
    "neg": np.negative,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": lambda a, b: np.asarray(a == b),
    "ne": lambda a, b: np.asarray(a != b),
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "shift_left": _shift(np.left_shift),
    "shift_right": _shift(np.right_shift),
    "not": np.logical_not,
    "select": _select,
    "round": np.rint,
    # NumPy takes a scalar exponent of 0.5 for a square root, which differs at -0 and -INF.
    "pow": lambda a, b: np.float_power(a, b).astype(a.dtype),
    "erf": _in_f64(math.erf),
    "ndtr": _in_f64(_ndtr),
    "lgamma": _in_f64(_lgamma),
    "polygamma": _in_f64(_polygamma),
    "mul_zero": lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "stop_gradient": lambda x: x,
}

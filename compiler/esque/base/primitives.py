"""The element-wise primitives: one row each, which every stage reads.

A row gives the checker its rule, the editor and the manual their words, and CEIR its operation.
Three things are code, and live with their stage under the same name: the value in
`ir/interpret/primitives.py`, the slopes in `autodiff/partials.py`, and the machine code in
`targets/cpu/mathlib/` or `targets/cpu/values/scalars.py`.
"""

# ruff: noqa: E501
from __future__ import annotations

from typing import Literal

from esque.base.scalars import BOOL, I32, Kind, Scalar

FLOAT: tuple[Kind, ...] = ("float",)
INTEGER: tuple[Kind, ...] = ("signed", "unsigned")
NUMBER = FLOAT + INTEGER
BITS: tuple[Kind, ...] = (*INTEGER, "bool")
ANY: tuple[Kind, ...] = (*NUMBER, "bool", "string")

# Rough costs, in additions.
SLOW, EXPENSIVE, VERY_EXPENSIVE = 4, 16, 48


class Primitive:
    def __init__(
        self,
        signature: str,
        takes: tuple[Kind, ...],
        doc: str = "",
        *,
        operator: str = "",
        cost: int = 1,
        slope: Literal["finite", "flat", "singular"] = "finite",
        first: Scalar | None = None,
    ) -> None:
        self.signature = signature
        self.name, _, parameters = signature.partition("(")
        self.arity = parameters.count(",") + 1
        self.takes = takes  # the operands hold one scalar type, of one of these kinds,
        self.first = first  # except for a first operand that always holds this
        self.doc = doc  # empty unless source calls it by this name
        self.operator = operator
        self.cost = cost
        self.is_flat = slope == "flat"  # its slope is 0 wherever it has one
        self.is_singular = slope == "singular"  # its slope can be infinite at a finite point
        self.is_transcendental = takes == FLOAT and cost >= EXPENSIVE


# In a signature, `T[..]` is a scalar or a tensor of any rank, and `D` is any Differentiable.
# fmt: off
_TABLE = (
    Primitive("exp(x: D) -> D", FLOAT, "The exponential, `e` to the power `x`.", cost=EXPENSIVE),
    Primitive("expm1(x: D) -> D", FLOAT, "`exp(x) - 1`, accurate near 0.", cost=EXPENSIVE),
    Primitive("log(x: D) -> D", FLOAT, "The natural logarithm.", cost=EXPENSIVE, slope="singular"),
    Primitive("log1p(x: D) -> D", FLOAT, "`log(1 + x)`, accurate near 0.", cost=EXPENSIVE, slope="singular"),
    Primitive("sqrt(x: D) -> D", FLOAT, "The square root.", cost=SLOW, slope="singular"),
    Primitive("pow(x: D, y: D) -> D", FLOAT, "`x` to the power `y`, for floats. The arguments broadcast.", cost=VERY_EXPENSIVE, slope="singular"),
    Primitive("sin(x: D) -> D", FLOAT, "The sine of an angle in radians.", cost=EXPENSIVE),
    Primitive("cos(x: D) -> D", FLOAT, "The cosine of an angle in radians.", cost=EXPENSIVE),
    Primitive("tan(x: D) -> D", FLOAT, "The tangent of an angle in radians.", cost=VERY_EXPENSIVE),
    Primitive("tanh(x: D) -> D", FLOAT, "The hyperbolic tangent.", cost=EXPENSIVE),
    Primitive("atan2(y: D, x: D) -> D", FLOAT, "The angle of the point `(x, y)`, from `-PI` to `PI`.", cost=VERY_EXPENSIVE, slope="singular"),
    Primitive("hypot(a: D, b: D) -> D", FLOAT, "`sqrt(a*a + b*b)`, without overflow or underflow. Its slopes at the origin are 0.", cost=VERY_EXPENSIVE, slope="singular"),
    Primitive("erf(x: D) -> D", FLOAT, "The error function.", cost=EXPENSIVE),
    Primitive("ndtr(x: D) -> D", FLOAT, "The standard normal distribution function, `(1 + erf(x / sqrt(2))) / 2`, accurate in its tail.", cost=EXPENSIVE),
    Primitive("lgamma(x: D) -> D", FLOAT, "The logarithm of the absolute value of the gamma function.", cost=VERY_EXPENSIVE),
    Primitive("polygamma(n: i32, x: D) -> D", FLOAT, "Derivative `n + 1` of `lgamma`, so `n = 0` is the digamma function.", cost=VERY_EXPENSIVE, first=I32),
    Primitive("abs(x: T[..]) -> T[..]", NUMBER, "The absolute value, of any number or Differentiable. Its slope at 0 is 0."),
    Primitive("sign(x: T[..]) -> T[..]", NUMBER, "-1, 0 or 1, for any number or Differentiable.", slope="flat"),
    Primitive("floor(x: D) -> D", FLOAT, "Rounds down.", slope="flat"),
    Primitive("ceil(x: D) -> D", FLOAT, "Rounds up.", slope="flat"),
    Primitive("round(x: D) -> D", FLOAT, "Rounds to the nearest whole number, and halves to the even one.", slope="flat"),
    Primitive("min(a: T[..], b: T[..]) -> T[..]", NUMBER, "The smaller one, or NaN if either is. `min/v` folds with it."),
    Primitive("max(a: T[..], b: T[..]) -> T[..]", NUMBER, "The larger one, or NaN if either is. `max/v` folds with it."),
    Primitive("add(a: T[..], b: T[..]) -> T[..]", NUMBER, "`a .+ b` as a function, for `add/v` and `scan(0, add, v)`.", operator="+"),
    Primitive("mul(a: T[..], b: T[..]) -> T[..]", NUMBER, "`a .* b` as a function, for `mul/v` and `scan(1, mul, v)`.", operator="*"),
    Primitive("mul_zero(a: D, b: D) -> D", FLOAT, "`a .* b`, except that zero times anything, even NaN, is zero."),
    Primitive("select(c: bool[..], a: T[..], b: T[..]) -> T[..]", ANY, "`a` where `c` holds and `b` elsewhere.", first=BOOL),
    Primitive("bit_and(a: T[..], b: T[..]) -> T[..]", BITS, "Bitwise and of integers, or logical and of bools."),
    Primitive("bit_or(a: T[..], b: T[..]) -> T[..]", BITS, "Bitwise or of integers, or logical or of bools."),
    Primitive("bit_xor(a: T[..], b: T[..]) -> T[..]", BITS, "Bitwise exclusive or of integers or of bools."),
    Primitive("shift_left(a: T[..], bits: T[..]) -> T[..]", INTEGER, "Shifts an integer's bits to the left, by `bits` modulo its width."),
    Primitive("shift_right(a: T[..], bits: T[..]) -> T[..]", INTEGER, "Shifts likewise to the right; a signed integer keeps its sign."),

    # Integers wrap. Their `div` and `rem` truncate, and fail on zero.
    Primitive("sub(a, b)", NUMBER, operator="-"),
    Primitive("div(a, b)", NUMBER, operator="/", cost=SLOW, slope="singular"),
    Primitive("rem(a, b)", NUMBER, operator="%", cost=VERY_EXPENSIVE),
    Primitive("neg(x)", NUMBER, operator="-"),
    Primitive("not(x)", ("bool",), operator="!"),
    Primitive("lt(a, b)", NUMBER, operator="<"),
    Primitive("le(a, b)", NUMBER, operator="<="),
    Primitive("gt(a, b)", NUMBER, operator=">"),
    Primitive("ge(a, b)", NUMBER, operator=">="),
    Primitive("eq(a, b)", ANY, operator="=="),
    Primitive("ne(a, b)", ANY, operator="!="),
    Primitive("stop_gradient(x)", FLOAT, slope="flat"),  # one leaf of the builtin
)
# fmt: on

PRIMITIVES = {primitive.name: primitive for primitive in _TABLE}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")  # these give a bool
# The primitive that each binary operator stands for.
INFIX = {p.operator: p.name for p in _TABLE if p.operator and p.arity == 2}

"""What the functions share: the float formats, polynomials, and sums and products without error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from esque.targets.cpu.formula import Operand, Term
from esque.targets.cpu.mathlib.coefficients import TABLES


class Format(NamedTuple):
    float: str
    integer: str  # of the same width
    fraction_bits: int
    bias: int


SINGLE, DOUBLE = Format("float", "i32", 23, 127), Format("double", "i64", 52, 1023)


def format_of(x: Term) -> Format:
    return SINGLE if x.element in ("float", "i32") else DOUBLE


def bits_of(x: Term) -> Term:
    return x.cast("bitcast", format_of(x).integer)


def from_bits(bits: Term) -> Term:
    return bits.cast("bitcast", format_of(bits).float)


def power_of_two(n: Term) -> Term:
    """For an integer `n` in the range of normal exponents."""
    format = format_of(n)
    return from_bits((n + format.bias) << format.fraction_bits)


def nearest(x: Term, scale: float) -> tuple[Term, Term]:
    """The whole number nearest to a modest `x * scale`, as a float and as an integer."""
    # Adding this pushes the fraction out of the float, and leaves the integer in its low bits.
    shifter = x.like(1.5 * 2.0 ** format_of(x).fraction_bits)
    shifted = x.mul_add(scale, shifter)
    return shifted - shifter, bits_of(shifted) - bits_of(shifter)


def table(name: str, x: Term) -> Sequence[float]:
    """The constants called `name` that suit the type of `x`."""
    return TABLES[name, x.element]


def polynomial(name: str, x: Term) -> Term:
    """Horner's rule, on the even and odd terms apart when that shortens a long chain."""
    terms = table(name, x)
    if len(terms) < 8:
        return _horner(terms, x)
    square = x * x
    return _horner(terms[1::2], square).mul_add(x, _horner(terms[::2], square))


def _horner(terms: Sequence[float], x: Term) -> Term:
    total = x.like(terms[-1])
    for term in reversed(terms[:-1]):
        total = total.mul_add(x, term)
    return total


def exact_sum(a: Term, b: Term) -> tuple[Term, Term]:
    """The rounded sum and its rounding error."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def ordered_sum(large: Term, small: Term) -> tuple[Term, Term]:
    """A cheaper `exact_sum`, for when `large` is 0 or has the larger exponent."""
    total = large + small
    return total, (large - total) + small


def exact_product(a: Term, factor: Operand, fma: bool) -> tuple[Term, Term]:
    """The rounded product of two floats and its rounding error."""
    b = a.like(factor)
    product = a * b
    if fma:
        return product, a.intrinsic("fma", b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Term) -> tuple[Term, Term]:
    """Two parts of at most half the bits each, whose products are exact."""
    dropped = format_of(x).fraction_bits // 2 + 1
    high = from_bits((bits_of(x) + (1 << (dropped - 1))) & -(1 << dropped))
    return high, x - high

"""`exp`, `log` and the functions made from them."""

from __future__ import annotations

import math

from esque.targets.cpu.formula import Term
from esque.targets.cpu.mathlib.floats import (
    SINGLE,
    bits_of,
    exact_product,
    format_of,
    from_bits,
    nearest,
    polynomial,
    power_of_two,
    table,
)

LN2 = math.log(2)


def clamp_exponent(x: Term) -> Term:
    """Limits `x` to just beyond where `exp` underflows and overflows. NaN stays."""
    format = format_of(x)
    lowest = -(format.bias + format.fraction_bits + 1) * LN2
    return x.at_least(lowest).at_most((format.bias + 1.25) * LN2)


def powers_of_two(n: Term) -> tuple[Term, Term]:
    """Two factors of `2^n`, so that a product with both may be denormal or infinite."""
    format = format_of(n)
    twice_biased, place = n + 2 * format.bias, format.fraction_bits
    half = (twice_biased << (place - 1)) & -(1 << place)
    return from_bits(half), from_bits((twice_biased << place) - half)


def scale(x: Term, n: Term) -> Term:
    first, second = powers_of_two(n)
    return x * first * second


def _split_exp(x: Term) -> tuple[Term, Term]:
    """`(p, n)` such that `exp(x) = (1 + p) * 2^n`, with `p` small."""
    whole, n = nearest(x, 1 / LN2)
    high, low = table("ln2", x)
    r = whole.mul_add(-low, whole.mul_add(-high, x))
    return (r * r).mul_add(polynomial("exp", r), r), n


def exp(x: Term) -> Term:
    p, n = _split_exp(clamp_exponent(x))
    first, second = powers_of_two(n)
    return p.mul_add(first, first) * second


def expm1(x: Term) -> Term:
    p, n = _split_exp(x.at_least(-40).at_most((format_of(x).bias + 1.25) * LN2))
    half = power_of_two(n - 1)  # 2^n itself may overflow when the result does not
    return (half.mul_add(p, half - 0.5) * 2).where(abs(x) < 2.0**-60, x)


def tanh(x: Term) -> Term:
    p, n = _split_exp(abs(x).at_most(20) * 2)
    power = power_of_two(n)
    grown = power.mul_add(p, power - 1)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def erf(x: Term) -> Term:
    """An odd polynomial below 1; above, `1 - exp(-x²) * f(1 / (x + 2))` for a polynomial `f`."""
    size = abs(x).at_most(4 if format_of(x) is SINGLE else 6)
    square = size * size
    near = size.mul_add(polynomial("erf", square), size)
    p, n = _split_exp(-square)
    tail = polynomial("erfc", 1 / (size + 2) - 0.25) * power_of_two(n)
    far = 1 - tail.mul_add(p, tail)
    return far.where(size < 1, near).intrinsic("copysign", x)


def ndtr(x: Term, fma: bool) -> Term:
    """The tail is `exp(-x²/2) * t * f(t)`, for `t = 1 / (|x| + 4)` and a polynomial `f`."""
    size = abs(x).at_most(14.5 if format_of(x) is SINGLE else 39)
    exponent, error = exact_product(size, size * -0.5, fma)
    t = 1 / (size + 4)
    ratio = polynomial("ndtr", (size - 4) * t) * t
    tail = exp(exponent) * ratio.mul_add(error, ratio)
    return tail.where(x > 0, 1 - tail)


def split_log(x: Term) -> tuple[Term, Term]:
    """`(f, n)` such that a positive `x` is `(1 + f) * 2^n`, with `1 + f` between √½ and √2."""
    format = format_of(x)
    denormal = x < 2.0 ** (1 - format.bias)
    bits = bits_of(x.where(denormal, x * 2.0**format.fraction_bits))
    exponent = (bits - bits_of(x.like(math.sqrt(0.5)))) >> format.fraction_bits
    f = from_bits(bits - (exponent << format.fraction_bits)) - 1
    # Few CPUs convert vectors of 64-bit integers.
    narrow = exponent if format is SINGLE else exponent.cast("trunc", "i32")
    n = narrow.cast("sitofp", x.element)
    return f, n.where(denormal, n - format.fraction_bits)


def with_log_limits(x: Term, logarithm: Term) -> Term:
    """`logarithm`, put right where `x` is not a positive finite number."""
    return x.where(x < math.inf, logarithm).where(x.equals(0), -math.inf).where(x < 0, math.nan)


def _log_plus(x: Term, correction: Term) -> Term:
    # With s = f / (2 + f), log(1 + f) = 2 atanh(s) = 2s + s³ P(s²), and 2s = f - f²/2 + s f²/2.
    f, n = split_log(x)
    s = f / (f + 2)
    square, half_f2 = s * s, f * f * 0.5
    high, low = table("ln2", x)
    small = s.mul_add(square.mul_add(polynomial("log", square), half_f2), n * low + correction)
    return with_log_limits(x, n.mul_add(high, f - (half_f2 - small)))


def log(x: Term) -> Term:
    return _log_plus(x, x.like(-0.0))


def log1p(x: Term) -> Term:
    rounded = x + 1
    return _log_plus(rounded, (x - (rounded - 1)) / rounded).where(x.equals(0), x)

"""`pow`, as `exp(y * log(x))` with enough extra precision that exact powers come out exact."""

from __future__ import annotations

import math

from esque.targets.cpu.formula import Term
from esque.targets.cpu.mathlib.exponential import (
    LN2,
    clamp_exponent,
    scale,
    split_log,
    with_log_limits,
)
from esque.targets.cpu.mathlib.floats import (
    SINGLE,
    exact_product,
    exact_sum,
    format_of,
    nearest,
    ordered_sum,
    polynomial,
    power_of_two,
    table,
)


def power(x: Term, y: Term, fma: bool) -> Term:
    size = abs(x)
    result = _single(size, y) if format_of(x) is SINGLE else _double(size, y, fma)
    result = result.where(size.equals(1) & abs(y).equals(math.inf), 1)
    whole = _is_whole(y)
    result = result.where(whole & ~_is_whole(y * 0.5), result.intrinsic("copysign", x))
    result = result.where((x < 0) & (x > -math.inf) & ~whole, math.nan)
    return result.where(x.equals(1) | y.equals(0), 1)


def _is_whole(x: Term) -> Term:
    limit = 2.0 ** format_of(x).fraction_bits
    size = abs(x)
    return (size >= limit) | (size + limit - limit).equals(size)


def _single(x: Term, y: Term) -> Term:
    """Works in doubles, with polynomials only as long as a single's result needs."""
    f, n = (part.cast("fpext", "double") for part in split_log(x))
    s = f / (f + 2)
    log2 = s.mul_add(polynomial("short_log2", s * s), n)
    exponent = with_log_limits(x.cast("fpext", "double"), log2) * y.cast("fpext", "double")
    exponent = exponent.at_least(-200).at_most(200)
    whole, n = nearest(exponent, 1)
    r = exponent - whole
    return (r.mul_add(polynomial("short_exp2", r), 1) * power_of_two(n)).cast("fptrunc", "float")


def _double(x: Term, y: Term, fma: bool) -> Term:
    log_high, log_low = _long_log(x, fma)
    product, error = exact_product(with_log_limits(x, log_high), y, fma)
    exponent = clamp_exponent(product)
    error = x.like(0).where(exponent.equals(product) & (abs(y) < 2.0**100), y * log_low + error)

    whole, n = nearest(exponent, 1 / LN2)
    high, low = table("ln2", x)
    r, r_low = exact_sum(whole.mul_add(-high, exponent), whole.mul_add(-low, error))
    head, head_low = ordered_sum(x.like(1), r)
    return scale(head + (r * r).mul_add(polynomial("exp", r), r_low.mul_add(head, head_low)), n)


def _long_log(x: Term, fma: bool) -> tuple[Term, Term]:
    """`log(x)` to about 65 bits, as `n log 2 + 2s + s³ (2/3 + s² P(s²))` in pairs of doubles."""
    f, n = split_log(x)
    divisor, divisor_low = ordered_sum(x.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    back, back_low = exact_product(s, divisor, fma)
    s_low = (f - back - back_low - s * divisor_low) * inverse

    square, square_low = exact_product(s, s, fma)
    cube, cube_low = exact_product(square, s, fma)
    cube_low = square_low.mul_add(s, cube_low)
    thirds, thirds_low = table("two_thirds", x)
    rest = square.mul_add(polynomial("long_log", square), thirds_low)
    factor, factor_low = ordered_sum(x.like(thirds), rest)
    term, term_low = exact_product(cube, factor, fma)
    term_low = cube.mul_add(factor_low, cube_low.mul_add(factor, term_low))
    # The series' slope, 2 / (1 - s²), carries the low part of s.
    term_low = (s_low * 2).mul_add(square.mul_add(square + 1, 1), term_low)

    high, low = table("ln2", x)
    series, series_low = ordered_sum(s * 2, term)
    total, total_low = ordered_sum(n * high, series)
    return ordered_sum(total, n.mul_add(low, total_low + (series_low + term_low)))

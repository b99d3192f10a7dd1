"""Takes a small constant power by multiplying, which is many times faster than `pow`."""

from __future__ import annotations

import math

from esque.ir.builder import Builder
from esque.ir.values import Atom, Const

_LOWEST, _HIGHEST = -3, 4


def small_power(b: Builder, x: Atom, exponent: Atom) -> Atom | None:
    """`pow(x, exponent)` within a few ULP, if the exponent is a small multiple of a half."""
    power = float(exponent.value) if isinstance(exponent, Const) else 0
    if not power or not _LOWEST <= power <= _HIGHEST:
        return None
    whole, fraction = divmod(abs(power), 1)
    if fraction not in (0, 0.5):
        return None
    factors: list[Atom] = []
    if fraction:
        # The powers of -0 and -INF are positive, where their roots are not.
        root = b.apply("sqrt", b.apply("select", b.apply("eq", x, -math.inf), math.inf, x))
        factors, x = [b.apply("abs", root)], b.apply("abs", x)
    factors += [x] * int(whole)
    if power < 0:  # inverting first keeps the product from overflowing
        factors = [b.apply("div", 1, factor) for factor in factors]
    while len(factors) > 1:
        factors = [*factors[2:], b.apply("mul", *factors[:2])]
    return factors[0]

"""`lgamma` and its derivatives, one scalar at a time and always in doubles."""

from __future__ import annotations

import math

from esque.targets.cpu.formula import Term, define, fold, replace_if
from esque.targets.cpu.mathlib.floats import table

_OF_POSITIVE = "@esque.polygamma.positive"


def _widened(x: Term) -> Term:
    return x if x.type == "double" else x.cast("fpext", "double")


def _narrowed(result: Term, x: Term) -> Term:
    return result if x.type == "double" else result.cast("fptrunc", x.type)


def _lgamma(x: Term) -> Term:
    # Plain `lgamma` writes the sign to a global, which threads would race on.
    return x.call("double", "@lgamma_r", x.like(x.code.slot(4)))


def lgamma(x: Term) -> Term:
    return _narrowed(_lgamma(_widened(x)), x)


def polygamma(order: Term, argument: Term) -> Term:
    x, even = _widened(argument), (order & 1).equals(0)

    def of_positive(at: Term) -> Term:
        return order.call("double", _OF_POSITIVE, at)

    def of_negative() -> list[Term]:
        # The poles between x and 0 are those right of 0, mirrored, less those beyond 1 - x.
        floor = x.intrinsic("floor")
        sign = x.like(-1).where(even, 1)
        nearest = of_positive(x - floor) - of_positive(floor + 1 - x) * sign  # these may cancel
        reflected = nearest + of_positive(1 - x) * sign
        return [reflected.where(floor.equals(x), x.like(math.inf).where(even, math.nan))]

    (result,) = replace_if(x < 0, [of_positive(abs(x))], of_negative)
    return _narrowed(result.where(order < 0, math.nan), argument)


def callees() -> str:
    libm = "declare double @lgamma_r(double, ptr)\ndeclare double @tgamma(double)\n"
    return libm + define(_OF_POSITIVE, ["i32", "double"], _of_positive, "noinline")


def _of_positive(order: Term, x: Term) -> Term:
    n = order.cast("sitofp", "double")
    # A large factorial goes inside the powers as its root, or they would underflow without it.
    is_large, root = n > 7, (_lgamma(n + 1) / n).intrinsic("exp")
    factorial = (n + 1).call("double", "@tgamma").where(is_large, 1)
    total = _inverse_powers(n, x, n.like(1).where(is_large, root))
    return total * factorial.where((order & 1).equals(0), -factorial)


def _inverse_powers(n: Term, x: Term, root: Term) -> Term:
    """The sum of `root^n / (x + k)^(n + 1)` for `k >= 0`, less its divergent part if `n` is 0."""

    def add_term(k: Term, totals: list[Term]) -> list[Term]:
        base = (x + k.cast("sitofp", "double")) / root
        return [total + base.intrinsic("pow", -1 - n) / root for total in totals]

    steps = x.like(0).where(x < n + 15, (n + 15 - x).at_most(200).intrinsic("ceil"))
    (total,) = fold(steps.cast("fptosi", "i64"), [x.like(0)], add_term)
    # Euler and Maclaurin's formula gives the terms that remain.
    x = x + steps
    power = (x / root).intrinsic("pow", -n)
    tail = (power / n).where(n.equals(0), -x.intrinsic("log")) + power / x * 0.5
    derivative = power * (n + 1) / (x * x)
    for i, weight in enumerate(table("bernoulli", x)):
        tail = derivative.mul_add(weight, tail)
        derivative = derivative * (n + (2 * i + 2)) * (n + (2 * i + 3)) / (x * x)
    return total + tail

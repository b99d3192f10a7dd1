"""`lgamma` and its derivatives, one scalar at a time and always in doubles."""

from __future__ import annotations

import math

from esque.targets.cpu.formula import Routine, Value, Variable
from esque.targets.cpu.mathlib.floats import table

_OF_POSITIVE = "@esque.polygamma.positive"


def _widened(x: Value) -> Value:
    return x if x.type == "double" else x.cast("fpext", "double")


def _narrowed(result: Value, x: Value) -> Value:
    return result if x.type == "double" else result.cast("fptrunc", x.type)


def lgamma(x: Value) -> Value:
    # Plain `lgamma` writes the sign to a global, which threads would race on.
    sign = x.routine.allocate("i32")
    return _narrowed(x.routine.call("double", "@lgamma_r", _widened(x), sign), x)


def polygamma(order: Value, argument: Value) -> Value:
    routine, x = order.routine, _widened(argument)
    even = (order & 1).equals(0)

    def of_positive(at: Value) -> Value:
        return routine.call("double", _OF_POSITIVE, order, at)

    result = Variable(of_positive(abs(x)))
    with routine.when(x < 0):
        # The poles between x and 0 are those right of 0, mirrored, less those beyond 1 - x.
        floor = x.intrinsic("floor")
        sign = x.like(-1).where(even, 1)
        nearest = of_positive(x - floor) - of_positive(floor + 1 - x) * sign  # these may cancel
        reflected = nearest + of_positive(1 - x) * sign
        result.set(reflected.where(floor.equals(x), x.like(math.inf).where(even, math.nan)))
    return _narrowed(result.get().where(order < 0, math.nan), argument)


def support() -> str:
    """What `lgamma` and `polygamma` call."""
    routine = Routine(_OF_POSITIVE, ["i32", "double"])
    order, x = routine.parameters
    n = order.cast("sitofp", "double")
    # A large factorial goes inside the powers as its root, or they would underflow without it.
    is_large, sign = n > 7, routine.allocate("i32")
    root = (routine.call("double", "@lgamma_r", n + 1, sign) / n).intrinsic("exp")
    factorial = routine.call("double", "@tgamma", n + 1).where(is_large, 1)
    total = _inverse_powers(n, x, n.like(1).where(is_large, root))
    result = total * factorial.where((order & 1).equals(0), -factorial)
    libm = "declare double @lgamma_r(double, ptr)\ndeclare double @tgamma(double)\n"
    return libm + routine.define(result, "noinline")


def _inverse_powers(n: Value, x: Value, root: Value) -> Value:
    """The sum of `root^n / (x + k)^(n + 1)` for `k >= 0`, less its divergent part if `n` is 0."""
    total = Variable(x.like(0))
    steps = x.like(0).where(x < n + 15, (n + 15 - x).at_most(200).intrinsic("ceil"))
    with x.routine.loop(steps) as k:
        total.set(total.get() + ((x + k) / root).intrinsic("pow", -1 - n) / root)
    # Euler and Maclaurin's formula gives the terms that remain.
    x += steps
    power = (x / root).intrinsic("pow", -n)
    tail = (power / n).where(n.equals(0), -x.intrinsic("log")) + power / x * 0.5
    derivative = power * (n + 1) / (x * x)
    for i, weight in enumerate(table("bernoulli", x)):
        tail = derivative.mul_add(weight, tail)
        derivative = derivative * (n + (2 * i + 2)) * (n + (2 * i + 3)) / (x * x)
    return total.get() + tail

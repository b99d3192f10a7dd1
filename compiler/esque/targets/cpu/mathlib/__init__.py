"""The float functions that are not single instructions, as LLVM IR.

Those in `VECTOR` are inlined arithmetic with no tables and no calls, on any number of lanes.
They hold their bound for every argument, with or without fused multiply-add, and treat zeros,
infinities and NaN as C does. The rest are scalar, and all but `polygamma` come from libm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from esque.base.primitives import PRIMITIVES
from esque.base.scalars import Scalar
from esque.targets.cpu.formula import LOOP_METADATA, Routine, Value, vector
from esque.targets.cpu.mathlib import exponential, gamma, power, trigonometric


class Formula(NamedTuple):
    write: Callable[..., Value]
    # The largest error, in units in the last place of the result. Only vector code has one.
    max_ulp: float | None = None
    asks_fma: bool = False  # `write` is told last whether the CPU fuses multiply-adds
    is_gamma: bool = False  # a call into `gamma.support`, too long to inline


def _hypot(a: Value, b: Value) -> Value:
    return a.routine.call(a.type, "@hypotf" if a.type == "float" else "@hypot", a, b)


FUNCTIONS = {
    "exp": Formula(exponential.exp, 1.5),
    "expm1": Formula(exponential.expm1, 2.5),
    "log": Formula(exponential.log, 1.0),
    "log1p": Formula(exponential.log1p, 1.5),
    "tanh": Formula(exponential.tanh, 3.0),
    "sin": Formula(trigonometric.sin, 2.0, asks_fma=True),
    "cos": Formula(trigonometric.cos, 2.0, asks_fma=True),
    "erf": Formula(exponential.erf, 2.0),
    "ndtr": Formula(exponential.ndtr, 5.0, asks_fma=True),
    "pow": Formula(power.power, 1.5, asks_fma=True),
    "tan": Formula(lambda x: x.intrinsic("tan")),
    "atan2": Formula(lambda y, x: y.intrinsic("atan2", x)),
    "hypot": Formula(_hypot),
    "rem": Formula(lambda x, y: x.binary(y, "srem", "frem")),
    "lgamma": Formula(gamma.lgamma, is_gamma=True),
    "polygamma": Formula(gamma.polygamma, is_gamma=True),
}
MAX_ULP = {name: formula.max_ulp for name, formula in FUNCTIONS.items() if formula.max_ulp}
VECTOR = frozenset(MAX_ULP)


def symbol(name: str, scalar: Scalar, lanes: int = 1) -> str:
    return f"@esque.{name}.{scalar}" + (f"x{lanes}" if lanes > 1 else "")


def definitions(used: Iterable[tuple[str, Scalar, int]], fma: bool) -> str:
    """Internal definitions of the `used` functions. `fma` says the CPU fuses multiply-adds."""
    wanted = sorted(set(used), key=lambda function: symbol(*function))
    parts = [_definition(*function, fma) for function in wanted]
    if any(FUNCTIONS[name].is_gamma for name, _, _ in wanted):
        parts += [gamma.support(), LOOP_METADATA]
    if any(name == "hypot" for name, _, _ in wanted):
        parts.append("declare float @hypotf(float, float)\ndeclare double @hypot(double, double)\n")
    return "".join(parts)


@cache
def _definition(name: str, scalar: Scalar, lanes: int, fma: bool) -> str:
    type = vector(lanes, "float" if scalar.bits == 32 else "double")
    primitive, formula = PRIMITIVES[name], FUNCTIONS[name]
    first = f"i{primitive.first.bits}" if primitive.first else type
    routine = Routine(symbol(name, scalar, lanes), [first, *[type] * (primitive.arity - 1)])
    result = formula.write(*routine.parameters, *([fma] if formula.asks_fma else []))
    inlining = "noinline" if formula.is_gamma else "alwaysinline"
    return routine.define(result, f"{inlining} willreturn memory(none)")

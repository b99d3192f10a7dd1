"""The float functions that are not single instructions, as LLVM IR.

Those in `VECTOR` are inlined arithmetic with no tables and no calls, on any number of lanes.
They hold their bound for every argument, with or without fused multiply-add, and treat zeros,
infinities and NaN as C does. The rest are scalar, and all but `polygamma` come from libm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

from esque.base.primitives import PRIMITIVES
from esque.base.scalars import Scalar
from esque.targets.cpu.code import vector_of
from esque.targets.cpu.formula import Term, define
from esque.targets.cpu.mathlib import exponential, gamma, power, trigonometric


class Formula(NamedTuple):
    write: Callable[..., Term]
    # The largest error, in units in the last place of the result. Only vector code has one.
    max_ulp: float | None = None
    asks_fma: bool = False  # `write` is told as `fma` whether the CPU fuses multiply-adds
    callees: Callable[[], str] | None = None  # declares or defines the functions that it calls
    is_inlined: bool = True


def _hypot(a: Term, b: Term) -> Term:
    return a.call(a.type, "@hypotf" if a.type == "float" else "@hypot", b)


def _libm_hypot() -> str:
    return "declare float @hypotf(float, float)\ndeclare double @hypot(double, double)\n"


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
    "hypot": Formula(_hypot, callees=_libm_hypot),
    "rem": Formula(lambda x, y: x % y),
    "lgamma": Formula(gamma.lgamma, callees=gamma.callees, is_inlined=False),
    "polygamma": Formula(gamma.polygamma, callees=gamma.callees, is_inlined=False),
}
MAX_ULP = {name: formula.max_ulp for name, formula in FUNCTIONS.items() if formula.max_ulp}
VECTOR = frozenset(MAX_ULP)


def symbol(name: str, scalar: Scalar, lanes: int = 1) -> str:
    return f"@esque.{name}.{scalar}" + (f"x{lanes}" if lanes > 1 else "")


def definitions(used: Iterable[tuple[str, Scalar, int]], fma: bool) -> str:
    """Internal definitions of the `used` functions. `fma` says the CPU fuses multiply-adds."""
    wanted = sorted(set(used), key=lambda function: symbol(*function))
    parts = [_definition(*function, fma) for function in wanted]
    callees = dict.fromkeys(FUNCTIONS[name].callees for name, _, _ in wanted)
    return "".join([*parts, *(write() for write in callees if write)])


@cache
def _definition(name: str, scalar: Scalar, lanes: int, fma: bool) -> str:
    type = vector_of("float" if scalar.bits == 32 else "double", lanes)
    primitive, formula = PRIMITIVES[name], FUNCTIONS[name]
    first = f"i{primitive.first.bits}" if primitive.first else type
    return define(
        symbol(name, scalar, lanes),
        [first, *[type] * (primitive.arity - 1)],
        partial(formula.write, fma=fma) if formula.asks_fma else formula.write,
        f"{'alwaysinline' if formula.is_inlined else 'noinline'} willreturn memory(none)",
    )

"""The float functions that are not single instructions, as LLVM IR.

Those in `VECTOR` are inlined arithmetic with no tables and no calls, on any number of lanes.
They hold their bound for every argument, with or without fused multiply-add, and treat zeros,
infinities and NaN as C does. The rest are scalar, and all but `polygamma` come from libm.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from esque.llvm.formula import LOOP_METADATA, Routine, Value, vector
from esque.llvm.mathlib import exponential, gamma, power, trigonometric
from esque.scalars import Scalar

# The largest error of each vectorisable function, in units in the last place of its result.
MAX_ULP = {
    "exp": 1.5,
    "expm1": 2.5,
    "log": 1.0,
    "log1p": 1.5,
    "tanh": 3.0,
    "sin": 2.0,
    "cos": 2.0,
    "erf": 2.0,
    "pow": 1.5,
}
VECTOR = frozenset(MAX_ULP)

_UNARY: dict[str, Callable[[Value], Value]] = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "log": exponential.log,
    "log1p": exponential.log1p,
    "tanh": exponential.tanh,
    "erf": exponential.erf,
    "tan": lambda x: x.intrinsic("tan"),
    "lgamma": gamma.lgamma,
}
_UNARY_WITH_EXACT_PRODUCTS = {"sin": trigonometric.sin, "cos": trigonometric.cos}
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "atan2": lambda y, x: y.intrinsic("atan2", x),
    "rem": lambda x, y: x.binary(y, "srem", "frem"),
    "polygamma": gamma.polygamma,
}
FUNCTIONS = frozenset({*_UNARY, *_UNARY_WITH_EXACT_PRODUCTS, *_BINARY, "pow"})


def symbol(name: str, scalar: Scalar, lanes: int = 1) -> str:
    return f"@esque.{name}.{scalar}" + (f"x{lanes}" if lanes > 1 else "")


def definitions(used: Iterable[tuple[str, Scalar, int]], fma: bool) -> str:
    """Internal definitions of the `used` functions. `fma` says the CPU fuses multiply-adds."""
    wanted = sorted(set(used), key=lambda function: symbol(*function))
    parts = [_definition(*function, fma) for function in wanted]
    if any(name in ("lgamma", "polygamma") for name, _, _ in wanted):
        parts += [gamma.support(), LOOP_METADATA]
    return "".join(parts)


@cache
def _definition(name: str, scalar: Scalar, lanes: int, fma: bool) -> str:
    type = vector(lanes, "float" if scalar.bits == 32 else "double")
    first = ["i32"] if name == "polygamma" else [type] if name in (*_BINARY, "pow") else []
    routine = Routine(symbol(name, scalar, lanes), [*first, type])
    x, last = routine.parameters[0], routine.parameters[-1]
    if name in _UNARY:
        result = _UNARY[name](x)
    elif name in _BINARY:
        result = _BINARY[name](x, last)
    elif name == "pow":
        result = power.power(x, last, fma)
    else:
        result = _UNARY_WITH_EXACT_PRODUCTS[name](x, fma)
    inlining = "noinline" if name in ("lgamma", "polygamma") else "alwaysinline"
    return routine.define(result, f"{inlining} willreturn memory(none)")

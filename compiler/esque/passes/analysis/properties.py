"""What the passes ask about an instruction: whether it can fail, what it costs, what it holds."""

from __future__ import annotations

import math
from collections.abc import Sequence

from esque.base.primitives import EXPENSIVE, PRIMITIVES
from esque.base.scalars import Scalar
from esque.ir.control import Assert, Call, Fail, Loop, Print, Until
from esque.ir.low import Load
from esque.ir.nodes import Instr, Op
from esque.ir.ops import Conform, Convert, Elementwise, Unpack
from esque.ir.values import (
    Atom,
    Const,
    Extent,
    Size,
    Tensor,
    Type,
    const,
    dim_of,
    element_of,
    scalar_of,
)
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import may_divide_by_zero

REDUCTIONS = ("add", "sub", "mul", "min", "max")

_FAILING = Assert, Fail, Print, Call, Unpack, Conform, Until


def identity(reduction: str, type: Scalar) -> Const:
    if reduction not in ("min", "max"):
        return const(1 if reduction == "mul" else 0, type)
    low, high = (-math.inf, math.inf) if type.is_float else (type.range[0], type.range[-1])
    return const(high if reduction == "min" else low, type)


def is_signed(type: Type) -> bool:
    return isinstance(type, Scalar) and type.kind == "signed"


def is_number(type: Type) -> bool:
    """Whether this is a scalar other than a string."""
    return isinstance(type, Scalar) and type.kind != "string"


def element_is_number(type: Type) -> bool:
    return is_number(element_of(type))


def is_arithmetic(instr: Instr) -> bool:
    return isinstance(instr.op, (Elementwise, Convert))


def is_scalar_load(instr: Instr) -> bool:
    return isinstance(instr.op, Load) and not isinstance(instr.results[0].type, Tensor)


def cost(instr: Instr) -> int:
    """Of scalar arithmetic, in additions."""
    return PRIMITIVES[instr.op.name].cost if isinstance(instr.op, Elementwise) else 1


def fails_itself(instr: Instr) -> bool:
    """Whether an instruction, apart from its blocks, may fail, print or never end."""
    return isinstance(instr.op, _FAILING)


def needs_divisor_checked(op: Op, args: Sequence[Atom]) -> bool:
    """Like a load, such a division is sound only behind its check."""
    if not isinstance(op, Elementwise) or op.name not in ("div", "rem"):
        return False
    return scalar_of(args[1].type).is_integer and not (isinstance(args[1], Const) and args[1].value)


def is_scalar_arithmetic(instr: Instr) -> bool:
    """Whether this is arithmetic on numbers."""
    return is_arithmetic(instr) and all(map(is_plain, instr.args))


def is_safe(instr: Instr) -> bool:
    """Whether this is a calculation that may run where the program would not run it."""
    return is_scalar_arithmetic(instr) and not needs_divisor_checked(instr.op, instr.args)


def is_plain(atom: Atom) -> bool:
    """Whether this is a number that can be worked out anywhere."""
    return is_number(atom.type) and not (isinstance(atom, Size) and may_divide_by_zero(atom.dim))


def is_speculable(instr: Instr) -> bool:
    return is_safe(instr) and cost(instr) < EXPENSIVE


def is_map(instr: Instr) -> bool:
    """Whether this is a loop with no states."""
    return isinstance(instr.op, Loop) and len(instr.args) == 2


def inner_loops(instr: Instr) -> list[Instr]:
    """If this is a loop, those directly inside it."""
    inside = instr.blocks[0].instrs if isinstance(instr.op, Loop) else ()
    return [inner for inner in inside if isinstance(inner.op, Loop)]


def contains(instr: Instr, kind: type[Op]) -> bool:
    return any(isinstance(inner.op, kind) for inner in instrs_in([instr]))


def trip_count(loop: Instr) -> Extent:
    return dim_of(loop.args[1])

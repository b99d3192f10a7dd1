"""What the passes ask about an instruction: whether it can fail, what it costs, what it holds."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from esque.base.primitives import EXPENSIVE, PRIMITIVES
from esque.base.scalars import Scalar
from esque.ir.control import Assert, Call, Fail, If, Loop, Print, Until
from esque.ir.low import Gemm, Load, Role
from esque.ir.nodes import Instr, Op
from esque.ir.ops import Conform, Convert, Elementwise, Unpack
from esque.ir.storage import holds_enums
from esque.ir.values import Atom, Const, Size, Tensor, Type, Var, const, element_of, scalar_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import may_divide_by_zero

REDUCTIONS: dict[str, Role] = {"add": "add", "sub": "add", "mul": "mul", "min": "min", "max": "max"}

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
    return isinstance(instr.op, Load) and not isinstance(instr.result.type, Tensor)


def cost(instr: Instr) -> int:
    """Of scalar arithmetic, in additions."""
    return PRIMITIVES[instr.op.name].cost if isinstance(instr.op, Elementwise) else 1


def fails_itself(instr: Instr) -> bool:
    """Whether an instruction, apart from its blocks, may fail, print or never end."""
    return isinstance(instr.op, _FAILING)


def is_thread_safe(instrs: Sequence[Instr], inputs: Iterable[Var]) -> bool:
    """Whether these cannot fail or print, and touch no enums, whose counts are not atomic."""
    for instr in filter(fails_itself, instrs):
        convention = instr.op.function.convention if isinstance(instr.op, Call) else None
        if not (convention and convention.thread_safe):
            return False
    numbers = all(element_is_number(var.type) for instr in instrs for var in instr.results)
    return numbers and not any(holds_enums(var.type) for var in inputs)


def needs_divisor_checked(op: Op, args: Sequence[Atom]) -> bool:
    """Like a load, such a division is sound only behind its check."""
    if not isinstance(op, Elementwise) or op.name not in ("div", "rem"):
        return False
    _, divisor = args
    return scalar_of(divisor.type).is_integer and not (isinstance(divisor, Const) and divisor.value)


def is_scalar_arithmetic(instr: Instr) -> bool:
    """Whether this is arithmetic on numbers."""
    return is_arithmetic(instr) and all(map(is_plain, instr.args))


def is_safe(instr: Instr) -> bool:
    """Whether this is arithmetic that may run where the program would not run it."""
    return is_scalar_arithmetic(instr) and not needs_divisor_checked(instr.op, instr.args)


def is_plain(atom: Atom) -> bool:
    """Whether this is a number that can be worked out anywhere."""
    return is_number(atom.type) and not (isinstance(atom, Size) and may_divide_by_zero(atom.dim))


def inner_loops(instr: Instr) -> list[Instr]:
    """If this is a loop, those directly inside it."""
    inside = instr.body.instrs if isinstance(instr.op, Loop) else ()
    return [inner for inner in inside if isinstance(inner.op, Loop)]


def contains(instr: Instr, kind: type[Op]) -> bool:
    return any(isinstance(inner.op, kind) for inner in instrs_in([instr]))


def may_reassociate(instr: Instr) -> bool:
    """Whether this is a loop that may accumulate in any order."""
    return isinstance(instr.op, Loop) and instr.op.reassociate


def is_flat_sum(instr: Instr) -> bool:
    """Whether this is a loop that may add in any order, and holds no blocks but branches."""
    inside = (inner for block in instr.blocks for inner in instrs_in(block.instrs))
    return may_reassociate(instr) and all(not i.blocks or isinstance(i.op, If) for i in inside)


def is_expensive(instr: Instr) -> bool:
    return any(isinstance(i.op, Loop | Gemm) or cost(i) >= EXPENSIVE for i in instrs_in([instr]))


def definitions_in(instrs: Iterable[Instr]) -> dict[Var, Instr]:
    return {result: instr for instr in instrs for result in instr.results}

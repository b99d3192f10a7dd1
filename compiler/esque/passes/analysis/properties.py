"""What the passes ask about an instruction: whether it can fail, what it costs, what it touches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from esque.base.dims import Dim
from esque.base.primitives import DEAR, PRIMITIVES
from esque.base.scalars import Scalar
from esque.ir.control import Assert, Call, Fail, Loop, Print, Until
from esque.ir.low import Gemm, Load, Store
from esque.ir.nodes import Block, Instr, Op
from esque.ir.ops import Conform, Construct, Convert, Elementwise, Reshape, Unpack
from esque.ir.values import (
    Atom,
    Const,
    Extent,
    Shape,
    Size,
    Tensor,
    Type,
    Var,
    const,
    dim_of,
    element_of,
    scalar_of,
    vars_in_type,
)
from esque.ir.walk import instrs_in
from esque.passes.analysis.constraints import quotients

REDUCTIONS = ("add", "sub", "mul", "min", "max")

_FAILING = Assert, Fail, Print, Call, Unpack, Conform, Until
_LOOPING = Loop, Until, Gemm, Call
_UPDATING = Store, Gemm, Reshape, Conform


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


def may_divide_by_zero(dim: Extent) -> bool:
    return any(not quotient.denominator.as_int for quotient in quotients(dim))


def fails_itself(instr: Instr) -> bool:
    """Whether an instruction, apart from its blocks, may fail, print or never end."""
    return isinstance(instr.op, _FAILING)


def needs_divisor_checked(op: Op, args: Sequence[Atom]) -> bool:
    """Like a load, such a division is sound only behind its check."""
    if not isinstance(op, Elementwise) or op.name not in ("div", "rem"):
        return False
    return scalar_of(args[1].type).is_integer and not (isinstance(args[1], Const) and args[1].value)


def is_calculation(instr: Instr) -> bool:
    """Whether this is arithmetic on numbers."""
    return is_arithmetic(instr) and all(map(is_plain, instr.args))


def is_safe(instr: Instr) -> bool:
    """Whether this is a calculation that may run where the program would not run it."""
    return is_calculation(instr) and not needs_divisor_checked(instr.op, instr.args)


def is_plain(atom: Atom) -> bool:
    """Whether this is a number that can be worked out anywhere."""
    return is_number(atom.type) and not (isinstance(atom, Size) and may_divide_by_zero(atom.dim))


def is_speculable(instr: Instr) -> bool:
    return is_safe(instr) and cost(instr) < DEAR


def is_map(instr: Instr) -> bool:
    """Whether this is a loop with no states."""
    return isinstance(instr.op, Loop) and len(instr.args) == 2


def inner_loops(instr: Instr) -> list[Instr]:
    """If this is a loop, those directly inside it."""
    inside = instr.blocks[0].instrs if isinstance(instr.op, Loop) else ()
    return [inner for inner in inside if isinstance(inner.op, Loop)]


def holds(instr: Instr, kind: type[Op]) -> bool:
    return any(isinstance(inner.op, kind) for inner in instrs_in([instr]))


def index_of(loop: Instr) -> Var:
    return loop.blocks[0].params[0]


def count_of(loop: Instr) -> Extent:
    return dim_of(loop.args[1])


def place_of(access: Instr) -> Shape:
    """The indices of a `Load` or a `Store`."""
    return tuple(map(dim_of, access.args[1 if isinstance(access.op, Load) else 2 :]))


def strides_of(shape: Shape) -> list[Extent]:
    """How many elements apart neighbours are along each axis."""
    strides: list[Extent] = [Dim.constant(1)]
    for length in shape[:0:-1]:
        strides.append(strides[-1] * length)
    return strides[::-1]


def offset_of(shape: Shape, place: Sequence[Extent]) -> Extent:
    return sum((i * step for i, step in zip(place, strides_of(shape))), Dim.constant(0))


def taken_by(instr: Instr) -> tuple[Atom, ...]:
    """The operands and block results whose memory an instruction may take over and change."""
    op = instr.op
    if not instr.blocks:
        is_update = isinstance(op, _UPDATING)
        return instr.args[:1] if is_update else instr.args if type(op) in (Call, Construct) else ()
    if isinstance(op, Loop):
        return instr.args + instr.blocks[0].results[: len(instr.args) - 2]
    results = tuple([result for block in instr.blocks for result in block.results])
    return instr.args + results if isinstance(op, Until) else results


def _read_by(atoms: Iterable[Atom]) -> dict[Var, None]:
    found: dict[Var, None] = {}
    for atom in atoms:
        if isinstance(atom, Var):
            found[atom] = None
        elif isinstance(atom, Size):
            found.update(dict.fromkeys(atom.dim.symbols()))
    return found


class Summary:
    """What an instruction does, together with everything nested in it."""

    __slots__ = ("fails", "has_loops", "reads", "size", "takes")

    def __init__(self, instr: Instr, summaries: Summaries) -> None:
        self.reads = _read_by(instr.args)
        self.takes = {a for a in taken_by(instr) if isinstance(a.type, Tensor)}
        self.fails = fails_itself(instr)
        self.has_loops = False  # in its blocks
        self.size = 1
        for block in instr.blocks:
            self._include(block, summaries)
        for result in instr.results:
            for var in vars_in_type(result.type):
                if var not in instr.results:
                    self.reads[var] = None
        if self.takes:
            self.takes &= self.reads.keys()

    def _include(self, block: Block, summaries: Summaries) -> None:
        reads = _read_by(block.results)
        for instr in reversed(block.instrs):
            inner = summaries[instr]
            for result in instr.results:
                reads.pop(result, None)
            reads.update(inner.reads)
            self.takes |= inner.takes
            self.fails |= inner.fails
            self.has_loops |= inner.has_loops or isinstance(instr.op, _LOOPING)
            self.size += inner.size
        for param in block.params:
            reads.pop(param, None)
        self.reads.update(reads)


class Summaries(dict[Instr, Summary]):
    """Works each summary out once, so that asking at every level of a nest stays linear."""

    def __missing__(self, instr: Instr) -> Summary:
        self[instr] = Summary(instr, self)
        return self[instr]

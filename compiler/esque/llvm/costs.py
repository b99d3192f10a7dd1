"""Rough costs of loop bodies, which decide vector widths and whether threads are worth waking."""

from __future__ import annotations

from collections.abc import Iterable

from esque.ceir.control import Call
from esque.ceir.low import Gemm, Sweep
from esque.ceir.nodes import Block, Instr
from esque.ceir.ops import Elementwise
from esque.ceir.values import Atom, Var, dim_of
from esque.ceir.walk import instrs_in
from esque.llvm import mathlib
from esque.llvm.code import Value, i64
from esque.llvm.sizes import Sizes

# What one scalar instruction counts as. One lane of a vector instruction counts as 1.
SCALAR_WORK = 8
_GUESSED_COUNT = 16


def instructions(instr: Instr) -> int:
    """About how many machine instructions it is, without its blocks."""
    if isinstance(instr.op, Elementwise):
        name = instr.op.name
        return 30 if name in mathlib.FUNCTIONS else 6 if name in ("div", "sqrt") else 1
    return 100 if isinstance(instr.op, Call) else 1


def size_of(block: Block) -> int:
    return sum(map(instructions, instrs_in(block.instrs)))


def defined_in(block: Block) -> set[Var]:
    defined = set(block.params)
    for instr in instrs_in(block.instrs):
        defined.update(instr.results, *(inner.params for inner in instr.blocks))
    return defined


class Estimates:
    """Numbers about a loop's body that are worked out before the loop."""

    def __init__(self, sizes: Sizes, body: Block) -> None:
        self.sizes = sizes
        self.local = defined_in(body)

    def product(self, counts: Iterable[Atom | None]) -> Value:
        """Of some inner counts. One that varies, or that divides and so may fail, is a guess."""
        dims = (None if count is None else dim_of(count) for count in counts)
        return self.sizes.product(
            self.sizes(dim)
            if dim is not None
            and all(isinstance(f, Var) and f not in self.local for fs, _ in dim.terms for f in fs)
            else i64(_GUESSED_COUNT)
            for dim in dims
        )

    def work(self, block: Block, in_lanes: bool) -> Value:
        """Of running `block` once."""
        straight = (1 + sum(map(instructions, block.instrs))) * (1 if in_lanes else SCALAR_WORK)
        parts = [i64(straight)]
        for instr in block.instrs:
            if isinstance(instr.op, Sweep):
                step = self.work(instr.blocks[0], in_lanes or instr.op.vector)
                parts.append(self.sizes.product([self.product(instr.args[1:2]), step]))
            elif isinstance(instr.op, Gemm):
                parts.append(self.product(instr.args[3:6]))
            else:
                parts += [self.work(inner, in_lanes) for inner in instr.blocks]
        return self.sizes.sum(parts)

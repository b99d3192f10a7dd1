"""Rough costs of loop bodies, which decide vector widths and whether threads are worth waking."""

from __future__ import annotations

from collections.abc import Iterable

from esque.base.dims import Dim, Quotient
from esque.base.primitives import EXPENSIVE, PRIMITIVES, SLOW
from esque.ir.control import Call
from esque.ir.low import For, Gemm
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Var, dim_of, scalar_of
from esque.ir.walk import instrs_in
from esque.targets.cpu.code import Value, i64
from esque.targets.cpu.values.sizes import Sizes

# What one scalar instruction counts as. One lane of a vector instruction counts as 1.
SCALAR_WORK = 8
_GUESSED_COUNT = 16


def instructions(instr: Instr) -> int:
    """About how many machine instructions it is, without its blocks."""
    if isinstance(instr.op, Elementwise):
        cost = PRIMITIVES[instr.op.name].cost
        return 30 if cost >= EXPENSIVE else 6 if cost >= SLOW else 1
    return 100 if isinstance(instr.op, Call | Gemm) else 8 if isinstance(instr.op, For) else 1


def size_of(block: Block) -> int:
    return sum(map(instructions, instrs_in(block.instrs)))


class Estimates:
    """Numbers about a loop's body that are worked out before the loop."""

    def __init__(self, sizes: Sizes, loop: Instr) -> None:
        self.sizes = sizes
        # For each integer defined in the loop, a typical value in terms of those outside, if any.
        self._typical: dict[Var, Extent | None] = {}
        for instr in instrs_in([loop]):
            defined = [*instr.results, *(var for block in instr.blocks for var in block.params)]
            self._typical.update(dict.fromkeys(defined))
            if isinstance(instr.op, For):
                count = self._outside(instr.args[1])
                self._typical[instr.blocks[0].params[0]] = count and count // 2
            elif instr.op == Elementwise("min") and scalar_of(instr.results[0].type).is_integer:
                bounds = [dim_of(arg) for arg in instr.args if isinstance(arg, Const)]
                self._typical[instr.results[0]] = bounds[0] if bounds else None

    def product(self, counts: Iterable[Atom | None]) -> Value:
        """Of some inner counts."""
        dims = (count and self._outside(count) for count in counts)
        return self.sizes.product(self.sizes(dim) if dim else i64(_GUESSED_COUNT) for dim in dims)

    def work(self, block: Block, in_lanes: bool) -> Value:
        """Of running `block` once."""
        straight = (1 + sum(map(instructions, block.instrs))) * (1 if in_lanes else SCALAR_WORK)
        parts = [i64(straight)]
        for instr in block.instrs:
            if isinstance(instr.op, For):
                step = self.work(instr.blocks[0], in_lanes or instr.op.vector)
                parts.append(self.sizes.product([self.product(instr.args[1:2]), step]))
            elif isinstance(instr.op, Gemm):
                parts.append(self.product(instr.args[3:6]))
            else:
                parts += [self.work(inner, in_lanes) for inner in instr.blocks]
        return self.sizes.sum(parts)

    def _outside(self, count: Atom) -> Extent | None:
        dim = dim_of(count)
        typical = {var: self._typical.get(var, Dim.of(var)) for var in dim.symbols()}
        known = {var: value for var, value in typical.items() if value}
        return dim.map(known.__getitem__) if known == typical and _cannot_fail(dim) else None


def _cannot_fail(dim: Extent) -> bool:
    quotients = [f for factors, _ in dim.terms for f in factors if isinstance(f, Quotient)]
    return all((q.denominator.as_int or 0) > 0 and _cannot_fail(q.numerator) for q in quotients)

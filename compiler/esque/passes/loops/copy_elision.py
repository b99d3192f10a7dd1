"""Replaces a nest that only copies a tensor, or one of its rows, by the memory that it copies."""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.ir.control import Call
from esque.ir.low import Load
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Extent, Shape, shape_of, substitute_dim
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import is_map, trip_count
from esque.passes.analysis.summaries import consumed_by
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter


class ElideCopies(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # A row keeps its whole tensor alive, so that an update meanwhile would have to copy it.
        self.taken: set[Atom] = set()
        self.kept: set[Atom] = set(function.body.results)
        for instr in instrs_in(function.body.instrs):
            self.taken.update(consumed_by(instr))
            self.kept.update(() if isinstance(instr.op, Call) else consumed_by(instr))

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return _copied(instr) is not None

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if found := _copied(loop):
            source, row = found
            if not row or (source not in self.taken and loop.results[0] not in self.kept):
                (whole,), place = (
                    self.atoms([source]),
                    [substitute_dim(i, self.copies) for i in row],
                )
                if self.facts.in_bounds(place, shape_of(whole.type)):
                    return [self.load(whole, place)]
        return super().rewrite_loop(loop, count, initial)


def _copied(instr: Instr) -> tuple[Atom, Shape] | None:
    """The tensor and the indices of its row, if this nest copies one."""
    loops = []
    while is_map(instr) and len(instr.results) == 1 and len(instr.blocks[0].instrs) == 1:
        loops.append(instr)
        (instr,) = instr.blocks[0].instrs
        if loops[-1].blocks[0].results != instr.results:
            return None
    if not loops or not isinstance(instr.op, Load) or shape_of(instr.results[0].type):
        return None
    source, place, indices = instr.args[0], instr.subscripts, [loop.index for loop in loops]
    row = place[: -len(loops)]
    whole = shape_of(source.type)[-len(loops) :] == tuple(map(trip_count, loops))
    in_order = place[-len(loops) :] == tuple(map(Dim.of, indices))
    fixed = not any(var in indices for index in row for var in index.symbols())
    return (source, row) if whole and in_order and fixed else None

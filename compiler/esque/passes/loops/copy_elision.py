"""Replaces a nest that only copies a tensor, or one of its rows, by the memory that it copies.

Before `elide-copies`:
    %7: f32[M] = loop(0, M) { ... load(%1, i%2) ... }
    yield %7
After `elide-copies`:
    yield %1
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.ir.control import Call, Loop
from esque.ir.nodes import Instr
from esque.ir.values import Atom, Extent, Shape, shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import is_scalar_load
from esque.passes.analysis.summaries import consumed_by
from esque.passes.rewriting.rewriter import Rewriter
from esque_syntax.caching import cached_property


class ElideCopies(Rewriter):
    def concerns(self, instr: Instr) -> bool:
        return _copied(instr) is not None

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if found := _copied(loop):
            source, row = found
            whole, place = self.atom(source), [*map(self.dim, row)]
            may_share = not row or self._may_borrow(source, loop.result)
            if may_share and self.facts.in_bounds(place, shape_of(whole.type)):
                return [self.load(whole, place)]
        return super().rewrite_loop(loop, count, initial)

    def _may_borrow(self, whole: Atom, row: Atom) -> bool:
        """A row keeps its whole tensor alive, so that an update meanwhile would have to copy it."""
        is_kept = any(atom is row and not isinstance(i.op, Call) for atom, i in self.consumed)
        is_updated = any(atom is whole for atom, _ in self.consumed)
        return not (is_updated or is_kept or row in self.function.body.results)

    @cached_property
    def consumed(self) -> list[tuple[Atom, Instr]]:
        return [(a, i) for i in instrs_in(self.function.body.instrs) for a in consumed_by(i)]


def _copied(instr: Instr) -> tuple[Atom, Shape] | None:
    """The tensor and the indices of its row, if this nest copies one."""
    loops = []
    while isinstance(instr.op, Loop) and len(instr.outputs) == len(instr.body.instrs) == 1:
        loops.append(instr)
        (instr,) = instr.body.instrs
        if loops[-1].body.results != instr.results:
            return None
    if not loops or not is_scalar_load(instr):
        return None
    source, place, indices = instr.tensor, instr.subscripts, [loop.index for loop in loops]
    row = place[: -len(loops)]
    whole = shape_of(source.type)[-len(loops) :] == tuple(loop.trip_count for loop in loops)
    in_order = place[-len(loops) :] == tuple(map(Dim.of, indices))
    fixed = not any(var in indices for index in row for var in index.symbols())
    return (source, row) if whole and in_order and fixed else None

"""Splits off an inner loop's dear work that is the same in every step of the loop around it.

That leaves a loop that tabulates the work, which `hoist` then moves out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.primitives import EXPENSIVE
from esque.ir.control import Loop
from esque.ir.nodes import Instr
from esque.ir.ops import Broadcast
from esque.ir.values import Atom, Extent, Var, substitute_dim
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import cost, inner_loops, is_scalar_load, trip_count
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.rewriting.fission import Fission
from esque.passes.rewriting.rewriter import Rewriter


class Tables(Rewriter):
    @classmethod
    def concerns(cls, instr: Instr) -> bool:
        summaries = Summaries()
        return any(cls._invariant(instr, inner, summaries) for inner in inner_loops(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        (body,) = loop.blocks
        instrs = [part for inner in body.instrs for part in self._split(loop, inner)]
        changed = replace(loop, blocks=(replace(body, instrs=tuple(instrs)),))
        return super().rewrite_loop(
            changed if len(instrs) > len(body.instrs) else loop, count, initial
        )

    def _split(self, outer: Instr, inner: Instr) -> Sequence[Instr]:
        wanted = self._invariant(outer, inner, self.summaries) if isinstance(inner.op, Loop) else []
        if wanted and self.facts.proves(substitute_dim(trip_count(inner), self.copies)):
            fission = Fission(inner, wanted, self.summaries, stacked=wanted)
            if fission.is_possible():
                return fission.split()
        return [inner]

    @classmethod
    def _invariant(cls, outer: Instr, inner: Instr, summaries: Summaries) -> list[Var]:
        """The results of dear instructions in `inner` that are the same at each step of `outer`."""
        same = {inner.index, *summaries[outer].reads}
        if summaries[outer].fails or not same.issuperset(trip_count(inner).symbols()):
            return []
        found: list[Var] = []
        for instr in inner.blocks[0].instrs:
            # A fill is left alone: whatever updates it would have to copy it from the table.
            if not isinstance(instr.op, Broadcast) and same.issuperset(summaries[instr].reads):
                same.update(instr.results)
                if cls.is_dear(instr, outer, inner):
                    found += instr.results
        return found if not same.issuperset(summaries[inner].reads) else []

    @staticmethod
    def is_dear(instr: Instr, outer: Instr, inner: Instr) -> bool:
        return any(isinstance(i.op, Loop) or cost(i) >= EXPENSIVE for i in instrs_in([instr]))


class ColumnTables(Tables):
    """Copies out a column that every row of a matrix meets, so that both lie along memory."""

    @staticmethod
    def is_dear(instr: Instr, outer: Instr, inner: Instr) -> bool:
        return (
            is_scalar_load(instr)
            and not inner_loops(inner)
            and strided_loads([instr], inner.index) > 0
            and strided_loads([inner], inner.index) <= strided_loads([inner], outer.index)
        )

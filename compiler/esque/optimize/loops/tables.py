"""Splits off an inner loop's dear work that is the same in every step of the loop around it.

That leaves a loop that tabulates the work, which `hoist` then moves out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.ceir.control import Loop
from esque.ceir.nodes import Instr
from esque.ceir.ops import Broadcast
from esque.ceir.values import Atom, Var, substitute_dim
from esque.ceir.walk import instrs_in
from esque.optimize.common.fission import Fission
from esque.optimize.common.rewriter import Rewriter
from esque.optimize.common.traits import Summaries, cost, count_of, index_of, inner_loops
from esque.primitives import DEAR


class Tables(Rewriter):
    @staticmethod
    def concerns(instr: Instr) -> bool:
        summaries = Summaries()
        return any(_repeated(instr, inner, summaries) for inner in inner_loops(instr))

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        (body,) = instr.blocks
        instrs = [part for inner in body.instrs for part in self._split(instr, inner)]
        changed = replace(instr, blocks=(replace(body, instrs=tuple(instrs)),))
        return super().rewrite_loop(changed if len(instrs) > len(body.instrs) else instr, op, args)

    def _split(self, outer: Instr, inner: Instr) -> Sequence[Instr]:
        wanted = _repeated(outer, inner, self.summaries) if isinstance(inner.op, Loop) else []
        if wanted and self.facts.proves(substitute_dim(count_of(inner), self.copies)):
            fission = Fission(inner, wanted, self.summaries)
            if fission.is_possible():
                return fission.split()
        return [inner]


def _repeated(outer: Instr, inner: Instr, summaries: Summaries) -> list[Var]:
    """The results of the dear instructions in `inner` that do not depend on the step of `outer`."""
    same = {index_of(inner), *summaries[outer].reads}
    if summaries[outer].fails or not same.issuperset(count_of(inner).symbols()):
        return []
    found: list[Var] = []
    for instr in inner.blocks[0].instrs:
        # A fill is left alone: whatever updates it would have to copy it from the table.
        if not isinstance(instr.op, Broadcast) and same.issuperset(summaries[instr].reads):
            same.update(instr.results)
            if any(isinstance(i.op, Loop) or cost(i) >= DEAR for i in instrs_in([instr])):
                found += instr.results
    return found if not same.issuperset(summaries[inner].reads) else []

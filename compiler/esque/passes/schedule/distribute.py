"""Splits the dear work that needs no state off a loop, so that it can run in vectors.

The usual cases are a running sum that must keep its order, and additions to cells that are looked
up: their terms are tabulated first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.primitives import EXPENSIVE
from esque.ir.control import Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Extent, Var, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import cost, is_number
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.context import Context
from esque.passes.rewriting.fission import Fission
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.strip_mining import STRIP, strip_mine


class Distribute(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.model = context.costs
        self.in_vector = False
        self.parts: set[Instr] = set()

    @staticmethod
    def concerns(instr: Instr) -> bool:
        has_states = isinstance(instr.op, Loop) and len(instr.args) > 2
        return has_states and bool(_ahead(instr, Summaries()))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if not self.in_vector and loop not in self.parts and self._gains(loop):
            parts = self._parts(loop)
            self.parts.update(instrs_in(parts))
            return self.splice(Block((), tuple(parts), loop.results), ())
        outer = self.in_vector
        self.in_vector |= self.model[loop].vectorizes and not strided_loads([loop], loop.index)
        results = super().rewrite_loop(loop, count, initial)
        self.in_vector = outer
        return results

    def _gains(self, loop: Instr) -> bool:
        summaries = self.model.summaries
        if summaries[loop].fails or self.model[loop].vectorizes or not self.concerns(loop):
            return False
        wanted = _ahead(loop, summaries)
        fission = Fission(loop, wanted, summaries)
        if not all(is_number(var.type) for var in wanted) or not fission.is_possible():
            return False
        first, _ = fission.split()
        return self.model[first].vectorizes

    def _parts(self, loop: Instr) -> Sequence[Instr]:
        """A loop without outputs goes in batches, as its count may be too large for a table."""
        summaries = self.model.summaries
        if len(loop.results) > len(loop.args) - 2:
            return Fission(loop, _ahead(loop, summaries), summaries).split()
        emitter = Rewriter(self.function, self.context)
        emitter.inherit(loop)
        strip_mine(emitter, loop, STRIP)
        (batches,), outer = emitter.instrs[-1].blocks, emitter.instrs[-1]
        *before, batch = batches.instrs
        parts = Fission(batch, _ahead(batch, summaries), summaries).split()
        body = replace(batches, instrs=(*before, *parts))
        return [replace(outer, results=loop.results, blocks=(body,))]


def _ahead(loop: Instr, summaries: Summaries) -> list[Var]:
    """What the rest of a step needs of its dear work that depends on no state."""
    (body,) = loop.blocks
    late, dear = set(body.params[1:]), set[Var]()
    needed = dict.fromkeys(var for result in body.results for var in vars_in(result))
    for instr in body.instrs:
        reads = summaries[instr].reads
        if not late.isdisjoint(reads):
            late.update(instr.results)
            needed.update(reads)
        elif not dear.isdisjoint(reads) or any(
            isinstance(i.op, Loop) or cost(i) >= EXPENSIVE for i in instrs_in([instr])
        ):
            dear.update(instr.results)
    return [var for var in needed if var in dear]

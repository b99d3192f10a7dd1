"""Splits the expensive work that needs no state off a loop, so that it can run in vectors.

Before `distribute`:
    loop(0, N, 0.0) { |i: i64, s: f32|
        ... = mul(0.5, s)
        ... = exp(v)
After `distribute`:
    loop(0, N) { |i: i64|
        ... = exp(v)
    ... = loop(0, N, 0.0) { |i%1: i64, s: f32|
        ... = mul(0.5, s)

The usual cases are a running sum that must keep its order, and additions to cells that are looked
up: their terms are tabulated first.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Var, vars_in
from esque.passes.analysis.properties import is_expensive, is_number
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.rewriting.fission import Fission
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.strip_mining import STRIP, strip_mine
from esque.passes.schedule.planning import Nest, Planner


class Distribute(Planner[tuple[Instr, ...]]):
    def plan(self, loop: Instr, around: Nest) -> tuple[Instr, ...] | None:
        if not loop.carried or self.summaries[loop].fails:
            return None
        wanted = self._independent(loop)
        if not wanted or not all(is_number(var.type) for var in wanted):
            return None
        if self.costs[loop].vectorizes or any(map(self._has_good_vectors, around)):
            return None
        fission = Fission(loop, wanted, self.summaries)
        if not fission.is_possible():
            return None
        first, second = fission.split()
        if not self.costs[first].vectorizes:
            return None
        return (first, second) if loop.outputs else (self._strip_mined(loop),)

    def transform(
        self, plan: tuple[Instr, ...], loop: Instr, initial: list[Atom]
    ) -> Sequence[Atom]:
        return self.splice(Block((), plan, loop.results), ())

    def _has_good_vectors(self, loop: Instr) -> bool:
        is_contiguous = self.costs[loop].vectorizes and not strided_loads([loop], loop.index)
        return is_contiguous or loop in self.plans

    def _strip_mined(self, loop: Instr) -> Instr:
        """The trip count of a loop without outputs may be too large for a table."""
        builder = Rewriter(self.function, self.context)
        builder.inherit(loop)
        strip_mine(builder, loop, STRIP)
        *_, outer = builder.instrs
        *before, strip = outer.body.instrs
        parts = Fission(strip, self._independent(strip), self.summaries).split()
        return replace(outer.with_body([*before, *parts]), results=loop.results)

    def _independent(self, loop: Instr) -> list[Var]:
        """What the rest of a step needs of its expensive work that depends on no state."""
        dependent, expensive = set(loop.carried), set[Var]()
        needed = dict.fromkeys(var for result in loop.body.results for var in vars_in(result))
        for instr in loop.body.instrs:
            reads = self.summaries[instr].reads
            if not dependent.isdisjoint(reads):
                dependent.update(instr.results)
                needed.update(reads)
            elif not expensive.isdisjoint(reads) or is_expensive(instr):
                expensive.update(instr.results)
        return [var for var in needed if var in expensive]

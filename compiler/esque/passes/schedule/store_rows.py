"""Stores the rows that a loop makes cell by cell, if its steps can then run in vectors.

Before `store-rows`:
    loop(0, N) { |i: i64|
        ... f32[2] = stack(...)
After `store-rows`:
    allocate(0.0, N, 2)
    ... = loop(0, N, ...) { |i: i64, ...: f32[N, 2]|
        ... = store(..., i, 0)
        ... = store(..., i, 1)

The usual cases are a batch of recurrences, and an expensive function of points in space.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from esque.ir.control import Loop
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Extent, Shape, shape_of
from esque.passes.analysis.properties import element_is_number, inner_loops, is_number
from esque.passes.loops.scalar_replacement import is_tiny, places_in
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.schedule.planning import Nest, Planner
from esque.simplify import prune

_LEAST_GAIN = 1.5


class StoreRows(Planner[Block]):
    def plan(self, loop: Instr, around: Nest) -> Block | None:
        rows = [row.type for row in loop.rows if not is_number(row.type)]
        if not rows or not all(map(element_is_number, rows)):
            return None
        # Other rows are made by inner loops that can have vectors of their own.
        has_scan = any(inner.carried and inner.outputs for inner in inner_loops(loop))
        if not (has_scan or all(map(is_tiny, rows))) or not self.costs[loop].is_parallel:
            return None
        storing = self._storing(loop)
        costs = (self.costs[instr] for instr in storing.instrs if isinstance(instr.op, Loop))
        gains = any(c.vectorizes and c.vector * _LEAST_GAIN < self.costs[loop].best for c in costs)
        return storing if gains else None

    def transform(self, plan: Block, loop: Instr, initial: list[Atom]) -> Sequence[Atom]:
        return self.splice(plan, ())

    def _storing(self, loop: Instr) -> Block:
        """The loop with a state for each output, in terms of the original variables."""
        b = Rewriter(self.function, self.context)
        b.inherit(loop)
        initial = [*loop.initial, *(b.allocate(output.type) for output in loop.outputs)]
        results = b.for_loop(loop.trip_count, initial, partial(storing_step, b, loop), loop.op)
        return prune(Block((), tuple(b.instrs), tuple(results)), self.effects)


def storing_step(b: Rewriter, loop: Instr, i: Extent, *current: Atom) -> list[Atom]:
    """Copies a step of a loop whose outputs have become states, after its own."""

    def store(whole: Atom, row: Atom) -> Atom:
        def cell(current: Atom, at: Shape) -> Atom:
            return b.store(current, b.load(row, at), (i, *at))

        if is_tiny(row.type):
            return reduce(cell, places_in(row.type), whole)
        return b.for_each(shape_of(row.type), whole, cell)

    yielded, rows = b.step(loop, i, current[: len(loop.carried)])
    return [*yielded, *map(store, current[len(loop.carried) :], rows)]

"""Stores the rows that a loop makes cell by cell, if its steps can then run in vectors.

The usual cases are a batch of recurrences, and a dear function of points in space.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from esque.ir.control import Loop
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Extent, Shape, shape_of, size
from esque.passes.analysis.properties import element_is_number, inner_loops, is_number, trip_count
from esque.passes.loops.scalar_replacement import is_tiny, places_in
from esque.passes.rewriting.rewriter import Rewriter
from esque.simplify import prune

_LEAST_GAIN = 1.5


class Outputs(Rewriter):
    @staticmethod
    def concerns(instr: Instr) -> bool:
        if not isinstance(instr.op, Loop):
            return False
        rows = [r for r in instr.blocks[0].results[len(instr.args) - 2 :] if not is_number(r.type)]
        scans = (loop for loop in inner_loops(instr) if len(loop.args) > 2)
        sequences = {output for loop in scans for output in loop.results[len(loop.args) - 2 :]}
        return bool(rows) and all(
            is_tiny(row.type) or (row in sequences and element_is_number(row.type)) for row in rows
        )

    def rewrite_loop(self, instr: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if self.concerns(instr) and not self.summaries[instr].fails:
            storing = _Storing(self.function, self.context).version_of(instr)
            costs, loop = self.context.costs, storing.instrs[-1] if storing.instrs else instr
            gains = loop.blocks and costs[loop].vector * _LEAST_GAIN < costs[instr].best
            if gains and costs[loop].vectorizes:
                return self.splice(storing, ())
        return super().rewrite_loop(instr, count, initial)


class _Storing(Rewriter):
    def version_of(self, instr: Instr) -> Block:
        """The loop with a state for each output, in terms of the original variables."""
        self.inherit(instr)
        states = len(instr.args) - 2

        def step(i: Extent, *current: Atom) -> list[Atom]:
            results = self.splice(instr.blocks[0], [size(i), *current[:states]])
            rows = zip(current[states:], results[states:])
            return results[:states] + [self._store_row(whole, i, row) for whole, row in rows]

        outputs = [self.allocate(output.type) for output in instr.results[states:]]
        results = self.for_loop(trip_count(instr), [*instr.args[2:], *outputs], step, instr.op)
        return prune(Block((), tuple(self.instrs), tuple(results)), self.effects)

    def _store_row(self, whole: Atom, i: Extent, row: Atom) -> Atom:
        def cell(current: Atom, at: Shape) -> Atom:
            return self.store(current, self.load(row, at), (i, *at))

        if is_tiny(row.type):
            return reduce(cell, places_in(row.type), whole)
        return self.for_each(shape_of(row.type), whole, cell)

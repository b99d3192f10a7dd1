"""The last pass: turns each loop into a `For`, which tells the back end how it may run.

In each nest the loop that a cost model favours runs in vectors. So may the one around it, with a
row in each lane. The outermost loop with independent steps may use threads.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from esque.ir.control import Loop
from esque.ir.low import For, Role, Store
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import shape_of, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import roles_of
from esque.passes.analysis.lanes import steps_of, vector_cost
from esque.passes.analysis.properties import cost, element_is_number, trip_count
from esque.passes.analysis.summaries import Summaries
from esque.passes.context import Context

_LATENCY = 4  # of a step that has to wait for the one before
_WORTH_THREADS = 50_000
_NEXT_ROW = 2  # the cost of picking a lane's row


class _Around(NamedTuple):
    """What encloses an instruction."""

    loop: bool
    vector: bool = False
    threads: bool = False


def mark_loops(function: Function, context: Context) -> None:
    """The loops of a recursive function are mostly short, and are left to one thread."""
    around = _Around(loop=False, threads=context.is_recursive)
    function.body = Scheduler(function.body).block(function.body, around)


class Scheduler:
    def __init__(self, body: Block) -> None:
        self.summaries = Summaries()
        self.roles: dict[Instr, list[Role]] = {}
        self.costs: dict[Instr, float] = {}
        self.vectors: set[Instr] = set()  # the loops that are faster so, if no outer one is
        self.rows: set[Instr] = set()  # those that are so inside an outer one
        self.estimate(body)

    def estimate(self, block: Block) -> float:
        total = 0.0
        for instr in block.instrs:
            inner = sum(map(self.estimate, instr.blocks))
            total += (
                self._loop_cost(instr, inner) if isinstance(instr.op, Loop) else inner + cost(instr)
            )
        return total

    def _loop_cost(self, loop: Instr, step: float) -> float:
        self.roles[loop] = roles_of(loop, self.summaries)
        waits = any(not shape_of(state.type) for state in loop.args[2:])
        scalar = steps_of(loop) * (step + 1 + _LATENCY * waits)
        vector = vector_cost(loop) if self.is_parallel(loop) else math.inf
        if vector < scalar:
            self.vectors.add(loop)
        self.costs[loop] = min(vector, scalar)
        return self.costs[loop]

    def is_parallel(self, loop: Instr) -> bool:
        return "carried" not in self.roles[loop] and not self.summaries[loop].fails

    def _takes_rows(self, loop: Instr) -> bool:
        """Whether a loop gains by vectors if the loops inside it keep theirs."""
        inner = [i for i in instrs_in(loop.blocks[0].instrs) if isinstance(i.op, Loop)]
        if not inner or not self.is_parallel(loop) or not all(map(self._is_row, inner)):
            return False
        rows = {row: _NEXT_ROW + self.costs[row] * _share_of(row, loop) for row in inner}
        gains = vector_cost(loop, rows=rows) < self.costs[loop]
        self.rows.update(inner if gains else ())
        return gains

    def _is_row(self, loop: Instr) -> bool:
        has_outputs = len(loop.results) > len(loop.args) - 2
        return loop in self.vectors and not has_outputs and not self.summaries[loop].has_loops

    def _suits_threads(self, loop: Instr) -> bool:
        """Threads must not share what is counted: enums, and tensors that a step would copy."""
        if not self.is_parallel(loop) or (trip_count(loop).as_int or 2) < 2:
            return False
        nested = list(instrs_in([loop]))
        counts = [trip_count(instr).as_int for instr in nested if isinstance(instr.op, Loop)]
        if None not in counts and self.costs[loop] < _WORTH_THREADS:
            return False
        numbers = all(element_is_number(r.type) for instr in nested for r in instr.results)
        outside = self.summaries[loop].reads.keys()
        inner = loop.blocks[0].instrs
        return numbers and all(outside.isdisjoint(self.summaries[i].consumes) for i in inner)

    def block(self, block: Block, around: _Around) -> Block:
        return replace(block, instrs=tuple([self.instr(instr, around) for instr in block.instrs]))

    def instr(self, instr: Instr, around: _Around) -> Instr:
        if not instr.blocks:
            return instr
        op = instr.op
        if isinstance(op, Loop):
            vector = instr in self.rows or (
                not around.vector and (instr in self.vectors or self._takes_rows(instr))
            )
            # A flat loop that runs again and again is too rarely long to be worth the code.
            long = not around.loop or self.summaries[instr].has_loops
            threads = long and not (around.vector or around.threads) and self._suits_threads(instr)
            op = For(op.reverse, op.reassociate, tuple(self.roles[instr]), vector, threads)
            around = _Around(True, around.vector or vector, around.threads or threads)
        blocks = tuple([self.block(block, around) for block in instr.blocks])
        return instr.with_parts(op, instr.args, instr.results, blocks)


def _share_of(row: Instr, outer: Instr) -> float:
    """What is left of a row's cost when several run together, sharing their sums."""
    stores = (instr for instr in row.blocks[0].instrs if isinstance(instr.op, Store))
    places = ({var for index in store.args[2:] for var in vars_in(index)} for store in stores)
    has_scalars = any(not shape_of(state.type) for state in row.results)
    return 0.6 if has_scalars or any(outer.index not in place for place in places) else 1

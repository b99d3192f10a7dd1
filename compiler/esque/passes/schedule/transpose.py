"""Holds a matrix transposed while a loop goes down its columns again and again.

Before `transpose`:
    loop<reassociate>(0, K, inf) { |i%1: i64, ...
        ... = load(c, i%1, i%2)
After `transpose`:
    %8: f32[D, K] = ... load(c, i%1, i)
    ... = loop<reassociate>(0, K, inf) { |i%3: i64, ...
        ... = load(%8, i%4, i%3)

Each column then lies along memory, as vectors need. The usual cases are points in space, met in all
pairs; a `transpose` inside an iteration; and many short rows, such as the centres of k-means.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from esque.base.scalars import I64
from esque.ir.control import Loop
from esque.ir.low import Load, Store
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Const, scalar_of, shape_of, size, tensor
from esque.ir.walk import instrs_in
from esque.passes.analysis.costs import steps_of
from esque.passes.analysis.dependence import chains_of
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import TRUE
from esque.passes.schedule.planning import Nest, Planner, nests_in

_SHORT_ROW, _LARGEST_VERSIONED = 48, 100


@dataclass
class _Plan:
    """The accesses whose indices are swapped inside a loop."""

    loads: list[Instr] = field(default_factory=list)  # of matrices from outside
    states: dict[int, list[Instr]] = field(default_factory=dict)
    # For an inner loop that runs along rows as it is: the loads to swap if those rows are short.
    versioned: dict[Instr, list[Instr]] = field(default_factory=dict)


class Transpose(Planner[_Plan]):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.planned: set[Instr] = set()
        # While copying: the accesses to swap, with the transpose unless they are to a state,
        self.swapped: dict[Instr, Atom | None] = {}
        # and the loops to copy twice, with the test that picks the copy with these swaps.
        self.versions: dict[Instr, tuple[Atom, dict[Instr, Atom]]] = {}

    def plan(self, loop: Instr, around: Nest) -> _Plan | None:
        plan, outside = _Plan(), self.summaries[loop].reads
        for nest in nests_in(loop.body, (*around, loop)):
            strided, by_rows = self._column_accesses(nest[len(around) + 1 :])
            loads = [a for a in strided if isinstance(a.op, Load) and a.tensor in outside]
            states = self._states(loop, strided) if len(loads) < len(strided) else {}
            swaps = [*loads, *(access for accesses in states.values() for access in accesses)]
            short = [a for a in by_rows if isinstance(a.op, Load) and a.tensor in outside]
            if self._gains(nest, swaps):
                plan.loads += loads
                plan.states |= states
                self.planned.update(swaps)
            *_, parent, inner = nest
            is_small = self.summaries[inner].size <= _LARGEST_VERSIONED
            if parent is loop and is_small and self._gains(nest, short):
                plan.versioned[inner] = short
        return plan if plan != _Plan() else None

    def _column_accesses(self, nest: Nest) -> tuple[list[Instr], list[Instr]]:
        """Those by which the last loop goes down all columns: a column at a time, or a row."""
        *outer, down = nest
        inside = list(instrs_in(down.body.instrs))
        loops: dict[Atom, Instr] = {i.index: i for i in (*outer, *inside) if isinstance(i.op, Loop)}
        strided, by_rows = list[Instr](), list[Instr]()
        for access in filter(_is_cell, inside):
            (row, column), (rows, columns) = access.indices, shape_of(access.tensor.type)
            if row is not down.index or rows != down.trip_count or access in self.planned:
                continue
            if isinstance(column, Const) and self._is_narrow(access):
                strided.append(access)
            elif column in loops and loops[column].trip_count == columns:
                (strided if loops[column] in outer else by_rows).append(access)
        return strided, by_rows

    def _is_narrow(self, access: Instr) -> bool:
        _, columns = shape_of(access.tensor.type)
        return 1 < (columns.as_int or 0) <= self.context.target.widest_shuffle

    def _states(self, loop: Instr, strided: list[Instr]) -> dict[int, list[Instr]]:
        """The loop's states among these, if their rows are too short for anything to run along."""
        return {
            k: chain.accesses
            for k, chain in enumerate(chains_of(loop, self.summaries))
            if not chain.escapes and any(a in strided for a in chain.accesses)
            if all(_is_cell(a) and self._is_narrow(a) for a in chain.accesses)
        }

    def _gains(self, nest: Nest, swaps: list[Instr]) -> bool:
        """Whether the nest is faster once the swaps let its last loop run in vectors."""
        *around, down = nest
        if not swaps or not self.costs[down].is_parallel:
            return False
        # Rather than give up vectors or scalar updates for a loop that may be short, do nothing.
        count = down.trip_count
        is_long = count.as_int is not None or any(loop.trip_count == count for loop in around)
        updates = any(isinstance(swap.op, Store) for swap in swaps)
        if not is_long and (updates or any(self.costs[loop].vectorizes for loop in around)):
            return False
        saved = self.costs[down].best - self.costs.in_vectors(down, swaps)
        for loop in reversed(around):
            cost = self.costs[loop]
            saved = steps_of(loop) * max(saved, 0) - (cost.scalar - cost.best)
        return saved > 0

    def transform(self, plan: _Plan, loop: Instr, initial: list[Atom]) -> Sequence[Atom]:
        count, outer = self.dim(loop.trip_count), self.swapped
        transposed_if = cache(lambda test, matrix: self._transposed_if(test, self.atom(matrix)))
        self.swapped = outer | {load: transposed_if(TRUE, load.tensor) for load in plan.loads}
        for k, accesses in plan.states.items():
            self.swapped |= dict.fromkeys(accesses)
            initial[k] = self.transposed(initial[k])
        for inner, loads in plan.versioned.items():
            pays = self._pays(size(count), loads)
            self.versions[inner] = pays, {load: transposed_if(pays, load.tensor) for load in loads}
        results = self.copy_loop(loop, count, initial)
        self.swapped = outer
        return [self.transposed(r) if k in plan.states else r for k, r in enumerate(results)]

    def _pays(self, repeats: Atom, loads: list[Instr]) -> Atom:
        lanes = Const(self.context.target.lanes(), I64)
        pairs: list[tuple[Atom, Atom]] = [(lanes, repeats)]
        for load in loads:
            rows, columns = (size(self.dim(dim)) for dim in shape_of(load.tensor.type))
            pairs += [(lanes, rows), (columns, Const(_SHORT_ROW, I64))]
        return self.all_hold(self.compute("le", *pair) for pair in dict.fromkeys(pairs))

    def _transposed_if(self, test: Atom, matrix: Atom) -> Atom:
        type = tensor(scalar_of(matrix.type), shape_of(matrix.type)[::-1])
        arms = (lambda: [self.transposed(matrix)]), (lambda: [self.allocate(type)])
        return self.choose(test, *arms)[0]

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr in self.swapped:
            whole, *value, row, column = args
            return [self.one(instr.op, self.swapped[instr] or whole, *value, column, row)]
        if instr not in self.versions:
            return super().rewrite(instr, args)
        (pays, swaps), outer = self.versions.pop(instr), self.swapped

        def version(swapped: dict[Instr, Atom | None]) -> Sequence[Atom]:
            self.swapped = swapped
            results = self.rewrite(instr, [*args])
            self.swapped = outer
            return results

        return self.choose(pays, lambda: version(outer | swaps), lambda: version(outer))


def _is_cell(instr: Instr) -> bool:
    """Whether this loads or stores one element of a matrix."""
    is_access = isinstance(instr.op, Load | Store)
    return is_access and len(instr.indices) == len(shape_of(instr.tensor.type)) == 2

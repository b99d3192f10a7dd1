"""Narrows a tensor state to the part that a loop or one of its steps works on.

Before `narrow-states`:
    ... f32[N] = loop(0, N, y) { ... f32[N] = loop(0, M, ...) { ... store<add>(..., i) ... } ... }
After `narrow-states`:
    y: f32[N] = loop(0, N) { |i: i64|
        ... f32 = loop(0, M, 0.0) { ... add(...) ... }
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.ir.control import Loop, Match
from esque.ir.low import Load, Store
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Broadcast
from esque.ir.values import Atom, Extent, Shape, const, scalar_of, shape_of, size
from esque.passes.analysis.affine import may_divide_by_zero
from esque.passes.analysis.dependence import Chain, chains_of, is_invariant
from esque.passes.analysis.properties import contains, element_is_number, may_reassociate
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter


class NarrowStates(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # For each access, how many of its leading indices the narrowed state has no axis for.
        self.dropped: dict[Instr, int] = {}

    def concerns(self, instr: Instr) -> bool:
        return isinstance(instr.op, Loop) and bool(self._candidates(instr))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr not in self.dropped:
            return super().rewrite(instr, args)
        whole, place = self.atom(instr.tensor), self._place(instr)
        if not isinstance(instr.op, Store):
            return [self.load(whole, place)]
        value = self.atom(instr.value)
        if place:
            return [self.store(whole, value, place, instr.op.add)]
        return [self.compute("add", whole, value) if instr.op.add else value]

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        rows: list[int] = []
        cells: dict[int, Chain] = {}
        # A loop around this one may have made a scalar of a state already.
        chains = {k: c for k, c in self._candidates(loop).items() if shape_of(initial[k].type)}
        for k, chain in chains.items():
            places = [a.subscripts[self.dropped.get(a, 0) :] for a in chain.accesses]
            if self._builds_rows(loop, places, initial[k], count):
                rows.append(k)
            elif self._keeps_to_a_cell(loop, places):
                cells[k] = chain
        if not (rows or cells) or contains(loop, Match):
            return super().rewrite_loop(loop, count, initial)
        for k in rows:
            self._drop(chains[k], 1)
        homes = {k: self._place(chain.accesses[0]) for k, chain in cells.items()}
        # With `reassociate` a cell that is only added to need not be read first. One that is out
        # of bounds is one that the loop never gets to.
        sums = {k for k in cells if may_reassociate(loop) and cells[k].only_adds}
        starts = list(initial)
        for k, place in homes.items():
            self._drop(cells[k], len(place))
            zero = const(0, scalar_of(initial[k].type))
            starts[k] = zero if k in sums else self.load_if_inside(initial[k], place)
        results = self._narrow_loop(loop, count, starts, rows)
        for k, place in homes.items():
            results[k] = self.store_if_inside(initial[k], results[k], place, k in sums)
        return results

    def _candidates(self, loop: Instr) -> dict[int, Chain]:
        return {
            k: chain
            for k, chain in enumerate(chains_of(loop, self.summaries))
            if chain.accesses and not chain.escapes and element_is_number(chain.latest.type)
            if all(isinstance(access.op, Load | Store) for access in chain.accesses)
        }

    def _builds_rows(self, loop: Instr, places: list[Shape], initial: Atom, count: Extent) -> bool:
        index = Dim.of(loop.index)
        if shape_of(initial.type)[0] != count or any(place[0] != index for place in places):
            return False
        made = self.definition(initial)
        if made and isinstance(made.op, Loop) and initial in made.outputs:
            # Copying the rows is free only if the steps go through all of them anyway.
            return all(dim.as_symbol for place in places for dim in place)
        return bool(made and isinstance(made.op, Broadcast))

    def _keeps_to_a_cell(self, loop: Instr, places: list[Shape]) -> bool:
        fixed = all(is_invariant(dim, loop, self.summaries) for dim in places[0])
        return fixed and len(set(places)) == 1 and not any(map(may_divide_by_zero, places[0]))

    def _drop(self, chain: Chain, count: int) -> None:
        for access in chain.accesses:
            self.dropped[access] = self.dropped.get(access, 0) + count

    def _place(self, access: Instr) -> Shape:
        return tuple(map(self.dim, access.subscripts[self.dropped.get(access, 0) :]))

    def _narrow_loop(
        self, loop: Instr, count: Extent, starts: list[Atom], rows: list[int]
    ) -> list[Atom]:
        states = [k for k in range(len(starts)) if k not in rows]
        order = [*states, *rows, *range(len(starts), len(loop.results))]

        def step(i: Extent, *current: Atom) -> list[Atom]:
            values = dict(zip(states, current)) | {k: self._initial_row(starts[k], i) for k in rows}
            results = self.splice(loop.body, [size(i), *(values[k] for k in sorted(values))])
            return [results[k] for k in order]

        results = dict(zip(order, self.for_loop(count, [starts[k] for k in states], step, loop.op)))
        return [results[k] for k in sorted(results)]

    def _initial_row(self, whole: Atom, i: Extent) -> Atom:
        made = self.definition(whole)
        if made and isinstance(made.op, Broadcast):
            return self.load(whole, [i])
        return self.tabulate(shape_of(whole.type)[1:], lambda at: self.load(whole, (i, *at)))

"""Narrows a tensor state to the part that a loop or one of its steps works on.

A loop that keeps to one cell carries that cell as a scalar. A loop whose steps each work on their
own row of a new tensor builds the rows as a stacked output, which needs no filling and can fuse.
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.ir.control import Loop, Match
from esque.ir.low import Gemm, Load, Store
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Broadcast
from esque.ir.values import (
    Atom,
    Extent,
    Shape,
    const,
    scalar_of,
    shape_of,
    size,
    substitute_dim,
)
from esque.passes.analysis.affine import may_divide_by_zero
from esque.passes.analysis.dependence import Chain, chains_of, is_invariant
from esque.passes.analysis.properties import contains, element_is_number
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter


class Localize(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # For each access, how many of its leading indices the narrowed state has no axis for.
        self.dropped: dict[Instr, int] = {}

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return isinstance(instr.op, Loop) and any(shape_of(a.type) for a in instr.args[2:])

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr not in self.dropped:
            return super().rewrite(instr, args)
        place = self._place(instr)
        if isinstance(instr.op, Load):
            return [self.load(args[0], place)]
        assert isinstance(instr.op, Store)
        if place:
            return [self.store(args[0], args[1], place, instr.op.add)]
        return [self.compute("add", *args[:2]) if instr.op.add else args[1]]

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        count, initial = count, initial
        rows: list[int] = []
        cells: dict[int, Chain] = {}
        for k, thread in self._candidates(loop, initial):
            places = [a.subscripts[self.dropped.get(a, 0) :] for a in thread.accesses]
            if self._builds_rows(loop, places, initial[k], count):
                rows.append(k)
                self._drop(thread, 1)
            elif self._keeps_to_a_cell(loop, places):
                cells[k] = thread
        if not rows and not cells:
            return super().rewrite_loop(loop, count, initial)
        homes = {k: self._place(thread.accesses[0]) for k, thread in cells.items()}
        # With `reassociate` a cell that is only added to need not be read first. One that is out
        # of bounds is one that the loop never gets to.
        sums = {k for k in cells if loop.op.reassociate and cells[k].only_adds}
        starts = list(initial)
        for k, place in homes.items():
            self._drop(cells[k], len(place))
            zero = const(0, scalar_of(initial[k].type))
            starts[k] = zero if k in sums else self.load_if_inside(initial[k], place)
        results = self._narrow_loop(loop, count, starts, rows)
        for k, place in homes.items():
            results[k] = self.store_if_inside(initial[k], results[k], place, k in sums)
        return results

    def _candidates(self, loop: Instr, initial: Sequence[Atom]) -> list[tuple[int, Chain]]:
        if not any(shape_of(state.type) for state in initial):
            return []
        if contains(loop, Match):
            return []
        return [
            (k, thread)
            for k, thread in enumerate(chains_of(loop, self.summaries))
            if shape_of(initial[k].type) and element_is_number(initial[k].type)
            if thread.accesses and not thread.escapes
            if not any(isinstance(access.op, Gemm) for access in thread.accesses)
        ]

    def _builds_rows(self, loop: Instr, places: list[Shape], initial: Atom, count: Extent) -> bool:
        index = Dim.of(loop.index)
        if shape_of(initial.type)[0] != count or any(place[0] != index for place in places):
            return False
        made = self.definition(initial)
        if made and isinstance(made.op, Loop) and initial in made.results[len(made.args) - 2 :]:
            # Copying the rows is free only if the steps go through all of them anyway.
            return all(dim.as_symbol for place in places for dim in place)
        return bool(made and isinstance(made.op, Broadcast))

    def _keeps_to_a_cell(self, loop: Instr, places: list[Shape]) -> bool:
        fixed = all(is_invariant(dim, loop, self.summaries) for dim in places[0])
        return fixed and len(set(places)) == 1 and not any(map(may_divide_by_zero, places[0]))

    def _drop(self, thread: Chain, count: int) -> None:
        for access in thread.accesses:
            self.dropped[access] = self.dropped.get(access, 0) + count

    def _place(self, access: Instr) -> Shape:
        kept = access.subscripts[self.dropped.get(access, 0) :]
        return tuple(substitute_dim(dim, self.copies) for dim in kept)

    def _narrow_loop(
        self, instr: Instr, count: Extent, starts: list[Atom], rows: list[int]
    ) -> list[Atom]:
        (body,) = instr.blocks
        states = [k for k in range(len(starts)) if k not in rows]
        order = [*states, *rows, *range(len(starts), len(body.results))]

        def step(i: Extent, *current: Atom) -> list[Atom]:
            values = dict(zip(states, current)) | {k: self._initial_row(starts[k], i) for k in rows}
            results = self.splice(body, [size(i), *(values[k] for k in sorted(values))])
            return [results[k] for k in order]

        results = dict(
            zip(order, self.for_loop(count, [starts[k] for k in states], step, instr.op))
        )
        return [results[k] for k in sorted(results)]

    def _initial_row(self, whole: Atom, i: Extent) -> Atom:
        made = self.definition(whole)
        if made and isinstance(made.op, Broadcast):
            return self.load(whole, [i])
        return self.tabulate(shape_of(whole.type)[1:], lambda at: self.load(whole, (i, *at)))

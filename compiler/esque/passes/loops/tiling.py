"""Turns the adjoint of a sliding window inside out.

Adding to `x[i + k]` for each `k` of a short window makes every step wait for the cells that the one
before stored. With `i` inside instead, a batch at a time, the additions run along memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Extent, Var, dim_of, scalar_of, shape_of, size
from esque.ir.walk import free_vars
from esque.passes.analysis.dependence import chains_of, is_invariant, roles_of
from esque.passes.analysis.properties import inner_loops, is_number, trip_count
from esque.passes.analysis.uniformity import slides
from esque.passes.context import Context
from esque.passes.rewriting.additions import is_flat_sum
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.strip_mining import for_strips

_BATCH = 1024


class TileSlidingSums(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.postponed: set[Instr] = set()

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return any(slides(instr, inner) for inner in inner_loops(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if loop in self.postponed:
            return initial
        plain = super().rewrite_loop
        if not self.concerns(loop) or not (windows := self._windows(loop)):
            return plain(loop, count, initial)
        is_short = self.compute("lt", *self.atoms(windows[0].args[1:2]), size(count))
        return self.choose(
            is_short,
            lambda: self._in_batches(loop, count, initial, windows),
            lambda: plain(loop, count, initial),
        )

    def _windows(self, outer: Instr) -> list[Instr]:
        """The inner loops that add over the window, if all can wait until a batch has ended."""
        width = next(trip_count(inner) for inner in inner_loops(outer) if slides(outer, inner))
        threads = chains_of(outer, self.summaries)
        if (
            self.summaries[outer].fails
            or len(outer.results) > len(threads)
            or "carried" in roles_of(outer, self.summaries)
            or not all(thread.only_adds for thread in threads)
            or not is_invariant(width, outer, self.summaries)
        ):
            return []
        stores = {access for thread in threads for access in thread.accesses}
        windows = [
            inner
            for inner in inner_loops(outer)
            if is_flat_sum(inner) and trip_count(inner) == width
            if len(inner.results) == len(inner.args) - 2
            if all(shape_of(state.type) for state in inner.results)
            if all(t.accesses and {*t.accesses} <= stores for t in chains_of(inner, self.summaries))
            if all(
                is_number(v.type) and scalar_of(v.type).is_float for v in self._inputs(outer, inner)
            )
        ]
        return windows if any(slides(outer, inner) for inner in windows) else []

    def _inputs(self, outer: Instr, inner: Instr) -> list[Var]:
        """What a step of `outer` computes for `inner`."""
        given = self.summaries[outer].reads
        return [v for v in free_vars(inner.blocks[0]) if v not in given and v is not outer.index]

    def _in_batches(
        self, outer: Instr, count: Extent, initial: list[Atom], windows: list[Instr]
    ) -> Sequence[Atom]:
        count, states = count, len(initial)
        inputs = list(dict.fromkeys(var for inner in windows for var in self._inputs(outer, inner)))
        threads = chains_of(outer, self.summaries)
        slot_of = {access: k for k, thread in enumerate(threads) for access in thread.accesses}

        def add_terms(k: Extent, sums: list[Atom]) -> list[Atom]:
            for inner in windows:
                slots = [slot_of[t.accesses[0]] for t in chains_of(inner, self.summaries)]
                added = self.splice(inner.blocks[0], [size(k), *(sums[slot] for slot in slots)])
                for slot, total in zip(slots, added):
                    sums[slot] = total
            return sums

        def batch(first: Extent, length: Var, *current: Atom) -> Sequence[Atom]:
            def prepare(i: Extent, *sums: Atom) -> list[Atom]:
                return self.splice(outer.blocks[0], [size(first + i), *sums]) + self.atoms(inputs)

            def cell(k: Extent, i: Extent, *sums: Atom) -> list[Atom]:
                self.copies[outer.index] = size(first + i)
                self.bind(inputs, [self.load(table, [i]) for table in prepared[states:]])
                return add_terms(k, [*sums])

            def tap(k: Extent, *sums: Atom) -> Sequence[Atom]:
                return self.for_loop(dim_of(length), sums, partial(cell, k), outer.op)

            self.postponed.update(windows)
            prepared = self.for_loop(dim_of(length), current, prepare, outer.op)
            self.postponed.difference_update(windows)
            return self.for_loop(
                dim_of(*self.atoms(windows[0].args[1:2])), prepared[:states], tap, outer.op
            )

        return for_strips(self, count, _BATCH, initial, batch, outer.op)

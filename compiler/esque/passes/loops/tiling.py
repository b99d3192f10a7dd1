"""Tiles a nest that adds over a short sliding window, and moves the long loop inside.

Before `tile-sliding-sums`:
    ... (0, N, y) { ... (0, K, ...) { ... store<add>(..., i+i%1) ... } ... }
After `tile-sliding-sums`:
    ... (0, (N+1023)/1024, y) { ... %6: i64 = min(1024, N-1024*i)
        ... (0, K, ...) { ... (0, %6, ...) { ... store<add>(..., 1024*i+i%2+i%3) ... } ... }

Each step would otherwise wait for the cells that the one before has just stored.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from esque.base.scalars import F32, F64
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Extent, Var, dim_of, shape_of, size
from esque.ir.walk import free_vars
from esque.passes.analysis.dependence import chains_of, is_invariant, roles_of
from esque.passes.analysis.properties import inner_loops, is_flat_sum
from esque.passes.analysis.uniformity import slides
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.strip_mining import for_strips

_TILE = 1024


class TileSlidingSums(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.postponed: set[Instr] = set()

    def concerns(self, instr: Instr) -> bool:
        return any(slides(instr, inner) for inner in inner_loops(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if loop in self.postponed:
            return initial
        plain = partial(super().rewrite_loop, loop, count, initial)
        if not self.concerns(loop) or not (windows := self._windows(loop)):
            return plain()
        is_short = self.compute("lt", size(self.dim(windows[0].trip_count)), size(count))
        return self.choose(is_short, lambda: self._tiled(loop, count, initial, windows), plain)

    def _windows(self, outer: Instr) -> list[Instr]:
        """The inner loops that add over the window, if all can wait until a tile has ended."""
        width = next(inner.trip_count for inner in inner_loops(outer) if slides(outer, inner))
        chains = chains_of(outer, self.summaries)
        if (
            self.summaries[outer].fails
            or outer.outputs
            or "carried" in roles_of(outer, self.summaries)
            or not all(chain.only_adds for chain in chains)
            or not is_invariant(width, outer, self.summaries)
        ):
            return []
        stores = {access for chain in chains for access in chain.accesses}
        windows = [
            inner
            for inner in inner_loops(outer)
            if is_flat_sum(inner) and inner.trip_count == width
            if not inner.outputs and all(shape_of(state.type) for state in inner.results)
            if all(t.accesses and {*t.accesses} <= stores for t in chains_of(inner, self.summaries))
            if all(var.type in (F32, F64) for var in self._inputs(outer, inner))
        ]
        return windows if any(slides(outer, inner) for inner in windows) else []

    def _inputs(self, outer: Instr, inner: Instr) -> list[Var]:
        """What a step of `outer` computes for `inner`."""
        given = self.summaries[outer].reads
        return [v for v in free_vars(inner.body) if v not in given and v is not outer.index]

    def _tiled(
        self, outer: Instr, count: Extent, initial: list[Atom], windows: list[Instr]
    ) -> Sequence[Atom]:
        inputs = list(dict.fromkeys(var for inner in windows for var in self._inputs(outer, inner)))
        chains = chains_of(outer, self.summaries)
        slot_of = {access: k for k, chain in enumerate(chains) for access in chain.accesses}

        def tile(first: Extent, length: Var, *current: Atom) -> Sequence[Atom]:
            def prepare(i: Extent, *sums: Atom) -> list[Atom]:
                return self.splice(outer.body, [size(first + i), *sums]) + self.atoms(inputs)

            def cell(k: Extent, i: Extent, *before: Atom) -> Iterable[Atom]:
                self.copies[outer.index] = size(first + i)
                self.bind(inputs, [self.load(table, [i]) for table in prepared[len(initial) :]])
                sums = dict(enumerate(before))
                for inner in windows:
                    slots = [slot_of[c.accesses[0]] for c in chains_of(inner, self.summaries)]
                    added, _ = self.step(inner, k, [sums[slot] for slot in slots])
                    sums.update(zip(slots, added))
                return sums.values()

            def tap(k: Extent, *sums: Atom) -> Sequence[Atom]:
                return self.for_loop(dim_of(length), sums, partial(cell, k), outer.op)

            self.postponed.update(windows)
            prepared = self.for_loop(dim_of(length), current, prepare, outer.op)
            self.postponed.difference_update(windows)
            width = self.dim(windows[0].trip_count)
            return self.for_loop(width, prepared[: len(initial)], tap, outer.op)

        return for_strips(self, count, _TILE, initial, tile, outer.op)

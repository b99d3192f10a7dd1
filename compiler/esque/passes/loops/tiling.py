"""Turns the adjoint of a sliding window inside out.

Adding to `x[i + k]` for each `k` of a short window makes every step wait for the cells that the one
before stored. With `i` inside instead, a batch at a time, the additions run along memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from esque.ir.control import Loop
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Extent, Var, dim_of, scalar_of, shape_of, size
from esque.ir.walk import free_vars
from esque.passes.analysis.dependence import is_invariant, roles_of, threads_of
from esque.passes.analysis.lanes import slides
from esque.passes.analysis.properties import count_of, inner_loops, is_number
from esque.passes.context import Context
from esque.passes.rewriting.additions import is_flat_sum
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.strip_mining import sweep_batches

_BATCH = 1024


class Windows(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.postponed: set[Instr] = set()

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return any(slides(instr, inner) for inner in inner_loops(instr))

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        if instr in self.postponed:
            return args[2:]
        plain = super().rewrite_loop
        if not self.concerns(instr) or not (windows := self._windows(instr)):
            return plain(instr, op, args)
        is_short = self.compute("lt", *self.atoms(windows[0].args[1:2]), args[1])
        return self.choose(
            is_short,
            lambda: self._in_batches(instr, op, args, windows),
            lambda: plain(instr, op, args),
        )

    def _windows(self, outer: Instr) -> list[Instr]:
        """The inner loops that add over the window, if all can wait until a batch has ended."""
        width = next(count_of(inner) for inner in inner_loops(outer) if slides(outer, inner))
        threads = threads_of(outer, self.summaries)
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
            if is_flat_sum(inner) and count_of(inner) == width
            if len(inner.results) == len(inner.args) - 2
            if all(shape_of(state.type) for state in inner.results)
            if all(
                t.accesses and {*t.accesses} <= stores for t in threads_of(inner, self.summaries)
            )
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
        self, outer: Instr, op: Loop, args: list[Atom], windows: list[Instr]
    ) -> Sequence[Atom]:
        count, states = dim_of(args[1]), len(args) - 2
        inputs = list(dict.fromkeys(var for inner in windows for var in self._inputs(outer, inner)))
        threads = threads_of(outer, self.summaries)
        slot_of = {access: k for k, thread in enumerate(threads) for access in thread.accesses}

        def add_terms(k: Extent, sums: list[Atom]) -> list[Atom]:
            for inner in windows:
                slots = [slot_of[t.accesses[0]] for t in threads_of(inner, self.summaries)]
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
                return self.sweep(dim_of(length), sums, partial(cell, k), op)

            self.postponed.update(windows)
            prepared = self.sweep(dim_of(length), current, prepare, op)
            self.postponed.difference_update(windows)
            return self.sweep(dim_of(*self.atoms(windows[0].args[1:2])), prepared[:states], tap, op)

        return sweep_batches(self, count, _BATCH, args[2:], batch, op)

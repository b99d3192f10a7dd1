"""Keeps the sum for a cell in a scalar, while a loop adds to that cell and to others too."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.low import Store
from esque.ir.nodes import Instr
from esque.ir.values import Atom, Extent, Shape, size
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import may_divide_by_zero
from esque.passes.analysis.dependence import is_invariant
from esque.passes.rewriting.additions import AdditionLifter, is_flat_sum


class PromoteSums(AdditionLifter[tuple[int, Shape]]):
    def concerns(self, instr: Instr) -> bool:
        return is_flat_sum(instr) and any(
            inner.op == Store(add=True)
            and not any(instr.index in index.symbols() for index in inner.subscripts)
            for inner in instrs_in([instr])
        )

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        for slot, stores in self.additions(loop).items() if self.concerns(loop) else ():
            for store in stores:
                place = store.subscripts
                fixed = all(is_invariant(index, loop, self.summaries) for index in place)
                if fixed and not any(map(may_divide_by_zero, place)):
                    self.targets[store] = slot, tuple(map(self.dim, place))
        if not self.targets:
            return super().rewrite_loop(loop, count, initial)
        zeros = self.zeros(loop)

        def step(i: Extent, *current: Atom) -> list[Atom]:
            sums, inputs = current[: len(zeros)], [size(i), *current[len(zeros) :]]
            results, terms = self.splice_terms(loop.body, inputs, zeros)
            return [self.compute("add", *pair) for pair in zip(sums, terms)] + results

        found = self.for_loop(count, [*zeros.values(), *initial], step, loop.op)
        results: list[Atom] = [*found[len(zeros) :]]
        for (slot, place), total in zip(zeros, found):
            results[slot] = self.store_if_inside(results[slot], total, place, add=True)
        self.targets = {}
        return results

"""Keeps the sum for a cell in a scalar, while a loop adds to that cell and to others too."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.control import Loop
from esque.ir.low import Store
from esque.ir.nodes import Instr
from esque.ir.values import Atom, Extent, Shape, dim_of, size, substitute_dim
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import is_invariant
from esque.passes.analysis.properties import may_divide_by_zero, place_of
from esque.passes.rewriting.additions import Terms, is_flat_sum


class Promote(Terms[tuple[int, Shape]]):
    @staticmethod
    def concerns(instr: Instr) -> bool:
        return is_flat_sum(instr) and any(
            inner.op == Store(add=True)
            and not any(instr.index in index.symbols() for index in place_of(inner))
            for inner in instrs_in([instr])
        )

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        for slot, stores in self.additions(instr).items() if self.concerns(instr) else ():
            for store in stores:
                place = place_of(store)
                fixed = all(is_invariant(index, instr, self.summaries) for index in place)
                if fixed and not any(map(may_divide_by_zero, place)):
                    self.targets[store] = slot, tuple(substitute_dim(i, self.copies) for i in place)
        if not self.targets:
            return super().rewrite_loop(instr, op, args)
        zeros = self.zeros(instr)

        def step(i: Extent, *current: Atom) -> list[Atom]:
            sums, inputs = current[: len(zeros)], [size(i), *current[len(zeros) :]]
            results, terms = self.splice_terms(instr.blocks[0], inputs, zeros)
            return [self.compute("add", *pair) for pair in zip(sums, terms)] + results

        found = self.sweep(dim_of(args[1]), [*zeros.values(), *args[2:]], step, op)
        results: list[Atom] = [*found[len(zeros) :]]
        for (slot, place), total in zip(zeros, found):
            results[slot] = self.store_if_inside(results[slot], total, place, add=True)
        self.targets = {}
        return results

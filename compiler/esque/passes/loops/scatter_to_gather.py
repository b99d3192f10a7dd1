"""Turns the scattered additions of a stencil's adjoint back into a stencil.

`a[i - 1] += u; a[i + 1] += v` becomes a loop that stacks `u` and `v`, and one that adds
`u[j + 1] + v[j - 1]` to each `a[j]`. Its steps are independent, and it can fuse with what follows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from esque.base.dims import Dim
from esque.ir.low import Store
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Broadcast
from esque.ir.values import Atom, Extent, Shape, shape_of, size
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import is_invariant
from esque.passes.analysis.properties import is_map
from esque.passes.context import Context
from esque.passes.rewriting.additions import AdditionLifter, is_flat_sum
from esque.passes.rewriting.rewriter import TRUE, ZERO

_WIDEST = 16

# Where a store lands: the state, the leading indices, and how far the last is from the loop's.
_Target = tuple[int, Shape, int]


class ScatterToGather(AdditionLifter[_Target]):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.collected: set[Atom] = set()  # new tensors that terms have been gathered into

    def concerns(self, instr: Instr) -> bool:
        return is_flat_sum(instr) and any(
            store.op == Store(add=True)
            and (shift := _shift(store, instr)) is not None
            and (shift or shape_of(store.tensor.type)[-1] != instr.trip_count)
            for store in instrs_in([instr])
        )

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if self.concerns(loop) and not self.summaries[loop].fails:
            with self.facts.scope():
                self.facts.assume(count)
                for slot, stores in self.additions(loop).items():
                    self.targets |= self._stencil(loop, slot, stores, initial[slot], count)
        if not self.targets:
            return super().rewrite_loop(loop, count, initial)
        # A negative count takes no steps, and cannot be the size of a stack.
        valid = TRUE if loop.outputs else self.compute("le", ZERO, size(count))
        results = self.choose(valid, lambda: self._gather(loop, count, initial), lambda: initial)
        self.targets = {}
        return results

    def _gather(self, loop: Instr, count: Extent, initial: list[Atom]) -> list[Atom]:
        zeros = self.zeros(loop)

        def step(i: Extent, *states: Atom) -> list[Atom]:
            results, terms = self.splice_terms(loop.body, [size(i), *states], zeros)
            return results + terms

        results: list[Atom] = [*self.for_loop(count, initial, step, loop.op)]
        stacks = dict(zip(zeros, results[len(loop.results) :]))
        for slot in dict.fromkeys(slot for slot, _, _ in stacks):
            results[slot] = initial[slot]
        for slot, row in dict.fromkeys(target[:2] for target in stacks):
            shifted = {by: stack for (*where, by), stack in stacks.items() if where == [slot, row]}
            results[slot] = self._collect(results[slot], row, shifted)
            self.collected.update([results[slot]] * self._is_new(initial[slot]))
        return results[: len(loop.results)]

    def _is_new(self, whole: Atom) -> bool:
        """Whether the code that makes a tensor can fuse with what is added to it."""
        made = self.definition(whole)
        fresh = made is not None and (isinstance(made.op, Broadcast) or is_map(made))
        return fresh or whole in self.collected

    def _stencil(
        self, loop: Instr, slot: int, stores: list[Instr], whole: Atom, count: Extent
    ) -> dict[Instr, _Target]:
        """The stores of a state, if they go along whole rows, near the loop's index."""
        if not stores:
            return {}
        *shape, length = shape_of(whole.type)
        spare, targets = (length - count).as_int, {}
        for store in stores:
            row, shift = store.subscripts[:-1], _shift(store, loop)
            if shift is None or not all(is_invariant(i, loop, self.summaries) for i in row):
                return {}
            targets[store] = slot, tuple(map(self.dim, row)), shift
        if spare is None or abs(spare) > _WIDEST:
            return {}
        # Rows that each take one shifted term are as fast as they are, unless they can fuse.
        crowded = len({*targets.values()}) > len({row for _, row, _ in targets.values()})
        partial = spare or any(shift for _, _, shift in targets.values())
        return targets if crowded or (partial and not shape and self._is_new(whole)) else {}

    def _collect(self, whole: Atom, row: Shape, stacks: dict[int, Atom]) -> Atom:
        def step(current: Atom, at: Shape) -> Atom:
            terms = [self.load_if_inside(stack, (at[0] - by,)) for by, stack in stacks.items()]
            total = reduce(lambda a, b: self.compute("add", a, b), terms)
            return self.store(current, total, row + at, add=True)

        # A row that does not exist was behind a branch, and has only zeros to add.
        columns = shape_of(whole.type)[-1:]
        return self.if_inside(whole, row, lambda: self.for_each(columns, whole, step), whole)


def _shift(store: Instr, loop: Instr) -> int | None:
    shift = (store.subscripts[-1] - Dim.of(loop.index)).as_int
    return shift if shift is not None and abs(shift) <= _WIDEST else None

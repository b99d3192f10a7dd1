"""Turns the scattered additions of a stencil's adjoint back into a stencil.

`a[i - 1] += u; a[i + 1] += v` becomes a loop that stacks `u` and `v`, and one that adds
`u[j + 1] + v[j - 1]` to each `a[j]`. Its steps are independent, and it can fuse with what follows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from esque.ceir.control import If, Loop
from esque.ceir.low import Store
from esque.ceir.nodes import Block, Function, Instr
from esque.ceir.values import (
    Atom,
    Extent,
    Shape,
    const,
    dim_of,
    scalar_of,
    shape_of,
    size,
    substitute_dim,
)
from esque.ceir.walk import Effects, instrs_in
from esque.dims import Dim
from esque.optimize.rewriter import ZERO, Rewriter
from esque.optimize.states import Thread, is_invariant, threads_of
from esque.optimize.traits import Summaries, count_of, index_of, place_of

_WIDEST = 16

# Where a store lands: the state, the leading indices, and how far the last is from the loop's.
_Target = tuple[int, Shape, int]


class Gather(Rewriter):
    def __init__(self, function: Function, effects: Effects) -> None:
        super().__init__(function, effects)
        self.summaries = Summaries()
        self.targets: dict[Instr, _Target] = {}
        self.terms: dict[_Target, Atom] = {}  # what the current step has added to each so far

    @staticmethod
    def concerns(instr: Instr) -> bool:
        if not isinstance(instr.op, Loop) or not instr.op.reassociate:
            return False
        stores = (inner for inner in instrs_in([instr]) if inner.op == Store(add=True))
        return any(_shifts(store, instr) for store in stores)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if target := self.targets.get(instr):
            earlier = self.terms.get(target)
            self.terms[target] = self.compute("add", earlier, args[1]) if earlier else args[1]
            return args[:1]
        if isinstance(instr.op, If) and (inside := self._targets_in(instr)):
            return self._branch_with_terms(instr, args[0], inside)
        return super().rewrite(instr, args)

    def _targets_in(self, instr: Instr) -> dict[_Target, Atom]:
        """Each with its zero."""
        stores = (inner for inner in instrs_in([instr]) if inner in self.targets)
        return {self.targets[store]: const(0, scalar_of(store.args[1].type)) for store in stores}

    def _branch_with_terms(
        self, instr: Instr, test: Atom, zeros: dict[_Target, Atom]
    ) -> Sequence[Atom]:
        before = self.terms

        def arm(block: Block) -> list[Atom]:
            self.terms = dict(before)
            results = self.splice(block, ())
            return results + [self.terms.get(target, zero) for target, zero in zeros.items()]

        results = self.choose(test, lambda: arm(instr.blocks[0]), lambda: arm(instr.blocks[1]))
        self.terms = before | dict(zip(zeros, results[len(instr.results) :]))
        return results[: len(instr.results)]

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        count, summary = dim_of(args[1]), self.summaries[instr]
        plain = all(not i.blocks or isinstance(i.op, If) for i in instrs_in(instr.blocks[0].instrs))
        if plain and not summary.fails and self.concerns(instr) and self.facts.proves(count):
            for slot, thread in enumerate(threads_of(instr, self.summaries)):
                self.targets |= self._stencil(instr, slot, thread)
        if not plain or not (zeros := self._targets_in(instr)):
            return super().rewrite_loop(instr, op, args)

        def step(i: Extent, *states: Atom) -> list[Atom]:
            self.terms = {}
            results = self.splice(instr.blocks[0], [size(i), *states])
            return results + [self.terms.get(target, zero) for target, zero in zeros.items()]

        results: list[Atom] = [*self.sweep(count, args[2:], step, op)]
        stacks = dict(zip(zeros, results[len(instr.results) :]))
        for slot in dict.fromkeys(slot for slot, _, _ in stacks):
            results[slot] = args[2 + slot]
        for slot, row in dict.fromkeys(target[:2] for target in stacks):
            shifted = {by: stack for (*where, by), stack in stacks.items() if where == [slot, row]}
            results[slot] = self._collect(results[slot], row, shifted)
        self.targets = {}
        return results[: len(instr.results)]

    def _stencil(self, loop: Instr, slot: int, thread: Thread) -> dict[Instr, _Target]:
        """The stores of a state, if they go along whole rows, near the loop's index."""
        stores = thread.accesses
        if thread.escapes or not stores or any(store.op != Store(add=True) for store in stores):
            return {}
        *shape, length = (substitute_dim(dim, self.copies) for dim in shape_of(thread.latest.type))
        spare = (length - substitute_dim(count_of(loop), self.copies)).as_int
        shifts = [_shifts(store, loop) for store in stores]
        if spare is None or abs(spare) > _WIDEST or None in shifts or not any(shifts):
            return {}
        targets = {}
        for store, shift in zip(stores, shifts):
            row = place_of(store)[:-1]
            if not all(is_invariant(index, loop, self.summaries) for index in row):
                return {}
            row = tuple(substitute_dim(index, self.copies) for index in row)
            if not self.facts.in_bounds(row, shape):
                return {}
            targets[store] = slot, row, shift or 0
        # Rows that each take one shifted term are as fast as they are.
        crowded = len({*targets.values()}) > len({row for _, row, _ in targets.values()})
        return targets if crowded or not shape else {}

    def _collect(self, whole: Atom, row: Shape, stacks: dict[int, Atom]) -> Atom:
        def term(stack: Atom, i: Extent) -> Atom:
            after = self.compute("le", ZERO, size(i))
            before = self.compute("lt", size(i), size(shape_of(stack.type)[0]))
            return self.choose(
                self.compute("bit_and", after, before),
                lambda: [self.load(stack, [i])],
                lambda: [const(0, scalar_of(stack.type))],
            )[0]

        def step(current: Atom, at: Shape) -> Atom:
            terms = [term(stack, at[0] - by) for by, stack in stacks.items()]
            total = reduce(lambda a, b: self.compute("add", a, b), terms)
            return self.store(current, total, row + at, add=True)

        return self.visit(shape_of(whole.type)[-1:], whole, step)


def _shifts(store: Instr, loop: Instr) -> int | None:
    shift = (place_of(store)[-1] - Dim.of(index_of(loop))).as_int
    return shift if shift is not None and abs(shift) <= _WIDEST else None

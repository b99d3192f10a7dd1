"""Takes additions to a tensor out of a loop whose steps would otherwise share cells.

Before `lift-additions`:
    ... = loop<reassociate>(0, N, d_x) { ... store<add>(..., i+1) ... store<add>(..., i) ... }
After `lift-additions`:
    %1: f32[N], %2: f32[N] = loop<reassociate>(0, N) { ... }
    ... (0, N+1, d_x) { ... load(%1, i%1-1) ... load(%2, i%1) ... store<add>(..., i%1) ... }

Terms for cells near the index are stacked and gathered. Those for a fixed cell are summed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from esque.base.dims import Dim
from esque.ir.control import If, Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Broadcast
from esque.ir.values import Atom, Extent, Shape, const, scalar_of, shape_of, size
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import may_divide_by_zero
from esque.passes.analysis.dependence import chains_of, is_invariant
from esque.passes.analysis.properties import is_flat_sum
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import TRUE, ZERO, Rewriter

_WIDEST = 16


class _Target(NamedTuple):
    """Where a store lands."""

    slot: int  # of the state
    fixed: Shape  # the indices that are the same in every step
    shift: int | None = None  # how far the one that remains is from the loop's


class LiftAdditions(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.targets: dict[Instr, _Target] = {}  # the stores that are being left out
        self.terms: dict[_Target, Atom] = {}  # what they would have added in the open block
        self.gathered: set[Atom] = set()  # new tensors that terms have been gathered into

    def concerns(self, instr: Instr) -> bool:
        return any(
            (store.subscripts[-1], shape_of(store.tensor.type)[-1])
            != (Dim.of(instr.index), instr.trip_count)
            for stores in self._additions(instr).values()
            for store in stores
        )

    def _additions(self, loop: Instr) -> dict[int, list[Instr]]:
        """The stores of each state that a loop only adds to."""
        chains = enumerate(chains_of(loop, self.summaries) if is_flat_sum(loop) else ())
        return {slot: c.accesses for slot, c in chains if c.accesses and c.only_adds_to_cells}

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        for slot, stores in self._additions(loop).items():
            self.targets |= self._stencil(loop, slot, stores, initial[slot]) or {
                store: _Target(slot, fixed)
                for store in stores
                if (fixed := self._fixed(store.subscripts, loop)) is not None
            }
        if not self.targets:
            return super().rewrite_loop(loop, count, initial)
        # A negative count takes no steps, and cannot be the size of a stack.
        stacks = any(target.shift is not None for target in self.targets.values())
        valid = self.compute("le", ZERO, size(count)) if stacks and not loop.outputs else TRUE
        results = self.choose(valid, lambda: self._lift(loop, count, initial), lambda: initial)
        self.targets = {}
        return results

    def _fixed(self, place: Shape, loop: Instr) -> Shape | None:
        same = all(
            is_invariant(i, loop, self.summaries) and not may_divide_by_zero(i) for i in place
        )
        return tuple(map(self.dim, place)) if same else None

    def _stencil(
        self, loop: Instr, slot: int, stores: list[Instr], whole: Atom
    ) -> dict[Instr, _Target]:
        """The stores of a state, if they go along whole rows, near the loop's index."""
        *shape, length = shape_of(whole.type)
        spare, targets = (length - self.dim(loop.trip_count)).as_int, {}
        if spare is None or abs(spare) > _WIDEST or self.summaries[loop].fails:
            return {}
        for store in stores:
            *row, column = store.subscripts
            fixed, shift = self._fixed(tuple(row), loop), (column - Dim.of(loop.index)).as_int
            if fixed is None or shift is None or abs(shift) > _WIDEST:
                return {}
            targets[store] = _Target(slot, fixed, shift)
        # Rows that each take one shifted term are as fast as they are, unless they can fuse.
        crowded = len({*targets.values()}) > len({target.fixed for target in targets.values()})
        is_partial = spare or any(target.shift for target in targets.values())
        return targets if crowded or (is_partial and not shape and self._is_new(whole)) else {}

    def _is_new(self, whole: Atom) -> bool:
        """Whether the code that makes a tensor can fuse with what is added to it."""
        made = self.definition(whole)
        if made and isinstance(made.op, Loop) and not made.initial:
            return True
        return whole in self.gathered or bool(made and isinstance(made.op, Broadcast))

    def _lift(self, loop: Instr, count: Extent, initial: list[Atom]) -> list[Atom]:
        zeros = self._zeros(loop)
        cells = [target for target in zeros if target.shift is None]

        def step(i: Extent, *states: Atom) -> list[Atom]:
            results, terms = self._splice(loop.body, [size(i), *states[len(cells) :]], zeros)
            sums = [self.compute("add", total, terms.pop(c)) for c, total in zip(cells, states)]
            return [*sums, *results, *terms.values()]

        found = iter(self.for_loop(count, [*(zeros[c] for c in cells), *initial], step, loop.op))
        totals, results = dict(zip(cells, found)), list[Atom](islice(found, len(loop.results)))
        rows: dict[_Target, dict[int, Atom]] = {}
        for (slot, row, shift), stack in zip((t for t in zeros if t not in totals), found):
            rows.setdefault(_Target(slot, row), {})[shift or 0] = stack
            results[slot] = initial[slot]
        for (slot, row, _), stacks in rows.items():
            results[slot] = self._gather(results[slot], row, stacks)
            self.gathered.update([results[slot]] * self._is_new(initial[slot]))
        for (slot, place, _), total in totals.items():
            results[slot] = self.store_if_inside(results[slot], total, place, add=True)
        return results

    def _gather(self, whole: Atom, row: Shape, stacks: dict[int, Atom]) -> Atom:
        def step(current: Atom, at: Shape) -> Atom:
            terms = [self.load_if_inside(stack, (at[0] - by,)) for by, stack in stacks.items()]
            return self.store(current, reduce(partial(self.compute, "add"), terms), row + at, True)

        # A row that does not exist was behind a branch, and has only zeros to add.
        columns = shape_of(whole.type)[-1:]
        return self.if_inside(whole, row, lambda: self.for_each(columns, whole, step), whole)

    def _zeros(self, instr: Instr) -> dict[_Target, Atom]:
        """For each target that an instruction adds to."""
        stores = (inner for inner in instrs_in([instr]) if inner in self.targets)
        return {self.targets[store]: const(0, scalar_of(store.value.type)) for store in stores}

    def _splice(
        self, block: Block, args: Sequence[Atom], zeros: dict[_Target, Atom]
    ) -> tuple[list[Atom], dict[_Target, Atom]]:
        """A block's results, and what it adds to each target."""
        outer, self.terms = self.terms, {}
        results = self.splice(block, args)
        terms, self.terms = self.terms, outer
        return results, zeros | terms

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr in self.targets:
            whole, term, *_ = args
            self._count(self.targets[instr], term)
            return [whole]
        if not isinstance(instr.op, If) or not self.targets or not (zeros := self._zeros(instr)):
            return super().rewrite(instr, args)

        def arm(block: Block) -> list[Atom]:
            results, terms = self._splice(block, (), zeros)
            return [*results, *terms.values()]

        (test,), (then, other) = args, instr.blocks
        results = self.choose(test, lambda: arm(then), lambda: arm(other))
        for target, term in zip(zeros, results[len(instr.results) :]):
            self._count(target, term)
        return results[: len(instr.results)]

    def _count(self, target: _Target, term: Atom) -> None:
        earlier = self.terms.get(target)
        self.terms[target] = self.compute("add", earlier, term) if earlier else term

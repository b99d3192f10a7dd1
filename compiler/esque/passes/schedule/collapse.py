"""Makes one loop of a nest that goes straight through memory, so short rows fill whole vectors.

Before `collapse`:
    loop(0, N) { |i: i64|
        ... = loop(0, M) { |i%1: i64|
            ... = load(a, i, i%1)
After `collapse`:
    %0: f32[N*M] = reshape(a, N*M)
    ... = loop(0, N*M) { |i: i64|
        ... = load(%0, i)
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from esque.base.dims import Dim, product
from esque.ir.control import Loop
from esque.ir.low import Load, Store
from esque.ir.nodes import Instr
from esque.ir.ops import Reshape
from esque.ir.values import Atom, Extent, Shape, Var, shape_of, size, sizes, vars_in
from esque.passes.analysis.properties import is_number, is_scalar_arithmetic, may_reassociate
from esque.passes.schedule.planning import Nest, Planner


class Collapse(Planner[Nest]):
    def plan(self, loop: Instr, around: Nest) -> Nest | None:
        nest = _perfect_nest(loop)
        if len(nest) < 2 or not self._is_contiguous(nest):
            return None
        # A row of a stacked output is built in place, which a reshaped one could not be.
        if any(result in outer.rows for outer in around for result in loop.results):
            return None
        # Reshaping would also hide from the loops around it that their steps are independent, or
        # that they only add to a state.
        updates = bool(around) and any(shape_of(state.type) for state in loop.carried)
        return None if updates or any(map(self._is_independent, around)) else nest

    def _is_independent(self, loop: Instr) -> bool:
        return "carried" not in self.costs[loop].roles

    def _is_contiguous(self, nest: Nest) -> bool:
        """Whether the indices serve only to go through the last axes of tensors, whole."""
        outer, *_, inner = nest
        indices, counts = [loop.index for loop in nest], [loop.trip_count for loop in nest]
        numbers: list[Atom] = [*inner.body.results, *sizes(counts)]
        for instr in inner.body.instrs:
            if isinstance(instr.op, Store) and instr.tensor in self.summaries[outer].reads:
                return False
            if isinstance(instr.op, Load | Store):
                axes = [*zip_longest(instr.subscripts, shape_of(instr.tensor.type))]
                if axes[-len(nest) :] != [*zip(map(Dim.of, indices), counts)]:
                    return False
                numbers += instr.args[: -len(nest)]
            elif is_scalar_arithmetic(instr):
                numbers += instr.args
            else:
                return False
        unused = not any(var in indices for atom in numbers for var in vars_in(atom))
        scalars = all(is_number(row.type) for row in inner.rows)
        return unused and scalars and all(map(self._is_independent, nest))

    def transform(self, plan: Nest, loop: Instr, initial: list[Atom]) -> Sequence[Atom]:
        inner, depth = plan[-1], len(plan)
        counts = [self.dim(each.trip_count) for each in plan]
        if not self.facts.proves(*counts):  # two negative counts would make a positive one
            return self.copy_loop(loop, counts[0], initial)

        def flat(whole: Atom) -> Atom:
            return self._reshaped(whole, (*shape_of(whole.type)[:-depth], product(counts)))

        read = {instr.tensor for instr in inner.body.instrs if isinstance(instr.op, Load)}
        outside = [var for var in self.summaries[loop].reads if var in read]
        flattened = dict[Atom, Atom](zip(outside, map(flat, self.atoms(outside))))

        def step(i: Extent, *states: Var) -> list[Atom]:
            self.bind(inner.carried, states)
            for instr in inner.body.instrs:
                self.inherit(instr)
                if isinstance(instr.op, Load | Store):
                    whole, *rest = self.atoms(instr.args[:-depth])
                    whole = flattened.get(instr.tensor, whole)
                    self.bind(instr.results, [self.make(instr.op, whole, *rest, size(i))])
                else:
                    self.bind(instr.results, self.rewrite(instr, self.atoms(instr.args)))
            return self.atoms(inner.body.results)

        op = Loop(reassociate=any(map(may_reassociate, plan)))
        results = self.for_loop(product(counts), [*map(flat, initial)], step, op)
        shapes = (shape_of(self.type_of(var)) for var in loop.results)
        return [*map(self._reshaped, results, shapes)]

    def _reshaped(self, value: Atom, shape: Shape) -> Atom:
        return self.make(Reshape(), value, *sizes(shape)) if shape_of(value.type) else value


def _perfect_nest(loop: Instr) -> Nest:
    """The loop, and those inside that get its states straight and hand their results back."""
    match loop.body.instrs:
        case (inner,) if isinstance(inner.op, Loop):
            if (inner.initial, inner.results) == (loop.carried, loop.body.results):
                return loop, *_perfect_nest(inner)
    return (loop,)

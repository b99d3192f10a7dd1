"""Makes one loop of a nest that goes straight through memory, so short rows fill whole vectors."""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim, product
from esque.ir.control import Loop
from esque.ir.low import Load, Store
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Reshape
from esque.ir.values import (
    Atom,
    Extent,
    Shape,
    Var,
    shape_of,
    size,
    sizes,
    substitute_dim,
    vars_in,
)
from esque.passes.analysis.dependence import roles_of
from esque.passes.analysis.properties import (
    inner_loops,
    is_number,
    is_scalar_arithmetic,
    is_scalar_load,
    trip_count,
)
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter


class Collapse(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # A row of a stacked output is built in place, which a reshaped one could not be.
        self.rows: set[Atom] = set()
        # Reshaping would also hide from the loops around it that their steps are independent, or
        # that they only add to a state. For each of them: whether its steps depend on each other.
        self.around: list[bool] = []

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return len(_nest(instr)) > 1

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        nest = _nest(loop)
        updates = any(shape_of(state.type) for state in initial)
        hides = not all(self.around) or (self.around and updates) or self.rows & {*loop.results}
        if len(nest) > 1 and not hides and self._is_straight(nest):
            return self._collapse(nest, initial)
        self.rows.update(loop.blocks[0].results[len(initial) :])
        self.around.append("carried" in roles_of(loop, self.summaries))
        results = super().rewrite_loop(loop, count, initial)
        self.around.pop()
        return results

    def _is_straight(self, nest: list[Instr]) -> bool:
        """Whether the indices serve only to go through the last axes of tensors, whole."""
        indices, (body,) = [loop.index for loop in nest], nest[-1].blocks
        counts, states = tuple(map(trip_count, nest)), len(nest[0].args) - 2
        numbers: list[Atom] = [*body.results, *sizes(counts)]
        for instr in body.instrs:
            if isinstance(instr.op, Store) and instr.args[0] in self.summaries[nest[0]].reads:
                return False
            if is_scalar_load(instr) or isinstance(instr.op, Store):
                last = instr.subscripts[-len(nest) :], shape_of(instr.args[0].type)[-len(nest) :]
                if last != (tuple(map(Dim.of, indices)), counts):
                    return False
                numbers += instr.args[1 : -len(nest)]
            elif is_scalar_arithmetic(instr):
                numbers += instr.args
            else:
                return False
        unused = not any(var in indices for atom in numbers for var in vars_in(atom))
        roles = (role for loop in nest for role in roles_of(loop, self.summaries))
        scalars = all(is_number(output.type) for output in body.results[states:])
        exists = self.facts.proves(*(substitute_dim(count, self.copies) for count in counts))
        return unused and scalars and "carried" not in roles and exists

    def _collapse(self, nest: list[Instr], initial: list[Atom]) -> list[Atom]:
        (body,), depth = nest[-1].blocks, len(nest)
        length = product(substitute_dim(trip_count(loop), self.copies) for loop in nest)

        def flat(whole: Atom) -> Atom:
            shape = shape_of(whole.type)
            return self._reshaped(whole, (*shape[:-depth], length)) if shape else whole

        read = {i.args[0] for i in body.instrs if isinstance(i.op, Load)}
        outside = [var for var in self.summaries[nest[0]].reads if var in read]
        flattened = dict[Atom, Atom](zip(outside, map(flat, self.atoms(outside))))

        def step(i: Extent, *states: Var) -> list[Atom]:
            self.bind(body.params[1:], states)
            for instr in body.instrs:
                self.inherit(instr)
                if isinstance(instr.op, Load | Store):
                    whole, *rest = self.atoms(instr.args[:-depth])
                    whole = flattened.get(instr.args[0], whole)
                    self.bind(instr.results, [self.make(instr.op, whole, *rest, size(i))])
                else:
                    self.bind(instr.results, self.rewrite(instr, self.atoms(instr.args)))
            return self.atoms(body.results)

        op = Loop(reassociate=any(isinstance(n.op, Loop) and n.op.reassociate for n in nest))
        results = self.for_loop(length, [*map(flat, initial)], step, op)
        shapes = (shape_of(self.type_of(var)) for var in nest[0].results)
        return [self._reshaped(r, shape) if shape else r for r, shape in zip(results, shapes)]

    def _reshaped(self, whole: Atom, shape: Shape) -> Atom:
        return self.make(Reshape(), whole, *sizes(shape))


def _nest(instr: Instr) -> list[Instr]:
    """The loops of a perfect nest, which hand states straight down and results straight up."""
    nest = [instr] if isinstance(instr.op, Loop) else []
    while inner := inner_loops(instr):
        (body,), instr = instr.blocks, inner[0]
        if len(body.instrs) > 1 or (instr.args[2:], instr.results) != (
            body.params[1:],
            body.results,
        ):
            return []
        nest.append(instr)
    return nest

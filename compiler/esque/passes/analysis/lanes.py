"""Whether a loop's steps can run side by side in the lanes of vectors, and at what cost.

The body of such a loop holds only arithmetic that cannot fail, loads and stores of scalars,
branches, and inner loops that take the same number of steps in every lane. The lanes of a store
hit different cells, or all add to one. What an inner loop stacks is private to each lane.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

from esque.ir.control import If, Loop
from esque.ir.low import Load, Store
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Extent, Var, shape_of, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import offset_of, stride
from esque.passes.analysis.properties import (
    cost,
    element_is_number,
    inner_loops,
    is_number,
    is_scalar_arithmetic,
    is_scalar_load,
    trip_count,
)

# A model of a machine, in which an addition costs 1.
LANES = 8
_GATHER, _SCATTER, _ACROSS_LANES = 44, 64, 8
_WIDEST_SHUFFLE = 4
USUAL_STEPS = 32


def steps_of(loop: Instr) -> int:
    count = trip_count(loop).as_int
    return USUAL_STEPS if count is None else max(count, 0)


def strided_loads(instrs: Sequence[Instr], index: Var) -> int:
    """How many loads jump through memory as an index advances."""
    loads = (instr for instr in instrs_in(instrs) if isinstance(instr.op, Load))
    offsets = (offset_of(shape_of(load.args[0].type), load.subscripts) for load in loads)
    return sum(stride(offset, index) not in (-1, 0, 1) for offset in offsets)


def slides(outer: Instr, inner: Instr) -> bool:
    """Whether an inner loop adds to a run of cells that each outer step shifts by one."""
    stores = (instr for instr in inner.blocks[0].instrs if instr.op == Store(add=True))
    return any(
        all(stride(store.subscripts[-1], loop.index) in (1, -1) for loop in (outer, inner))
        for store in stores
    )


def vector_cost(
    loop: Instr, transposed: Collection[Instr] = (), rows: Mapping[Instr, float] | None = None
) -> float:
    """Of a whole loop with no carried state. Infinite if it cannot run in lanes.

    The `transposed` loads are taken to run along memory. The inner loops in `rows` have vectors of
    their own, and run once for each lane at the given cost.
    """
    (body,), states = loop.blocks, len(loop.args) - 2
    if not all(is_number(output.type) for output in body.results[states:]):
        return math.inf
    if not all(element_is_number(state.type) for state in body.params):
        return math.inf
    if any(slides(loop, inner) for inner in inner_loops(loop)):
        return math.inf  # each vector would wait for the one just stored, which it overlaps
    sums = sum(is_number(state.type) for state in body.params[1:])
    step = _Lanes(loop, transposed, rows or {}).block(body) + len(body.results) - states
    return max(math.ceil(steps_of(loop) / LANES), 1) * step + 2 * _ACROSS_LANES * sums


class _Lanes:
    def __init__(
        self, loop: Instr, transposed: Collection[Instr], rows: Mapping[Instr, float]
    ) -> None:
        self.index, self.transposed, self.rows = loop.index, transposed, rows
        params = loop.blocks[0].params
        self.varying: set[Var] = {param for param in params if not shape_of(param.type)}
        self.shared: set[Atom] = {param for param in params if shape_of(param.type)}  # the states
        self.private: set[Atom] = set()
        self.masked = False

    def block(self, block: Block) -> float:
        total = 0.0
        for instr in block.instrs:
            if (total := total + self.instr(instr)) == math.inf:
                break
        return total

    def instr(self, instr: Instr) -> float:
        if isinstance(instr.op, Loop):
            return self.loop(instr)
        if isinstance(instr.op, If):
            return self.branch(instr)
        if isinstance(instr.op, Store):
            self.shared.add(instr.results[0])
            return self.store(instr) if instr.args[0] in self.shared else math.inf
        if any(map(self.varies, instr.args)):
            self.varying.update(instr.results)
        if is_scalar_load(instr) and is_number(instr.results[0].type):
            return self.load(instr)
        return cost(instr) if is_scalar_arithmetic(instr) else math.inf

    def varies(self, atom: Atom) -> bool:
        return atom in self.private or not self.varying.isdisjoint(vars_in(atom))

    def moves_by(self, dim: Extent) -> int | None:
        """From one lane to the next."""
        irregular = any(var in self.varying and var is not self.index for var in dim.symbols())
        return None if irregular else stride(dim, self.index)

    def step_of(self, access: Instr) -> int | None:
        return self.moves_by(offset_of(shape_of(access.args[0].type), access.subscripts))

    def load(self, instr: Instr) -> float:
        assert isinstance(instr.op, Load)
        if instr.args[0] in self.private:
            return math.inf if any(map(self.varies, instr.args[1:])) else 1
        step = 1 if instr in self.transposed else self.step_of(instr)
        if step is None or abs(step) > _WIDEST_SHUFFLE:
            return _GATHER
        return 2 * abs(step) if abs(step) > 1 else 1

    def store(self, instr: Instr) -> float:
        moves = [self.moves_by(dim) for dim in instr.subscripts]
        if not is_number(instr.args[1].type):
            return math.inf
        if any(moves):
            return 2 if self.step_of(instr) in (-1, 1) else _SCATTER
        return _ACROSS_LANES if set(moves) == {0} and instr.op == Store(add=True) else math.inf

    def branch(self, instr: Instr) -> float:
        outer = self.masked
        self.masked |= self.varies(instr.args[0])
        total = sum(map(self.block, instr.blocks))
        self.masked = outer
        for result, *values in zip(instr.results, *(arm.results for arm in instr.blocks)):
            if is_number(result.type):
                if any(map(self.varies, [instr.args[0], *values])):
                    self.varying.add(result)
            elif self.shared.issuperset(values):
                self.shared.add(result)
            else:
                return math.inf
        return total + 2

    def loop(self, instr: Instr) -> float:
        (body,), states = instr.blocks, len(instr.args) - 2
        if (self.masked and instr not in self.rows) or self.varies(instr.args[1]):
            return math.inf
        for initial, state, last in zip(instr.args[2:], body.params[1:], instr.results):
            if is_number(state.type):
                self.varying.update((state, last))
            elif initial in self.shared:
                self.shared.update((state, last))
            else:
                return math.inf
        if instr in self.rows:
            return LANES * self.rows[instr]
        if not all(is_number(output.type) for output in body.results[states:]):
            return math.inf
        self.private.update(instr.results[states:])
        return max(steps_of(instr), 1) * (self.block(body) + 1 + len(body.results) - states)

"""What a loop costs on a target, in instructions, with and without vectors.

A loop can run in vectors if its steps are independent, and its body holds only arithmetic that
cannot fail, loads and stores of scalars, branches, and inner loops with uniform trip counts. The
lanes of a store must hit different cells, or all add to one.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from esque.ir.control import If, Loop
from esque.ir.low import For, Role, Store
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Extent, Tensor, shape_of
from esque.passes.analysis.dependence import roles_of
from esque.passes.analysis.properties import (
    element_is_number,
    inner_loops,
    is_number,
    is_scalar_arithmetic,
    is_scalar_load,
)
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.uniformity import Uniformity, address_of, slides
from esque.passes.analysis.work import TYPICAL_TRIP_COUNT, instructions
from esque.targets.target import Target


def steps_of(loop: Instr) -> int:
    count = loop.trip_count.as_int
    return TYPICAL_TRIP_COUNT if count is None else max(count, 0)


class LoopCost(NamedTuple):
    roles: tuple[Role, ...]
    is_parallel: bool
    scalar: float  # with each inner loop at its best
    vector: float  # infinite if the loop cannot run in vectors

    @property
    def best(self) -> float:
        return min(self.scalar, self.vector)

    @property
    def vectorizes(self) -> bool:
        """Whether the loop is faster in vectors, supposing that no loop around it has them."""
        return self.vector < self.scalar


class CostModel(dict[Instr, LoopCost]):
    """Works out a loop's cost when first asked. Instructions never change, so it stays true."""

    def __init__(self, target: Target, summaries: Summaries) -> None:
        self.target, self.summaries = target, summaries

    def __missing__(self, loop: Instr) -> LoopCost:
        roles = loop.op.roles if isinstance(loop.op, For) else roles_of(loop, self.summaries)
        is_parallel = "carried" not in roles and not self.summaries[loop].fails
        waits = any(not shape_of(state.type) for state in loop.carried)
        scalar = steps_of(loop) * (self._block(loop.body) + 1 + self.target.latency * waits)
        vector = self.in_vectors(loop) if is_parallel else math.inf
        self[loop] = LoopCost(tuple(roles), is_parallel, scalar, vector)
        return self[loop]

    def _block(self, block: Block) -> float:
        return sum(
            self[instr].best
            if isinstance(instr.op, Loop)
            else instructions(instr) + sum(map(self._block, instr.blocks))
            for instr in block.instrs
        )

    def in_vectors(
        self, loop: Instr, transposed: Collection[Instr] = (), rows: Mapping[Instr, float] = {}
    ) -> float:
        """The cost of a parallel loop, if the `transposed` accesses ran along memory.

        The inner loops in `rows` keep their own vectors, and run for each lane at the given cost.
        """
        if not all(is_number(row.type) for row in loop.rows):
            return math.inf
        if not all(element_is_number(state.type) for state in loop.carried):
            return math.inf
        if any(slides(loop, inner) for inner in inner_loops(loop)):
            return math.inf  # each vector would wait for the one just stored, which it overlaps
        step = _VectorStep(self, loop, transposed, rows).block(loop.body, masked=False)
        groups = max(math.ceil(steps_of(loop) / self.target.lanes()), 1)
        reductions = sum(is_number(state.type) for state in loop.carried)
        return groups * (step + len(loop.rows)) + 2 * self.target.reduce_cost * reductions


class _VectorStep:
    def __init__(
        self,
        model: CostModel,
        loop: Instr,
        transposed: Collection[Instr],
        rows: Mapping[Instr, float],
    ) -> None:
        self.target, self.transposed, self.rows = model.target, transposed, rows
        self.lanes, self.outside = Uniformity(loop, rows), model.summaries[loop].reads

    def block(self, block: Block, masked: bool) -> float:
        total = 0.0
        for instr in block.instrs:
            if (total := total + self.instr(instr, masked)) == math.inf:
                break
        return total

    def instr(self, instr: Instr, masked: bool) -> float:
        if isinstance(instr.op, Loop):
            return self.loop(instr, masked)
        if isinstance(instr.op, If):
            if not all(self.can_merge(value) for arm in instr.blocks for value in arm.results):
                return math.inf
            masked |= self.lanes.varies(instr.condition)
            return 2 + sum(self.block(arm, masked) for arm in instr.blocks)
        if isinstance(instr.op, Store):
            return self.store(instr)
        if is_scalar_load(instr) and is_number(instr.result.type):
            return self.load(instr)
        return instructions(instr) if is_scalar_arithmetic(instr) else math.inf

    def is_state(self, atom: Atom) -> bool:
        """Whether this is a version of a tensor that the loop carries, and all lanes share."""
        is_local = isinstance(atom.type, Tensor) and atom not in self.outside
        return is_local and not self.lanes.varies(atom)

    def can_merge(self, atom: Atom) -> bool:
        return is_number(atom.type) or self.is_state(atom)

    def stride(self, dim: Extent) -> int | None:
        step = self.lanes.stride(dim)
        return None if step is None else step.as_int

    def stride_of(self, access: Instr) -> int | None:
        return 1 if access in self.transposed else self.stride(address_of(access))

    def load(self, load: Instr) -> float:
        if self.lanes.varies(load.tensor):
            return math.inf if self.lanes.varies(*load.indices) else 1
        step = self.stride_of(load)
        if step is None or abs(step) > self.target.widest_shuffle:
            return self.target.gather_cost * self.target.lanes()
        return 2 * abs(step) if abs(step) > 1 else 1

    def store(self, store: Instr) -> float:
        if not self.is_state(store.tensor) or not is_number(store.value.type):
            return math.inf
        strides = set(map(self.stride, store.subscripts))
        if any(strides):
            is_contiguous = self.stride_of(store) in (-1, 1)
            return 2 if is_contiguous else self.target.scatter_cost * self.target.lanes()
        adds_to_one_cell = strides == {0} and store.op == Store(add=True)
        return self.target.reduce_cost if adds_to_one_cell else math.inf

    def loop(self, loop: Instr, masked: bool) -> float:
        if self.lanes.varies(loop.stop) or not all(map(self.can_merge, loop.initial)):
            return math.inf
        if loop in self.rows:
            return self.target.lanes() * self.rows[loop]
        if masked or not all(is_number(row.type) for row in loop.rows):
            return math.inf
        return max(steps_of(loop), 1) * (self.block(loop.body, False) + 1 + len(loop.rows))

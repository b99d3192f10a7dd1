"""The cost model: what a loop costs on a target, in instructions.

`CostModel` gives numbers, to choose between loops. `StepWork` gives a formula, for run time.

A loop can run in vectors if its steps are independent, and its body holds only arithmetic that
cannot fail, loads and stores of scalars, branches, and inner loops with uniform trip counts. The
lanes of a store must hit different cells, or all add to one.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from esque.base.dims import Dim, product
from esque.base.primitives import EXPENSIVE, PRIMITIVES, SLOW
from esque.ir.control import Call, If, Loop
from esque.ir.low import For, Gemm, Load, Release, Role, Store
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Shape, Var, dim_of, scalar_of, shape_of, sizes
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import quotients
from esque.passes.analysis.dependence import roles_of
from esque.passes.analysis.properties import element_is_number, is_number, is_scalar_arithmetic
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.uniformity import Uniformity, address_of, slides
from esque.targets.target import Target

TYPICAL_TRIP_COUNT = 32  # of a loop whose own is not known


def instructions(instr: Instr) -> int:
    """About how many machine instructions it is, without its blocks."""
    if isinstance(instr.op, Elementwise):
        cost = PRIMITIVES[instr.op.name].cost
        return 30 if cost >= EXPENSIVE else 6 if cost >= SLOW else 1
    if isinstance(instr.op, Release):
        return 0
    return 100 if isinstance(instr.op, Call | Gemm) else 8 if isinstance(instr.op, For) else 1


def code_size(block: Block) -> int:
    return sum(map(instructions, instrs_in(block.instrs)))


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
        has_numbers = all(element_is_number(state.type) for state in loop.carried)
        if not has_numbers or not all(is_number(row.type) for row in loop.rows):
            return math.inf
        if any(slides(loop, inner) for inner in loop.body.instrs if isinstance(inner.op, Loop)):
            return math.inf  # each vector would wait for the one just stored, which it overlaps
        lanes, outside = Uniformity(loop, rows), self.summaries[loop].reads
        step = _VectorStep(self.target, lanes, outside, transposed, rows).block(loop.body, False)
        groups = max(math.ceil(steps_of(loop) / self.target.lanes()), 1)
        reductions = sum(is_number(state.type) for state in loop.carried)
        return groups * (step + len(loop.rows)) + 2 * self.target.reduce_cost * reductions


@dataclass
class _VectorStep:
    target: Target
    lanes: Uniformity
    outside: Collection[Var]
    transposed: Collection[Instr]
    rows: Mapping[Instr, float]

    def block(self, block: Block, masked: bool) -> float:
        return sum(self.instr(instr, masked) for instr in block.instrs)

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
        if isinstance(instr.op, Load) and is_number(instr.result.type):
            return self.load(instr)
        return instructions(instr) if is_scalar_arithmetic(instr) else math.inf

    def is_state(self, atom: Atom) -> bool:
        """Whether this is a version of a tensor that the loop carries, and all lanes share."""
        return bool(shape_of(atom.type)) and not (atom in self.outside or self.lanes.varies(atom))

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


class TripCounts:
    """Estimates those of the loops inside a loop, in terms of what is known before it."""

    def __init__(self, loop: Instr) -> None:
        # For each integer defined in the loop, a typical value in terms of those outside, if any.
        self._typical: dict[Var, Extent | None] = {}
        for instr in instrs_in([loop]):
            defined = [*instr.results, *(var for block in instr.blocks for var in block.params)]
            self._typical.update(dict.fromkeys(defined))
            if isinstance(instr.op, Loop):
                count = self._outside(instr.stop)
                self._typical[instr.index] = count and count // 2
            elif instr.op == Elementwise("min") and scalar_of(instr.result.type).is_integer:
                bounds = [dim_of(arg) for arg in instr.args if isinstance(arg, Const)]
                self._typical[instr.result] = bounds[0] if bounds else None

    def __call__(self, counts: Iterable[Atom | None]) -> Shape:
        dims = (count and self._outside(count) for count in counts)
        return tuple(dim or Dim.constant(TYPICAL_TRIP_COUNT) for dim in dims)

    def _outside(self, count: Atom) -> Extent | None:
        dim = dim_of(count)
        typical = {var: self._typical.get(var, Dim.of(var)) for var in dim.symbols()}
        known = {var: value for var, value in typical.items() if value}
        can_fail = any((q.denominator.as_int or 0) <= 0 for q in quotients(dim))
        return dim.map(known.__getitem__) if known == typical and not can_fail else None


class StepWork:
    """Of one step of a loop. One lane of a vector instruction counts as 1."""

    def __init__(self, loop: Instr, target: Target) -> None:
        assert isinstance(loop.op, For)
        # The work is the sum over these of each number times the product of its trip counts.
        self.terms: Counter[Shape] = Counter()
        self._trip_counts = TripCounts(loop)
        self._add(loop.body, (), 1 if loop.op.vector else target.lanes())

    @property
    def as_int(self) -> int | None:
        totals = [(product(counts) * n).as_int for counts, n in self.terms.items()]
        return None if None in totals else sum(filter(None, totals))

    def _add(self, block: Block, repeats: Shape, weight: int) -> None:
        self.terms[repeats] += weight * (1 + sum(map(instructions, block.instrs)))
        for instr in block.instrs:
            if isinstance(instr.op, For):
                counts = repeats + self._trip_counts([instr.stop])
                self._add(instr.body, counts, 1 if instr.op.vector else weight)
            elif isinstance(instr.op, Gemm):
                _c, _a, _b, m, n, k, *_ = instr.args
                self.terms[repeats + self._trip_counts([m, n, k])] += 1
            elif isinstance(instr.op, Call):  # say that it does a lot with each element
                for shape in {shape_of(value.type) for value in (*instr.args, *instr.results)}:
                    self.terms[repeats + self._trip_counts(sizes(shape))] += 32
            else:
                for inner in instr.blocks:
                    self._add(inner, repeats, weight)

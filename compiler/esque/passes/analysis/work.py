"""The cost model's unit, and the amount of work in a loop as a formula in its sizes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from esque.base.dims import Dim, product
from esque.base.primitives import EXPENSIVE, PRIMITIVES, SLOW
from esque.ir.control import Call, Loop
from esque.ir.low import For, Gemm, Release
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Shape, Var, dim_of, scalar_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import quotients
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
        if any(dim.as_int is None for counts in self.terms for dim in counts):
            return None
        return sum(n * (product(counts).as_int or 0) for counts, n in self.terms.items())

    def _add(self, block: Block, repeats: Shape, weight: int) -> None:
        self.terms[repeats] += weight * (1 + sum(map(instructions, block.instrs)))
        for instr in block.instrs:
            if isinstance(instr.op, For):
                counts = repeats + self._trip_counts([instr.stop])
                self._add(instr.body, counts, 1 if instr.op.vector else weight)
            elif isinstance(instr.op, Gemm):
                _c, _a, _b, m, n, k, *_ = instr.args
                self.terms[repeats + self._trip_counts([m, n, k])] += 1
            else:
                for inner in instr.blocks:
                    self._add(inner, repeats, weight)

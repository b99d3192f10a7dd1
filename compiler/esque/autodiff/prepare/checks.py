"""The run-time checks of a view, which must stay when its elements are read without making it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from esque import errors
from esque.base.dims import Dim, product
from esque.base.scalars import I32, I64
from esque.ir import ops
from esque.ir.control import Assert, Loop
from esque.ir.nodes import Function, Instr, Origin
from esque.ir.ops import Pick
from esque.ir.values import Atom, Extent, Shape, dim_of, shape_of, size
from esque.simplify.algebra import Algebra

ZERO: Extent = Dim.constant(0)


class Check(NamedTuple):
    """A test that `low <= high`, which an operation that is no longer there would have made."""

    low: Extent
    high: Extent
    message: tuple[str, ...]
    shown: Shape
    origin: Origin


class Checks(Algebra):
    """A copier that asserts what it cannot prove."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self.shape_params = set(function.shape_params)

    def check(self, checks: Iterable[Check]) -> None:
        origin = self.origin
        for check in checks:
            if not self.proves(slack := check.high - check.low):
                self.origin = check.origin
                holds = self.compare("le", check.low, check.high)
                self.emit(Assert(check.message), [holds, *map(position, check.shown)])
                self.nonnegative.add(slack)
        self.origin = origin

    def compare(self, name: str, a: Extent, b: Extent) -> Atom:
        operands = position(a), position(b)
        if operands[0].type != operands[1].type:
            operands = size(a), size(b)
        return self.apply(name, *operands)


def position(dim: Extent) -> Atom:
    """The operand for an index."""
    is_small = dim.as_int is not None and dim.as_int in I32.range
    return dim.as_symbol or size(dim, I32 if is_small else I64)


def in_range(index: Extent, length: Extent, origin: Origin) -> list[Check]:
    pairs = (ZERO, index), (index, length - 1)
    return [Check(*pair, errors.BAD_INDEX, (index, length), origin) for pair in pairs]


def _not_negative(dims: Iterable[Extent], origin: Origin) -> list[Check]:
    return [Check(ZERO, dim, errors.NEGATIVE_SIZE, (dim,), origin) for dim in dims]


def bounds(op: ops.Index, whole: Atom, where: Sequence[Atom], origin: Origin) -> list[Check]:
    checks = []
    for (pick, operands), length in zip(ops.split_picks(op.picks, where), shape_of(whole.type)):
        if pick is Pick.AT:
            checks += in_range(dim_of(operands[0]), length, origin)
        elif pick is Pick.SLICE:
            start, count = map(dim_of, operands)
            shown = start, start + count, length
            checks += _not_negative([count], origin)
            for pair in ((ZERO, start), (start + count, length)):
                checks.append(Check(*pair, errors.BAD_SLICE, shown, origin))
    return checks


def validity(instr: Instr) -> list[Check]:
    """What making a view would have checked."""
    op, origin = instr.op, instr.origin
    if isinstance(op, ops.Index):
        return bounds(op, instr.tensor, instr.indices, origin)
    if isinstance(op, Loop):
        return _not_negative([instr.trip_count], origin)
    if not isinstance(op, ops.Broadcast | ops.Conform | ops.Reshape):
        return []
    old, new = shape_of(instr.source.type), tuple(map(dim_of, instr.sizes))
    equal = [(pair, errors.WRONG_SIZE) for pair in zip(new, old) if isinstance(op, ops.Conform)]
    if isinstance(op, ops.Reshape):
        equal = [((product(old), product(new)), errors.BAD_RESHAPE)]
    return _not_negative(() if isinstance(op, ops.Conform) else new, origin) + [
        Check(*order, message, pair, origin)
        for pair, message in equal
        for order in (pair, pair[::-1])
    ]

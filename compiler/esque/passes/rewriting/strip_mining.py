"""Strip-mining: runs a long loop a strip of steps at a time, which bounds the tables it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from esque.base.scalars import I64
from esque.ir.nodes import Instr, Op
from esque.ir.values import Atom, Const, Extent, Shape, Var, dim_of, shape_of, size
from esque.passes.rewriting.rewriter import Rewriter

STRIP = 128


def for_strips(
    b: Rewriter,
    count: Extent,
    most: int,
    initial: Sequence[Atom],
    strip: Callable[..., Iterable[Atom]],
    op: Op,
) -> list[Var]:
    """A loop whose block is `strip(first, length, *states)`, for up to `most` of `count` steps."""

    def step(number: Extent, *states: Atom) -> Iterable[Atom]:
        first = number * most
        return strip(first, b.apply("min", Const(most, I64), size(count - first)), *states)

    return b.for_loop((count + (most - 1)) // most, initial, step, op)


def strip_mine(b: Rewriter, loop: Instr, most: int) -> Var:
    """Emits the loop as two, the outer one last. Returns the variable for the length of a strip."""
    lengths: list[Var] = []

    def strip(first: Extent, length: Var, *current: Atom) -> list[Atom]:
        def step(i: Extent, *states: Atom) -> list[Atom]:
            return b.splice(loop.body, [size(first + i), *states])

        lengths.append(length)
        states = len(loop.initial)
        results = b.for_loop(dim_of(length), current[:states], step, loop.op)
        parts = zip(current[states:], results[states:])
        return [*results[:states], *(_insert(b, whole, part, first) for whole, part in parts)]

    outputs = [b.allocate(output.type) for output in loop.outputs]
    for_strips(b, loop.trip_count, most, [*loop.initial, *outputs], strip, loop.op)
    return lengths[0]


def _insert(b: Rewriter, whole: Atom, part: Atom, first: Extent) -> Atom:
    def cell(current: Atom, at: Shape) -> Atom:
        return b.store(current, b.load(part, at), (first + at[0], *at[1:]))

    return b.for_each(shape_of(part.type), whole, cell)

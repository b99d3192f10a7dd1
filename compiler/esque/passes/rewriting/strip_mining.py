"""Runs a long loop a batch of steps at a time, which bounds the tables made for products."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from esque.base.scalars import I64
from esque.ir.control import Loop
from esque.ir.nodes import Instr, Op
from esque.ir.values import (
    Atom,
    Const,
    Extent,
    Shape,
    Var,
    dim_of,
    shape_of,
    size,
)
from esque.passes.analysis.properties import trip_count
from esque.passes.rewriting.rewriter import Rewriter

STRIP = 128


def for_strips(
    b: Rewriter,
    count: Extent,
    most: int,
    initial: Sequence[Atom],
    batch: Callable[..., Iterable[Atom]],
    op: Op,
) -> list[Var]:
    """A loop whose block is `batch(first, length, *states)`, for up to `most` of `count` steps."""

    def step(number: Extent, *states: Atom) -> Iterable[Atom]:
        first = number * most
        return batch(first, b.apply("min", Const(most, I64), size(count - first)), *states)

    return b.for_loop((count + (most - 1)) // most, initial, step, op)


def strip_mine(b: Rewriter, loop: Instr, most: int) -> Var:
    """Emits the loop as two, the outer one last. Returns the variable for the length of a batch."""
    assert isinstance(loop.op, Loop)
    op, states = loop.op, len(loop.args) - 2
    lengths: list[Var] = []

    def batch(first: Extent, length: Var, *current: Atom) -> list[Atom]:
        lengths.append(length)

        def step(i: Extent, *inputs: Atom) -> list[Atom]:
            return b.splice(loop.blocks[0], [size(first + i), *inputs])

        results = b.for_loop(dim_of(length), current[:states], step, op)
        parts = zip(current[states:], results[states:])
        return [*results[:states], *(_insert(b, whole, part, first) for whole, part in parts)]

    outputs = [b.allocate(output.type) for output in loop.results[states:]]
    for_strips(b, trip_count(loop), most, [*loop.args[2:], *outputs], batch, op)
    return lengths[0]


def _insert(b: Rewriter, whole: Atom, part: Atom, first: Extent) -> Atom:
    def cell(current: Atom, at: Shape) -> Atom:
        return b.store(current, b.load(part, at), (first + at[0], *at[1:]))

    return b.for_each(shape_of(part.type), whole, cell)

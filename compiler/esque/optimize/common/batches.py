"""Runs a long loop a batch of steps at a time, which bounds the tables made for products."""

from __future__ import annotations

from esque.ceir.control import Loop
from esque.ceir.low import Allocate
from esque.ceir.nodes import Instr
from esque.ceir.values import (
    Atom,
    Const,
    Extent,
    Shape,
    Var,
    const,
    dim_of,
    scalar_of,
    shape_of,
    size,
    sizes,
)
from esque.optimize.common.rewriter import Rewriter
from esque.optimize.common.traits import count_of
from esque.scalars import I64

BATCH = 128


def in_batches(b: Rewriter, loop: Instr, most: int = BATCH) -> Var:
    """Emits the loop as two, the outer one last. Returns the variable for the length of a batch."""
    assert isinstance(loop.op, Loop)
    op, count, states = loop.op, count_of(loop), len(loop.args) - 2
    lengths: list[Var] = []

    def batch(number: Extent, *current: Atom) -> list[Atom]:
        first = number * most
        lengths.append(b.apply("min", Const(most, I64), size(count - first)))

        def step(i: Extent, *inputs: Atom) -> list[Atom]:
            return b.splice(loop.blocks[0], [size(first + i), *inputs])

        results = b.sweep(dim_of(lengths[0]), current[:states], step, op)
        parts = zip(current[states:], results[states:])
        return [*results[:states], *(_insert(b, whole, part, first) for whole, part in parts)]

    outputs = [
        b.one(Allocate(), const(0, scalar_of(output.type)), *sizes(shape_of(output.type)))
        for output in loop.results[states:]
    ]
    b.sweep((count + (most - 1)) // most, [*loop.args[2:], *outputs], batch, op)
    return lengths[0]


def _insert(b: Rewriter, whole: Atom, part: Atom, first: Extent) -> Atom:
    def cell(current: Atom, at: Shape) -> Atom:
        return b.store(current, b.load(part, at), (first + at[0], *at[1:]))

    return b.visit(shape_of(part.type), whole, cell)

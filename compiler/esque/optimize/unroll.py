"""Unrolls loops of a few steps, and keeps the tiny tensors that result in scalars."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from esque.ceir.control import Loop
from esque.ceir.low import Load, Store
from esque.ceir.nodes import Function, Instr, Op
from esque.ceir.ops import Broadcast, Stack
from esque.ceir.values import Atom, Const, Extent, Shape, Type, dim_of, shape_of, size
from esque.ceir.walk import Effects, instrs_in
from esque.dims import Dim
from esque.optimize.rewriter import Rewriter
from esque.optimize.traits import count_of, element_is_number
from esque.scalars import I64

_MOST_STEPS, _MOST_INSTRS, _MOST_CELLS = 4, 400, 16


def is_unrollable(instr: Instr) -> bool:
    return isinstance(instr.op, Loop) and _unrolled_size(instr) <= _MOST_INSTRS


def _unrolled_size(instr: Instr) -> float:
    steps = count_of(instr).as_int if isinstance(instr.op, Loop) else 1
    if not steps or not 0 < steps <= _MOST_STEPS:
        return math.inf
    total = 0.0
    for inner in (inner for block in instr.blocks for inner in block.instrs):
        if (total := total + _unrolled_size(inner)) > _MOST_INSTRS:
            break
    return 1 + steps * total


class Unroll(Rewriter):
    concerns = staticmethod(is_unrollable)

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        if not is_unrollable(instr):
            return super().rewrite_loop(instr, op, args)
        steps, states, rows = range(count_of(instr).as_int or 0), args[2:], {}
        for step in reversed(steps) if op.reverse else steps:
            results = self.splice(instr.blocks[0], [Const(step, I64), *states])
            states, rows[step] = results[: len(states)], results[len(states) :]
        return states + [self.make(Stack(), *items) for items in zip(*map(rows.__getitem__, steps))]


class Registers(Rewriter):
    """A tiny tensor that is only indexed by constants becomes scalars, in loop states too."""

    def __init__(self, function: Function, effects: Effects) -> None:
        super().__init__(function, effects)
        self.indexed: set[Atom] = set()  # by something other than constants
        for instr in instrs_in(function.body.instrs):
            if isinstance(instr.op, Load | Store) and not _has_constant_place(instr.op, instr.args):
                self.indexed.update([instr.args[0], *instr.results])

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return isinstance(instr.op, Loop | Store) and any(is_tiny(r.type) for r in instr.results)

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        made = self.definition(args[0]) if isinstance(op, Store) and is_tiny(type) else None
        if made and isinstance(made.op, Stack | Broadcast) and _has_constant_place(op, args):
            assert isinstance(op, Store)
            cells = {at: self.load(args[0], at) for at in _places(type)}
            at = tuple(map(dim_of, args[2:]))
            if at in cells:
                cells[at] = self.compute("add", cells[at], args[1]) if op.add else args[1]
                return self._gather(type, iter(cells.values()))
        return super().fold(op, args, type)

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        (body,), initial = instr.blocks, args[2:]
        split = [
            is_tiny(state.type) and self.indexed.isdisjoint([state, after])
            for state, after in zip(body.params[1:], body.results)
        ]
        if not any(split):
            return super().rewrite_loop(instr, op, args)

        def scatter(states: Sequence[Atom]) -> list[Atom]:
            return [
                self.load(state, at)
                for state, tiny in zip(states, split)
                for at in (_places(state.type) if tiny else [()])
            ]

        def gather(cells: Iterator[Atom]) -> list[Atom]:
            pairs = zip(initial, split)
            return [self._gather(s.type, cells) if tiny else next(cells) for s, tiny in pairs]

        def step(i: Extent, *cells: Atom) -> list[Atom]:
            results = self.splice(body, [size(i), *gather(iter(cells))])
            return scatter(results[: len(initial)]) + results[len(initial) :]

        results = iter(self.sweep(dim_of(args[1]), scatter(initial), step, op))
        return [*gather(results), *results]

    def _gather(self, type: Type, cells: Iterator[Atom], axis: int = 0) -> Atom:
        if axis == len(shape_of(type)):
            return next(cells)
        length = shape_of(type)[axis].as_int or 0
        return self.make(Stack(), *[self._gather(type, cells, axis + 1) for _ in range(length)])


def is_tiny(type: Type) -> bool:
    lengths = [dim.as_int or 0 for dim in shape_of(type)]
    short = bool(lengths) and all(0 < length <= _MOST_STEPS for length in lengths)
    return short and math.prod(lengths) <= _MOST_CELLS and element_is_number(type)


def _places(type: Type) -> list[Shape]:
    axes = ([Dim.constant(k) for k in range(dim.as_int or 0)] for dim in shape_of(type))
    return list(itertools.product(*axes))


def _has_constant_place(op: Op, args: Sequence[Atom]) -> bool:
    return all(isinstance(index, Const) for index in args[1 if isinstance(op, Load) else 2 :])

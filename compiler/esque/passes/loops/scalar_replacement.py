"""Keeps tiny tensors in scalars, through loop states and branches too."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from esque.base.dims import Dim
from esque.ir.control import Loop, Match
from esque.ir.low import Load, Store
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Broadcast, Stack
from esque.ir.values import Atom, Const, Extent, Shape, Type, dim_of, shape_of, size
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import Chain, chains_of
from esque.passes.analysis.properties import contains, element_is_number
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

_LONGEST_AXIS, _MOST_CELLS = 4, 16


class ReplaceScalars(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.indexed: set[Atom] = set()  # by something other than constants
        for instr in instrs_in(function.body.instrs):
            if isinstance(instr.op, Load | Store) and not _has_constant_place(instr.op, instr.args):
                self.indexed.update([instr.args[0], *instr.results])

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return isinstance(instr.op, Loop | Store) and any(is_tiny(r.type) for r in instr.results)

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        if isinstance(op, Store) and self._is_known(args[0]) and _has_constant_place(op, args):
            cells = {at: self.load(args[0], at) for at in places_in(type)}
            at = tuple(map(dim_of, args[2:]))
            if at in cells:
                cells[at] = self.compute("add", cells[at], args[1]) if op.add else args[1]
                return self._gather(type, iter(cells.values()))
        return super().fold(op, args, type)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        (body,), initial = loop.blocks, initial
        threads = chains_of(loop, self.summaries) if self.concerns(loop) else []
        split = [self._splits(*state) for state in zip(threads, initial, body.results)]
        if not any(split) or contains(loop, Match):
            return super().rewrite_loop(loop, count, initial)

        def scatter(states: Sequence[Atom]) -> list[Atom]:
            return self._scatter(states, split)

        def gather(cells: Iterator[Atom]) -> list[Atom]:
            return self._gather_all(initial, split, cells)

        def step(i: Extent, *cells: Atom) -> list[Atom]:
            results = self.splice(body, [size(i), *gather(iter(cells))])
            return scatter(results[: len(initial)]) + results[len(initial) :]

        results = iter(self.for_loop(count, scatter(initial), step, loop.op))
        return [*gather(results), *results]

    def _splits(self, thread: Chain, initial: Atom, after: Atom) -> bool:
        if not is_tiny(initial.type):
            return False
        if thread.escapes:
            return self.indexed.isdisjoint([thread.latest, after])
        # Reading the cells of a sum would hide it from a loop around this one.
        constant = all(_has_constant_place(access.op, access.args) for access in thread.accesses)
        return constant and (self._is_known(initial) or not thread.only_adds)

    def _is_known(self, atom: Atom) -> bool:
        made = self.definition(atom)
        return is_tiny(atom.type) and made is not None and isinstance(made.op, Stack | Broadcast)

    def choose(
        self, test: Atom, then: Callable[[], Iterable[Atom]], other: Callable[[], Iterable[Atom]]
    ) -> Sequence[Atom]:
        if isinstance(test, Const):
            return super().choose(test, then, other)
        arms = [self.arm(test, True, then), self.arm(test, False, other)]
        split = [all(map(self._is_known, pair)) for pair in zip(*(arm.results for arm in arms))]
        likes = arms[0].results
        for k, arm in enumerate(arms):
            with self.scope() as more:
                cells = self._scatter(arm.results, split)
            arms[k] = Block((), (*arm.instrs, *more), tuple(cells))
        return self._gather_all(likes, split, iter(self.join(test, arms)))

    def _scatter(self, atoms: Sequence[Atom], split: list[bool]) -> list[Atom]:
        places = (places_in(atom.type) if tiny else [()] for atom, tiny in zip(atoms, split))
        return [self.load(atom, at) for atom, ats in zip(atoms, places) for at in ats]

    def _gather_all(
        self, likes: Sequence[Atom], split: list[bool], cells: Iterator[Atom]
    ) -> list[Atom]:
        return [
            self._gather(a.type, cells) if tiny else next(cells) for a, tiny in zip(likes, split)
        ]

    def _gather(self, type: Type, cells: Iterator[Atom], axis: int = 0) -> Atom:
        if axis == len(shape_of(type)):
            return next(cells)
        length = shape_of(type)[axis].as_int or 0
        return self.make(Stack(), *[self._gather(type, cells, axis + 1) for _ in range(length)])


def is_tiny(type: Type) -> bool:
    lengths = [dim.as_int or 0 for dim in shape_of(type)]
    short = bool(lengths) and all(0 < length <= _LONGEST_AXIS for length in lengths)
    return short and math.prod(lengths) <= _MOST_CELLS and element_is_number(type)


def places_in(type: Type) -> list[Shape]:
    axes = ([Dim.constant(k) for k in range(dim.as_int or 0)] for dim in shape_of(type))
    return list(itertools.product(*axes))


def _has_constant_place(op: Op, args: Sequence[Atom]) -> bool:
    return all(isinstance(index, Const) for index in args[1 if isinstance(op, Load) else 2 :])

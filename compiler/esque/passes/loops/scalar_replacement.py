"""Scalar replacement of aggregates: keeps each cell of a tiny tensor in a scalar of its own.

Before `replace-scalars`:
    %0: f32[2] = loop(0, n, p) { |i: i64, s: f32[2]| ... stack(%1, %3) ... }
After `replace-scalars`:
    %2: f32, %3: f32 = loop(0, n, %0, %1) { |i: i64, %4: f32, %5: f32| ... }
    %7: f32[2] = stack(%2, %3)

An output with tiny rows that are only read cell by cell becomes one output for each cell.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from esque.base.dims import Dim
from esque.ir.control import If, Loop, Match
from esque.ir.low import Gemm, Load, Store
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Broadcast, Stack
from esque.ir.values import Atom, Const, Extent, Shape, Type, dim_of, shape_of
from esque.ir.walk import count_uses, instrs_in
from esque.passes.analysis.dependence import Chain, chains_of
from esque.passes.analysis.properties import contains, element_is_number, is_scalar_load
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter
from esque_syntax.caching import cached_property

_LONGEST_AXIS, _MOST_CELLS = 4, 16


class ReplaceScalars(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.cell_outputs: dict[tuple[Atom, Shape], Atom] = {}

    @cached_property
    def indexed(self) -> set[Atom]:
        """The tensors that are indexed by something other than constants."""
        instrs = instrs_in(self.function.body.instrs)
        accesses = (instr for instr in instrs if isinstance(instr.op, Load | Store))
        return {a for i in accesses if not _are_constant(i.indices) for a in (i.tensor, *i.results)}

    @cached_property
    def read_by_cell(self) -> set[Atom]:
        """The tensors whose only uses are loads of a constant cell of some row."""
        loads = filter(is_scalar_load, instrs_in(self.function.body.instrs))
        counts = Counter(load.tensor for load in loads if _are_constant(load.indices[1:]))
        uses = count_uses(self.function.body)
        return {whole for whole, count in counts.items() if count == uses[whole]}

    def concerns(self, instr: Instr) -> bool:
        values = instr.results + instr.rows if isinstance(instr.op, Loop) else instr.results
        return isinstance(instr.op, Loop | Store | If) and any(is_tiny(v.type) for v in values)

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        if isinstance(op, Store):
            whole, value, *indices = args
            if self._is_known(whole) and (at := tuple(map(dim_of, indices))) in places_in(type):
                cells = {place: self.load(whole, place) for place in places_in(type)}
                cells[at] = self.compute("add", cells[at], value) if op.add else value
                return self._gather(type, iter(cells.values()))
        return super().fold(op, args, type)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if self.cell_outputs and is_scalar_load(instr):
            row, *cell = instr.subscripts
            if output := self.cell_outputs.get((instr.tensor, tuple(cell))):
                return [self.load(output, [self.dim(row)])]
        return super().rewrite(instr, args)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if not self.concerns(loop):
            return super().rewrite_loop(loop, count, initial)
        split = [*map(self._splits, chains_of(loop, self.summaries), initial, loop.yielded)]
        split = [False] * len(split) if contains(loop, Match) else split
        cells = [
            (output, at)
            for output, row in zip(loop.outputs, loop.rows)
            if is_tiny(row.type) and output in self.read_by_cell
            for at in places_in(row.type)
        ]
        if not any(split) and not cells:
            return super().rewrite_loop(loop, count, initial)

        def step(i: Extent, *scalars: Atom) -> list[Atom]:
            yielded, rows = self.step(loop, i, self._gather_all(initial, split, iter(scalars)))
            by_cell = [self.load(rows[loop.outputs.index(output)], at) for output, at in cells]
            return self._scatter(yielded, split) + by_cell + rows

        results = iter(self.for_loop(count, self._scatter(initial, split), step, loop.op))
        finals = self._gather_all(initial, split, results)
        self.cell_outputs.update(zip(cells, results))
        return [*finals, *results]

    def _splits(self, chain: Chain, initial: Atom, after: Atom) -> bool:
        if not is_tiny(initial.type):
            return False
        if chain.escapes:
            return self.indexed.isdisjoint([chain.latest, after])
        # Reading the cells of a sum would hide it from a loop around this one.
        constant = all(type(a.op) is not Gemm and _are_constant(a.indices) for a in chain.accesses)
        return constant and (self._is_known(initial) or not chain.only_adds)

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
        pairs = zip(likes, split)
        return [self._gather(like.type, cells) if tiny else next(cells) for like, tiny in pairs]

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


def _are_constant(indices: Sequence[Atom]) -> bool:
    return all(isinstance(index, Const) for index in indices)

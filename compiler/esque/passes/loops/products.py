"""Hands matrix products to `Gemm`, however they are spelled.

Loops are split until the factors' sources exist before the nest. A factor that is not a strided
view of memory is then tabulated, which for a convolution lays out its windows. The product is
taken before the nest, and the nest picks up the results.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from esque.base.dims import Dim, product
from esque.ir.builder import Copier
from esque.ir.low import Allocate, Gemm, Load
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import (
    Atom,
    Extent,
    Shape,
    Var,
    const,
    dim_of,
    scalar_of,
    shape_of,
    sizes,
    substitute_dim,
    vars_in,
)
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import offset_of, slope, stride, strides_of, with_value
from esque.passes.analysis.dependence import chains_of
from esque.passes.analysis.properties import element_is_number, inner_loops, trip_count
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.context import Context
from esque.passes.loops.contractions import (
    Contraction,
    Dependences,
    contraction_at,
    contractions_in,
)
from esque.passes.rewriting.fission import Fission
from esque.passes.rewriting.rewriter import TRUE, ZERO, Rewriter
from esque.passes.rewriting.slicing import backward_slice
from esque.passes.rewriting.strip_mining import STRIP, strip_mine
from esque.simplify import prune

Loops = tuple[Instr, ...]
_NOTHING: Extent = Dim.constant(0)
_LONGEST_FACTOR, _MOST_REWRITES = 12, 400
_SHORT_BATCH = 48  # if a step meets many matrices, its tables would otherwise outgrow the cache


@dataclass(frozen=True)
class _Matrix:
    """Where a matrix lies in a tensor. The offset mentions the indices of the batch loops."""

    tensor: Atom
    offset: Extent
    row: Extent
    column: Extent


class Products(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.batch_lengths: set[Var] = set()
        self.budget = _MOST_REWRITES  # each copies its nest

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return any(inner_loops(inner) for inner in inner_loops(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if self.budget and self.summaries[loop].has_loops:
            known = Dependences(loop, self.summaries)
            for found in contractions_in(loop, known):
                if replacement := self._replacement(found, known):
                    self.budget -= 1
                    block = prune(Block((), tuple(replacement), loop.results), self.effects)
                    return self.splice(block, ())
        return super().rewrite_loop(loop, count, initial)

    def _replacement(self, found: Contraction, known: Dependences) -> list[Instr] | None:
        """Code, in terms of the original variables, that is one step nearer to a `Gemm`."""
        top = found.path[0]
        if top in found.batch or any(self.summaries[loop].fails for loop in found.path[1:]):
            return None
        counts = {loop: substitute_dim(trip_count(loop), self.copies) for loop in found.path}
        unsure = [loop for loop, count in counts.items() if not self.facts.proves(count)]
        factors = [_Factor(atom, found, known) for atom in found.factors]
        sources = [var for factor in factors for var in factor.sources]
        a, b = factors
        plain = a.view(found.rows, found.summed) and b.view(found.summed, found.columns)
        if contraction_at(found.path[1:], found.sinks[0], known) and (sources or not plain):
            return None  # the inner loops are a product of their own, with smaller tables
        splits = bool(sources) or self._needs_checks(found)
        unsized = [loop for loop in unsure if len(loop.results) == len(loop.args) - 2]
        parts = _split(found, sources, known, {*unsized} - {top}) if splits else None
        if splits and parts is None:
            return None
        # A batch's length is never negative, as a count may be that is the size of nothing.
        if self._needs_batches(found, sources) or top in unsized:
            return None if trip_count(top).as_symbol in self.batch_lengths else self._batched(found)
        return parts or _Emitter(self.function, self.context).product(found, a, b, unsure)

    def _needs_batches(self, found: Contraction, sources: list[Var]) -> bool:
        """Whether the tables for all steps of the outermost loop could dwarf what it makes."""
        top, rank = found.path[0], len(found.path) - len(found.summed)
        count, outputs = trip_count(top), top.results[len(top.args) - 2 :]
        if count.as_symbol in self.batch_lengths or (count.as_int or STRIP + 1) <= STRIP:
            return False
        if not all(element_is_number(output.type) for output in outputs):
            return False
        kept = found.absorbed == len(found.path) or any(
            len(shape_of(o.type)) >= rank for o in outputs
        )
        return bool(sources) or not kept

    def _batched(self, found: Contraction) -> list[Instr]:
        loop, emitter = found.path[0], _Emitter(self.function, self.context)
        emitter.inherit(loop)
        self.batch_lengths.add(strip_mine(emitter, loop, _SHORT_BATCH if found.batch else STRIP))
        return [*emitter.instrs[:-1], replace(emitter.instrs[-1], results=loop.results)]

    def _needs_checks(self, found: Contraction) -> bool:
        """Whether checks that may protect the factors' loads are still inside the nest."""
        instrs = found.path[0].blocks[0].instrs
        return any(self.summaries[i].fails for i in instrs[: instrs.index(found.path[1])])


class _Factor:
    """One side of a product: a short formula, and the sources in the nest that it is not."""

    def __init__(self, value: Atom, found: Contraction, known: Dependences) -> None:
        self.value, self.indices = value, [loop.index for loop in found.path]
        self.sources: list[Var] = []
        formula = self._formula(known, lambda var: False)
        if formula is None:
            # Its tensors come first. If it is still no formula, it is tabulated by the split.
            self._formula(known, lambda var: bool(shape_of(var.type)))
            self.sources = self.sources or vars_in(value)
        self.formula = formula or []

    def _formula(self, known: Dependences, is_source: Callable[[Var], bool]) -> list[Instr] | None:
        def is_given(var: Var) -> bool:
            inside = var in known.indices and var not in self.indices
            if inside and is_source(var):
                self.sources.append(var)
            return not inside or is_source(var)

        return backward_slice(
            [self.value], known.definitions, is_given, known.summaries, _LONGEST_FACTOR
        )

    def view(self, rows: Loops, columns: Loops) -> _Matrix | None:
        if len(self.formula) != 1 or not isinstance(self.formula[0].op, Load):
            return None
        return _view(self.formula[0], rows, columns)


def _view(access: Instr, rows: Loops, columns: Loops) -> _Matrix | None:
    """The matrix that a load or store goes through, if each side has one stride."""
    whole = access.args[0]
    offset = offset_of(shape_of(whole.type), access.subscripts)
    indices, strides = {loop.index for loop in rows + columns}, []
    for side in (rows, columns):
        steps = [slope(offset, loop.index) for loop in side]
        last = steps[-1]
        if last is None or indices & {*last.symbols()} or not last.is_nonnegative(lambda _: True):
            return None
        if steps != [last * step for step in strides_of(tuple(map(trip_count, side)))]:
            return None
        strides.append(last)
    for index in indices:
        offset = with_value(offset, index, _NOTHING)
    return _Matrix(whole, offset, *strides)


def _split(
    found: Contraction, sources: list[Var], known: Dependences, unsized: set[Instr]
) -> list[Instr] | None:
    """Splits the innermost loop that makes a source, if those around it can follow.

    The `unsized` loops cannot stack anything, since their counts may be negative.
    """
    fissions: list[Fission] = []
    wanted = sources
    for depth, loop in reversed(list(enumerate(found.path))):
        inner = found.path[depth + 1] if depth + 1 < len(found.path) else found.sinks[0]
        fission = Fission(loop, wanted, known.summaries, checked=inner)
        if inner in fission.first or not fission.is_possible():
            return None
        made = [var for var in sources if var in fission.definitions or var in fission.slots]
        if any(loop.index not in known.of(var) for var in made):
            return None
        if fission.first or fission.first_states:
            if loop in unsized:
                return None
            fissions.append(fission)
        wanted = list(fission.inputs)
    if not fissions:
        return None
    return _replaced(found.path, fissions[0].loop, list(fissions[0].split()))


def _replaced(path: Loops, old: Instr, new: list[Instr]) -> list[Instr]:
    """What takes the place of a nest when one of its loops is replaced."""
    for loop in reversed(path[: path.index(old)]):
        old, new = loop, [_with_instrs(loop, old, new)]
    return new


def _with_instrs(loop: Instr, old: Instr, new: list[Instr]) -> Instr:
    (body,) = loop.blocks
    at = body.instrs.index(old)
    instrs = (*body.instrs[:at], *new, *body.instrs[at + 1 :])
    return replace(loop, blocks=(replace(body, instrs=instrs),))


class _Emitter(Rewriter):
    """Builds the product, beside the original code and in terms of its variables."""

    def product(
        self, found: Contraction, a: _Factor, b: _Factor, unsure: Sequence[Instr]
    ) -> list[Instr]:
        """The `unsure` loops may have negative counts."""
        self.inherit(found.sinks[0])
        self.steps = {loop: trip_count(loop) for loop in found.path}
        self.steps |= {loop: dim_of(self.apply("max", loop.args[1], ZERO)) for loop in unsure}
        whole = found.is_store and found.absorbed == len(found.path)
        if whole and (in_place := self._in_place(found, a, b)):
            return in_place
        if found.rows[-1] is _last_of(found, found.rows + found.columns):
            found, a, b = _transposed(found), b, a
        layout = found.batch + found.rows + found.columns
        zero, shape = const(0, scalar_of(a.value.type)), self._shape(layout)
        cells = self._table_view(
            self.one(Allocate(), zero, *sizes(shape)), found.batch, found.rows, found.columns
        )
        table = self._multiply(found, a, b, cells, add=False)
        loop, place = _accumulator(found)
        with self.scope() as instrs:
            instrs.append(_without_term(found, self._pick_up(found, table, loop.args[place])))
        return self.instrs + _replaced(found.path, loop, instrs)

    def _pick_up(self, found: Contraction, table: Atom, start: Atom) -> Atom:
        """Adds to an accumulator the table's entries for the current steps of the outer loops."""
        inner = [loop for loop in found.path[-found.absorbed :] if loop not in found.summed]
        inner = sorted(inner, key=lambda loop: loop is _last_of(found, inner))

        def step(total: Atom, at: Shape) -> Atom:
            steps = dict(zip((loop.index for loop in inner), sizes(at)))
            cell = [Dim.of(loop.index) for loop in found.batch + found.rows + found.columns]
            entry = self.load(table, [substitute_dim(index, steps) for index in cell])
            if found.is_store:
                place = [substitute_dim(index, steps) for index in found.sinks[0].subscripts]
                return self.store(total, entry, place, add=True)
            return (
                entry
                if total == const(0, scalar_of(total.type))
                else self.apply("add", total, entry)
            )

        def run() -> list[Atom]:
            return [self.for_each(tuple(map(trip_count, inner)), start, step)]

        safe = not found.is_store or _covers(found.sinks[0], found.path)
        return self.choose(TRUE if safe else self._runs(found.summed), run, lambda: [start])[0]

    def _in_place(self, found: Contraction, a: _Factor, b: _Factor) -> list[Instr] | None:
        """Adds the product straight to the accumulator, if it lies there with whole rows."""
        (loop, place), store = _accumulator(found), found.sinks[0]
        for option, left, right in ((found, a, b), (_transposed(found), b, a)):
            cells = _view(store, option.rows, option.columns)
            if cells and cells.column.as_int == 1 and _rows_are_apart(store, option):
                start = replace(cells, tensor=loop.args[place])
                total = self._multiply(option, left, right, start, add=True)
                return [*self.instrs, _without_term(found, total)]
        return None

    def _runs(self, loops: Loops) -> Atom:
        return self.all_hold(self.compute("lt", ZERO, loop.args[1]) for loop in loops)

    def _multiply(self, found: Contraction, a: _Factor, b: _Factor, c: _Matrix, add: bool) -> Atom:
        rows, columns, summed = sides = found.rows, found.columns, found.summed
        lengths = [product(self._shape(side)) for side in sides]

        def step(total: Atom, at: Shape) -> Atom:
            self.bind((loop.index for loop in found.batch), sizes(at))
            left = a.view(rows, summed) or self._table(a, rows, summed)
            right = b.view(summed, columns) or self._table(b, summed, columns)
            layout = [c.offset, c.row]
            layout += [dim for m in (left, right) for dim in (m.offset, m.row, m.column)]
            layout = [substitute_dim(dim, self.copies) for dim in layout]
            return self.one(Gemm(add), total, left.tensor, right.tensor, *sizes(lengths + layout))

        def run() -> list[Atom]:
            return [self.for_each(tuple(map(trip_count, found.batch)), c.tensor, step)]

        # In general an access is in bounds only if the nest gets to it.
        # `Gemm` touches nothing that it does not need, but a table is made in any case.
        tabled = [
            f for f, *sides in ((a, rows, summed), (b, summed, columns)) if not f.view(*sides)
        ]
        loads = [i for f in tabled for i in instrs_in(f.formula) if isinstance(i.op, Load)]
        safe = all(_covers(access, found.path) for access in loads + [found.sinks[0]] * add)
        runs = TRUE if safe else self._runs(found.path)
        return self.choose(runs, run, lambda: [c.tensor if add else self.fill(0, c.tensor.type)])[0]

    def _table(self, factor: _Factor, rows: Loops, columns: Loops) -> _Matrix:
        """Tabulates a factor, with the side that it reads along memory last."""
        jumps = [strided_loads(factor.formula, side[-1].index) for side in (rows, columns)]
        counts = [trip_count(side[-1]).as_int or 1 << 30 for side in (rows, columns)]
        flip = (jumps[0], -counts[0], len(rows)) < (jumps[1], -counts[1], len(columns))
        first, second = (columns, rows) if flip else (rows, columns)
        element = Block(
            tuple(loop.index for loop in first + second), tuple(factor.formula), (factor.value,)
        )
        shape = self._shape(first + second)
        table = self._table_view(
            self.tabulate(shape, lambda at: self.splice(element, sizes(at))[0]), (), first, second
        )
        return replace(table, row=table.column, column=table.row) if flip else table

    def _table_view(self, table: Atom, batch: Loops, rows: Loops, columns: Loops) -> _Matrix:
        offset = offset_of(shape_of(table.type), [Dim.of(loop.index) for loop in batch])
        return _Matrix(table, offset, product(self._shape(columns)), Dim.constant(1))

    def _shape(self, loops: Loops) -> Shape:
        return tuple(self.steps[loop] for loop in loops)


def _last_of(found: Contraction, loops: Sequence[Instr]) -> Instr:
    """The loop to run along memory: the innermost, unless it only spans a sliding window."""
    last = max(loops, key=found.path.index)
    if found.is_store and last not in found.batch:
        along, width = found.sinks[0].subscripts[-1], trip_count(last)
        for loop in (loop for loop in loops if loop in found.path[-found.absorbed :]):
            slides = stride(along, loop.index) == stride(along, last.index) == 1
            shrinks = width.as_symbol and stride(trip_count(loop), width.as_symbol) == -1
            if slides and (
                shrinks or (trip_count(loop).as_int or math.inf) > (width.as_int or math.inf)
            ):
                return loop
    return last


def _transposed(found: Contraction) -> Contraction:
    return replace(found, rows=found.columns, columns=found.rows)


def _rows_are_apart(store: Instr, found: Contraction) -> bool:
    """Whether the rows lie along axes of their own, so that no two cells can coincide."""
    columns = {loop.index for loop in found.columns}
    axes = [dim for dim in store.subscripts if columns.isdisjoint(dim.symbols())]
    mixed = {var for dim in store.subscripts if dim not in axes for var in dim.symbols()}
    rows = [loop.index for loop in found.rows]
    return all(row not in mixed and any(stride(dim, row) for dim in axes) for row in rows)


def _covers(access: Instr, loops: Loops) -> bool:
    """Whether an access is in bounds even if a loop that it does not depend on has no steps."""
    counts = {loop.index: trip_count(loop) for loop in loops}
    pairs = zip(access.subscripts, shape_of(access.args[0].type))
    return all(index.as_symbol and counts.get(index.as_symbol) == n for index, n in pairs)


def _accumulator(found: Contraction) -> tuple[Instr, int]:
    """The outermost loop that carries the accumulator, and its place among the operands."""
    loop = found.path[-found.absorbed]
    threads = chains_of(loop, Summaries())
    return loop, 2 + next(k for k, t in enumerate(threads) if found.sinks[-1] in t.accesses)


def _without_term(found: Contraction, start: Atom) -> Instr:
    """The loop that carries the accumulator, starting from `start` and not adding the product."""
    sink, holder = found.sinks[-1], found.path[-len(found.sinks)]

    class Skipper(Copier):
        def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
            return args[:1] if instr is sink else super().rewrite(instr, args)

    skipping = replace(holder, blocks=(Skipper().copy_block(holder.blocks[0]),))
    (loop,) = _replaced(found.path[-found.absorbed :], holder, [skipping])
    place = _accumulator(found)[1]
    return replace(loop, args=(*loop.args[:place], start, *loop.args[place + 1 :]))

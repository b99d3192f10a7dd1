"""Finds matrix products in hand-written loops, and in a `map` of smaller products.

Before `find-products`:
    ... = loop(0, B) { |i: i64|
        ... = loop(0, N) { ...
            ... = loop<reassociate>(0, M, 0.0) { ...
After `find-products`:
    ... = gemm(..., x, w, B, N, M, 0, N, 0, M, 1, 0, 1, M)

Loops are split until the factors' sources exist before the nest. A factor that is not a strided
view of memory is then tabulated, which for a convolution lays out its windows. The product is
taken before the nest, and the nest picks up the results.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from esque.base.dims import Dim
from esque.ir.builder import Copier
from esque.ir.low import Load, Store
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Const, Extent, Shape, Var, shape_of, sizes, tensor, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import stride
from esque.passes.analysis.properties import element_is_number, inner_loops
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.context import Context
from esque.passes.loops.contractions import Contraction, Dependences, Loops, contraction_at, sinks
from esque.passes.rewriting.fission import Fission
from esque.passes.rewriting.rewriter import TRUE, ZERO, Rewriter
from esque.passes.rewriting.slicing import backward_slice
from esque.passes.rewriting.strip_mining import STRIP, strip_mine
from esque.passes.tensor.gemm import Axes, Matrix, dense, gemm, matrix_at
from esque.simplify import prune

_LONGEST, _MOST_REWRITES = 12, 400
_SHORT_STRIP = 48  # if a step meets many matrices, its tables would otherwise outgrow the cache


class FindProducts(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.strip_lengths: set[Var] = set()
        self.budget = _MOST_REWRITES  # each copies its nest

    def concerns(self, instr: Instr) -> bool:
        return bool(inner_loops(instr)) and any(sinks(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if self.budget and (additions := list(sinks(loop))):
            known = Dependences(loop, self.summaries)
            for found in filter(None, (contraction_at(*sink, known) for sink in additions)):
                if replacement := self._replacement(found, known):
                    self.budget -= 1
                    block = prune(Block((), tuple(replacement), loop.results), self.effects)
                    return self.splice(block, ())
        return super().rewrite_loop(loop, count, initial)

    def _replacement(self, found: Contraction, known: Dependences) -> list[Instr] | None:
        """Code, in terms of the original variables, that is one step nearer to a `Gemm`."""
        top, *inner = found.path
        if top in found.batch or any(self.summaries[loop].fails for loop in inner):
            return None
        a, b = (_Factor(atom, found, known) for atom in found.factors)
        sources = a.sources + b.sources
        plain = a.view(found.rows, found.summed) and b.view(found.summed, found.columns)
        if (sources or not plain) and contraction_at(tuple(inner), found.sink, known):
            return None  # the inner loops are a product of their own, with smaller tables
        unsure = [loop for loop in found.path if not self.facts.proves(self.dim(loop.trip_count))]
        unsized = {loop for loop in unsure if not loop.outputs}
        # Checks that are still inside the nest may be what protects the factors' loads.
        before = top.body.instrs[: top.body.instrs.index(inner[0])]
        splits = sources or any(self.summaries[instr].fails for instr in before)
        parts = _split(found, sources, known, unsized - {top}) if splits else None
        if splits and parts is None:
            return None
        is_strip = top.trip_count.as_symbol in self.strip_lengths
        # A strip's length is never negative, as a count may be that is the size of nothing.
        if top in unsized or (not is_strip and _has_large_tables(found, sources)):
            return None if is_strip else self._in_strips(found)
        return parts or _Emitter(self.function, self.context).product(found, a, b, tuple(unsure))

    def _in_strips(self, found: Contraction) -> list[Instr]:
        loop = found.path[0]
        b = Rewriter(self.function, self.context).inherit(loop)
        self.strip_lengths.add(strip_mine(b, loop, _SHORT_STRIP if found.batch else STRIP))
        return [*b.instrs[:-1], replace(b.instrs[-1], results=loop.results)]


def _has_large_tables(found: Contraction, sources: list[Var]) -> bool:
    """Whether the tables for all steps of the outermost loop could dwarf what it makes."""
    top, rank = found.path[0], len(found.path) - len(found.summed)
    is_long = (top.trip_count.as_int or math.inf) > STRIP
    kept = found.carriers[0].loop is top or any(len(shape_of(o.type)) >= rank for o in top.outputs)
    numbers = all(element_is_number(output.type) for output in top.outputs)
    return is_long and numbers and (bool(sources) or not kept)


class _Factor:
    """One side of a product: a short formula, and the sources in the nest that it is not."""

    def __init__(self, value: Atom, found: Contraction, known: Dependences) -> None:
        self.value, self.sources = value, list[Var]()
        inside = known.indices.keys() - {loop.index for loop in found.path}

        def is_given(var: Var) -> bool:
            if var in inside and shape_of(var.type):
                self.sources.append(var)
            return var not in inside or var in self.sources

        formula = backward_slice([value], known.definitions, is_given, known.summaries, _LONGEST)
        # Its tensors come first. If it is still no formula, it is tabulated by the split.
        if formula is None and not self.sources:
            self.sources = vars_in(value)
        self.formula = formula or []

    def view(self, rows: Loops, columns: Loops) -> Matrix | None:
        is_load = [instr.op for instr in self.formula] == [Load()]
        return _view(self.formula[0], rows, columns) if is_load else None


def _view(access: Instr, rows: Loops, columns: Loops) -> Matrix | None:
    sides = ({loop.index: loop.trip_count for loop in side} for side in (rows, columns))
    return matrix_at(access.tensor, access.subscripts, *sides)


def _split(
    found: Contraction, sources: list[Var], known: Dependences, unsized: set[Instr]
) -> list[Instr] | None:
    """Splits the innermost loop that makes a source, if those around it can follow.

    The `unsized` loops cannot stack anything, since their counts may be negative.
    """
    first, wanted, inner = None, sources, found.sink
    for loop in reversed(found.path):
        fission = Fission(loop, wanted, known.summaries, checked=inner)
        made = [var for var in sources if var in fission.definitions or var in fission.slots]
        moves = fission.first or fission.first_states
        if inner in fission.first or not fission.is_possible() or (moves and loop in unsized):
            return None
        if any(loop.index not in known.of(var) for var in made):
            return None
        first, wanted, inner = first or (fission if moves else None), [*fission.inputs], loop
    return _replaced(found.path, first.loop, [*first.split()]) if first else None


def _replaced(path: Loops, old: Instr, new: list[Instr]) -> list[Instr]:
    """What takes the place of a nest when one of its loops is replaced."""
    for loop in reversed(path[: path.index(old)]):
        instrs = [i for instr in loop.body.instrs for i in (new if instr is old else [instr])]
        old, new = loop, [loop.with_body(instrs)]
    return new


class _Emitter(Rewriter):
    """Builds the product, beside the original code and in terms of its variables."""

    def product(self, found: Contraction, a: _Factor, b: _Factor, unsure: Loops) -> list[Instr]:
        """The `unsure` loops may have negative counts."""
        self.inherit(found.sink)
        self.counts = {loop: loop.trip_count for loop in found.path}
        self.counts |= {loop: Dim.of(self.apply("max", loop.stop, ZERO)) for loop in unsure}
        carrier, slot, _ = found.carriers[0]
        start = carrier.initial[slot]
        flipped = found._replace(rows=found.columns, columns=found.rows)
        if isinstance(found.sink.op, Store) and carrier is found.path[0]:
            # The product goes straight into the accumulator, if it lies there with whole rows.
            for option, left, right in ((found, a, b), (flipped, b, a)):
                cells = _view(found.sink, option.rows, option.columns)
                if cells and cells.column_stride.as_int == 1 and _rows_are_apart(option):
                    total = self._multiply(option, left, right, cells._replace(tensor=start), True)
                    return [*self.instrs, _without_term(found, total)]
        if found.rows[-1] is _last_of(found, found.rows + found.columns):
            found, a, b = flipped, b, a
        layout = self._axes(found.batch + found.rows + found.columns)
        empty, at = self.allocate(tensor(a.value.type, layout.values())), (*map(Dim.of, layout),)
        cells = dense(empty, at[: len(found.batch)], self._axes(found.columns))
        table = self._multiply(found, a, b, cells, add=False)
        with self.scope() as instrs:
            instrs.append(_without_term(found, self._pick_up(found, table, at, start)))
        return self.instrs + _replaced(found.path, carrier, instrs)

    def _pick_up(self, found: Contraction, table: Atom, entry: Shape, start: Atom) -> Atom:
        """Adds to an accumulator the table's entries for the current steps of the outer loops."""
        if not isinstance(found.sink.op, Store):
            term = self.load(table, entry)
            is_zero = isinstance(start, Const) and not start.value
            return term if is_zero else self.apply("add", start, term)
        inner = [loop for loop, _, _ in found.carriers if loop not in found.summed]
        inner = sorted(inner, key=lambda loop: loop is _last_of(found, inner))

        def step(total: Atom, at: Shape) -> Atom:
            self.copies = dict(zip(self._axes(inner), sizes(at)))
            term = self.load(table, [*map(self.dim, entry)])
            return self.store(total, term, [*map(self.dim, found.sink.subscripts)], add=True)

        runs = self._runs(found.summed, [found.sink], found.path)
        shape = tuple(loop.trip_count for loop in inner)
        return self.choose(runs, lambda: [self.for_each(shape, start, step)], lambda: [start])[0]

    def _runs(self, loops: Loops, accesses: list[Instr], path: Loops) -> Atom:
        """In general an access is in bounds only if all these loops have steps."""
        counts = {Dim.of(loop.index): loop.trip_count for loop in path}
        axes = (axis for i in accesses for axis in zip(i.subscripts, shape_of(i.tensor.type)))
        if all(counts.get(index) == length for index, length in axes):
            return TRUE
        return self.all_hold(self.compute("lt", ZERO, loop.stop) for loop in loops)

    def _multiply(self, found: Contraction, a: _Factor, b: _Factor, c: Matrix, add: bool) -> Atom:
        operands = (a, found.rows, found.summed), (b, found.summed, found.columns)
        sides = [*map(self._axes, (found.rows, found.columns, found.summed))]

        def step(total: Atom, at: Shape) -> Atom:
            self.bind(self._axes(found.batch), sizes(at))
            x, y = (factor.view(*on) or self._table(factor, *on) for factor, *on in operands)
            matrices = (c._replace(tensor=total), x, y)
            here, x, y = (Matrix(held, *map(self.dim, layout)) for held, *layout in matrices)
            return gemm(self, here, x, y, sides, add)

        # `Gemm` touches nothing that it does not need, but a table is made in any case.
        tabled = (instrs_in(factor.formula) for factor, *on in operands if not factor.view(*on))
        loads = [instr for formula in tabled for instr in formula if isinstance(instr.op, Load)]
        return self.choose(
            self._runs(found.path, loads + [found.sink] * add, found.path),
            lambda: [self.for_each(tuple(loop.trip_count for loop in found.batch), c.tensor, step)],
            lambda: [c.tensor if add else self.fill(0, c.tensor.type)],
        )[0]

    def _table(self, factor: _Factor, rows: Loops, columns: Loops) -> Matrix:
        """Tabulates a factor, with the side that it reads along memory last."""

        def unfitness(side: Loops) -> tuple[float, ...]:
            count = side[-1].trip_count.as_int or math.inf
            return strided_loads(factor.formula, side[-1].index), -count, len(side)

        if unfitness(rows) < unfitness(columns):
            table, offset, row_stride, column_stride = self._table(factor, columns, rows)
            return Matrix(table, offset, column_stride, row_stride)
        axes = self._axes(rows + columns)
        element = Block(tuple(axes), tuple(factor.formula), (factor.value,))
        table = self.tabulate((*axes.values(),), lambda at: self.splice(element, sizes(at))[0])
        return dense(table, (), self._axes(columns))

    def _axes(self, loops: Sequence[Instr]) -> Axes:
        return {loop.index: self.counts[loop] for loop in loops}


def _last_of(found: Contraction, loops: Sequence[Instr]) -> Instr:
    """The loop to run along memory: the innermost, unless it only spans a sliding window."""
    last = max(loops, key=found.path.index)
    if isinstance(found.sink.op, Store) and last not in found.batch:
        along, width = found.sink.subscripts[-1], last.trip_count
        for loop in (loop for loop in loops if loop in found.path[-len(found.carriers) :]):
            slides = stride(along, loop.index) == stride(along, last.index) == 1
            shrinks = width.as_symbol and stride(loop.trip_count, width.as_symbol) == -1
            is_longer = (loop.trip_count.as_int or math.inf) > (width.as_int or math.inf)
            if slides and (shrinks or is_longer):
                return loop
    return last


def _rows_are_apart(found: Contraction) -> bool:
    """Whether the rows lie along axes of their own, so that no two cells can coincide."""
    columns, place = {loop.index for loop in found.columns}, found.sink.subscripts
    axes = [dim for dim in place if columns.isdisjoint(dim.symbols())]
    mixed = {var for dim in place if dim not in axes for var in dim.symbols()}
    rows = [loop.index for loop in found.rows]
    return all(row not in mixed and any(stride(dim, row) for dim in axes) for row in rows)


def _without_term(found: Contraction, start: Atom) -> Instr:
    """The loop that carries the accumulator, starting from `start` and not adding the product."""
    loop, slot, addition = found.carriers[0]

    class Skipper(Copier):
        def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
            if instr is not addition:
                return super().rewrite(instr, args)
            total, *_ = args
            return [total]

    initial = (start if k == slot else value for k, value in enumerate(loop.initial))
    body = Skipper().copy_block(loop.body)
    return replace(loop, args=(*loop.bounds, *initial), blocks=(body,))

"""The outer loops: a thread's share of C, subtotals of very long sums, and cache-sized blocks."""

from __future__ import annotations

from typing import NamedTuple

from esque.targets.cpu.formula import Routine, Value
from esque.targets.cpu.gemm.packing import PACK
from esque.targets.cpu.gemm.plan import (
    A_BYTES,
    ALIGNMENT,
    B_BYTES,
    DEPTH,
    LONG_DEPTH,
    ROWS,
    SUBTOTAL_SIDE,
    Plan,
)
from esque.targets.cpu.gemm.tiles import DEPOSIT, tile

_PARAMETERS = ["i64"] * 3 + ["ptr", "i64", "i64"] * 2 + ["ptr", "i64", "i1", "ptr"]
ENTRY_PARAMETERS = [*_PARAMETERS, "i64", "i64"]
_BLOCKED, _SUBTOTALLED = "@blocked", "@subtotalled"


class _Product(NamedTuple):
    m: Value
    n: Value
    k: Value
    a: Value
    a_row: Value
    a_column: Value
    b: Value
    b_row: Value
    b_column: Value
    c: Value
    c_row: Value
    accumulate: Value
    scratch: Value

    def rows(self, plan: Plan, start: Value, most: Value | int) -> _Product:
        a, c = plan.at(self.a, start * self.a_row), plan.at(self.c, start * self.c_row)
        return self._replace(m=(self.m - start).at_most(most), a=a, c=c)

    def columns(self, plan: Plan, start: Value, most: Value | int) -> _Product:
        b, c = plan.at(self.b, start * self.b_column), plan.at(self.c, start)
        return self._replace(n=(self.n - start).at_most(most), b=b, c=c)

    def terms(self, plan: Plan, start: Value, most: int) -> _Product:
        a, b = plan.at(self.a, start * self.a_column), plan.at(self.b, start * self.b_row)
        accumulate = self.accumulate | (start > 0)
        return self._replace(k=(self.k - start).at_most(most), a=a, b=b, accumulate=accumulate)


def define(plan: Plan, symbol: str) -> list[str]:
    return [_blocked(plan), _subtotalled(plan), _entry(plan, symbol)]


def _entry(plan: Plan, symbol: str) -> str:
    routine = Routine(symbol, ENTRY_PARAMETERS)
    *operands, part, parts = routine.parameters
    whole = _Product(*operands)
    padding = (0 - whole.scratch.cast("ptrtoint", "i64")) & (ALIGNMENT - 1)
    aligned = routine.emit("ptr", f"getelementptr i8, {whole.scratch}, {padding}")
    whole = whole._replace(scratch=aligned)

    def share(size: Value, unit: int) -> tuple[Value, Value]:
        units = (size + (unit - 1)) / unit
        start, stop = (units * index / parts * unit for index in (part, part + 1))
        return start, stop - start

    # Parts that share rows do not pack the same columns of B twice.
    by_columns = (whole.n >= whole.m) & (whole.n >= parts * plan.lanes)
    rows = whole.rows(plan, *share(whole.m, ROWS))
    columns = whole.columns(plan, *share(whole.n, plan.lanes))
    mine = _Product(*(row.where(by_columns, column) for row, column in zip(rows, columns)))
    with routine.when((mine.m > 0) & (mine.n > 0)):
        with routine.when(mine.k > LONG_DEPTH):
            routine.run(_SUBTOTALLED, *mine)
            routine.leave()
        routine.run(_BLOCKED, *mine)
    return routine.define(None, plan.attributes, linkage="external")


def _subtotalled(plan: Plan) -> str:
    routine = Routine(_SUBTOTALLED, _PARAMETERS)
    whole, side = _Product(*routine.parameters), SUBTOTAL_SIDE
    subtotal = plan.at(whole.scratch, (B_BYTES + A_BYTES) // plan.element_bytes)
    with (
        routine.loop(whole.m, side) as i,
        routine.loop(whole.n, side) as j,
        routine.loop(whole.k, LONG_DEPTH) as p,
    ):
        piece = whole.rows(plan, i, side).columns(plan, j, side).terms(plan, p, LONG_DEPTH)
        apart = piece._replace(c=subtotal, c_row=i.like(side), accumulate=piece.accumulate.like(0))
        routine.run(_BLOCKED, *apart)
        routine.run(
            DEPOSIT, piece.m, piece.n, subtotal, side, piece.c, piece.c_row, piece.accumulate
        )
    return routine.define(None, plan.attributes)


def _blocked(plan: Plan) -> str:
    routine = Routine(_BLOCKED, _PARAMETERS)
    whole = _Product(*routine.parameters)
    band_rows = plan.width // ROWS * ROWS or plan.width
    packed_a = plan.at(whole.scratch, B_BYTES // plan.element_bytes)
    # An empty sum still takes one step, which writes its zeros.
    with (
        routine.loop(whole.n, plan.block_columns) as j,
        routine.loop(whole.k.at_least(1), DEPTH) as p,
    ):
        block = whole.columns(plan, j, plan.block_columns).terms(plan, p, DEPTH)
        b, latest = (block.b, block.b_row, block.b_column), (block.n - plan.lanes).at_least(0)
        routine.run(PACK, *b, block.k, block.n, latest, block.scratch)
        with routine.loop(block.m, band_rows) as i:
            band = block.rows(plan, i, band_rows)
            # Rows of A are read where they lie, unless they span more than a cache holds.
            scattered = band.a_column * band.k > A_BYTES * 2 // plan.element_bytes
            with routine.when(scattered):
                a = band.a, band.a_column, band.a_row
                routine.run(PACK, *a, band.k, band.m, band.m, packed_a)
            band = band._replace(
                a=band.a.where(scattered, packed_a),
                a_row=band.a_row.where(scattered, 1),
                a_column=band.a_column.where(scattered, plan.width),
            )
            _run_tiles(plan, routine, band)
    return routine.define(None, plan.attributes)


def _run_tiles(plan: Plan, routine: Routine, band: _Product) -> None:
    with routine.loop(band.m, ROWS) as i, routine.loop(band.n, plan.width) as j:
        one = band.rows(plan, i, ROWS).columns(plan, j, plan.width)
        operands = one.a, one.a_row, one.a_column, plan.at(one.scratch, j * DEPTH)
        needed = (one.n + (plan.lanes - 1)) / plan.lanes
        for vectors in range(1, plan.vectors + 1):
            with routine.when(needed.equals(vectors)):
                result = one.c, one.c_row, one.accumulate, band.n < plan.lanes
                routine.run(tile(vectors), one.m, one.n, one.k, *operands, *result)

"""The outer loops: a thread's share of C, subtotals of very long sums, and cache-sized blocks."""

from __future__ import annotations

from typing import NamedTuple

from esque.targets.cpu.formula import Term, loop, when
from esque.targets.cpu.gemm.packing import PACK
from esque.targets.cpu.gemm.plan import DEPTH, ROWS, Plan
from esque.targets.cpu.gemm.tiles import DEPOSIT, tile

LONG_DEPTH = 128 * DEPTH  # terms that are added apart before they join a still longer total
SUBTOTAL_SIDE = 96  # rows and columns of C that such a subtotal covers

# The scratch buffer, once aligned, holds a block of B, a panel of A and a subtotal.
ALIGNMENT = 64
B_BYTES = 512 * 1024
A_BYTES = DEPTH * 256
SCRATCH_BYTES = ALIGNMENT + B_BYTES + A_BYTES + SUBTOTAL_SIDE**2 * 8

_PARAMETERS = ["i64"] * 3 + ["ptr", "i64", "i64"] * 2 + ["ptr", "i64", "i1", "ptr"]
_BLOCKED, _SUBTOTALLED = "@blocked", "@subtotalled"


class _Product(NamedTuple):
    m: Term
    n: Term
    k: Term
    a: Term
    a_row: Term
    a_column: Term
    b: Term
    b_row: Term
    b_column: Term
    c: Term
    c_row: Term
    accumulate: Term
    scratch: Term

    def rows(self, plan: Plan, start: Term, most: Term | int) -> _Product:
        a, c = plan.at(self.a, start * self.a_row), plan.at(self.c, start * self.c_row)
        return self._replace(m=(self.m - start).at_most(most), a=a, c=c)

    def columns(self, plan: Plan, start: Term, most: Term | int) -> _Product:
        b, c = plan.at(self.b, start * self.b_column), plan.at(self.c, start)
        return self._replace(n=(self.n - start).at_most(most), b=b, c=c)

    def terms(self, plan: Plan, start: Term, most: int) -> _Product:
        a, b = plan.at(self.a, start * self.a_column), plan.at(self.b, start * self.b_row)
        accumulate = self.accumulate | (start > 0)
        return self._replace(k=(self.k - start).at_most(most), a=a, b=b, accumulate=accumulate)

    def run(self, symbol: str) -> None:
        self.m.call("void", symbol, *self[1:])


def define(plan: Plan, symbol: str) -> list[str]:
    return [
        plan.define(_BLOCKED, _PARAMETERS, _blocked),
        plan.define(_SUBTOTALLED, _PARAMETERS, _subtotalled),
        plan.define(symbol, [*_PARAMETERS, "i64", "i64"], _entry),
    ]


def _entry(plan: Plan, *params: Term) -> None:
    *operands, part, parts = params
    whole, code = _Product(*operands), part.code
    padding = (0 - whole.scratch.cast("ptrtoint", "i64")) & (ALIGNMENT - 1)
    aligned = padding.like(code.offset(whole.scratch.value, padding.value))
    whole = whole._replace(scratch=aligned)

    def share(size: Term, unit: int) -> tuple[Term, Term]:
        units = (size + (unit - 1)) / unit
        start, stop = (units * index / parts * unit for index in (part, part + 1))
        return start, stop - start

    # Parts that share rows do not pack the same columns of B twice.
    by_columns = (whole.n >= whole.m) & (whole.n >= parts * plan.lanes)
    rows = whole.rows(plan, *share(whole.m, ROWS))
    columns = whole.columns(plan, *share(whole.n, plan.lanes))
    mine = _Product(*(row.where(by_columns, column) for row, column in zip(rows, columns)))
    with when((mine.m > 0) & (mine.n > 0)):
        with when(mine.k > LONG_DEPTH):
            mine.run(_SUBTOTALLED)
            code.leave()
        mine.run(_BLOCKED)


def _subtotalled(plan: Plan, *params: Term) -> None:
    whole, side = _Product(*params), SUBTOTAL_SIDE
    subtotal = plan.at(whole.scratch, (B_BYTES + A_BYTES) // plan.element_bytes)
    with loop(whole.m, side) as i, loop(whole.n, side) as j, loop(whole.k, LONG_DEPTH) as p:
        piece = whole.rows(plan, i, side).columns(plan, j, side).terms(plan, p, LONG_DEPTH)
        apart = piece._replace(c=subtotal, c_row=i.like(side), accumulate=piece.accumulate.like(0))
        apart.run(_BLOCKED)
        total = piece.c, piece.c_row, piece.accumulate
        piece.m.call("void", DEPOSIT, piece.n, subtotal, side, *total)


def _blocked(plan: Plan, *params: Term) -> None:
    whole = _Product(*params)
    block_columns = B_BYTES // (DEPTH * plan.element_bytes)  # A is read again for each block
    band_rows = plan.width // ROWS * ROWS or plan.width
    packed_a = plan.at(whole.scratch, B_BYTES // plan.element_bytes)
    # An empty sum still takes one step, which writes its zeros.
    with loop(whole.n, block_columns) as j, loop(whole.k.at_least(1), DEPTH) as p:
        block = whole.columns(plan, j, block_columns).terms(plan, p, DEPTH)
        strides, latest = (block.b_row, block.b_column), (block.n - plan.lanes).at_least(0)
        block.b.call("void", PACK, *strides, block.k, block.n, latest, block.scratch)
        with loop(block.m, band_rows) as i:
            band = block.rows(plan, i, band_rows)
            # Rows of A are read where they lie, unless they span more than a cache holds.
            scattered = band.a_column * band.k > A_BYTES * 2 // plan.element_bytes
            with when(scattered):
                strides = band.a_column, band.a_row
                band.a.call("void", PACK, *strides, band.k, band.m, band.m, packed_a)
            band = band._replace(
                a=band.a.where(scattered, packed_a),
                a_row=band.a_row.where(scattered, 1),
                a_column=band.a_column.where(scattered, plan.width),
            )
            _run_tiles(plan, band)


def _run_tiles(plan: Plan, band: _Product) -> None:
    with loop(band.m, ROWS) as i, loop(band.n, plan.width) as j:
        one = band.rows(plan, i, ROWS).columns(plan, j, plan.width)
        operands = one.a, one.a_row, one.a_column, plan.at(one.scratch, j * DEPTH)
        needed = (one.n + (plan.lanes - 1)) / plan.lanes
        for vectors in range(1, plan.vectors + 1):
            with when(needed.equals(vectors)):
                result = one.c, one.c_row, one.accumulate, band.n < plan.lanes
                one.m.call("void", tile(vectors), one.n, one.k, *operands, *result)

"""The rules for loop form. They are strict about what the optimiser promises."""

from __future__ import annotations

import numpy as np

from esque.ir import low
from esque.ir.data import Value
from esque.ir.interpret.rules import checked_shape, count, rule
from esque.ir.interpret.versions import Version, part_of, peek, settled, writable
from esque.ir.ops import require


@rule(low.Allocate, cost=lambda *_: 1)
def _allocate(op: low.Allocate, x: Value, *sizes: Value) -> Value:
    # A value that stands out, should a cell be read before it is stored.
    poison = np.nan if x.dtype.kind == "f" else 99
    return np.full(checked_shape(sizes, x.dtype), poison, x.dtype)


@rule(low.Load, takes_versions=True)
def _load(op: low.Load, whole: Value, *indices: Value) -> Value:
    return part_of(whole, _place(whole, indices))


@rule(low.Store, cost=lambda result, whole, part, *indices: count(part), takes_versions=True)
def _store(op: low.Store, whole: Value, part: Value, *indices: Value) -> Version:
    place, part = _place(whole, indices), settled(part)
    updated = writable(whole, place)
    updated.peek()[place] = updated.peek()[place] + part if op.add else part
    return updated


@rule(low.Gemm, cost=lambda result, c, a, b, m, n, k, *_: int(m * n * max(k, 1)))
def _gemm(op: low.Gemm, c: Value, a: Value, b: Value, *layout: Value) -> Value:
    m, n, k, c_at, c_row, a_at, a_row, a_column, b_at, b_row, b_column = layout
    require(min(m, n, k) >= 0, "the sizes of a product are not negative")
    if not m or not n:
        return c
    left = a.ravel()[_cells(a, a_at, m, a_row, k, a_column)]
    right = b.ravel()[_cells(b, b_at, k, b_row, n, b_column)]
    result, cells = c.flatten(), _cells(c, c_at, m, c_row, n, 1)
    require(len(np.unique(cells)) == cells.size, "the cells of a product are distinct")
    result[cells] = left.astype(np.float64) @ right + (result[cells] if op.add else 0)
    return result.reshape(c.shape)


@rule(low.Duplicate, cost=lambda *_: 1, takes_versions=True)
@rule(low.Release, cost=lambda *_: 1, takes_versions=True)
def _same_value(op: low.Duplicate | low.Release, x: Value) -> Value:
    return x


def _place(whole: Value, indices: tuple[Value, ...]) -> tuple[int, ...]:
    inside = all(0 <= index < size for index, size in zip(indices, peek(whole).shape))
    require(inside, "the indices are in bounds")
    return tuple(map(int, indices))


def _cells(whole: Value, at: int, rows: int, row: int, columns: int, column: int) -> Value:
    cells = at + row * np.arange(rows)[:, None] + column * np.arange(columns)
    require(((cells >= 0) & (cells < whole.size)).all(), "the matrix is in bounds")
    return cells

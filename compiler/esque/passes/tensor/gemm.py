"""When a product is worth a `Gemm`, and how its operands become offsets and strides."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from esque.base.dims import Dim, product
from esque.base.scalars import I64
from esque.ir.builder import Builder
from esque.ir.low import Gemm
from esque.ir.values import Atom, Extent, Shape, Var, scalar_of, shape_of, sizes, tensor
from esque.passes.analysis.affine import offset_of, slope, strides_of
from esque.passes.rewriting.rewriter import Rewriter

Axes = dict[Var, Extent]  # induction variables, outermost first, with their trip counts
Locator = Callable[[Shape], Shape]  # from the indices of a part to those of the whole
Views = dict[Atom, tuple[Atom, Locator]]  # tensors that are copies of parts of others

_SHORTEST_SIDE, _LEAST_WORK = 4, 4096


def pays(*sides: Iterable[Extent]) -> bool:
    """Whether the rows, the columns and the sum each have an axis, and are not known to be few."""
    m, n, k = (math.prod(dim.as_int or math.inf for dim in side) for side in sides)
    # A sum as short as the shortest side is unrolled instead.
    return min(m, n, k - 1) >= _SHORTEST_SIDE and m * n * k >= _LEAST_WORK


class Matrix(NamedTuple):
    """Where a matrix lies in a flattened tensor."""

    tensor: Atom
    offset: Extent
    row_stride: Extent
    column_stride: Extent


def matrix_at(whole: Atom, place: Shape, rows: Axes, columns: Axes) -> Matrix | None:
    """The elements at `place`, if the axes of each side go through them with a single stride."""
    offset = offset_of(shape_of(whole.type), place)
    indices, strides = rows.keys() | columns.keys(), []
    for axes in (rows, columns):
        side = {index: count for index, count in axes.items() if count.as_int != 1} or axes
        steps = [slope(offset, index) for index in side]
        last = steps[-1]
        if last is None or indices & {*last.symbols()} or not last.is_nonnegative(lambda _: True):
            return None
        if steps != [last * step for step in strides_of((*side.values(),))]:
            return None
        strides.append(last)
    first = offset.map(lambda var: Dim.constant(0) if var in indices else Dim.of(var))
    return Matrix(whole, first, *strides)


def dense(whole: Atom, at: Shape, columns: Axes) -> Matrix:
    """The matrix that fills `whole[at]`, whose last axes are the columns."""
    offset = offset_of(shape_of(whole.type), at)
    return Matrix(whole, offset, product(columns.values()), Dim.constant(1))


def gemm(b: Builder, c: Matrix, x: Matrix, y: Matrix, sides: Sequence[Axes], add: bool) -> Atom:
    """`c`'s tensor with `x @ y` stored or added. The sides are the rows, columns and sum."""
    layout = [*(product(side.values()) for side in sides), c.offset, c.row_stride]
    layout += [dim for m in (x, y) for dim in (m.offset, m.row_stride, m.column_stride)]
    return b.one(Gemm(add), c.tensor, x.tensor, y.tensor, *sizes(layout))


def multiply(b: Rewriter, views: Views, x: Atom, y: Atom, total: Atom | None = None) -> Atom:
    """A `Gemm` for each matrix of a batch, or one for the rows of all if they share `y`."""

    def matrix(operand: Atom, at: Shape, rows: Axes, columns: Axes) -> Matrix:
        at = at[: len(shape_of(operand.type)) - 2]
        source, locate = views.get(operand, (operand, tuple))
        place = locate((*at, *map(Dim.of, rows | columns)))
        return matrix_at(source, place, rows, columns) or dense(operand, at, columns)

    def product_at(at: Shape, rows: Axes) -> Atom:
        c = total or b.allocate(tensor(scalar_of(x.type), [*rows.values(), n]))
        left, right = matrix(x, at, rows, summed), matrix(y, at, summed, columns)
        return gemm(b, dense(c, (), columns), left, right, [rows, columns, summed], bool(total))

    (*x_batch, m, k), (*y_batch, _, n) = shape_of(x.type), shape_of(y.type)
    rows, columns, summed = ({Var("", I64): length} for length in (m, n, k))
    if not y_batch:
        all_rows = {Var("", I64): length for length in x_batch} | rows
        needs_copy = x in views and matrix(x, (), all_rows, summed).tensor is x
        if total or not (needs_copy and pays([m], [n], [k])):
            return product_at((), all_rows)
    return b.tabulate((*(x_batch or y_batch),), lambda at: product_at(at, rows))

"""What each operation without blocks computes, given its operands' values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from esque import errors
from esque.ir import low, ops
from esque.ir.data import EnumValue, Value
from esque.ir.interpret.primitives import EVALUATE, Fault, convert
from esque.ir.interpret.versions import Version, part_of, peek, settled, writable
from esque.ir.nodes import MalformedIR, Op
from esque.ir.ops import Pick, require

F = TypeVar("F", bound=Callable[..., Value])

# The system may grant more than it has, and then kill the process for using it.
_MOST_BYTES = 1 << 34


class Rule(NamedTuple):
    evaluate: Callable[..., Value]
    cost: Callable[..., int]
    takes_versions: bool


_RULES: dict[type, Rule] = {}


def count(value: Value) -> int:
    """How many elements a value has."""
    return int(getattr(peek(value), "size", 1))


def rule(
    kind: type[Op],
    cost: Callable[..., int] = lambda result, *args: count(result),
    takes_versions: bool = False,
) -> Callable[[F], F]:
    """Registers `evaluate(op, *operands) -> result` for an operation and its subclasses.

    It must not change its operands, and raises `Fault` for a run-time error. `cost(result,
    *operands)` is its work. With `takes_versions`, a tensor operand may be a `Version`.
    """

    def register(evaluate: F) -> F:
        _RULES[kind] = Rule(evaluate, cost, takes_versions)
        return evaluate

    return register


def rule_for(op: Op) -> Rule:
    for kind in type(op).__mro__:
        if kind in _RULES:
            return _RULES[kind]
    raise MalformedIR(f"the interpreter has no rule for {type(op).__name__}")


def checked_size(size: Value) -> int:
    if size < 0:
        raise Fault(errors.NEGATIVE_SIZE, size)
    return int(size)


def checked_shape(sizes: Sequence[Value], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """The shape of a tensor that is about to be made."""
    shape = tuple(map(checked_size, sizes))
    needed = math.prod(shape) * dtype.itemsize
    # NumPy also refuses an empty array whose other axes are vast.
    if needed > _MOST_BYTES or math.prod(filter(None, shape)) * dtype.itemsize >= 1 << 63:
        raise Fault(errors.OUT_OF_MEMORY)
    return shape


def as_array(value: Value) -> Value:
    return np.asarray(value, object if isinstance(value, str | EnumValue) else None)


@rule(ops.Elementwise)
def _elementwise(op: ops.Elementwise, *args: Value) -> Value:
    return EVALUATE[op.name](*args)


@rule(ops.Convert)
def _convert(op: ops.Convert, x: Value) -> Value:
    return convert(x, op.to)


@rule(ops.Reduce, cost=lambda result, x: max(count(result), count(x)))
def _reduce(op: ops.Reduce, x: Value) -> Value:
    is_float = x.dtype.kind == "f"
    if op.name in ("min", "max"):
        ends = (-np.inf, np.inf) if is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return getattr(x, op.name)(op.axis, initial=max(ends) if op.name == "min" else min(ends))
    if op.name == "mul":
        return x.prod(op.axis, x.dtype)
    # NumPy sums pairwise only along a contiguous axis.
    rows = np.ascontiguousarray(np.moveaxis(x, op.axis, -1))
    return rows.sum(-1, np.float64 if is_float else x.dtype).astype(x.dtype)


@rule(ops.Broadcast)
def _broadcast(op: ops.Broadcast, x: Value, *sizes: Value) -> Value:
    x = as_array(x)
    before, after = x.shape[: op.axis], x.shape[op.axis :]
    shape = checked_shape((*before, *sizes, *after), x.dtype)
    return np.broadcast_to(x.reshape(before + (1,) * len(sizes) + after), shape)


@rule(ops.MatMul, cost=lambda result, a, b: count(result) * max(1, a.shape[-1]))
def _matmul(op: ops.MatMul, a: Value, b: Value) -> Value:
    columns = b.shape[-1:] if b.ndim > 1 else ()
    checked_shape((a.shape[:-2] or b.shape[:-2]) + a.shape[-2:-1] + columns, a.dtype)
    wide = np.float64 if a.dtype.kind == "f" else a.dtype
    return (a.astype(wide) @ b.astype(wide)).astype(a.dtype)


@rule(ops.Transpose)
def _transpose(op: ops.Transpose, x: Value) -> Value:
    return x.transpose(op.axes)


@rule(ops.Reshape, cost=lambda *_: 1)
def _reshape(op: ops.Reshape, x: Value, *sizes: Value) -> Value:
    wanted = math.prod(map(checked_size, sizes))
    if wanted != x.size:
        raise Fault(errors.BAD_RESHAPE, x.size, wanted)
    return x.reshape(checked_shape(sizes, x.dtype))


@rule(ops.Concat)
def _concat(op: ops.Concat, a: Value, b: Value) -> Value:
    checked_shape((len(a) + len(b), *a.shape[1:]), a.dtype)
    return np.concatenate([a, b])


@rule(ops.Reverse)
def _reverse(op: ops.Reverse, x: Value) -> Value:
    return x[::-1]


@rule(ops.Range)
def _range(op: ops.Range, start: Value, stop: Value) -> Value:
    (length,) = checked_shape([int(stop) - int(start)], start.dtype)
    return start + np.arange(length).astype(start.dtype)


@rule(ops.Stack)
def _stack(op: ops.Stack, *items: Value) -> Value:
    return np.stack([as_array(item) for item in items])


@rule(ops.Index, takes_versions=True)
def _index(op: ops.Index, whole: Value, *where: Value) -> Value:
    return part_of(whole, locate(whole, op.picks, where))


@rule(ops.Update, cost=lambda result, whole, part, *where: count(part), takes_versions=True)
def _update(op: ops.Update, whole: Value, part: Value, *where: Value) -> Version:
    place, part = locate(whole, op.picks, where), settled(part)
    updated = writable(whole, place)
    if not op.add:
        updated.peek()[place] = part
    elif isinstance(place[0], np.ndarray):
        np.add.at(updated.peek(), place, part)
    else:
        updated.peek()[place] += part
    return updated


def locate(whole: Value, picks: Sequence[Pick], where: Sequence[Value]) -> tuple[Any, ...]:
    """The NumPy index of a part, which must lie inside `whole`."""
    operands = map(peek, where)
    place: list[Any] = []
    for pick, size in zip(picks, peek(whole).shape):
        if pick is Pick.ALL:
            place.append(slice(None))
        elif pick is Pick.SLICE:
            start = int(next(operands))
            stop = start + checked_size(next(operands))
            if start < 0 or stop > size:
                raise Fault(errors.BAD_SLICE, start, stop, size)
            place.append(slice(start, stop))
        elif (index := next(operands)).ndim:
            for outside in index[(index < 0) | (index >= size)][:1]:
                _checked_index(int(outside), size)
            place.append(index.astype(np.intp))
        else:
            place.append(_checked_index(int(index), size))
    return tuple(place)


def _checked_index(index: int, size: int) -> int:
    if not 0 <= index < size:
        raise Fault(errors.BAD_INDEX, index, size)
    return index


@rule(ops.Construct)
def _construct(op: ops.Construct, *args: Value) -> Value:
    return EnumValue(op.variant.tag, args[len(op.variant.enum.sizes) :])


# Loop form. These rules are strict about what the optimiser promises.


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

"""The built-in loops, folds and ranges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from esque.base.scalars import I32, I64, U64
from esque.frontend import types
from esque.frontend.types import tree
from esque.ir.control import Loop, Until
from esque.ir.ops import Range
from esque.ir.values import Atom, Extent, Var, const, dim_of, scalar_of, shape_of, size
from esque.lower.arithmetic import convert
from esque.lower.calls import applier
from esque.lower.frame import Frame, lowers
from esque.lower.places import position
from esque.lower.values import Value, each_leaf, fit_all, flatten, items, shaped_like

_ZERO = const(0, I32)


class Rows(NamedTuple):
    """What a loop runs over: its bounds, and how to get the row for an index between them."""

    start: Atom
    stop: Atom
    at: Callable[[Atom], Value]


def repeat(
    f: Frame, start: Atom, stop: Atom, state: Value, step: Callable[[Atom, Value], Value]
) -> tuple[Value, Value]:
    """The last state and the stacked outputs, where `step(index, state)` is `(state, output)`."""
    initial = flatten(state)
    kept = [atom.type for atom in initial]
    outputs: Value = ()

    def body(index: Var, *states: Var) -> list[Atom]:
        nonlocal outputs
        following, outputs = items(step(index, shaped_like(state, states)))
        return fit_all(f, following, kept) + flatten(outputs)

    block = f.block([Var("", type) for type in (start.type, *kept)], body)
    op = Loop(reassociate="reassociate" in f.signature.attributes)
    results = f.emit(op, [start, stop, *initial], [block])
    return shaped_like(state, results), shaped_like(outputs, results[len(initial) :])


def tabulate(
    f: Frame,
    shape: Sequence[Extent],
    element: Callable[[Sequence[Atom]], Value],
    outer: Sequence[Atom] = (),
) -> Value:
    """`element(indices)` for every index of `shape`, stacked."""
    if not shape:
        return element(outer)

    def step(index: Atom, _: Value) -> Value:
        return (), tabulate(f, shape[1:], element, [*outer, index])

    return repeat(f, _ZERO, size(shape[0], I32), (), step)[1]


def range_tensor(f: Frame, node: tree.Range) -> Value:
    return convert(f, f.one(Range(), *_range_bounds(f, node)), f.scalar(node.type))


def _range_bounds(f: Frame, node: tree.Range) -> tuple[Atom, Atom]:
    return counting(f, position(f, node.start), f.extent(types.dims_of(node.type)[0]))


def counting(f: Frame, start: Atom, count: Extent) -> tuple[Atom, Atom]:
    """Bounds for `count` steps. Narrow types count in `i64`, as `0..=255` in `u8` stops at 256."""
    type = I32 if start.type == I32 else I64
    first = convert(f, start, type) if start.type == U64 else size(dim_of(start), type)
    return first, size(dim_of(first) + count, type)


def _rows(f: Frame, node: tree.Expr) -> Rows:
    """A range gives the loop its bounds, and is never built."""
    if isinstance(node, tree.Range):
        return Rows(*_range_bounds(f, node), lambda i: convert(f, i, f.scalar(node.type)))
    value = f.lower(node)
    length = _leading(f, value, node.type, 1)[0]
    return Rows(_ZERO, size(length, I32), lambda i: _at(f, value, [i]))


def _leading(f: Frame, value: Value, type: types.Type, rank: int) -> Sequence[Extent]:
    if leaves := flatten(value):
        return shape_of(leaves[0].type)[:rank]
    return [f.extent(dim) for dim in types.dims_of(type)[:rank]]


def _at(f: Frame, value: Value, indices: Sequence[Atom]) -> Value:
    return each_leaf(lambda atom: f.at(atom, *indices), value)


@lowers("tabulate")
def tabulate_(f: Frame, node: tree.Builtin) -> Value:
    *counts, body = node.args
    shape, function = [dim_of(f.atom(count)) for count in counts], applier(f, body)
    return f.typed(tabulate(f, shape, lambda indices: function(*indices)), node.type)


@lowers("map")
def map_(f: Frame, node: tree.Builtin) -> Value:
    *tensors, body = node.args
    sources, function = [_rows(f, tensor) for tensor in tensors], applier(f, body)
    # Tensors go first, so that only a range has to be shifted to the loop's index.
    lead = next((rows for rows in sources if rows.start == _ZERO), sources[0])

    def row(rows: Rows, index: Atom) -> Value:
        if rows.start == lead.start:
            return rows.at(index)
        steps = index if lead.start == _ZERO else f.apply("sub", index, lead.start)
        return rows.at(f.apply("add", convert(f, steps, scalar_of(rows.start.type)), rows.start))

    def step(index: Atom, _: Value) -> Value:
        return (), function(*(row(rows, index) for rows in sources))

    return f.typed(repeat(f, lead.start, lead.stop, (), step)[1], node.type)


@lowers("each")
def each(f: Frame, node: tree.Builtin) -> Value:
    tensor, body = node.args
    rows, function = _rows(f, tensor), applier(f, body)

    def step(index: Atom, _: Value) -> Value:
        function(rows.at(index))
        return (), ()

    return repeat(f, rows.start, rows.stop, (), step)[0]


@lowers("fold", "scan", "scan_with")
def scan(f: Frame, node: tree.Builtin) -> Value:
    init, body, tensor = node.args
    initial, function, rows = f.lower(init), applier(f, body), _rows(f, tensor)

    def step(index: Atom, state: Value) -> Value:
        result = function(state, rows.at(index))
        return {"fold": (result, ()), "scan": (result, result), "scan_with": result}[node.name]

    last, outputs = repeat(f, rows.start, rows.stop, initial, step)
    wanted = {"fold": last, "scan": outputs, "scan_with": (last, outputs)}[node.name]
    return f.typed(wanted, node.type)


@lowers("iterate")
def iterate(f: Frame, node: tree.Builtin) -> Value:
    times, init, body = node.args
    count, initial, function = f.atom(times), f.lower(init), applier(f, body)
    start = const(0, scalar_of(count.type))
    return repeat(f, start, count, initial, lambda _, state: (function(state), ()))[0]


@lowers("iterate_until")
def iterate_until(f: Frame, node: tree.Builtin) -> Value:
    init, body, until, most = node.args
    initial, step, done, limit = f.lower(init), applier(f, body), applier(f, until), f.atom(most)
    kept = [atom.type for atom in flatten(initial)]

    def following(*states: Var) -> list[Atom]:
        return fit_all(f, step(shaped_like(initial, states)), kept)

    def test(*states: Var) -> list[Atom]:
        return flatten(done(shaped_like(initial, states)))

    blocks = [f.block([Var("", type) for type in kept], build) for build in (following, test)]
    _steps, *finals = f.emit(Until(), [limit, *flatten(initial)], blocks)
    return shaped_like(initial, finals)


@lowers(tree.Fold)
def fold(f: Frame, node: tree.Fold) -> Value:
    function = applier(f, node.function)
    initial = f.lower(node.init) if node.init else None
    value, axis = f.lower(node.value), node.axis
    shape = _leading(f, value, node.value.type, max(1, len(types.dims_of(node.value.type))))

    def along_axis(others: Sequence[Atom]) -> Value:
        def element(index: Atom) -> Value:
            return _at(f, value, [*others[:axis], index, *others[axis:]])

        start, first = (const(1, I32), element(_ZERO)) if initial is None else (_ZERO, initial)
        stop = size(shape[axis], I32)
        return repeat(f, start, stop, first, lambda i, state: (function(state, element(i)), ()))[0]

    result = tabulate(f, [*shape[:axis], *shape[axis + 1 :]], along_axis)
    kept = [shape[axis]] if node.keep else []
    return each_leaf(lambda atom: f.broadcast(atom, kept, axis), result)

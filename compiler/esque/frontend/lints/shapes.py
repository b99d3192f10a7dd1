"""Shapes that check, but are not the ones that were meant or cannot be had."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import permutations

from esque.base.dims import Dim, product
from esque.base.primitives import PRIMITIVES
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import Dataflow, follow, symbols_read
from esque.frontend.types import Size, Symbol, dims_of, show, tree
from esque.frontend.types.limits import MAX_SIZE_WEIGHT, weight
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.rewriting import commas

_MOST_FACTORS = 8  # in one term of a count, which multiplying out makes 2**8 terms


def outer_indices(flow: Dataflow) -> Iterator[Diagnostic]:
    """`x[0..B, labels]`, by which NumPy's `x[np.arange(B), labels]` is meant."""
    for index in flow.all(tree.Index):
        for axis, gather in permutations(index.axes, 2):
            if (
                isinstance(axis, tree.Slice)
                and isinstance(gather, tree.Gather)
                and dims_of(gather.indices.type) == (axis.length,)
                and not writing.text_of(flow, axis).startswith("..")
                and not _is_shape_used(flow, index)
            ):
                message = f"this takes every index with every row, and is `{show(index.type)}`"
                help = (
                    "to pair them, as NumPy would, write `map(x, labels, |row, k| row[k])`; "
                    "to take them all, write the range as `..`"
                )
                fixes = _pairing(flow, index, axis, gather)
                yield Diagnostic("W0603", message, index.span, help=help, fixes=fixes)
                break


def _pairing(
    flow: Dataflow, index: tree.Index, rows: tree.Slice, gather: tree.Gather
) -> tuple[Fix, ...]:
    whole, indices = index.value.span, gather.indices.span
    start = f"{writing.library(flow, 'map')}("
    row, i, k = (writing.fresh(flow, name) for name in ("row", "i", "k"))
    if index.axes == [rows, gather] and dims_of(index.value.type)[0] == rows.length:
        each = f", |{row}, {k}| {row}[{k}])"
        return writing.replacing(flow, index.span, start, whole, ", ", indices, each)
    others = (axis for axis in index.axes if axis not in (rows, gather))
    is_one_element = all(isinstance(axis, tree.At) for axis in others)
    if not (is_one_element and writing.can_move(flow, index, index)):
        return ()
    axes = commas(i if a is rows else k if a is gather else a.span for a in index.axes)
    head = start, rows.span, ", ", indices, f", |{i}, {k}| "
    return writing.replacing(flow, index.span, *head, whole, "[", *axes, "])")


def _is_shape_used(flow: Dataflow, value: tree.Expr) -> bool:
    """Whether a tensor goes anywhere but into a total, so that the checker would show a mistake."""

    def hides_shape(node: ast.Node) -> bool:
        if isinstance(node, tree.Step):
            return hides_shape(flow.parents[node])
        if isinstance(node, tree.Chain):
            operands = (node.first, *(step.operand for step in node.steps))
            return node.steps[0].op != "@" and is_widest(operands)
        if isinstance(node, tree.Call):
            return node.lifting == "elementwise" and is_widest(node.args)
        if isinstance(node, tree.Builtin):
            return node.name in (*PRIMITIVES, "print", "sum") and is_widest(node.args)
        if isinstance(node, tree.Use):
            return node.symbol not in flow.bindings or not flow.bindings[node.symbol].annotated
        if isinstance(node, tree.Reduce):
            return node.axis == len(dims_of(node.value.type)) - 1
        return isinstance(node, tree.Unary | tree.Cast | tree.Block)

    def is_widest(operands: Iterable[tree.Expr]) -> bool:
        """Whether only those that are computed from `value` have as many axes."""
        rank = len(dims_of(value.type))
        return all(value in flow.inputs([e]) for e in operands if len(dims_of(e.type)) >= rank)

    def further(node: ast.Node) -> list[ast.Node]:
        is_tensor = isinstance(node, tree.Typed) and dims_of(node.type)
        return flow.consumers(node) if node is value or (is_tensor and hides_shape(node)) else []

    return not all(hides_shape(node) for node in follow(value, further) if node is not value)


def impossible_shapes(flow: Dataflow) -> Iterator[Diagnostic]:
    for call in flow.all(tree.Builtin):
        if call.name == "reshape":
            have, need = dims_of(call.args[0].type), dims_of(call.type)
            if _must_differ(flow, call, have, need):
                counts = f"`{product(have)}` elements are not `{product(need)}`"
                help = "`reshape` keeps the number of elements; `broadcast` repeats them"
                fixes = (*_splitting(flow, call), *_repeating(flow, call))
                message = _impossible("reshape", call.args[0], call)
                yield Diagnostic("W0604", message, call.span, counts, help, fixes=fixes)
    for resize in flow.all(tree.Resize):
        for a, b in zip(dims_of(resize.value.type), dims_of(resize.type)):
            if _must_differ(flow, resize, (a,), (b,)):
                help = "`as` only checks a size: change one with a slice or with `concat`"
                message = _impossible("as", resize.value, resize)
                yield Diagnostic("W0604", message, resize.span, f"`{a}` is not `{b}`", help)
                break


def _impossible(name: str, before: tree.Expr, after: tree.Expr) -> str:
    types = f"`{show(before.type)}` into `{show(after.type)}`"
    return f"`{name}` cannot make {types}, unless it is empty"


def _must_differ(
    flow: Dataflow, node: tree.Expr, have: tuple[Size, ...], need: tuple[Size, ...]
) -> bool:
    """Whether two shapes have different numbers of elements whenever they have any."""
    left, right = Counter(have), Counter(need)
    rest = [[*(left - right).elements()], [*(right - left).elements()]]
    if not (have and need and any(rest)):
        return False
    if any(math.prod(map(weight, side)) > MAX_SIZE_WEIGHT**2 for side in rest):
        return False
    axes = {size.as_symbol for size in (*have, *need)}

    def least(symbol: Symbol) -> Size:
        if symbol.value is not None:
            return Dim.constant(symbol.value)
        return Dim.of(symbol) + (symbol in axes)

    def is_size(symbol: Symbol) -> bool:
        return symbol in axes or getattr(flow.bindings.get(symbol), "kind", "") == "shape"

    gap = (product(rest[0]) - product(rest[1])).reduced()
    if len(gap.terms) > _MOST_FACTORS**2 or any(len(f) > _MOST_FACTORS for f, _ in gap.terms):
        return False
    tested = {s for part in flow.inputs(flow.conditions(node)) for s in symbols_read(part)}
    if tested and (gap.as_int is not None or not tested.isdisjoint(gap.symbols())):
        return False  # a test of the sizes may keep it from being reached
    gap = gap.map(least)
    step = math.gcd(*(coefficient for factors, coefficient in gap.terms if factors))
    offset = sum(coefficient for factors, coefficient in gap.terms if not factors)
    is_signed = any((side - 1).is_nonnegative(is_size) for side in (gap, -gap))
    return is_signed or bool(step and offset % step)


def _splitting(flow: Dataflow, call: tree.Builtin) -> tuple[Fix, ...]:
    """`reshape(x, T, 2, D)` as `reshape(x, T, 2, D / 2)`."""
    have, need = product(dims_of(call.args[0].type)), dims_of(call.type)
    by = product(need) // have
    varying = [arg for arg, size in zip(call.args[1:], need) if size.as_int is None]
    is_multiple = (by.as_int or 0) > 1 and by * have == product(need)
    if not varying or not is_multiple or _is_shape_used(flow, call):
        return ()
    return writing.replacing(flow, varying[-1].span, varying[-1].span, f" / {by}")


def _repeating(flow: Dataflow, call: tree.Builtin) -> tuple[Fix, ...]:
    """The `broadcast` that gives the same shape, if one does."""
    have, need = dims_of(call.args[0].type), dims_of(call.type)
    added = len(need) - len(have)
    for axis in range(len(have) + 1) if added > 0 else ():
        if need[:axis] + need[axis + added :] == have:
            sizes = (arg.span for arg in call.args[1 + axis : 1 + axis + added])
            inside = commas([call.args[0].span, str(axis), *sizes])
            start = f"{writing.library(flow, 'broadcast')}("
            return writing.replacing(flow, call.span, start, *inside, ")")
    return ()

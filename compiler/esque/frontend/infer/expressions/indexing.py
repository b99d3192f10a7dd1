"""Parts of values: elements, slices, gathers, fields and tuple items."""

from __future__ import annotations

from esque.base.scalars import I64
from esque.base.wording import counted, listed
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.infer.core.definitions import definition, positions
from esque.frontend.infer.core.expectations import saved
from esque.frontend.infer.core.sizes import after, pin, require_integer
from esque.frontend.infer.expressions.operators import bounds, extent
from esque.frontend.messages.fixes import can_write
from esque.frontend.messages.numpy_syntax import advise_attribute
from esque.frontend.messages.unknown_names import misspelt
from esque.frontend.resolve.targets import Member
from esque.frontend.types import ERROR, Named, Size, Struct, Type, dims_of, element_of, tensor, tree
from esque.frontend.types.sizes import combine_values
from esque.frontend.types.solver import INTEGER, LOGICAL, narrow, sorts
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Fix
from esque_syntax.source import Span

Axis = tree.At | tree.Slice | tree.Gather


def index(cx: Context, node: ast.Index, _: Type | None) -> tree.Expr:
    lets: list[tree.Statement] = []
    return after(lets, indexed(cx, node, cx.infer(node.base), lets))


def indexed(
    cx: Context, node: ast.Index, value: tree.Expr, lets: list[tree.Statement]
) -> tree.Expr:
    """`value[...]`. Opaque ends of slices are added to `lets`, which must run first."""
    type = cx.type_of(value)
    if not isinstance(type, types.Tensor) or len(node.args) > len(type.dims):
        for arg in node.args:
            cx.infer(arg) if not isinstance(arg, ast.Range) else bounds(cx, arg)
        return _not_indexable(cx, node, type)
    own: list[tree.Statement] = []
    axes: list[Axis] = []
    dims: list[Size] = []
    for arg, size in zip(node.args, type.dims):
        if (found := _axis(cx, arg, size, own)) is None:
            return tree.Invalid(node.span, ERROR)
        axes.append(found[0])
        dims += found[1]
    if len(gathers := [axis for axis in axes if isinstance(axis, tree.Gather)]) > 1:
        help = "for pairs of indices, write `map(rows, columns, |i, j| a[i, j])`"
        return cx.report("E0311", "only one index can be a tensor", gathers[1].span, help=help)
    if own and not isinstance(value, tree.Use | tree.Field | tree.Index):
        # The ends of a slice may need sizes that the value brings, so it is computed first.
        value = saved(cx, value, "whole", lets)
    lets += own
    dims += type.dims[len(axes) :]
    return tree.Index(node.span, tensor(type.element, tuple(dims)), value, axes)


def _axis(
    cx: Context, node: ast.Expr, size: Size, lets: list[tree.Statement]
) -> tuple[Axis, tuple[Size, ...]] | None:
    if isinstance(inner := unwrap(node), ast.Range):
        found = _slice(cx, inner, size, lets)
        return (found, (found.length,)) if found else None
    expr = cx.infer(node)
    if not isinstance(type := cx.type_of(expr), types.Tensor):
        expr = require_integer(cx, expr, "an index")
        _warn_if_outside(cx, expr, size)
        return None if type is ERROR else (tree.At(node.span, expr), ())
    if narrow(type.element, INTEGER):
        return tree.Gather(node.span, expr), type.dims
    is_mask = sorts(type.element) == LOGICAL
    help = "a mask cannot choose a shape: use `select(mask, x, 0)`" if is_mask else ""
    message = f"indices must be integers, but these are `{cx.show(type)}`"
    cx.report("E0301", message, node.span, help=help)
    return None


def _slice(
    cx: Context, node: ast.Range, size: Size, lets: list[tree.Statement]
) -> tree.Slice | None:
    start, end = bounds(cx, node)
    if any(each and each.type is ERROR for each in (start, end)):
        return None
    for each in filter(None, (start, end)):
        _warn_if_outside(cx, each, size, is_end=True)
    if end is not None:
        start, length = extent(cx, start or tree.Literal(node.span, end.type, 0), end, lets)
        return tree.Slice(node.span, start, length + (node.op.text == "..="))
    if start is None:
        return tree.Slice(node.span, None, size)
    low = pin(cx, start, lets, combine_values)
    return tree.Slice(node.span, tree.SizeValue(start.span, I64, low), size - low)


def _warn_if_outside(cx: Context, index: tree.Expr, size: Size, is_end: bool = False) -> None:
    """`v[-1]` and `v[N]`, written for the last element."""
    if isinstance(index, tree.Literal) and isinstance(index.value, int) and index.value < 0:
        meant, why = size + index.value, "a negative index does not count from the end"
    elif isinstance(index, tree.SizeValue) and index.size == size and not is_end:
        meant, why = size - 1, "indices start at 0"
    else:
        return
    help, fixes = why, []
    if can_write(cx, meant):
        help = f"{why}: write `{meant}`"
        fixes = [Fix.replace(f"Change to `{meant}`", index.span, str(meant))]
    message = f"`{cx.quote(index.span)}` is always out of bounds"
    cx.report("W0303", message, index.span, help=help, fixes=fixes)


def _not_indexable(cx: Context, node: ast.Index, type: Type) -> tree.Expr:
    if type is ERROR:
        return tree.Invalid(node.span, ERROR)
    brackets = Span(node.base.span.end, node.span.end)
    if isinstance(type, types.Tensor):
        axes = counted(len(type.dims), "axis", "axes")
        message = f"`{cx.show(type)}` has {axes}, but this gives {len(node.args)} indices"
        return cx.report("E0311", message, brackets)
    help, fixes = "", []
    if isinstance(type, types.Tuple):
        help = "take a tuple's items with `t.0`, or with `let (a, b) = t`"
        if len(node.args) == 1 and isinstance(position := node.args[0], ast.IntLit):
            fixes = [Fix.replace(f"Change to `.{position.value}`", brackets, f".{position.value}")]
    message = f"only a tensor can be indexed, and this is `{cx.show(type)}`"
    return cx.report("E0311", message, node.span, help=help, fixes=fixes)


def field(cx: Context, node: ast.Field, value: tree.Expr) -> tree.Expr:
    type, name = cx.type_of(value), node.name
    element = element_of(type)
    if type is ERROR or not name.text:
        return tree.Invalid(node.span, ERROR)
    found = definition(cx.db, element.ref) if isinstance(element, Named) else None
    position = positions(cx.db, found.ref).get(name.text) if found else None
    if isinstance(found, Struct) and isinstance(element, Named) and position is not None:
        cx.results.references[name.span] = Member("field", found.ref, name.text)
        arguments = dict(zip(found.generics, element.args))
        held = cx.limit(tensor(types.substitute(found.fields[position], arguments), dims_of(type)))
        return tree.Field(node.span, held, value, position)
    message = f"`{cx.show(type)}` has no field `{name.text}`"
    if isinstance(found, Struct):
        return misspelt(cx, "E0208", message, name, found.names, f"it has {listed(found.names)}")
    if found is not None:
        return cx.report("E0208", message, name.span, help="take an enum apart with `match`")
    return advise_attribute(cx, node, type) or cx.report("E0208", message, name.span)


def project(cx: Context, node: ast.Project, value: tree.Expr) -> tree.Expr:
    type, position = cx.type_of(value), node.index.value
    if type is ERROR:
        return tree.Invalid(node.span, ERROR)
    if isinstance(type, types.Tuple) and position < len(type.items):
        return tree.Field(node.span, type.items[position], value, position)
    help, fixes = "", []
    if isinstance(type, types.Tensor):
        help = f"index a tensor with `[{position}]`"
        span = Span(node.base.span.end, node.span.end)
        fixes = [Fix.replace(f"Change to `[{position}]`", span, f"[{position}]")]
    message = f"`{cx.show(type)}` has no item {position}"
    return cx.report("E0208", message, node.index.span, help=help, fixes=fixes)

"""Reductions and folds: `+/v`, `max/[axis=0] m`, `(|a, b| e) / init / v`."""

from __future__ import annotations

from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.context.paths import is_path, peek
from esque.frontend.infer.calls.builtins import axis_number
from esque.frontend.infer.core.broadcasting import Operation, admit
from esque.frontend.infer.core.expectations import expect
from esque.frontend.infer.core.lambdas import built, function
from esque.frontend.infer.core.lookup import lookup
from esque.frontend.infer.core.sizes import integer, size_of
from esque.frontend.infer.expressions.operators import chain
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.resolve.targets import Item, describe
from esque.frontend.types import ERROR, Type, dims_of, element_of, tensor, tree
from esque.frontend.types.solver import NUMERIC, sorts
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.folds import group_folds
from esque_syntax.source import Span

_NAMED = {"add": "+", "mul": "*", "max": "max", "min": "min"}


def product(cx: Context, node: ast.Product, expected: Type | None) -> tree.Expr:
    grouped = group_folds(node, lambda *operands: _arity(cx, *operands))
    if isinstance(grouped, ast.Product):
        return chain(cx, grouped.operands, grouped.ops, node.span)
    return cx.infer(grouped, expected)


def _arity(cx: Context, head: ast.Expr, first: ast.Expr, second: ast.Expr | None) -> int:
    def is_tensor(node: ast.Expr) -> bool:
        if node not in cx.checked_early:
            cx.checked_early[node] = cx.infer(node)
        return isinstance(cx.type_of(cx.checked_early[node]), types.Tensor)

    head = unwrap(head)
    local = cx.scope.get(head.text) if isinstance(head, ast.Name) else None
    hidden = peek(cx, head) if is_path(cx, head) else None
    names_function = hidden is not None and describe(hidden) == "a function"
    if local and not isinstance(local.type, types.Fn):
        # A scalar cannot be divided by a tensor, so then the function that it hides is meant.
        names_function = names_function or cx.scope.function(local.name) is not None
        if not names_function or dims_of(cx.solver.resolve(local.type)):
            return 0
        return 1 if is_tensor(first) else 2 if second and is_tensor(second) else 0
    if not (local or names_function or isinstance(head, ast.Lambda)):
        return 0
    return 2 if second and not is_tensor(first) and is_tensor(second) else 1


def reduce(cx: Context, node: ast.Reduce, _: Type | None) -> tree.Expr:
    return _reduction(cx, node.span, node.op, node.op.text[0], cx.infer(node.operand))


def _reduction(cx: Context, span: Span, op: ast.Op, name: str, value: tree.Expr) -> tree.Expr:
    written = name + "/"
    is_stacked = isinstance(cx.type_of(value), types.Tensor)
    type = admit(cx, Operation(written, op.span, NUMERIC, is_stacked and name in "+-*/"), value)
    if type is ERROR or (axis := _axis(cx, op, type)) is None:
        return tree.Invalid(span, ERROR)
    if not isinstance(type, types.Tensor):
        return value
    keep, result = _kept(op, type, axis)
    if name not in ("-", "/") and not types.is_aggregate(type):
        return _remember(cx, op, tree.Reduce(span, result, name, value, axis, keep))

    pair = type.element, type.element
    by = built(cx, op.span, pair, lambda a, b: tree.binary(span, a.type, a, name, b))
    return _remember(cx, op, tree.Fold(span, result, by, None, value, axis, keep))


def fold(cx: Context, node: ast.Fold, _: Type | None) -> tree.Expr:
    init = cx.infer(node.init) if node.init else None
    value = cx.infer(node.operand)
    type = cx.type_of(value)
    if (name := _primitive(cx, unwrap(node.function), element_of(type))) is not None:
        found = _reduction(cx, node.span, node.op, name, value)
        if init is None or found.type is ERROR:
            return found
        expect(cx, init, element_of(type))
        if name in ("max", "min"):
            return tree.Builtin(node.span, found.type, name, [init, found])
        return tree.binary(node.span, found.type, init, name, found)
    axis = _axis(cx, node.op, type) if type is not ERROR else None
    element = element_of(type)
    is_plain = init is not None and len(dims_of(type)) == 1 and node.op.options is None
    state = init.type if init and is_plain else element
    by = function(cx, node.function, (state, element), state)
    if axis is None or by.type is ERROR:
        return tree.Invalid(node.span, ERROR)
    if not isinstance(type, types.Tensor):
        return value
    if init and is_plain:  # so the state need not be of the elements' type
        return tree.Builtin(node.span, state, "fold", [init, by, value])
    keep, result = _kept(node.op, type, axis)
    init = init and expect(cx, init, element)
    return _remember(cx, node.op, tree.Fold(node.span, result, by, init, value, axis, keep))


def _primitive(cx: Context, head: ast.Expr, element: Type) -> str | None:
    """The operation of `max/v`, unless the user's own `max` can fold these elements."""
    name = head.name if isinstance(head, ast.Field) else head
    if not isinstance(name, ast.Name) or name.text not in _NAMED:
        return None
    if name is head and cx.scope.function(name.text):
        return None
    if isinstance(found := peek(cx, head), Item) and found.kind == "function":
        params = [param.type for param in cx.signature(found.ref).params]
        element = cx.solver.final(element)
        fits = (
            p == element or (isinstance(p, types.TypeParam) and sorts(element) <= sorts(p))
            for p in params
        )
        if name is not head or (found.ref != cx.ref and len(params) == 2 and all(fits)):
            return None
    if name is head:
        cx.results.references[name.span] = BUILTINS[name.text]
    else:
        lookup(cx, head, "function")
    return _NAMED[name.text]


def _axis(cx: Context, op: ast.Op, type: Type) -> int | None:
    """By position, or by the size's name."""
    dims, node = dims_of(type), op.options.axis if op.options else None
    if node is None:
        return len(dims) - 1
    if not dims:
        cx.report("E0311", f"`{cx.show(type)}` has no axes", node.span)
        return None
    expr = integer(cx, node, "an axis")
    size = size_of(cx, expr) if expr.type is not ERROR else None
    if size is None or size.as_int is not None:
        found = axis_number(cx, expr, len(dims))
        return None if found is None else int(found.value)
    if dims.count(size) == 1:
        return dims.index(size)
    how_many = "more than one axis" if size in dims else "no axis"
    message = f"`{cx.show(type)}` has {how_many} of size `{size}`"
    cx.report("E0311", message, node.span, help="choose the axis by position, as in `[axis=0]`")
    return None


def _kept(op: ast.Op, type: types.Tensor, axis: int) -> tuple[bool, Type]:
    if op.options and op.options.keep:
        return True, type
    return False, tensor(type.element, type.dims[:axis] + type.dims[axis + 1 :])


def _remember(cx: Context, op: ast.Op, found: tree.Reduce | tree.Fold) -> tree.Expr:
    """Note where `[keep]` would go, in case the result is broadcast back."""
    if not found.keep:
        cx.values.reductions[found] = op
    return found

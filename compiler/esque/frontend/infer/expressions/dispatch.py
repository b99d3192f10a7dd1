"""Names and aggregates, and the table that sends every other expression to its rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from esque.base.dims import Dim
from esque.base.scalars import I32
from esque.frontend.context import Context, Invocation, Operand
from esque.frontend.context.paths import is_path, peek
from esque.frontend.context.state import rolled_back
from esque.frontend.infer.calls import callees
from esque.frontend.infer.calls.applications import call_function
from esque.frontend.infer.calls.invocation import abandon
from esque.frontend.infer.core.annotations import stored_function
from esque.frontend.infer.core.expectations import expect
from esque.frontend.infer.core.lookup import lookup
from esque.frontend.infer.core.patterns import constant, literal
from esque.frontend.infer.core.sizes import decide_later
from esque.frontend.infer.expressions import control, indexing, operators, reductions
from esque.frontend.messages.numpy_syntax import advise_shape
from esque.frontend.resolve import constants
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import Binding, Item, Member, describe
from esque.frontend.types import ERROR, Fn, Tensor, Tuple, Type, Unknown, tensor, tree
from esque.frontend.types.limits import LimitExceeded
from esque.frontend.types.sizes import known_value
from esque.frontend.types.solver import ANY, NUMERIC
from esque_syntax import ast
from esque_syntax.diagnostics import Note


def infer(cx: Context, node: Operand, expected: Type | None) -> tree.Expr:
    if isinstance(node, tree.Typed):
        return node
    if cx.checked_early and node in cx.checked_early:
        return cx.checked_early.pop(node)
    try:
        found = _RULES[type(node)](cx, node, expected)
    except LimitExceeded as excess:
        excess.span = excess.span or node.span
        raise
    cx.results.types[node.span] = found.type
    return found


def _name(cx: Context, node: ast.Name | ast.Field, expected: Type | None) -> tree.Expr:
    target = lookup(cx, node)
    if isinstance(target, Binding):
        if target.kind == "shape":
            return tree.SizeValue(node.span, Unknown(NUMERIC, I32), Dim.of(target.symbol))
        if isinstance(target.type, Fn):
            return stored_function(cx, node.span)
        if target.kind != "type":
            return tree.Use(node.span, target.type, target.symbol)
    elif isinstance(target, Member):
        return callees.invoke(cx, node, node.span, [], [], expected)
    elif isinstance(target, Builtin) and target.name in constants.FLOATS:
        return constant(constants.Number(constants.FLOATS[target.name], is_float=True), node.span)
    elif isinstance(target, Item) and target.kind == "dim":
        if (symbol := constants.named_size(cx.db, target.ref)) is None:
            return tree.Invalid(node.span, ERROR)
        return tree.SizeValue(node.span, Unknown(NUMERIC, I32), Dim.of(symbol))
    elif isinstance(target, Item) and target.kind == "const":
        if number := constants.number(cx.db, target.ref):
            return constant(number, node.span)
        call = Invocation(target.ref.name, node.span, node.span, [], expected)
        return call_function(cx, call, target.ref)
    if target is None:
        return tree.Invalid(node.span, ERROR)
    name, what = cx.quote(node.span), describe(target)
    help = f"call it, as in `{name}(...)`" if what in ("a function", "a struct") else ""
    return cx.report("E0204", f"`{name}` is {what}, not a value", node.span, help=help)


def _field(cx: Context, node: ast.Field, expected: Type | None) -> tree.Expr:
    if is_path(cx, node):
        return _name(cx, node, expected)
    return indexing.field(cx, node, cx.infer(node.base))


def _index(cx: Context, node: ast.Index, expected: Type | None) -> tree.Expr:
    is_local = isinstance(node.base, ast.Name) and node.base.text in cx.scope.visible
    if not is_local and is_path(cx, node.base) and isinstance(peek(cx, node.base), Member):
        return callees.invoke(cx, node, node.span, [], [], expected)
    return advise_shape(cx, node) or indexing.index(cx, node, expected)


def _paren(cx: Context, node: ast.Paren, expected: Type | None) -> tree.Expr:
    found = cx.infer(node.inner, expected)
    found.span = node.span
    return found


def _tuple(cx: Context, node: ast.Tuple, expected: Type | None) -> tree.Expr:
    expected = expected and cx.solver.resolve(expected)
    hints: tuple[Type | None, ...] = (None,) * len(node.items)
    if isinstance(expected, Tuple) and len(expected.items) == len(hints):
        hints = expected.items
    items = list(map(cx.infer, node.items, hints))
    return tree.MakeTuple(node.span, cx.limit(Tuple(tuple(item.type for item in items))), items)


def _tensor(cx: Context, node: ast.TensorLit, expected: Type | None) -> tree.Expr:
    expected = expected and cx.solver.resolve(expected)
    length, row = Dim.constant(len(node.items)), None
    if isinstance(expected, Tensor):
        row = tensor(expected.element, expected.dims[1:])
        if known_value(expected.dims[0]) == len(node.items):
            length = expected.dims[0]  # which is how a literal gets a named size
    items = [cx.infer(item, row) for item in node.items]
    if not items:
        row = row or Unknown(ANY)
        decide_later(cx, row, "the shape of this empty tensor", node.span)
        return tree.MakeTensor(node.span, tensor(row, (length,)), [])
    first = items[0]
    for item in items[1:]:
        expect(cx, item, first.type, lambda: [Note("the first element has that type", first.span)])
    if isinstance(cx.type_of(first), Tuple):
        help = "use a struct, or a tuple of tensors"
        return cx.report("E0301", "a tensor's elements cannot be tuples", first.span, help=help)
    return tree.MakeTensor(node.span, cx.limit(tensor(first.type, (length,))), items)


def _misplaced(
    cx: Context, node: ast.Lambda | ast.MutRef | ast.FnType, _: Type | None
) -> tree.Expr:
    if isinstance(node, ast.FnType):
        return cx.report("E0204", "this is a type, not a value", node.span)
    if isinstance(node, ast.Lambda):
        stored_function(cx, node.span)
    else:
        cx.report("E0504", "`&mut` only lends a variable to a kernel that is called", node.span)
    return abandon(cx, Invocation("", node.span, node.span, [node], None))


def _error(cx: Context, node: ast.Error, _: Type | None) -> tree.Expr:
    """Half-typed code is checked for the editor's sake. Only the syntax error is reported."""
    with rolled_back(cx.results.diagnostics, cx.solver.deferred, cx.calls.sites):
        return abandon(cx, Invocation("", node.span, node.span, [*node.parts], None))


_RULES: dict[type, Callable[[Context, Any, Type | None], tree.Expr]] = {
    **dict.fromkeys((ast.IntLit, ast.FloatLit, ast.CharLit, ast.BoolLit, ast.StringLit), literal),
    **dict.fromkeys((ast.Lambda, ast.MutRef, ast.FnType), _misplaced),
    **dict.fromkeys(
        (ast.Sum, ast.MatMul), lambda cx, n, _: operators.chain(cx, n.operands, n.ops, n.span)
    ),
    ast.Compare: lambda cx, n, _: operators.chain(cx, [n.left, n.right], [n.op], n.span),
    ast.Project: lambda cx, n, _: indexing.project(cx, n, cx.infer(n.base)),
    ast.Name: _name,
    ast.Field: _field,
    ast.Index: _index,
    ast.Paren: _paren,
    ast.Tuple: _tuple,
    ast.TensorLit: _tensor,
    ast.Error: _error,
    ast.Unary: operators.unary,
    ast.Logic: operators.logic,
    ast.Range: operators.range_value,
    ast.Cast: operators.cast,
    ast.Product: reductions.product,
    ast.Reduce: reductions.reduce,
    ast.Fold: reductions.fold,
    ast.Call: callees.call,
    ast.Pipe: callees.pipe,
    ast.Block: control.block,
    ast.If: control.branch,
    ast.Match: control.match,
    ast.Return: control.leave,
}

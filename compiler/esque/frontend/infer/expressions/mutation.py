"""Assignments, and the ranges that `for` runs over."""

from __future__ import annotations

from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.context.paths import peek
from esque.frontend.infer.core.broadcasting import Operation, broadcast, common_dims
from esque.frontend.infer.core.expectations import expect
from esque.frontend.infer.core.kernels import require_kernel, require_mutable
from esque.frontend.infer.core.lookup import lookup
from esque.frontend.infer.expressions.indexing import field, indexed, project
from esque.frontend.infer.expressions.operators import bounds, needs_dot
from esque.frontend.messages.mismatches import mismatch
from esque.frontend.resolve.targets import describe
from esque.frontend.types import ERROR, dims_of, element_of, tensor, tree
from esque.frontend.types.solver import ANY, NUMERIC
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Fix, Note


def assign(cx: Context, node: ast.Assign) -> list[tree.Statement]:
    require_kernel(cx, "assignment", node.span)
    lets: list[tree.Statement] = []
    target = _target(cx, node.target, lets, node.op.text == "=")
    value = cx.infer(node.value, target.type)
    have, need = cx.type_of(value), cx.type_of(target)
    op = node.op.text.lstrip(".").rstrip("=") or None
    is_wider = len(dims_of(have)) > len(dims_of(need))
    if op is not None:
        type = broadcast(cx, Operation(node.op.text, node.op.span, NUMERIC), target, value)
        has_more_parts = types.is_aggregate(have) and not types.is_aggregate(need)
        if type is not ERROR and (is_wider or has_more_parts):
            mismatch(cx, value, need)
        elif node.op.text[0] != "." and (dims_of(type) or types.is_aggregate(type)):
            needs_dot(cx, node.op, target, value)
    elif isinstance(target, tree.Index) and len(dims_of(have)) < len(dims_of(need)):
        if have is not ERROR and not types.is_aggregate(need):
            expect(cx, value, tensor(element_of(need), dims_of(have)))
            common_dims(cx, Operation("=", node.op.span, NUMERIC), target, value)
        else:
            expect(cx, value, need)
    else:
        expect(cx, value, need, lambda: [Note(f"this is `{cx.show(need)}`", target.span)])
    return [*lets, tree.Assign(node.span, target, op, value)]


def _target(cx: Context, node: ast.Expr, lets: list[tree.Statement], is_plain: bool) -> tree.Expr:
    found: tree.Expr
    match node := unwrap(node):
        case ast.Name(text="_") if is_plain:
            found = tree.Wildcard(node.span, types.Unknown(ANY))
        case ast.Name() if node.text and not cx.scope.get(node.text) and _is_free(cx, node):
            fix = Fix.wrap("Declare it with `let`", node.span, "let ", "")
            help = "a new variable is declared with `let`, or with `let mut` if it changes later"
            message = f"unknown name `{node.text}`"
            found = cx.report("E0201", message, node.span, help=help, fixes=[fix])
            cx.bind("let", node, ERROR).mutable = True
        case ast.Tuple() if is_plain:
            items = [_target(cx, item, lets, is_plain) for item in node.items]
            whole = types.Tuple(tuple(item.type for item in items))
            found = tree.MakeTuple(node.span, whole, items)
        case ast.Field():
            found = field(cx, node, _target(cx, node.base, lets, False))
        case ast.Project():
            found = project(cx, node, _target(cx, node.base, lets, False))
        case ast.Index():
            found = indexed(cx, node, _target(cx, node.base, lets, False), lets)
            if isinstance(found, tree.Index) and any(type(a) is tree.Gather for a in found.axes):
                help = "loop over the indices, or use `scatter_add`"
                found = cx.report("E0503", "a gather cannot be assigned", node.span, help=help)
        case _:
            found = cx.infer(node)
            if isinstance(found, tree.Use):
                require_mutable(cx, found)
            elif found.type is not ERROR:
                message = "only a variable, or a part of one, can be assigned"
                found = cx.report("E0503", message, node.span)
    cx.results.types[node.span] = found.type
    return found


def _is_free(cx: Context, name: ast.Name) -> bool:
    """Whether assigning this name must have been meant to declare it."""
    found = peek(cx, name)
    return found is None or describe(found) == "a function"


def loop_header(cx: Context, node: ast.For) -> tuple[tree.Expr, tree.Expr, bool, bool]:
    """Where a `for` starts and stops, whether it runs backwards, and whether it takes its end."""
    over, is_reversed = unwrap(node.iterable), False
    match over:
        case ast.Call(callee=ast.Name(text="reverse") | ast.Field(name=ast.Name(text="reverse"))):
            if len(over.args) == 1 and isinstance(unwrap(over.args[0].value), ast.Range):
                lookup(cx, over.callee, "function")
                over, is_reversed = unwrap(over.args[0].value), True
    if not isinstance(over, ast.Range):
        found = _not_a_range(cx, over)
        return found, found, False, False
    start, stop = bounds(cx, over)
    if start is None or stop is None:
        return (invalid := tree.Invalid(over.span, ERROR)), invalid, False, False
    return start, stop, is_reversed, over.op.text == "..="


def _not_a_range(cx: Context, node: ast.Expr) -> tree.Expr:
    message, help = "`for` runs over a range", "write `for i in 0..N`, and index with `i`"
    match node:
        case ast.Call(callee=ast.Name(text="range"), args=[*args]) if len(args) in (1, 2):
            ends = "..".join(["0", *(arg.value.span.of(cx.source.text) for arg in args)][-2:])
            fix = Fix.replace(f"Change to `{ends}`", node.span, ends)
            return cx.report("E0209", message, node.span, help=f"write `{ends}`", fixes=[fix])
    if (found := cx.infer(node)).type is ERROR:
        return found
    message += f", but this is `{cx.show(found.type)}`"
    return cx.report("E0301", message, node.span, help=help)

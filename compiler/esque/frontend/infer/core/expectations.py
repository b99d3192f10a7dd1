"""Checking an expression against the type that its place requires."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from esque.frontend.context import Context, Operand
from esque.frontend.messages.mismatches import mismatch
from esque.frontend.types import ERROR, UNIT, Tensor, Type, tree
from esque_syntax.diagnostics import Note

# Says why a type is wanted. It is called only on a mismatch.
Why = Callable[[], Iterable[Note]]


def check(cx: Context, node: Operand, wanted: Type, why: Why = tuple) -> tree.Expr:
    effects = cx.calls.effects
    expr = cx.infer(node, wanted)
    if wanted == UNIT and cx.calls.effects > effects:
        return discard(cx, expr)
    return expect(cx, expr, wanted, why)


def expect(cx: Context, expr: tree.Expr, wanted: Type, why: Why = tuple) -> tree.Expr:
    cx.solver.require(expr.type, wanted, lambda: mismatch(cx, expr, wanted, why()))
    return expr


def discard(cx: Context, expr: tree.Expr) -> tree.Expr:
    """`expr` for its effects alone."""
    if cx.type_of(expr) == UNIT:
        return expr
    return tree.Block(expr.span, UNIT, [evaluate(expr)], tree.MakeTuple(expr.span, UNIT, []))


def evaluate(expr: tree.Expr) -> tree.Let:
    return tree.Let(expr.span, tree.Wildcard(expr.span, expr.type), expr, False)


def tensor_argument(cx: Context, expr: tree.Expr, role: str, help: str = "") -> Tensor | None:
    """The type of something that must be a tensor. None has been reported."""
    if isinstance(type := cx.type_of(expr), Tensor):
        return type
    if type is not ERROR:
        message = f"{role} needs a tensor, but this is `{cx.show(type)}`"
        cx.report("E0301", message, expr.span, help=help)
    return None


def saved(cx: Context, value: tree.Expr, name: str, lets: list[tree.Statement]) -> tree.Use:
    """A temporary that holds `value`, whose `let` is added to `lets`."""
    bind = tree.Bind(value.span, value.type, cx.scope.symbol(name))
    lets.append(tree.Let(value.span, bind, value, False))
    return tree.Use(value.span, value.type, bind.symbol)

"""Quick fixes that several diagnostics offer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from esque.frontend.context import Context
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Item
from esque.frontend.types import Size, Symbol, tree
from esque_syntax.diagnostics import Fix
from esque_syntax.source import Span

T = TypeVar("T")


def library_name(cx: Context, name: str) -> str:
    """How a fix spells something from the library, which the user's own name may hide."""
    is_hidden = name in cx.scope.visible or name in names.declared(cx.db, cx.ref.module)
    return f"std.{name}" if is_hidden else name


def can_write(cx: Context, *sizes: Size) -> bool:
    """Whether the text that shows each size means that size here."""

    def is_visible(symbol: Symbol) -> bool:
        if local := cx.scope.get(symbol.name):
            return local.symbol == symbol
        found = names.resolve(cx.db, cx.ref.module, symbol.name)
        return symbol.value is not None and isinstance(found, Item) and found.kind == "dim"

    return all(is_visible(s) for size in sizes for s in cx.solver.resolve_size(size).symbols())


def converting(cx: Context, expr: tree.Expr, type: str) -> Fix:
    return cx.source.rewrite(f"Convert with `as {type}`", expr.span, expr.span, f" as {type}")


def calling(cx: Context, title: str, function: str, expr: tree.Expr, rest: str = "") -> Fix:
    """Pass an expression to a function of the library."""
    name = library_name(cx, function)
    return cx.source.rewrite(title, expr.span, f"{name}(", expr.span, f"{rest})")


def untransposed(expr: tree.Expr) -> tree.Expr | None:
    """The `w` of `transpose(w)`."""
    if not isinstance(expr, tree.Builtin) or expr.name != "transpose":
        return None
    order = [axis.value for axis in expr.args[1:] if isinstance(axis, tree.Literal)]
    return expr.args[0] if order[1:] and swap_last(order) == list(range(len(order))) else None


def swap_last(axes: Sequence[T]) -> list[T]:
    return [*axes[:-2], *axes[:-3:-1]]


def transposing(cx: Context, expr: tree.Expr, title: str = "Transpose it") -> Fix:
    if inner := untransposed(expr):
        return cx.source.rewrite("Remove the `transpose`", expr.span, inner.span)
    return calling(cx, title, "transpose", expr)


def changing_operator(cx: Context, left: tree.Expr, op: Span, right: tree.Expr, new: str) -> Fix:
    """With the same operands, whatever the precedence of the new one."""
    gap = cx.source.text[left.span.end : op.start] + new + cx.source.text[op.end : right.span.start]
    whole = left.span.to(right.span)
    return cx.source.rewrite(f"Change to `{new}`", whole, left.span, gap, right.span)

"""What only kernels may do: assign, and lend a variable with `&mut`."""

from __future__ import annotations

import re

from esque.frontend.context import Context
from esque.frontend.types import ERROR, tree
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span


def require_kernel(cx: Context, what: str, span: Span) -> None:
    """Reported once a function, since one word mends them all."""
    if cx.is_kernel:
        return
    cx.is_kernel = True
    node = cx.source.node
    help, fixes = "use `map`, `fold`, `tabulate` or `iterate`", []
    if isinstance(node, ast.Function):
        keyword = Span(node.signature.start, node.signature.start + len("fn"))
        fixes = [Fix.replace("Make this function a kernel", keyword, "kernel")]
        help = f"write `kernel {node.name.text}` in place of `fn {node.name.text}`, or {help}"
    cx.report("E0502", f"{what} is allowed only in a kernel", span, help=help, fixes=fixes)


def require_mutable(cx: Context, variable: tree.Use) -> bool:
    if (binding := cx.scope.bindings.get(variable.symbol)) is None:
        return False
    if binding.mutable and binding.symbol.order > cx.enclosing.start:
        return True
    name, fixes = binding.name, []
    message = f"`{name}` cannot be changed, because it is not mutable"
    if binding.mutable:
        message = f"a lambda cannot change `{name}`, which it captures"
        help = "use a `for` loop, or return the new value from the lambda"
    elif binding.kind == "let":
        help = "declare it with `let mut`"
        *_, at = (m.end() for m in re.finditer(r"\blet\b", cx.source.text[: binding.span.start]))
        fixes = [Fix.replace(f"Make `{name}` mutable", Span(at, at), " mut")]
    else:
        help = f"make a copy to change: `let mut {name} = {name}`"
    notes = [Note(f"`{name}` is declared here", binding.span)]
    cx.report("E0503", message, variable.span, "", help, notes, fixes)
    return False


def borrow(cx: Context, node: ast.MutRef) -> tree.Expr:
    """`&mut a` as an argument."""
    require_kernel(cx, "`&mut`", node.span)
    target = cx.infer(node.target)
    if target.type is ERROR:
        return target
    if not isinstance(target, tree.Use) or not isinstance(unwrap(node.target), ast.Name):
        help = "copy the part into a `let mut`, lend that, and assign it back"
        return cx.report("E0504", "only a whole variable can be lent", node.span, help=help)
    require_mutable(cx, target)
    cx.calls.effects += 1
    return tree.MutRef(node.span, target.type, target.symbol)


def refuse_aliases(cx: Context, args: list[tree.Expr]) -> None:
    for lent in (arg for arg in args if isinstance(arg, tree.MutRef)):
        binding = cx.scope.bindings[lent.symbol]
        for part in (part for arg in args if arg is not lent for part in ast.walk(arg)):
            if isinstance(part, tree.Use | tree.MutRef) and part.symbol == lent.symbol:
                message = f"`{binding.name}` is lent to this call, so it cannot appear in it again"
                help = "read what you need from it into a `let` before the call"
                cx.report("E0504", message, part.span, "", help, [Note("lent here", lent.span)])
                return

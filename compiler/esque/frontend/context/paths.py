"""What a name or a dotted name means at this point. Nothing is reported or recorded."""

from __future__ import annotations

from esque.frontend.context import Context
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Global, Item, Module, describe
from esque.frontend.types import Fn, Named, element_of
from esque_syntax import ast
from esque_syntax.ast import unwrap


def peek(cx: Context, node: ast.Expr) -> Global | None:
    """Its meaning at the top level, whatever locals there are."""
    return names.global_at(cx.db, cx.ref.module, node)


def is_path(cx: Context, node: ast.Expr, is_called: bool = False) -> bool:
    """Whether this is a name, or a dotted name that leads through modules and enums."""
    if isinstance(node, ast.Name):
        return True
    if not isinstance(node, ast.Field):
        return False
    if not isinstance(root := names.root_of(node), ast.Name):
        return False
    # A variable `std` hides the module only where it could be meant.
    if local := cx.scope.get(root.text):
        has_fields = isinstance(element_of(cx.solver.resolve(local.type)), Named)
        return peek(cx, node) is not None and (is_called or not has_fields)
    owner = peek(cx, node.base)
    if owner is None:
        return peek(cx, root) is None
    return isinstance(owner, Module) or (isinstance(owner, Item) and owner.kind == "enum")


def names_function(cx: Context, node: ast.Expr) -> bool:
    """Whether an expression is a function, where a value could also stand."""
    node = unwrap(node)
    if isinstance(node, ast.Index) and isinstance(node.base, ast.Name | ast.Field):
        node = node.base
    if isinstance(node, ast.Name) and (local := cx.scope.get(node.text)):
        return isinstance(local.type, Fn)
    if is_path(cx, node) and (found := peek(cx, node)):
        return describe(found) == "a function"
    return isinstance(node, ast.Lambda)

"""Resolves a name, and records what it refers to or reports that it is unknown."""

from __future__ import annotations

from esque.frontend.context import Context
from esque.frontend.context.paths import peek
from esque.frontend.messages.numpy_names import LIBRARIES
from esque.frontend.messages.unknown_names import foreign_library, unknown_member, unknown_name
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Binding, Target
from esque_syntax import ast


def lookup(cx: Context, node: ast.Expr, wanted: str = "value") -> Target | None:
    """What a path means, as a "value", "function", "type" or a member's "owner".

    None has been reported.
    """
    if isinstance(node, ast.Field):
        return _member(cx, node)
    assert isinstance(node, ast.Name)
    local = cx.scope.get(node.text)
    if wanted == "function":
        local = cx.scope.function(node.text) or (None if peek(cx, node) else local)
    elif wanted == "type" and local and local.kind != "type" and peek(cx, node):
        local = None
    if local:
        cx.use(local, node.span)
        return local
    if (found := peek(cx, node)) is None:
        unknown_name(cx, node, wanted)
    else:
        cx.results.references[node.span] = found
    return found


def _member(cx: Context, node: ast.Field) -> Target | None:
    base, name = node.base, node.name
    root = names.root_of(node)
    if isinstance(root, ast.Name) and root.text in LIBRARIES and not peek(cx, root):
        foreign_library(cx, node)
        return None
    if not isinstance(base, ast.Name | ast.Field):
        cx.report("E0203", "this is not a module or an enum", base.span)
        return None
    is_unknown = isinstance(base, ast.Name) and not cx.scope.get(base.text) and not peek(cx, base)
    if (owner := lookup(cx, base, "owner" if is_unknown else "type")) is None:
        return None
    found = None if isinstance(owner, Binding) else names.member_of(cx.db, owner, name.text)
    if found is not None:
        cx.results.references[name.span] = found
    else:
        unknown_member(cx, owner, node)
    return found

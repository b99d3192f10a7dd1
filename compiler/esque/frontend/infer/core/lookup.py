"""Finds what a name means inside a declaration, and says what to write when it means nothing."""

from __future__ import annotations

from esque.base.scalars import SCALARS
from esque.frontend.context import Context
from esque.frontend.inputs.sources import exists, heads, parsed
from esque.frontend.messages.numpy_names import ADVICE, KEYWORDS, LIBRARIES, RENAMED, missing_type
from esque.frontend.messages.typos import could_be_mistyped, nearest
from esque.frontend.messages.wording import describe, listed
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import STD, Binding, Global, Item, Module, Target
from esque.frontend.types import Fn, Named, element_of
from esque_syntax import ast
from esque_syntax.diagnostics import Fix


def is_path(cx: Context, node: ast.Expr, is_called: bool = False) -> bool:
    """Whether this is a name, or a dotted name that leads through modules and enums."""
    if isinstance(node, ast.Name):
        return True
    if not isinstance(node, ast.Field):
        return False
    if not isinstance(root := names.root_of(node), ast.Name):
        return False
    if local := cx.local(
        root.text
    ):  # a variable `std` hides the module only where it could be meant
        has_fields = isinstance(element_of(cx.solver.resolve(local.type)), Named)
        return peek(cx, node) is not None and (is_called or not has_fields)
    owner = peek(cx, node.base)
    if owner is None:
        return peek(cx, root) is None
    return isinstance(owner, Module) or (isinstance(owner, Item) and owner.kind == "enum")


def peek(cx: Context, node: ast.Expr) -> Global | None:
    """What a name or a dotted name means at the top level. Nothing is reported or recorded."""
    if isinstance(node, ast.Name):
        return names.resolve(cx.db, cx.ref.module, node.text)
    if isinstance(node, ast.Field) and (owner := peek(cx, node.base)):
        return names.member_of(cx.db, owner, node.name.text)
    return None


def local_function(cx: Context, name: str) -> Binding | None:
    """The innermost function of this name: a call skips locals that are not functions."""
    local = cx.scope.get(name)
    while local and not isinstance(local.binding.type, Fn):
        local = local.shadowed
    return local.binding if local else None


def lookup(cx: Context, node: ast.Expr, wanted: str = "value") -> Target | None:
    """What a path means, as a "value", "function", "type" or a member's "owner".

    None has been reported.
    """
    if isinstance(node, ast.Field):
        return _member(cx, node)
    assert isinstance(node, ast.Name)
    local = cx.local(node.text)
    if wanted == "function":
        local = local_function(cx, node.text) or (None if peek(cx, node) else local)
    elif wanted == "type" and local and local.kind != "type" and peek(cx, node):
        local = None
    if local:
        cx.use(local, node.span)
        return local
    if (found := peek(cx, node)) is None:
        _unknown(cx, node, wanted)
    else:
        cx.facts.references[node.span] = found
    return found


def _member(cx: Context, node: ast.Field) -> Target | None:
    base, name = node.base, node.name
    root = names.root_of(node)
    if isinstance(root, ast.Name) and root.text in LIBRARIES and not peek(cx, root):
        _foreign(cx, node)
        return None
    if not isinstance(base, ast.Name | ast.Field):
        cx.report("E0203", "this is not a module or an enum", base.span)
        return None
    is_unknown = isinstance(base, ast.Name) and not cx.local(base.text) and not peek(cx, base)
    if (owner := lookup(cx, base, "owner" if is_unknown else "type")) is None:
        return None
    found = None if isinstance(owner, Binding) else names.member_of(cx.db, owner, name.text)
    if found is not None:
        cx.facts.references[name.span] = found
    elif isinstance(owner, Module):
        if owner.path == STD or exists(cx.db, owner.path):
            message, is_std = f"`{cx.quote(base.span)}` has no `{name.text}`", owner.path == STD
            if is_std and name.text in RENAMED:
                _renamed(cx, "E0201", message, name)
            elif is_std and name.text in ADVICE:
                cx.report("E0201", message, name.span, help=ADVICE[name.text])
            else:
                known = _meant(cx, name.text) if is_std else names.declared(cx.db, owner.path)
                cx.misspelt("E0201", message, name, known)
    else:
        declared = parsed(cx.db, owner.ref).node if isinstance(owner, Item) else None
        variants = declared.variants if isinstance(declared, ast.Enum) else []
        message = f"`{cx.quote(base.span)}` has no variant `{name.text}`"
        cx.misspelt("E0208", message, name, [variant.name.text for variant in variants])
    return found


def _meant(cx: Context, name: str) -> list[str]:
    """The name in the library that this one may be a misspelling of, if there is one."""
    near = nearest(name, (ours for ours in names.library(cx.db) if ours[0] != "_"))
    return [near] if near and could_be_mistyped(name, near) else []


def _renamed(cx: Context, code: str, message: str, name: ast.Name) -> None:
    new, is_bare = RENAMED[name.text], cx.text[name.span.start - 1] != "."
    new = cx.library_name(new) if is_bare and names.member(cx.db, STD, new) else new
    fix = Fix.replace(f"Change to `{new}`", name.span, new)
    cx.report(code, message, name.span, help=f"esque calls this `{new}`", fixes=[fix])


def _foreign(cx: Context, node: ast.Field) -> None:
    """`np.exp`"""
    name = RENAMED.get(node.name.text, node.name.text)
    message = f"esque has no `{cx.quote(node.base.span)}`: its library needs no prefix"
    if name in SCALARS or names.member(cx.db, STD, name):
        name = name if name in SCALARS else cx.library_name(name)
        fix = Fix.replace(f"Change to `{name}`", node.span, name)
        cx.report("E0209", message, node.span, help=f"write `{name}`", fixes=[fix])
    else:
        cx.report("E0209", message, node.span, help=ADVICE.get(name) or missing_type(name) or "")


def _unknown(cx: Context, name: ast.Name, wanted: str) -> None:
    own = names.declared(cx.db, cx.ref.module)
    code, noun = ("E0203", "type") if wanted == "type" else ("E0201", "name")
    message = f"unknown {noun} `{name.text}`"
    if name.text in SCALARS:
        help = f"to convert a value, write `x as {name.text}`"
        cx.report("E0204", f"`{name.text}` is a type, not a value", name.span, help=help)
    elif parts := _separate_gradients(cx, name.text):
        message = f"`{name.text}` cannot be called: its `@grad`s define only {listed(parts)}"
        help = "to have it too, declare its result as the tuple of the gradients"
        cx.report(code, message, name.span, help=help)
    elif name.text in RENAMED:
        _renamed(cx, code, message, name)
    elif owner := _imported_from(cx, name.text, own):
        fix = Fix.replace(f"Change to `{owner}.{name.text}`", name.span, f"{owner}.{name.text}")
        cx.report(code, message, name.span, help=f"write `{owner}.{name.text}`", fixes=[fix])
    elif advice := (ADVICE if wanted == "function" else {}).get(name.text, KEYWORDS.get(name.text)):
        cx.report("E0209", f"esque has no `{name.text}`", name.span, help=advice)
    elif wanted == "type" and (advice := missing_type(name.text)):
        cx.report(code, message, name.span, help=advice)
    elif wanted == "type":
        generics = [n for n, local in cx.scope.items() if local.binding.kind == "type"]
        types = [n for n, found in own.items() if describe(found) in ("a struct", "an enum")]
        help = f"a type parameter is declared in brackets, as in `fn f[{name.text}: Float]`"
        known = [*SCALARS, "unit", *generics, *types]
        cx.misspelt(code, message, name, known, help if len(name.text) == 1 else "")
    else:
        help = f"if it is a module, write `import {name.text}`" if wanted == "owner" else ""
        cx.misspelt(
            code, message, name, [*cx.scope, *own, *([] if help else _meant(cx, name.text))], help
        )


def _separate_gradients(cx: Context, name: str) -> tuple[str, ...]:
    found = (head for _, head in heads(cx.db, cx.ref.module) if head and head.name == name)
    return next((head.members for head in found if head.kind == "function"), ())


def _imported_from(cx: Context, name: str, own: dict[str, Global]) -> str | None:
    modules = ((alias, found) for alias, found in own.items() if isinstance(found, Module))
    return next((alias for alias, m in modules if names.member(cx.db, m.path, name)), None)

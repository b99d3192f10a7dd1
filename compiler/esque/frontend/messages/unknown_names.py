"""What to say of a name that means nothing, or is declared twice."""

from __future__ import annotations

from collections.abc import Iterable
from unicodedata import normalize

from esque.base.scalars import SCALARS
from esque.base.wording import listed
from esque.frontend.context import Context
from esque.frontend.inputs.sources import exists, heads, parsed
from esque.frontend.messages.fixes import library_name
from esque.frontend.messages.numpy_names import ADVICE, KEYWORDS, RENAMED, missing_type
from esque.frontend.messages.typos import could_be_mistyped, nearest
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import STD, Global, Item, Module, Target, describe
from esque.frontend.types import ERROR, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span


def misspelt(
    cx: Context, code: str, message: str, name: ast.Name, candidates: Iterable[str], help: str = ""
) -> tree.Expr:
    if not name.text:  # it is missing, which the parser has reported
        return tree.Invalid(name.span, ERROR)
    if (near := nearest(name.text, candidates)) is None:
        return cx.report(code, message, name.span, help=help)
    fix = Fix.replace(f"Change to `{near}`", name.span, near)
    if normalize("NFC", near) == normalize("NFC", name.text):
        help = "the two look alike, but one has its accents as separate characters"
    notes = [Note(help)] if help else []
    return cx.report(code, message, name.span, "", f"did you mean `{near}`?", notes, [fix])


def repeated(cx: Context, name: ast.Name, first: Span) -> None:
    note = Note("it is first declared here", first)
    cx.report("E0202", f"`{name.text}` is declared twice", name.span, notes=[note])


def unknown_name(cx: Context, name: ast.Name, wanted: str) -> None:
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
        generics = [n for n, local in cx.scope.visible.items() if local.binding.kind == "type"]
        types = [n for n, found in own.items() if describe(found) in ("a struct", "an enum")]
        help = f"a type parameter is declared in brackets, as in `fn f[{name.text}: Float]`"
        known = [*SCALARS, "unit", *generics, *types]
        misspelt(cx, code, message, name, known, help if len(name.text) == 1 else "")
    else:
        help = f"if it is a module, write `import {name.text}`" if wanted == "owner" else ""
        known = [*cx.scope.visible, *own, *([] if help else _meant(cx, name.text))]
        misspelt(cx, code, message, name, known, help)


def foreign_library(cx: Context, node: ast.Field) -> None:
    """`np.exp`"""
    name = RENAMED.get(node.name.text, node.name.text)
    message = f"esque has no `{cx.quote(node.base.span)}`: its library needs no prefix"
    if name in SCALARS or names.member(cx.db, STD, name):
        name = name if name in SCALARS else library_name(cx, name)
        fix = Fix.replace(f"Change to `{name}`", node.span, name)
        cx.report("E0209", message, node.span, help=f"write `{name}`", fixes=[fix])
    else:
        cx.report("E0209", message, node.span, help=ADVICE.get(name) or missing_type(name) or "")


def _meant(cx: Context, name: str) -> list[str]:
    """The name in the library that this one may be a misspelling of, if there is one."""
    near = nearest(name, (ours for ours in names.library(cx.db) if ours[0] != "_"))
    return [near] if near and could_be_mistyped(name, near) else []


def _renamed(cx: Context, code: str, message: str, name: ast.Name) -> None:
    new, is_bare = RENAMED[name.text], cx.source.text[name.span.start - 1] != "."
    new = library_name(cx, new) if is_bare and names.member(cx.db, STD, new) else new
    fix = Fix.replace(f"Change to `{new}`", name.span, new)
    cx.report(code, message, name.span, help=f"esque calls this `{new}`", fixes=[fix])


def _separate_gradients(cx: Context, name: str) -> tuple[str, ...]:
    found = (head for _, head in heads(cx.db, cx.ref.module) if head and head.name == name)
    return next((head.members for head in found if head.kind == "function"), ())


def _imported_from(cx: Context, name: str, own: dict[str, Global]) -> str | None:
    modules = ((alias, found) for alias, found in own.items() if isinstance(found, Module))
    return next((alias for alias, m in modules if names.member(cx.db, m.path, name)), None)


def unknown_member(cx: Context, owner: Target, node: ast.Field) -> None:
    base, name = node.base, node.name
    if isinstance(owner, Module):
        if owner.path == STD or exists(cx.db, owner.path):
            message, is_std = f"`{cx.quote(base.span)}` has no `{name.text}`", owner.path == STD
            if is_std and name.text in RENAMED:
                _renamed(cx, "E0201", message, name)
            elif is_std and name.text in ADVICE:
                cx.report("E0201", message, name.span, help=ADVICE[name.text])
            else:
                known = _meant(cx, name.text) if is_std else names.declared(cx.db, owner.path)
                misspelt(cx, "E0201", message, name, known)
    else:
        declared = parsed(cx.db, owner.ref).node if isinstance(owner, Item) else None
        variants = declared.variants if isinstance(declared, ast.Enum) else []
        message = f"`{cx.quote(base.span)}` has no variant `{name.text}`"
        misspelt(cx, "E0208", message, name, [variant.name.text for variant in variants])

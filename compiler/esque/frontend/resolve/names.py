"""What a top-level name means: the file's own first, then the prelude's, then the builtins."""

from __future__ import annotations

import os

from esque.base.graphs import reachable
from esque.base.query import query
from esque.frontend.inputs.declarations import Head
from esque.frontend.inputs.sources import PRELUDE, Sources, exists, heads, is_prelude, parsed
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.resolve.targets import STD, Global, Item, Member, Module
from esque.frontend.types import Ref
from esque_syntax import ast
from esque_syntax.source import Span


def import_path(importer: str, parts: tuple[str, ...]) -> str:
    """A source that lives only in memory imports from the working directory."""
    folder = os.path.dirname(importer) if os.path.isabs(importer) else ""
    return Sources.normal(os.path.join(os.curdir, folder, *parts) + ".esq")


def _named_heads(db: Sources, path: str) -> list[tuple[Ref, Head]]:
    return [(ref, head) for ref, head in heads(db, path) if head and head.name == ref.name]


@query
def declared(db: Sources, path: str) -> dict[str, Global]:
    """Declarations win over the generated functions and variants that share their name."""
    named = _named_heads(db, path)
    taken = {head.name for _, head in named}
    found: dict[str, Global] = {}
    for ref, head in named:
        if head.kind == "import":
            found[head.name] = Module(import_path(path, head.members))
            continue
        if head.is_callable:
            found[head.name] = Item(head.kind, ref)
        for name in head.members:
            if name in taken:
                continue
            if head.kind == "enum":
                found.setdefault(name, Member("variant", ref, name))
            else:
                found.setdefault(name, Item("function", Ref(path, name)))
    return found


@query
def _generated(db: Sources, path: str) -> dict[str, Ref]:
    named = _named_heads(db, path)
    found = {
        name: ref for ref, head in named[::-1] if head.kind == "function" for name in head.members
    }
    for _, head in named:
        found.pop(head.name, None)
    return found


@query
def origin(db: Sources, ref: Ref) -> Ref:
    """The declaration that a name comes from: itself, unless stacked `@grad`s generate it."""
    return _generated(db, ref.module).get(ref.name, ref)


def name_span(db: Sources, ref: Ref) -> Span:
    """Where a declaration's name is, in it."""
    node = parsed(db, origin(db, ref)).node
    return node.name.span if node else Span(0, 0)


@query
def _enums_by_variant(db: Sources, path: str) -> dict[str, tuple[Ref, ...]]:
    found: dict[str, tuple[Ref, ...]] = {}
    for ref, head in _named_heads(db, path):
        for variant in dict.fromkeys(head.members) if head.kind == "enum" else ():
            found[variant] = (*found.get(variant, ()), ref)
    return found


@query
def enums_with(db: Sources, path: str, variant: str) -> tuple[Ref, ...]:
    return _enums_by_variant(db, path).get(variant, ())


@query
def overloads(db: Sources, ref: Ref) -> tuple[Ref, ...]:
    """The other forms of a prelude function."""
    named = _named_heads(db, ref.module) if is_prelude(ref.module) else []
    return tuple(other for other, head in named if head.overloads == ref.name)


@query
def library(db: Sources) -> dict[str, Global]:
    found: dict[str, Global] = dict(BUILTINS)
    for name in sorted(os.listdir(PRELUDE)):
        if name.endswith(".esq"):
            found |= declared(db, os.path.join(PRELUDE, name))
    return found


@query
def resolve(db: Sources, path: str, name: str) -> Global | None:
    """What `name` means in a file."""
    if name in (own := declared(db, path)):
        return own[name]
    if name == "std":
        return Module(STD)
    return library(db).get(name) if name[:1] == "_" and is_prelude(path) else member(db, STD, name)


@query
def member(db: Sources, path: str, name: str) -> Global | None:
    """What `name` means after a module's name and a dot."""
    if path == STD:
        return BUILTINS.get(name) or (None if name[:1] == "_" else library(db).get(name))
    return declared(db, path).get(name)


def resolve_dotted(db: Sources, path: str, dotted: str) -> Global | None:
    first, *rest = dotted.split(".")
    found = resolve(db, path, first)
    for name in rest:
        found = found and member_of(db, found, name)
    return found


def member_of(db: Sources, owner: Global, name: str) -> Global | None:
    if isinstance(owner, Module):
        return member(db, owner.path, name)
    if isinstance(owner, Item) and owner.ref in enums_with(db, owner.ref.module, name):
        return Member("variant", owner.ref, name)
    return None


@query
def imports(db: Sources, path: str) -> tuple[str, ...]:
    """The files that one imports, if they are there."""
    wanted = (found.path for found in declared(db, path).values() if isinstance(found, Module))
    return tuple(module for module in wanted if exists(db, module))


@query
def modules(db: Sources, path: str) -> tuple[str, ...]:
    return tuple(reachable([path], lambda module: imports(db, module)))


def global_at(db: Sources, path: str, node: ast.Node) -> Global | None:
    """What a name or a dotted name means, where there are no locals."""
    if isinstance(node, ast.Name):
        return resolve(db, path, node.text)
    if isinstance(node, ast.Field) and (owner := global_at(db, path, node.base)):
        return member_of(db, owner, node.name.text)
    return None


def root_of(node: ast.Expr) -> ast.Expr:
    while isinstance(node, ast.Field):
        node = node.base
    return node

"""What is at a place in a file, and where a name is declared."""

from __future__ import annotations

import re
from typing import NamedTuple

from esque.frontend.context.results import Checked
from esque.frontend.database import Database
from esque.frontend.inputs.sources import Declaration
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import STD, Binding, Item, Member, Module, Target
from esque.frontend.types import Ref
from esque_syntax import ast
from esque_syntax.source import Span


class Place(NamedTuple):
    path: str
    span: Span


class Cursor(NamedTuple):
    declaration: Declaration
    facts: Checked
    offset: int  # relative to the declaration, like the spans in its facts

    @property
    def ref(self) -> Ref:
        return self.declaration.ref

    @property
    def node(self) -> ast.Decl | None:
        return self.declaration.parsed.node

    def name(self) -> tuple[Span, Target] | None:
        """The name that the cursor is in, or else just after."""
        touched = (
            found for found in self.facts.references.items() if found[0].touches(self.offset)
        )
        named = (found for found in touched if found[0].start < found[0].end)
        return max(named, key=lambda found: found[0].start, default=None)


def cursor_at(db: Database, path: str, offset: int) -> Cursor | None:
    """None between declarations and in comments."""
    cursor = cursor_after(db, path, offset)
    if cursor and cursor.declaration.place(Span(cursor.offset, cursor.offset)).start == offset:
        return cursor
    return None


def cursor_after(db: Database, path: str, offset: int) -> Cursor | None:
    """In the last declaration to start, since one that is half typed ends before the cursor."""
    if (declaration := db.declaration_at(path, offset)) is None:
        return None
    relative = min(declaration.relative(offset), len(declaration.parsed.text))
    return Cursor(declaration, db.checked(declaration.ref), relative)


def declarations_in(db: Database, path: str, span: Span) -> list[Declaration]:
    return [found for found in db.declarations(path) if overlap(found.span, span)]


def text_of(db: Database, path: str) -> str:
    source = db.source(path)
    return source.text if source else ""


def taken_names(db: Database, path: str) -> set[str]:
    """Those that a new declaration in a file would clash with or hide."""
    return {*db.names(path), *db.library(), "std", *(d.ref.name for d in db.declarations(path))}


def overlap(a: Span, b: Span) -> bool:
    return a.start <= b.end and b.start <= a.end


def contains(outer: Span, inner: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def width(span: Span) -> int:
    return span.end - span.start


def enclosing(root: ast.Node, offset: int) -> list[ast.Node]:
    """The nodes around an offset, outermost first."""
    found = [root]
    while inside := [node for node in ast.children(found[-1]) if node.span.touches(offset)]:
        found.append(max(inside, key=lambda node: node.span.start))
    return found


def member_node(db: Database, member: Member) -> ast.FieldDecl | ast.Variant | None:
    members = members_of(db.declaration(member.owner).parsed.node)
    return next((found for found in members if found.name.text == member.name), None)


def members_of(node: ast.Decl | None) -> list[ast.FieldDecl | ast.Variant]:
    if isinstance(node, ast.Struct):
        return [*node.fields]
    return [*node.variants] if isinstance(node, ast.Enum) else []


def name_span(declaration: Declaration) -> Span:
    node = declaration.parsed.node
    return declaration.place(node.name.span) if node else declaration.span


def declared_at(db: Database, home: Ref, target: Target) -> Place | None:
    """`home` is the declaration that mentions `target`."""
    if isinstance(target, Binding):
        return Place(home.module, db.place(home, target.span))
    if isinstance(target, Item):
        return Place(target.ref.module, name_span(db.declaration(target.ref)))
    if isinstance(target, Member) and (node := member_node(db, target)):
        return Place(target.owner.module, db.place(target.owner, node.name.span))
    if isinstance(target, Module) and target.path != STD and db.source(target.path):
        return Place(target.path, Span(0, 0))
    if isinstance(target, Builtin):  # it has no source, but a row in one of the compiler's tables
        table = db.source(path := db.normal(target.file))
        if table and (row := re.search(rf'["\n]{re.escape(target.signature)}', table.text)):
            return Place(path, Span(row.start() + 1, row.start() + 1 + len(target.name)))
    return None

"""What is at a place in a file: a declaration, a name, an expression and its type."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from esque.frontend.context.results import Checked, Instantiation
from esque.frontend.inputs.sources import Declaration
from esque.frontend.resolve.targets import Member, Target
from esque.frontend.types import ERROR, Ref, Type
from esque.semantics.database import Semantics
from esque_syntax import ast
from esque_syntax.source import Span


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
        named = self.facts.references
        touched = [span for span in named if span.touches(self.offset) and span.start < span.end]
        span = max(touched, key=lambda span: span.start, default=None)
        return span and (span, named[span])

    def expression(self) -> tuple[Span, Type] | None:
        """The innermost one around the cursor, if its type is known."""
        return self._innermost(s for s in self.facts.types if s.start <= self.offset < s.end)

    def expression_of(self, name: Span) -> tuple[Span, Type] | None:
        """The call or the field access that a name makes."""
        text, spans = self.declaration.parsed.text, self.facts.types
        if text[name.end : name.end + 1] == "(":
            return self._innermost(s for s in spans if s.start <= name.start and s.end > name.end)
        if text[name.start - 1 : name.start] == ".":
            return self._innermost(s for s in spans if s.end == name.end and s.start < name.start)
        return None

    def expression_before(self, end: int) -> tuple[Span, Type] | None:
        return self._innermost(span for span in self.facts.types if span.end == end)

    def instantiations(self, name: Span) -> list[Instantiation]:
        """What was inferred for the generics of the function that a name calls."""
        calls = self.facts.instantiations
        return [c for c in calls if c.callee.start <= name.start and c.callee.end == name.end]

    def _innermost(self, spans: Iterable[Span]) -> tuple[Span, Type] | None:
        span, types = min(spans, key=width, default=None), self.facts.types
        return None if span is None or types[span] is ERROR else (span, types[span])


def cursor_at(db: Semantics, path: str, offset: int) -> Cursor | None:
    """None between declarations and in comments."""
    cursor = cursor_after(db, path, offset)
    if cursor and cursor.declaration.place(Span(cursor.offset, cursor.offset)).start == offset:
        return cursor
    return None


def cursor_after(db: Semantics, path: str, offset: int) -> Cursor | None:
    """In the last declaration to start, since one that is half typed ends before the cursor."""
    if (declaration := db.declaration_at(path, offset)) is None:
        return None
    relative = min(declaration.relative(offset), len(declaration.parsed.text))
    return Cursor(declaration, db.checked(declaration.ref), relative)


def declarations_in(db: Semantics, path: str, span: Span) -> list[Declaration]:
    return [found for found in db.declarations(path) if overlap(found.span, span)]


def taken_names(db: Semantics, path: str) -> set[str]:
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


def member_node(db: Semantics, member: Member) -> ast.FieldDecl | ast.Variant | None:
    members = members_of(db.declaration(member.owner).parsed.node)
    return next((found for found in members if found.name.text == member.name), None)


def members_of(node: ast.Decl | None) -> list[ast.FieldDecl | ast.Variant]:
    if isinstance(node, ast.Struct):
        return [*node.fields]
    return [*node.variants] if isinstance(node, ast.Enum) else []


def name_span(declaration: Declaration) -> Span:
    node = declaration.parsed.node
    return declaration.place(node.name.span) if node else declaration.span

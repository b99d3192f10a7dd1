"""Definitions, references and the call hierarchy."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from esque.frontend.inputs.sources import Declaration
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import STD, Binding, Item, Member, Module, Target
from esque.frontend.types import Ref
from esque.semantics.cursor import cursor_at, member_node, name_span
from esque.semantics.database import FileSpan, Semantics
from esque.semantics.functions import functions_of
from esque_syntax import ast
from esque_syntax.source import Span


class Mention(NamedTuple):
    declaration: Declaration
    span: Span  # relative to the declaration

    @property
    def place(self) -> FileSpan:
        return FileSpan(self.declaration.ref.module, self.declaration.place(self.span))


class Subject(NamedTuple):
    """The name at a cursor."""

    mention: Mention
    target: Target

    @property
    def home(self) -> Ref:
        return self.mention.declaration.ref


def subject_at(db: Semantics, path: str, offset: int) -> Subject | None:
    cursor = cursor_at(db, path, offset)
    if cursor is None or (named := cursor.name()) is None:
        return None
    return Subject(Mention(cursor.declaration, named[0]), named[1])


def declared_at(db: Semantics, home: Ref, target: Target) -> FileSpan | None:
    """`home` is the declaration that mentions `target`."""
    if isinstance(target, Binding):
        return FileSpan(home.module, db.place(home, target.span))
    if isinstance(target, Item):
        return FileSpan(target.ref.module, name_span(db.declaration(target.ref)))
    if isinstance(target, Member) and (node := member_node(db, target)):
        return FileSpan(target.owner.module, db.place(target.owner, node.name.span))
    if isinstance(target, Module) and target.path != STD and db.source(target.path):
        return FileSpan(target.path, Span(0, 0))
    if isinstance(target, Builtin):  # it has no source, but a row in one of the compiler's tables
        table = db.source(path := db.normal(target.file))
        if table and (row := re.search(rf'["\n]{re.escape(target.signature)}', table.text)):
            return FileSpan(path, Span(row.start() + 1, row.start() + 1 + len(target.name)))
    return None


def definition(db: Semantics, path: str, offset: int) -> FileSpan | None:
    subject = subject_at(db, path, offset)
    return subject and declared_at(db, subject.home, subject.target)


def references(
    db: Semantics, subject: Subject, files: Iterable[str], with_declaration: bool = True
) -> list[FileSpan]:
    """In `files`. Those to a stacked gradient include those to the functions that it makes."""
    target, found = subject.target, list(mentions(db, subject, files))
    if isinstance(target, Item) and db.declaration(target.ref).ref == target.ref:
        for made in functions_of(db.declaration(target.ref)):
            found += mentions_of(db, Item("function", made), files) if made != target.ref else []
    places = sorted({mention.place for mention in found})
    declared = declared_at(db, subject.home, target)
    return [place for place in places if with_declaration or place != declared]


def mentions(db: Semantics, subject: Subject, files: Iterable[str]) -> Iterator[Mention]:
    if isinstance(subject.target, Binding):
        return _inside(db, subject.mention.declaration, subject.target)
    return mentions_of(db, subject.target, files)


def mentions_of(db: Semantics, target: Target, files: Iterable[str]) -> Iterator[Mention]:
    """Only the declarations that spell the name are checked."""
    name = target.name if isinstance(target, Member | Builtin) else ""
    name = target.ref.name if isinstance(target, Item) else name
    spelling = (d for path in files for d in db.declarations(path) if name in d.parsed.text)
    return (mention for each in spelling for mention in _inside(db, each, target))


def _inside(db: Semantics, declaration: Declaration, target: Target) -> Iterator[Mention]:
    for span, found in db.checked(declaration.ref).references.items():
        if type(found) is type(target) and found == target:
            yield Mention(declaration, span)


def incoming_calls(db: Semantics, ref: Ref, files: Iterable[str]) -> dict[Ref, list[Span]]:
    """For each caller, where it calls the function or passes it on."""
    found: dict[Ref, list[Span]] = {}
    for mention in filter(_is_use, mentions_of(db, Item("function", ref), files)):
        found.setdefault(mention.declaration.ref, []).append(mention.place.span)
    return found


def outgoing_calls(db: Semantics, ref: Ref) -> dict[Ref, list[Span]]:
    found: dict[Ref, list[Span]] = {}
    for span, target in db.checked(ref).references.items():
        mention = Mention(db.declaration(ref), span)
        if isinstance(target, Item) and target.kind == "function" and _is_use(mention):
            found.setdefault(target.ref, []).append(mention.place.span)
    return found


def _is_use(mention: Mention) -> bool:
    node = mention.declaration.parsed.node
    return isinstance(node, ast.Function | ast.Const) and mention.span.start > node.name.span.end

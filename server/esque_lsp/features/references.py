"""Definitions, references and the call hierarchy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from esque.frontend.database import Database
from esque.frontend.inputs.sources import Declaration
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import Binding, Item, Member, Target
from esque.frontend.types import Ref
from esque_lsp.features.cursor import Place, cursor_at, declared_at
from esque_lsp.features.derivatives import functions_of
from esque_syntax import ast
from esque_syntax.source import Span


class Mention(NamedTuple):
    declaration: Declaration
    span: Span  # relative to the declaration

    @property
    def place(self) -> Place:
        return Place(self.declaration.ref.module, self.declaration.place(self.span))


class Subject(NamedTuple):
    """The name at a cursor."""

    mention: Mention
    target: Target

    @property
    def home(self) -> Ref:
        return self.mention.declaration.ref


def subject_at(db: Database, path: str, offset: int) -> Subject | None:
    cursor = cursor_at(db, path, offset)
    if cursor is None or (named := cursor.name()) is None:
        return None
    return Subject(Mention(cursor.declaration, named[0]), named[1])


def definition(db: Database, path: str, offset: int) -> Place | None:
    subject = subject_at(db, path, offset)
    return subject and declared_at(db, subject.home, subject.target)


def references(
    db: Database, subject: Subject, files: Iterable[str], with_declaration: bool = True
) -> list[Place]:
    """In `files`. Those to a stacked gradient include those to the functions that it makes."""
    target, found = subject.target, list(mentions(db, subject, files))
    if isinstance(target, Item) and db.declaration(target.ref).ref == target.ref:
        for made in functions_of(db.declaration(target.ref)):
            found += mentions_of(db, Item("function", made), files) if made != target.ref else []
    places = sorted({mention.place for mention in found})
    declared = declared_at(db, subject.home, target)
    return [place for place in places if with_declaration or place != declared]


def mentions(db: Database, subject: Subject, files: Iterable[str]) -> Iterator[Mention]:
    if isinstance(subject.target, Binding):
        return _inside(db, subject.mention.declaration, subject.target)
    return mentions_of(db, subject.target, files)


def mentions_of(db: Database, target: Target, files: Iterable[str]) -> Iterator[Mention]:
    """Only the declarations that spell the name are checked."""
    name = target.name if isinstance(target, Member | Builtin) else ""
    name = target.ref.name if isinstance(target, Item) else name
    for path in files:
        for declaration in db.declarations(path):
            if name in declaration.parsed.text:
                yield from _inside(db, declaration, target)


def _inside(db: Database, declaration: Declaration, target: Target) -> Iterator[Mention]:
    for span, found in db.checked(declaration.ref).references.items():
        if type(found) is type(target) and found == target:
            yield Mention(declaration, span)


def incoming_calls(db: Database, ref: Ref, files: Iterable[str]) -> dict[Ref, list[Span]]:
    """For each caller, where it calls the function or passes it on."""
    found: dict[Ref, list[Span]] = {}
    for mention in filter(_is_use, mentions_of(db, Item("function", ref), files)):
        found.setdefault(mention.declaration.ref, []).append(mention.place.span)
    return found


def outgoing_calls(db: Database, ref: Ref) -> dict[Ref, list[Span]]:
    found: dict[Ref, list[Span]] = {}
    for span, target in db.checked(ref).references.items():
        mention = Mention(db.declaration(ref), span)
        if isinstance(target, Item) and target.kind == "function" and _is_use(mention):
            found.setdefault(target.ref, []).append(mention.place.span)
    return found


def _is_use(mention: Mention) -> bool:
    node = mention.declaration.parsed.node
    return isinstance(node, ast.Function | ast.Const) and mention.span.start > node.name.span.end

"""A file's structure: its symbols, what folds, and what a selection grows to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from esque.semantics import Declaration, Semantics
from esque.semantics.cursor import contains, enclosing, members_of, name_span
from esque.semantics.describe import Kind, shortened
from esque.semantics.functions import functions_of
from esque_syntax import ast
from esque_syntax.lexer import tokenize
from esque_syntax.source import Span

_FOLDED = (ast.Block, ast.Match, ast.TensorLit, ast.Call, ast.Tuple)
_ONE_LINE_BREAK = re.compile(r"[ \t]*(\r\n?|\n)[ \t]*")
_MOST_SYMBOLS = 500


class Symbol(NamedTuple):
    name: str
    kind: Kind
    detail: str
    path: str
    span: Span
    name_span: Span
    children: tuple[Symbol, ...] = ()


class Fold(NamedTuple):
    span: Span
    kind: str = ""  # or "comment", or "imports"


def symbol_of(declaration: Declaration) -> Symbol | None:
    node, head, text = declaration.parsed.node, declaration.parsed.head, declaration.parsed.text
    if node is None or head is None:
        return None
    detail = text[node.name.span.end : node.signature.end] if isinstance(node, ast.Function) else ""
    own = Symbol(
        head.name,
        "module" if head.kind == "import" else head.kind,
        shortened(" ".join(detail.split())),
        declaration.ref.module,
        declaration.span,
        name_span(declaration),
    )
    made = (ref.name for ref in functions_of(declaration) if ref.name != head.name)
    children = [own._replace(name=name, detail="") for name in made]
    for member in members_of(node):
        kind: Kind = "field" if isinstance(member, ast.FieldDecl) else "variant"
        span, name = declaration.place(member.span), declaration.place(member.name.span)
        detail = text[member.name.span.end : member.span.end].lstrip(": ")
        children += [Symbol(member.name.text, kind, detail, own.path, span, name)]
    return own._replace(children=tuple(child for child in children if child.name))


def document_symbols(db: Semantics, path: str) -> list[Symbol]:
    return list(filter(None, map(symbol_of, db.declarations(path))))


def workspace_symbols(db: Semantics, files: Iterable[str], wanted: str) -> list[Symbol]:
    tops = (top for path in files for top in document_symbols(db, path) if top.kind != "module")
    found = [each for top in tops for each in (top, *top.children) if matches(wanted, each.name)]
    return sorted(found, key=lambda each: len(each.name))[:_MOST_SYMBOLS]


def matches(typed: str, name: str) -> bool:
    """Whether `name` has the typed letters, in order."""
    letters = iter(name.lower())
    return all(letter in letters for letter in typed.lower())


def folds(db: Semantics, path: str) -> list[Fold]:
    """Some are on one line, and so fold nothing."""
    text, found, done = db.text(path), list[Fold](), 0
    for declaration in db.declarations(path):
        found += _comments(text, Span(done, declaration.span.start))
        node, done = declaration.parsed.node, declaration.span.end
        if isinstance(node, ast.Import):
            is_run = found and found[-1].kind == "imports"
            first = found.pop().span if is_run else declaration.span
            found.append(Fold(first.to(declaration.span), "imports"))
        elif node:
            found.append(Fold(name_span(declaration).to(declaration.span)))
            found += (Fold(declaration.place(span)) for span in _long_parts(declaration))
    return [*found, *_comments(text, Span(done, len(text)))]


def _long_parts(declaration: Declaration) -> Iterator[Span]:
    text, pending = declaration.parsed.text, list[ast.Node | None]([declaration.parsed.node])
    while pending:
        node = pending.pop()
        if node and any(text.find(end, *node.span) >= 0 for end in "\n\r"):
            if isinstance(node, _FOLDED):
                yield node.span
            pending += ast.children(node)


def _comments(text: str, gap: Span) -> list[Fold]:
    runs: list[Span] = []
    for comment in tokenize(gap.of(text)).comments if gap.of(text).strip() else ():
        span = comment.shifted(gap.start)
        is_run = runs and _ONE_LINE_BREAK.fullmatch(text, runs[-1].end, span.start)
        runs.append(runs.pop().to(span) if is_run else span)
    return [Fold(span, "comment") for span in runs]


def selections(db: Semantics, path: str, offset: int) -> list[Span]:
    """Ever smaller spans around an offset, starting with the whole file."""
    found = [Span(0, len(db.text(path)))]
    declaration = db.declaration_at(path, offset)
    if declaration and declaration.span.touches(offset) and (node := declaration.parsed.node):
        for each in enclosing(node, declaration.relative(offset)):
            span = declaration.place(each.span)
            if span != found[-1] and contains(found[-1], span) and span.touches(offset):
                found.append(span)
    return found

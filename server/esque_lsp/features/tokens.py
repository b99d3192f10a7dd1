"""Semantic tokens: what each name is, and which values carry a gradient.

Finding the latter takes lowering, which is too slow for each keystroke and impossible while there
are errors. So they are found when typing pauses, and remembered by name until they are found again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from esque.base.scalars import SCALARS
from esque.frontend.types import Ref, Symbol
from esque.semantics import Binding, Declaration, Semantics
from esque.semantics.activity import active, derivatives_reaching
from esque.semantics.cursor import declarations_in
from esque.semantics.describe import Kind, is_from_library, kind_of
from esque_syntax.lexer import tokenize
from esque_syntax.source import Span
from esque_syntax.tokens import DECLARATION_WORDS, RESERVED

_OF_NAME: dict[Kind, str] = {
    "function": "function", "struct": "struct", "enum": "enum", "const": "variable", "dim": "type",
    "field": "property", "variant": "enumMember", "module": "namespace", "shape": "typeParameter",
    "type": "typeParameter", "parameter": "parameter", "variable": "variable",
}  # fmt: skip
_OF_TOKEN = {
    **dict.fromkeys(RESERVED, "keyword"),
    **dict.fromkeys(["INT", "FLOAT"], "number"),
    **dict.fromkeys(["STRING", "CHAR"], "string"),
    **dict.fromkeys(["INFIX", "RANGE", "REDUCE", "UPDATE", "-", "/", "@", "!"], "operator"),
}
# These are keywords and types wherever the checker has not found them to be names.
_OF_WORD = {
    **dict.fromkeys([*DECLARATION_WORDS, "for"], "keyword"),
    **dict.fromkeys([*SCALARS, "unit", "nat"], "type"),
}

TYPES = list(dict.fromkeys([*_OF_NAME.values(), *_OF_TOKEN.values(), "decorator", "comment"]))
MODIFIERS = ["declaration", "readonly", "defaultLibrary", "mutable", "gradient"]
_DECLARATION, _READONLY, _LIBRARY, _MUTABLE, _GRADIENT = (1 << n for n in range(len(MODIFIERS)))

# A name, and how many variables of its declaration have had that name before.
Name: TypeAlias = tuple[str, int]
Underlines: TypeAlias = dict[Ref, set[Name]]


class Token(NamedTuple):
    span: Span
    type: str
    modifiers: int = 0  # a bit for each of `MODIFIERS`


def semantic_tokens(
    db: Semantics, path: str, span: Span, underlines: Underlines, lexical: bool
) -> Iterator[Token]:
    """In order. `lexical` adds keywords, literals and comments, for editors with no grammar."""
    text = db.text(path)
    declarations = declarations_in(db, path, span)
    first = declarations[0].span if declarations else span
    before = db.declaration_at(path, first.start - 1)
    done = before.span.end if before else 0
    for declaration in declarations:
        db.stop_if_cancelled()
        names = list(_names(db, declaration, underlines.get(declaration.ref)))
        words = _words(text, Span(done, declaration.span.end)) if lexical else ()
        yield from _without_overlaps([*names, *words])
        done = declaration.span.end
    if lexical and done < span.end:
        yield from sorted(_words(text, Span(done, span.end)))


def _without_overlaps(tokens: list[Token]) -> Iterator[Token]:
    """Of two that start together, the earlier in the list wins."""
    done = 0
    for token in sorted(tokens, key=lambda token: token.span.start):
        if done <= token.span.start < token.span.end:
            done = token.span.end
            yield token


def _names(db: Semantics, declaration: Declaration, marked: set[Name] | None) -> Iterator[Token]:
    if (node := declaration.parsed.node) is None:
        return
    variables = _variables(db, declaration.ref)
    carrying = {symbol for name, symbol in variables if name in marked} if marked else set()
    for attribute in node.attributes:
        yield Token(declaration.place(attribute.span.to(attribute.name.span)), "decorator")
    for span, target in db.checked(declaration.ref).references.items():
        kind = kind_of(target)
        modifiers = _READONLY * (kind == "const") | _LIBRARY * is_from_library(target)
        if isinstance(target, Binding):
            modifiers |= _DECLARATION * (span == target.span) | _MUTABLE * target.mutable
            modifiers |= _GRADIENT * (target.symbol in carrying and kind != "function")
        else:
            modifiers |= _DECLARATION * (span == node.name.span)
        yield Token(declaration.place(span), _OF_NAME[kind], modifiers)


def _words(text: str, span: Span) -> Iterator[Token]:
    tokens, comments, _ = tokenize(span.of(text))
    yield from (Token(comment.shifted(span.start), "comment") for comment in comments)
    for token in tokens:
        if type := _OF_WORD.get(token.text) if token.kind == "NAME" else _OF_TOKEN.get(token.kind):
            yield Token(token.span.shifted(span.start), type)


def find_underlines(db: Semantics, users: tuple[str, ...], last: Underlines) -> Underlines:
    """In the first of `users`. A declaration that errors hide keeps those that it had."""
    found: Underlines = {}
    for ref, derivatives in derivatives_reaching(db, users).items():
        if ref.module != users[0]:
            continue
        db.stop_if_cancelled()
        known = [active(db, derivative, ref) for derivative in derivatives]
        symbols = {symbol for each in known for symbol in each or ()}
        names = {name for name, symbol in _variables(db, ref) if symbol in symbols}
        if None in known:
            names |= last.get(ref, set())
        if names:
            found[ref] = names
    return found


def _variables(db: Semantics, ref: Ref) -> Iterator[tuple[Name, Symbol]]:
    seen = Counter[str]()
    for binding in db.checked(ref).bindings:
        yield (binding.name, seen[binding.name]), binding.symbol
        seen[binding.name] += 1

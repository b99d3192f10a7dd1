"""Completion. The tokens before the cursor say what may come, and `scopes` what there is."""

from __future__ import annotations

from typing import NamedTuple

from esque.semantics import Module, Semantics, Target, scopes
from esque.semantics.cursor import cursor_after, enclosing
from esque.semantics.describe import documentation, heading, kind_of
from esque.semantics.scopes import Scope, Word, words
from esque_lsp.features.outline import matches
from esque_lsp.features.signatures import callee_of
from esque_lsp.features.typed_so_far import Typed, typed_so_far
from esque_syntax import ast
from esque_syntax.tokens import DECLARATION_WORDS, ENDS_OPERAND

_MOST_ITEMS = 200
_IN_EXPRESSIONS = words(
    ["let", "if", "else", "match", "return", "true", "false", "as", "in", "for", "mut"]
)
_NAMING = ("fn", "let", "mut", "for", *DECLARATION_WORDS)


class Completions(NamedTuple):
    items: dict[str, Word]  # the likeliest first
    is_partial: bool  # so more typing must ask again


def complete(db: Semantics, path: str, offset: int) -> Completions:
    text, start = db.text(path), offset
    while start and f"a{text[start - 1]}".isidentifier():
        start -= 1
    word, typed = text[start:offset], typed_so_far(db, path, start)
    offers = _Context(db, path, start, typed).offers() if typed and not word[:1].isdigit() else {}
    names = list(offers)
    is_partial = len(names) > _MOST_ITEMS
    if is_partial:
        names = sorted((n for n in names if matches(word, n)), key=lambda n: not n.startswith(word))
    items = {name: _described(db, offers[name]) for name in names[:_MOST_ITEMS]}
    return Completions(items, is_partial)


def _described(db: Semantics, offer: Target | Word) -> Word:
    if isinstance(offer, Word):
        return offer
    return Word(kind_of(offer), heading(db, offer), documentation(db, offer))


class _Context:
    def __init__(self, db: Semantics, path: str, offset: int, typed: Typed) -> None:
        self.db, self.path, self.offset = db, path, offset
        self.typed, self.tokens = typed, typed.tokens
        self.cursor = cursor_after(db, path, offset)
        gap = db.text(path)[typed.start + (self.tokens[-1].end if self.tokens else 0) : offset]
        self.touches = not gap
        self.starts_line = "\n" in gap or "\r" in gap

    def text(self, back: int) -> str:
        return self.tokens[-back].text if len(self.tokens) >= back else ""

    def offers(self) -> Scope:
        db, brackets, last = self.db, self.typed.brackets, self.text(1)
        first, dotted = self.typed.path_before(len(self.tokens) - (last == "."))
        word = self.tokens[max(0, first - (last == "."))] if dotted else None
        if word and word.text == "import" and word.starts_line and not self.starts_line:
            return scopes.importable(self.path, dotted.strip(".").split(".") if last == "." else [])
        if last == "@" and self.touches and self.is_attribute(len(self.tokens) - 1):
            return scopes.ATTRIBUTE_WORDS
        if self.cursor and len(brackets) == 1 and self.is_attribute(brackets[0].position - 2):
            attribute, *written = (token.text for token in self.tokens[brackets[0].position - 1 :])
            return scopes.attribute_arguments(db, self.cursor, attribute, set(written))
        if last.endswith(".") and last != "..":
            found = self.members(dotted) if self.touches and last == "." else {}
            wants_type = first > 0 and self.tokens[first - 1].text in ("->", "as", ":")
            owner = db.resolve(self.path, dotted) if wants_type and dotted else None
            wants_type = isinstance(owner, Module) and not self.in_constructor()
            return scopes.only_types(found) if wants_type else found
        if variants := self.variants():
            return variants
        if last in _NAMING and not self.starts_line and last not in self.locals():
            return words(["mut"] if last == "let" else [])
        if not brackets and self.is_between_declarations():
            return words(["fn", *sorted(DECLARATION_WORDS)])
        if last == ":" and brackets and self.tokens[brackets[-1].position].kind == "[":
            return scopes.BOUND_WORDS
        if last in ("->", "as") or (last == ":" and not self.in_constructor()):
            return scopes.types(db, self.path, self.locals())
        labels = scopes.labels(db, self.callee()) if last in ("(", ",") else {}
        return scopes.nested(labels, scopes.values(db, self.path, self.locals()), _IN_EXPRESSIONS)

    def callee(self) -> Target | None:
        """Of the innermost bracket."""
        if not self.typed.brackets:
            return None
        return callee_of(self.db, self.path, self.offset, self.typed, self.typed.brackets[-1])[1]

    def in_constructor(self) -> bool:
        """Where a `:` is followed by a field's value, not by a type."""
        callee = self.callee()
        return callee is not None and kind_of(callee) == "struct"

    def variants(self) -> Scope:
        """At the start of a `match` arm, those of its subject."""
        cursor, brackets = self.cursor, self.typed.brackets
        if not cursor or not cursor.node or not brackets:
            return {}
        after_arm = self.starts_line and self.tokens[-1].kind in ENDS_OPERAND
        if not after_arm and self.text(1) not in ("{", ","):
            return {}
        before = self.tokens[brackets[-1].position - 1]
        end = cursor.declaration.relative(self.typed.start + before.end)
        for node in enclosing(cursor.node, end):
            if isinstance(node, ast.Match) and node.subject.span.end == end:
                subject = cursor.facts.types.get(node.subject.span)
                return scopes.patterns(self.db, self.path, subject)
        return {}

    def members(self, dotted: str) -> Scope:
        is_global = dotted and dotted.partition(".")[0] not in self.locals()
        owner = self.db.resolve(self.path, dotted) if is_global else None
        if (found := scopes.members(self.db, owner)) is not None:
            return found
        if self.cursor is None or len(self.tokens) < 2:
            return {}
        end = self.cursor.declaration.relative(self.typed.start + self.tokens[-2].end)
        base = self.cursor.expression_before(end)
        return scopes.fields(self.db, base[1]) if base else {}

    def is_attribute(self, position: int) -> bool:
        """Whether an `@` is here, with white space before it and no bracket around it."""
        if position < 0 or self.tokens[position].kind != "@":
            return False
        is_spaced = position == 0 or self.tokens[position - 1].end < self.tokens[position].start
        return is_spaced and all(each.position > position for each in self.typed.brackets)

    def is_between_declarations(self) -> bool:
        if not self.tokens:
            return True
        in_attributes = self.tokens[0].kind == "@" and all(t.kind != "fn" for t in self.tokens)
        is_whole = self.tokens[-1].kind in (*ENDS_OPERAND, ";")
        return is_whole and (self.starts_line or (in_attributes and self.text(1) != "kernel"))

    def locals(self) -> Scope:
        if self.cursor is None:
            return {}
        # A `let` that is still being typed ends at the cursor, but is not in its own scope.
        offset = self.cursor.offset
        is_open = bool(self.tokens) and self.tokens[-1].kind not in (*ENDS_OPERAND, ";", "in", "|")
        found = self.cursor.facts.visible_at(offset - (is_open and self.text(1) not in ("=>", "{")))
        return dict(reversed(found.items()))

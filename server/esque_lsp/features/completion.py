"""Completion. The tokens before the cursor say what may come, and the checker what there is."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from esque.base.scalars import SCALARS
from esque.frontend.database import Database
from esque.frontend.infer.signatures.attributes import ALLOWS, ATTRIBUTES, DERIVATIVES
from esque.frontend.inputs.declarations import RULES
from esque.frontend.resolve.names import import_path
from esque.frontend.resolve.targets import STD, Item, Member, Module, Target
from esque.frontend.types import Named, Struct, Tuple, Type, dims_of, element_of, show, tensor
from esque.frontend.types.solver import BOUNDS
from esque_lsp.features.cursor import Cursor, cursor_after, enclosing, members_of, text_of, width
from esque_lsp.features.describe import documentation, heading, kind_of
from esque_lsp.features.outline import matches
from esque_lsp.features.signatures import callee_of
from esque_lsp.features.typed_so_far import Typed, typed_so_far
from esque_syntax import ast
from esque_syntax.source import Span
from esque_syntax.tokens import DECLARATION_WORDS, ENDS_OPERAND

_MOST_ITEMS = 200
_IN_EXPRESSIONS = (
    "let",
    "if",
    "else",
    "match",
    "return",
    "true",
    "false",
    "as",
    "in",
    "for",
    "mut",
)
_TYPE_KINDS = ("struct", "enum", "type", "module")
_NAMING = ("fn", "let", "mut", "for", *DECLARATION_WORDS)


class Completion(NamedTuple):
    label: str
    kind: str  # a `describe.Kind`, "keyword" or "attribute"
    detail: str = ""
    documentation: str = ""


class Completions(NamedTuple):
    span: Span  # what has been typed of the word
    items: list[Completion]  # the likeliest first
    is_partial: bool  # so more typing must ask again


# A target is described only if it makes the list.
Offer = tuple[str, Target | Completion]


def complete(db: Database, path: str, offset: int) -> Completions:
    text, start = text_of(db, path), offset
    while start and f"a{text[start - 1]}".isidentifier():
        start -= 1
    word, typed = text[start:offset], typed_so_far(db, path, start)
    offers: dict[str, Target | Completion] = {}
    if typed and not word[:1].isdigit():
        for name, offer in _Context(db, path, start, typed).offers():
            offers.setdefault(name, offer)
    names = list(offers)
    is_partial = len(names) > _MOST_ITEMS
    if is_partial:
        names = sorted((n for n in names if matches(word, n)), key=lambda n: not n.startswith(word))
    items = [_described(db, name, offers[name]) for name in names[:_MOST_ITEMS]]
    return Completions(Span(start, offset), items, is_partial)


def _described(db: Database, name: str, offer: Target | Completion) -> Completion:
    if isinstance(offer, Completion):
        return offer
    return Completion(name, kind_of(offer), heading(db, offer), documentation(db, offer))


def _words(words: Iterable[str], kind: str = "keyword") -> list[Offer]:
    return [(word, Completion(word, kind)) for word in words]


class _Context:
    def __init__(self, db: Database, path: str, offset: int, typed: Typed) -> None:
        self.db = db
        self.path = path
        self.offset = offset
        self.typed = typed
        self.tokens = typed.tokens
        self.cursor: Cursor | None = cursor_after(db, path, offset)
        gap = text_of(db, path)[typed.start + (self.tokens[-1].end if self.tokens else 0) : offset]
        self.touches = not gap
        self.starts_line = "\n" in gap or "\r" in gap

    def text(self, back: int) -> str:
        return self.tokens[-back].text if len(self.tokens) >= back else ""

    def offers(self) -> Iterable[Offer]:
        brackets, last = self.typed.brackets, self.text(1)
        first, dotted = self.typed.path_before(len(self.tokens) - (last == "."))
        word = self.tokens[max(0, first - (last == "."))] if dotted else None
        if word and word.text == "import" and word.starts_line and not self.starts_line:
            return self.files(dotted if last == "." else "")
        if last == "@" and self.touches and self.is_attribute(len(self.tokens) - 1):
            return [(n, Completion(n, "attribute", "", doc)) for n, doc in ATTRIBUTES.items()]
        if len(brackets) == 1 and self.is_attribute(brackets[0].position - 2):
            return self.attribute_arguments(self.tokens[brackets[0].position - 1].text)
        if last.endswith(".") and last != "..":
            found = self.members(dotted) if self.touches and last == "." else []
            wants_type = first > 0 and self.tokens[first - 1].text in ("->", "as", ":")
            if wants_type and self.is_module(dotted) and not self.in_constructor():
                return [
                    o
                    for o in found
                    if not isinstance(o[1], Completion) and kind_of(o[1]) in _TYPE_KINDS
                ]
            return found
        if variants := self.variants():
            return variants
        if last in _NAMING and not self.starts_line and not self.is_local(last):
            return _words(["mut"] if last == "let" else [])
        if not brackets and self.is_between_declarations():
            return _words(["fn", *sorted(DECLARATION_WORDS)])
        if (types := self.types()) is not None:
            return types
        return [*self.labels(), *self.names(), *_words(_IN_EXPRESSIONS)]

    def is_local(self, name: str) -> bool:
        return name in self.locals()

    def is_module(self, dotted: str) -> bool:
        return bool(dotted) and isinstance(self.db.resolve(self.path, dotted), Module)

    def in_constructor(self) -> bool:
        """Where a `:` is followed by a field's value, not by a type."""
        if not self.typed.brackets:
            return False
        callee = callee_of(self.db, self.path, self.offset, self.typed, self.typed.brackets[-1])[1]
        return callee is not None and kind_of(callee) == "struct"

    def variants(self) -> list[Offer]:
        """At the start of a `match` arm, those of its subject."""
        cursor, brackets = self.cursor, self.typed.brackets
        if not cursor or not cursor.node or not brackets:
            return []
        after_arm = self.starts_line and self.tokens[-1].kind in ENDS_OPERAND
        if not after_arm and self.text(1) not in ("{", ","):
            return []
        before = self.tokens[brackets[-1].position - 1]
        end = cursor.declaration.relative(self.typed.start + before.end)
        for node in enclosing(cursor.node, end):
            if not isinstance(node, ast.Match) or node.subject.span.end != end:
                continue
            if isinstance(type := cursor.facts.types.get(node.subject.span), Named):
                names, home = self.db.names(self.path).items(), Module(type.ref.module)
                prefix = next((f"{name}." for name, target in names if target == home), "")
                members = members_of(self.db.declaration(type.ref).parsed.node)
                own = (m.name.text for m in members if isinstance(m, ast.Variant))
                return [(prefix + name, Member("variant", type.ref, name)) for name in own]
        return []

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

    def locals(self) -> Mapping[str, Target]:
        if self.cursor is None:
            return {}
        # A `let` that is still being typed ends at the cursor, but is not in its own scope.
        offset = self.cursor.offset
        is_open = bool(self.tokens) and self.tokens[-1].kind not in (*ENDS_OPERAND, ";", "in", "|")
        found = self.cursor.facts.visible_at(offset - (is_open and self.text(1) not in ("=>", "{")))
        return dict(reversed(found.items()))

    def names(self) -> Iterator[Offer]:
        yield from self.locals().items()
        own = self.db.names(self.path).items()
        # In a long file the library must not be crowded out.
        crowded = len(own) > _MOST_ITEMS // 4
        library = ((n, t) for n, t in self.db.library().items() if n not in own.mapping)
        for group in (library, own) if crowded else (own, library):
            yield from group
        yield "std", Module(STD)

    def files(self, dotted: str) -> list[Offer]:
        folder = os.path.dirname(import_path(self.path, (*filter(None, dotted.split(".")), "_")))
        try:
            entries = [entry for entry in os.scandir(folder) if entry.path != self.path]
            found = [e.name for e in entries if e.name.endswith(".esq") or e.is_dir()]
        except OSError:
            return []
        names = sorted(name.removesuffix(".esq") for name in found)
        return _words(filter(str.isidentifier, names), "module")

    def attribute_arguments(self, attribute: str) -> list[Offer]:
        if attribute == "allow":
            return _words(ALLOWS)
        if attribute in RULES:
            return [(n, t) for n, t in self.db.names(self.path).items() if kind_of(t) == "function"]
        if attribute not in DERIVATIVES or self.cursor is None:
            return []
        named = {token.text for token in self.tokens[self.typed.brackets[0].position :]}
        return [
            (binding.name, binding)
            for binding in self.cursor.facts.bindings
            if binding.kind == "parameter" and binding.name not in named
            if kind_of(binding) != "function" and self.db.is_differentiable(binding.type)
        ]

    def members(self, dotted: str) -> Iterable[Offer]:
        is_global = dotted and not self.is_local(dotted.partition(".")[0])
        owner = self.db.resolve(self.path, dotted) if is_global else None
        if isinstance(owner, Module):
            return (self.db.library() if owner.path == STD else self.db.names(owner.path)).items()
        if isinstance(owner, Item) and owner.kind == "enum":
            variants = members_of(self.db.declaration(owner.ref).parsed.node)
            return [(v.name.text, Member("variant", owner.ref, v.name.text)) for v in variants]
        if self.cursor is None or len(self.tokens) < 2:
            return []
        end = self.cursor.declaration.relative(self.typed.start + self.tokens[-2].end)
        types = self.cursor.facts.types
        base = min((span for span in types if span.end == end), key=width, default=None)
        return self.fields(types[base]) if base else []

    def fields(self, type: Type) -> list[Offer]:
        element, found = element_of(type), list[tuple[str, Type]]()
        if isinstance(type, Tuple):
            found = [(str(position), item) for position, item in enumerate(type.items)]
        elif isinstance(element, Named):
            struct = self.db.definition(element.ref)
            if isinstance(struct, Struct):
                found = list(zip(struct.names, struct.fields_of(element)))
        return [(n, Completion(n, "field", show(tensor(t, dims_of(type))))) for n, t in found]

    def labels(self) -> list[Offer]:
        """The fields of the struct being made."""
        if not self.typed.brackets or self.text(1) not in ("(", ","):
            return []
        bracket = self.typed.brackets[-1]
        _, callee = callee_of(self.db, self.path, self.offset, self.typed, bracket)
        if not isinstance(callee, Item) or callee.kind != "struct":
            return []
        fields = members_of(self.db.declaration(callee.ref).parsed.node)
        return _words((f"{field.name.text}: " for field in fields), "field")

    def types(self) -> list[Offer] | None:
        """What may be written where a type is due. None where it is not."""
        last, brackets = self.text(1), self.typed.brackets
        inner = self.tokens[brackets[-1].position].kind if brackets else ""
        if last == ":" and inner == "[":
            return _words(["nat", *(bound for bound in BOUNDS if bound != "Any")], "type")
        if last not in (":", "->", "as") or (last == ":" and self.in_constructor()):
            return None
        named = [(name, target) for name, target in self.locals().items()]
        named += self.db.names(self.path).items()
        scalars = _words([*SCALARS, "unit"], "struct")
        return [*((n, t) for n, t in named if kind_of(t) in _TYPE_KINDS), *scalars]

"""Signature help: the call being typed, and which argument."""

from __future__ import annotations

import re
from typing import NamedTuple

from esque.frontend.types import Fn
from esque.semantics import Semantics, Target
from esque.semantics.cursor import cursor_after
from esque.semantics.describe import call_signature, documentation, kind_of
from esque_lsp.features.typed_so_far import Bracket, Typed, typed_so_far
from esque_syntax.source import Span


class Help(NamedTuple):
    label: str
    params: list[Span]  # in the label
    active: int
    documentation: str


def signature_help(db: Semantics, path: str, offset: int) -> Help | None:
    if (typed := typed_so_far(db, path, offset)) is None:
        return None
    found = (_help(db, path, offset, typed, bracket) for bracket in reversed(typed.brackets))
    return next(filter(None, found), None)


def callee_of(
    db: Semantics, path: str, offset: int, typed: Typed, bracket: Bracket
) -> tuple[int, Target | None]:
    """The token at which a call starts, and what it calls."""
    tokens, end = typed.tokens, bracket.position
    if tokens[end].kind != "(":
        return end, None
    depth = 0
    while end and (depth or tokens[end - 1].kind == "]"):  # past the `[3]` of `f[3](`
        end -= 1
        depth += {"]": 1, "[": -1}.get(tokens[end].kind, 0)
    first, name = typed.path_before(end)
    before = tokens[first - 1] if first else None
    is_attribute = before and before.kind == "@" and bracket is typed.brackets[0]
    if not name or (before and before.text in ("fn", "kernel")):
        return first, None
    if is_attribute and before and before.end == tokens[first].start:
        return first, None
    cursor = cursor_after(db, path, offset)
    local = cursor.facts.visible_at(cursor.offset).get(name) if cursor else None
    return first, local if local and isinstance(local.type, Fn) else db.resolve(path, name)


def _help(db: Semantics, path: str, offset: int, typed: Typed, bracket: Bracket) -> Help | None:
    first, target = callee_of(db, path, offset, typed, bracket)
    if target is None or kind_of(target) not in ("function", "struct", "variant"):
        return None
    label = call_signature(db, target)
    params = _params(label)
    active = len(bracket.commas) + (first > 0 and typed.tokens[first - 1].text == "|>")
    names = [span.of(label).partition(":")[0] for span in params]
    match typed.tokens[max([bracket.position, *bracket.commas]) + 1 :]:
        case [name, colon, *_] if colon.kind == ":" and name.text in names:
            active = names.index(name.text)
    if "..." in names:
        active = min(active, names.index("..."))
    return Help(label, params, active, documentation(db, target))


def _params(label: str) -> list[Span]:
    found, depth, start = [], 0, label.find("(") + 1
    for mark in re.compile(r"[][(),]").finditer(label, start or len(label)):
        if depth == 0 and mark[0] in ",)":
            text = label[start : mark.start()].lstrip()
            found += [Span(mark.start() - len(text), mark.start())] if text else []
            start = mark.end()
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(mark[0], 0)
        if depth < 0:
            break
    return found

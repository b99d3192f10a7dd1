"""For the formatter: how far to indent each token that starts a line."""

from __future__ import annotations

from esque_syntax import ast
from esque_syntax.tokens import CLOSER_OF, CLOSERS, DECLARATION_WORDS, ENDS_OPERAND, Token

_OWN_A_BLOCK = {"if", "for", "match", "fn", *DECLARATION_WORDS}


class _Level:
    """The inside of one bracket. Each number is a count of indents."""

    def __init__(self, outer: int, inner: int) -> None:
        self.outer = outer  # for its closer
        self.inner = inner  # for a line that starts one of its statements or elements
        self.element = outer  # of the line where the current statement or element began
        self.head = outer  # of the line with the latest `if`, `for`, `match` or `fn`
        self.otherwise = inner  # for an `else` that starts a line
        self.binding = inner  # for the line after an `in`


def indents(fed: list[Token], decl: ast.Decl) -> dict[int, int]:
    """For the start of each token that begins a line, its count of indents."""
    after_attributes = decl.attributes[-1].span.end if decl.attributes else 0
    keyword = next(token for token in fed if token.start >= after_attributes)
    flush_left = {keyword.start, *(attribute.span.start for attribute in decl.attributes)}
    found: dict[int, int] = {}
    levels, line = [_Level(0, 0)], 0
    for before, token in zip([fed[0], *fed], fed):
        level, kind = levels[-1], token.kind
        begins = token.start in flush_left or before.kind in (*CLOSER_OF, ",", ";")
        opens_body = kind == "{" and (before.kind in ENDS_OPERAND or before.kind == "else")
        if token.starts_line:
            if kind in CLOSERS:
                line = level.outer
            elif begins:
                line = level.inner
            elif opens_body or (kind == "else" and before.starts_line):
                line = level.head
            elif kind == "else":
                line = level.otherwise
            elif kind == "in" or before.kind == "in":
                line = level.binding
            else:
                line = level.element + 1
            found[token.start] = line
        if begins:
            level.element = line
        if kind in _OWN_A_BLOCK or kind == "else":
            level.head = line
        if kind == "if" and before.kind != "else":
            level.otherwise = line if token.starts_line else line + 1
        elif kind == "LET_IN" and before.kind != "in":
            level.binding = line if token.starts_line else line + 1
        elif kind in CLOSER_OF:
            line = level.head if opens_body else line
            levels.append(_Level(line, line + 1))
        elif kind in CLOSERS:
            line = levels.pop().outer
    return found

"""The inputs: files, cut into declarations. Only the declarations that an edit changes go stale."""

from __future__ import annotations

import os
import re
from bisect import bisect_left, bisect_right
from functools import cache
from typing import NamedTuple

import esque_syntax
from esque.check.types import Ref
from esque.query import Engine, query
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Source, Span, decode

PRELUDE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "prelude")

# What could hide a `#`, or else a comment with the space before it. Bytes that failed to decode
# are harmless in a comment, so they go with it.
_COMMENT = re.compile(
    r""" "(?:\\.|[^"\\\r\n])*"? | '(?:\\.|[^'\\\r\n])*'? | (?<![ \t\r\n]) ([ \t\r\n]* \#[^\r\n]*) """,
    re.VERBOSE,
)


class Parsed:
    """A declaration's text without its `#` comments, and its tree. Compared by identity."""

    __slots__ = ("diagnostics", "node", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.node: ast.Decl | None
        self.diagnostics: tuple[Diagnostic, ...]
        self.node, self.diagnostics = esque_syntax.parse_declaration(text)


class Declaration(NamedTuple):
    """Where a declaration is now.

    Its tree and all that is known of it use offsets into its text without `#` comments, so they
    survive both its being moved and any edit to a comment.
    """

    ref: Ref  # a repeated or missing name is made unique with `#` and a number
    span: Span  # in the file
    doc: str
    parsed: Parsed
    cuts: tuple[tuple[int, int], ...]  # for each comment: where it was, and the total cut so far

    def place(self, span: Span) -> Span:
        """A span of this declaration, as offsets in the file."""
        if not self.cuts:
            return span.shifted(self.span.start)
        start, end = (self.span.start + offset + self._cut_before(offset) for offset in span)
        return Span(start, end)

    def relative(self, offset: int) -> int:
        """An offset in the file, as one of this declaration."""
        offset -= self.span.start
        done = bisect_right(self.cuts, offset, key=sum)
        offset -= self.cuts[done - 1][1] if done else 0
        return min(offset, self.cuts[done][0]) if done < len(self.cuts) else offset

    def _cut_before(self, offset: int) -> int:
        done = bisect_left(self.cuts, (offset, 0))
        return self.cuts[done - 1][1] if done else 0


def _without_comments(text: str) -> tuple[str, tuple[tuple[int, int], ...]]:
    if "#" not in text or "/*" in text:  # inside `/* */`, quotes and `#` mean nothing
        return text, ()
    pieces, cuts, done, total = [], [], 0, 0
    for match in _COMMENT.finditer(text):
        if match[1]:
            pieces.append(text[done : match.start()])
            done, total = match.end(), total + len(match[1])
            cuts.append((done - total, total))
    return "".join(pieces) + text[done:], tuple(cuts)

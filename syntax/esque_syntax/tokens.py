"""Tokens, and the lexical facts that the splitter, the lexer and the parser share."""

from __future__ import annotations

import re

from esque_syntax.source import Span

RESERVED = frozenset(
    ["fn", "return", "let", "if", "else", "match", "true", "false", "in", "as", "mut"]
)
# Keywords only where they start a declaration.
DECLARATION_WORDS = frozenset(["struct", "enum", "const", "dim", "import", "kernel"])

CLOSER_OF = {"(": ")", "[": "]", "OPTIONS": "]", "{": "}"}
CLOSERS = frozenset(CLOSER_OF.values())
ATOMS = frozenset(["NAME", "INT", "FLOAT", "CHAR", "STRING", "true", "false"])
ENDS_OPERAND = ATOMS | CLOSERS
STARTS_OPERAND = ATOMS | {"(", "[", "{", "-", "!", "|", "||", "REDUCE", "if", "match"}
STARTS_STATEMENT = STARTS_OPERAND | {"let", "LET_IN", "for", "return", "ERROR"}

# The `/*` in `+/*/m` is not a comment: that is a sum of products.
COMMENT_OPEN = r"/\*(?!(?<=[-+*/.]/\*)/)"
STRING = r'"(?:[^"\\\r\n]|\\[^\r\n])*+"?'
# A longer text in single quotes is a mistaken string, unless the quote is a prime, as in `a' * b'`.
CHAR = r"""'(?:[^'\\\r\n]'|(?<![\w)\]]')(?:[^'\\\r\n]|\\[^\r\n]){0,200}+')"""
# Two words in a row cannot be the operand of `//`, so they are a comment in another language.
PROSE = r"//+[ \t]*\w[\w']*+[:,]?[ \t]+(?!(?:as|in|else|let|fn)\b)\w"

_COMMENT_MARK = re.compile(r"/\*|\*/")


class Token:
    """`kind` is a keyword's or punctuation's own text, or a class from the grammar such as `NAME`.

    A token that the parser made up has no text and an empty span.
    """

    __slots__ = ("end", "kind", "partner", "span", "start", "starts_line", "text", "value")

    def __init__(
        self, kind: str, text: str, start: int, end: int, starts_line: bool = False
    ) -> None:
        self.kind = kind
        self.text = text
        self.start = start
        self.end = end
        self.span = Span(start, end)
        self.starts_line = starts_line
        self.value: object = None  # a literal's node
        self.partner: int | None = None  # the index of a bracket's other half

    def __repr__(self) -> str:
        return f"Token({self.kind!r}, {self.text!r}, {self.start})"


class BlockComments:
    """Finds where nested comments end, in linear time even if many never do."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._unclosed: set[int] = set()

    def end(self, start: int) -> int | None:
        if start in self._unclosed:
            return None
        opened = []
        for mark in _COMMENT_MARK.finditer(self._text, start):
            if mark[0] == "/*":
                opened.append(mark.start())
                continue
            opened.pop()
            if not opened:
                return mark.end()
        self._unclosed.update(opened)
        return None

"""The formatter. It settles spaces, indents and blank lines; line breaks stay the author's."""

from __future__ import annotations

from typing import NamedTuple

from esque_syntax import ast, parse_file
from esque_syntax.chunks import Chunk, split
from esque_syntax.indentation import indents
from esque_syntax.lexer import tokenize
from esque_syntax.parser import Parser
from esque_syntax.source import LINE_END, Span
from esque_syntax.spacing import spaces
from esque_syntax.tokens import CLOSER_OF, CLOSERS

INDENT = "    "


class _Piece(NamedTuple):
    """A token or a comment."""

    span: Span
    kind: str
    spaced: bool = True
    indent: int | None = None  # known for a token that starts a line


def format_source(text: str) -> str:
    """The text, formatted. A file with syntax errors comes back as it is."""
    pieces: list[_Piece] = []
    meaning = []
    done = 0
    for chunk in split(text):
        parser = Parser(chunk.text)
        decl, diagnostics = parser.parse()
        if diagnostics or decl is None:
            return text
        meaning.append((chunk.doc, ast.structure(decl)))
        pieces += _comments(text[done : chunk.offset], done)
        pieces += _declaration(chunk, parser, decl)
        done = chunk.offset + len(chunk.text)
    formatted = _write(text, pieces + _comments(text[done:], done))
    if formatted == text:
        return text
    # Spacing can carry meaning (`-x` starts a line, `@name` is an attribute), so make sure.
    declarations, problems = parse_file(formatted)
    is_same = meaning == [(chunk.doc, ast.structure(decl)) for chunk, decl in declarations]
    return formatted if is_same and not problems else text


def _comments(text: str, offset: int) -> list[_Piece]:
    return [_Piece(span.shifted(offset), "comment") for span in tokenize(text).comments]


def _declaration(chunk: Chunk, parser: Parser, decl: ast.Decl) -> list[_Piece]:
    spaced, indent = spaces(parser.fed, decl), indents(parser.fed, decl)
    tokens = [
        _Piece(t.span.shifted(chunk.offset), t.kind, spaced[t.start], indent.get(t.start))
        for t in parser.fed
        if t.text
    ]
    tokens[0] = tokens[0]._replace(kind="declaration")
    return sorted(tokens + _comments(chunk.text, chunk.offset))


def _write(text: str, pieces: list[_Piece]) -> str:
    first_ending = LINE_END.search(text)
    newline = first_ending[0] if first_ending else "\n"
    out = ["\ufeff"] if text.startswith("\ufeff") else []
    line_has_code = False
    for before, piece, indent in zip([None, *pieces], pieces, _line_indents(pieces)):
        if before:
            gap = text[before.span.end : piece.span.start]
            breaks = min(2, len(LINE_END.findall(gap)))
            if before.kind in CLOSER_OF or piece.kind in CLOSERS:
                breaks = min(1, breaks)
            if breaks or (piece.kind == "declaration" and line_has_code):
                out.append(newline * max(1, breaks) + INDENT * indent)
                line_has_code = False
            elif text[piece.span.start] == "#":
                out.append(" " * max(1, len(gap)))  # authors line these up
            elif piece.spaced or before.kind == "comment":
                out.append(" ")
        line_has_code = line_has_code or piece.kind != "comment"
        out.append(piece.span.of(text).rstrip(" \t"))
    return "".join(out) + (newline if pieces else "")


def _line_indents(pieces: list[_Piece]) -> list[int]:
    """Each piece's indent if it starts a line. A comment is indented as the code below it."""
    found, below = [], 0
    for piece in reversed(pieces):
        if piece.indent is not None:
            below = piece.indent + (piece.kind in CLOSERS)
        found.append(below if piece.indent is None else piece.indent)
    return found[::-1]

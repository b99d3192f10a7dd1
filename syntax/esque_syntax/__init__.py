"""esque's syntax: text to tree.

`split` cuts a file into declarations, and `parse_declaration` turns one into a tree:

    lexer -> context, foreign_words -> parser -> state -> automaton (tables) -> build -> ast
                                         `-> recovery (mistakes, messages)
"""

from __future__ import annotations

from typing import NamedTuple

from esque_syntax import ast
from esque_syntax.chunks import Chunk, split
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.parser import Parsed, parse_declaration

__all__ = ["Chunk", "Parsed", "ParsedFile", "parse_declaration", "parse_file", "split"]


class ParsedFile(NamedTuple):
    declarations: list[tuple[Chunk, ast.Decl]]
    diagnostics: list[Diagnostic]  # in file offsets


def parse_file(text: str, name: str = "") -> ParsedFile:
    """Parse a whole file at once, with no caching."""
    parsed = ParsedFile([], [])
    for chunk in split(text):
        decl, diagnostics = parse_declaration(chunk.text)
        if decl:
            parsed.declarations.append((chunk, decl))
        for found in diagnostics:
            moved = found.placed(lambda _, span: (name, span.shifted(chunk.offset)))  # noqa: B023
            parsed.diagnostics.append(moved)
    return parsed

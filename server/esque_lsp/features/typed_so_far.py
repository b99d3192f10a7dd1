"""The tokens before a cursor. Half-typed code has no tree to speak of, but it has these."""

from __future__ import annotations

from typing import NamedTuple

from esque.semantics import Semantics
from esque_syntax.lexer import tokenize
from esque_syntax.tokens import CLOSER_OF, CLOSERS, ENDS_OPERAND, Token


class Bracket(NamedTuple):
    """One that is still open."""

    position: int  # among the tokens
    commas: list[int]  # the positions of its own


class Typed(NamedTuple):
    start: int  # in the file, which the tokens' offsets count from
    tokens: list[Token]
    brackets: list[Bracket]  # outermost first

    def path_before(self, position: int) -> tuple[int, str]:
        """Where the dotted name that ends just before a token starts, and its text."""
        first = position
        while first and self.tokens[first - 1].kind == ("." if (position - first) % 2 else "NAME"):
            first -= 1
        return first, "".join(token.text for token in self.tokens[first:position])


def typed_so_far(db: Semantics, path: str, offset: int) -> Typed | None:
    """From the start of the declaration. None inside a comment or a string."""
    declaration = db.declaration_at(path, offset)
    start = declaration.span.start if declaration else 0
    # A comment or a string that is still open swallows the extra character.
    tokens = tokenize(f"{db.text(path)[start:offset]} ;").tokens
    if not tokens or tokens.pop().kind != ";":
        return None
    return Typed(start, tokens, _open_brackets(tokens))


def _open_brackets(tokens: list[Token]) -> list[Bracket]:
    found: list[Bracket] = []
    lambda_depth = None  # set between the bars of a lambda, whose commas are its own
    for position, token in enumerate(tokens):
        if token.kind in CLOSER_OF:
            found.append(Bracket(position, []))
        elif token.kind in CLOSERS:
            del found[-1:]
        elif token.kind == "|":
            opens = lambda_depth is None and tokens[position - 1].kind not in ENDS_OPERAND
            lambda_depth = len(found) if opens else None
        elif token.kind == "," and found and lambda_depth != len(found):
            found[-1].commas.append(position)
    return found

"""Settles what each token is from its neighbours: bracket pairs and contextual keywords."""

from __future__ import annotations

from esque_syntax.tokens import CLOSER_OF, CLOSERS, DECLARATION_WORDS, STARTS_OPERAND, Token

# How many unclosed brackets one closer may give up on; any further out is not its partner.
_REACH = 8


class Tokens(list[Token]):
    """A declaration's tokens, which end with `$END`."""

    def at(self, index: int) -> Token:
        """The token at an index, or `$END` for one out of range."""
        return self[index if 0 <= index < len(self) else -1]

    def after_group(self, index: int) -> int:
        """The index after this token, or after its closer if it opens a bracket."""
        return max(index, self.at(index).partner or 0) + 1

    def touches_next(self, index: int) -> bool:
        return self[index].end == self.at(index + 1).start

    def next_on_line(self, index: int) -> str:
        """The kind of the next token, if it is on the same line."""
        following = self.at(index + 1)
        return "" if following.starts_line else following.kind


def pair_brackets(tokens: Tokens, limit: int) -> Token | None:
    """Set each bracket's partner. Returns the first that nests deeper than `limit`, if any."""
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token.kind in CLOSER_OF:
            opened.append(index)
            if len(opened) > limit:
                return token
        elif token.kind in CLOSERS:
            for back, candidate in enumerate(reversed(opened[-_REACH:]), 1):
                if CLOSER_OF[tokens[candidate].kind] == token.kind:
                    token.partner, tokens[candidate].partner = candidate, index
                    del opened[-back:]
                    break
                if tokens[candidate].kind == "{":
                    break
    return None


def classify(tokens: Tokens) -> None:
    """Give declaration words, `for`, `let ... in` and reduction options their own kinds."""
    _mark_declaration_word(tokens)
    awaiting_in: list[list[Token]] = [[]]  # the `let`s and `for`s at each bracket level
    for index, token in enumerate(tokens):
        if token.text == "for" and _starts_loop(tokens, index):
            token.kind = "for"
        elif token.kind == "[" and _starts_options(tokens, index):
            token.kind = "OPTIONS"
        if token.partner is not None:
            if token.partner > index:
                awaiting_in.append([])
            else:
                awaiting_in.pop()
        elif token.kind in ("let", "for"):
            awaiting_in[-1].append(token)
        elif token.kind == "in" and awaiting_in[-1] and tokens.at(index + 1).kind != "=":
            owner = awaiting_in[-1].pop()
            owner.kind = "LET_IN" if owner.kind == "let" else "for"


def _mark_declaration_word(tokens: Tokens) -> None:
    for index, token in enumerate(tokens):
        if token.kind == "fn" or (index and tokens[0].kind != "@"):
            return
        is_named = tokens.at(index + 1).kind == "NAME" and tokens.at(index - 1).kind != "@"
        if token.text in DECLARATION_WORDS and (index == 0 or is_named):
            token.kind = token.text
            return


def _starts_loop(tokens: Tokens, index: int) -> bool:
    if tokens.at(index - 1).kind in (".", "fn", "kernel", "let", "mut", "@"):
        return False
    following = tokens.at(index + 1)
    if following.kind == "(":
        after = tokens.at(tokens.after_group(index + 1)).kind
        return after == "in" and tokens.at(index - 1).kind != "="
    if following.kind != "NAME":
        return False
    after = tokens.at(index + 2).kind
    return after == "in" if following.starts_line else after != "=>"


def _starts_options(tokens: Tokens, index: int) -> bool:
    """Tells `+/[axis=0] m` and `+/[keep] m` from `+/[a, b]`."""
    if tokens.at(index - 1).kind not in ("REDUCE", "/"):
        return False
    first, second = tokens.at(index + 1), tokens.at(index + 2)
    if first.kind == "NAME" and second.kind == "=":
        return True
    if first.text not in ("keep", "keepdims"):
        return False
    if second.kind == "," and tokens.at(index + 4).kind == "=":
        return True
    if second.kind != "]" and (second.kind, tokens.at(index + 3).kind) != (",", "]"):
        return False
    after = tokens.after_group(index)
    operand = tokens.at(after).kind
    return tokens.touches_next(after) if operand == "-" else operand in STARTS_OPERAND - {"||"}

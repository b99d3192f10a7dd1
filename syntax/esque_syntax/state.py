"""How far the parse of one declaration has come. The parser and its error recovery share it."""

from __future__ import annotations

from esque_syntax.automaton import Automaton
from esque_syntax.context import Tokens
from esque_syntax.problems import Problems
from esque_syntax.tokens import CLOSER_OF, CLOSERS, Token


class ParseState:
    def __init__(self, text: str) -> None:
        self.text = text
        self.problems = Problems(text)
        self.automaton = Automaton()
        self.accepts = self.automaton.accepts
        self.tokens = Tokens()
        self.index = 0  # of the next token
        self.fed: list[Token] = []  # what the automaton has taken, implied separators included
        self.brackets: list[Token] = []  # those that are open

    def feed(self, token: Token) -> None:
        self.automaton.feed(token)
        self.fed.append(token)
        if token.kind in CLOSER_OF:
            self.brackets.append(token)
        elif token.kind in CLOSERS:
            self.brackets.pop()

    def invent(self, kind: str) -> None:
        """Feed a token that is not in the text."""
        end = self.fed[-1].end if self.fed else 0
        self.feed(Token(kind, "", end, end))

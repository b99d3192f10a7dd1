"""lark's LALR parser for grammar.lark, fed one token at a time, with a cheap look ahead."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import lark
from lark.parsers.lalr_analysis import Shift

from esque_syntax.build import BUILDERS
from esque_syntax.tokens import Token

_HERE = os.path.dirname(__file__)


def _cache_file() -> str | bool:
    """Where to keep the tables: beside Python's own bytecode, or else in the user's cache.

    lark checks the file against the grammar, and rebuilds it if it is stale or damaged.
    """
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    fallback = os.environ.get("ESQUE_CACHE_DIR") or os.path.join(user, "esque")
    name = f"grammar.{sys.implementation.cache_tag}.lark-{lark.__version__}.tables"
    for folder in (os.path.join(_HERE, "__pycache__"), fallback):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            if os.access(folder, os.W_OK):
                return os.path.join(folder, name)
    return False


@cache
def _load() -> tuple[lark.Lark, dict[str, str]]:
    """The parser, and lark's names for the tokens that the grammar spells out."""
    with open(os.path.join(_HERE, "grammar.lark"), encoding="utf-8") as file:
        grammar = file.read()
    parser = lark.Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        keep_all_tokens=True,
        transformer=SimpleNamespace(**BUILDERS),
        cache=_cache_file(),
    )
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


class Automaton:
    def __init__(self) -> None:
        parser, self._names = _load()
        self._parser = parser.parse_interactive("")
        state = self._parser.parser_state
        self._table: dict[int, dict[str, tuple[Any, Any]]] = state.parse_conf.states
        self._final: int = state.parse_conf.end_state
        self.states: list[int] = state.state_stack

    def feed(self, token: Token) -> Any:
        """Take a token that `accepts` allows. The last one, `$END`, gives the tree."""
        token.type = self._names.get(token.kind, token.kind)
        return self._parser.feed_token(token)  # type: ignore[arg-type]

    def accepts(self, kind: str, states: list[int] | None = None) -> bool:
        states = states or self.states
        entry = self._table[states[-1]].get(self._names.get(kind, kind))
        return entry is not None and (entry[0] is Shift or self._step(kind, states) is not None)

    def simulate(self, kind: str, states: list[int]) -> None:
        """Advance a copy of `states` past a token, building nothing."""
        step = self._step(kind, states)
        assert step is not None
        kept, pushed = step
        states[kept:] = pushed

    def _step(self, kind: str, states: list[int]) -> tuple[int, list[int]] | None:
        """How many states a token would leave in place and which it would push, or None.

        lark's own `accepts` copies the whole parser for each terminal, which is far too slow to ask
        at every token.
        """
        name, table = self._names.get(kind, kind), self._table
        kept, top = len(states), states[-1]
        above = 0  # 1 once a reduction has left `top` above the states that are kept
        while entry := table[top].get(name):
            action, target = entry
            if action is Shift:
                return kept, [top, target] if above else [target]
            kept -= len(target.expansion) - above  # no rule but `start` is empty
            top, above = table[states[kept - 1]][target.origin.name][1], 1
            if top == self._final:
                return kept, [top]
        return None

"""The LALR parser for grammar.lark, fed one token at a time, with a cheap look ahead."""

from __future__ import annotations

from functools import cache
from typing import Any

from esque_syntax import tables
from esque_syntax.build import BUILDERS
from esque_syntax.tokens import Token

_load = cache(tables.load)


class Automaton:
    def __init__(self) -> None:
        self._actions, self._jumps, self._rules, start, self._final = _load()
        self.states = [start]
        self._values: list[Any] = []  # one for each state but the first

    def feed(self, token: Token) -> Any:
        """Take a token that `accepts` allows. The last one, `$END`, gives the tree."""
        states, kind = self.states, token.kind
        while (action := self._actions[states[-1]][kind]) < 0:
            made, count, builder, places, may_vanish = self._rules[~action]
            first = len(self._values) - count
            if not may_vanish or places != (0,):  # or it only renames what is on top, as most do
                self._values[first:] = (_build(self._values[first:], builder, places, may_vanish),)
            states[first + 1 :] = (self._jumps[states[first]][made],)
            if states[-1] == self._final:
                return self._values[-1]
        states.append(action)
        self._values.append(token)
        return None

    def accepts(self, kind: str, states: list[int] | None = None) -> bool:
        states = states or self.states
        action = self._actions[states[-1]].get(kind)
        return action is not None and (action >= 0 or self._step(kind, states) is not None)

    def simulate(self, kind: str, states: list[int]) -> None:
        """Advance a copy of `states` past a token, building nothing."""
        step = self._step(kind, states)
        assert step is not None
        kept, pushed = step
        states[kept:] = pushed

    def _step(self, kind: str, states: list[int]) -> tuple[int, list[int]] | None:
        """How many states a token would leave in place and which it would push, or None."""
        kept, top = len(states), states[-1]
        above = 0  # 1 once a reduction has left `top` above the states that are kept
        while (action := self._actions[top].get(kind)) is not None:
            if action >= 0:
                return kept, [top, action] if above else [action]
            rule = self._rules[~action]
            kept -= rule[1] - above  # no rule but `start` is empty
            top, above = self._jumps[states[kept - 1]][rule[0]], 1
            if top == self._final:
                return kept, [top]
        return None


def _build(
    taken: list[Any], builder: str | None, places: tuple[int | None, ...], may_vanish: bool
) -> Any:
    children: list[Any] = []
    for k in places:
        if k is None or k >= 0:
            children.append(None if k is None else taken[k])
        elif children:
            children += taken[~k]
        else:
            children = taken[~k]  # not copied, so that a long list takes linear time
    if builder is None:
        return children
    return children[0] if may_vanish and len(children) == 1 else BUILDERS[builder](children)

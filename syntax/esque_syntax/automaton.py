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
        while (action := self._actions[self.states[-1]][token.kind]) < 0:
            self._reduce(self._rules[~action])
            if self.states[-1] == self._final:
                return self._values[-1]
        self.states.append(action)
        self._values.append(token)
        return None

    def _reduce(self, rule: tables.Rule) -> None:
        made, count, builder, places, may_vanish = rule
        if may_vanish and places == (0,):  # most rules only rename what is on top
            self.states[-1] = self._jumps[self.states[-2]][made]
            return
        first = len(self._values) - count
        taken = self._values[first:]
        children: list[Any] = []
        for k in places:
            if k is None or k >= 0:
                children.append(None if k is None else taken[k])
            elif children:
                children += taken[~k]
            else:
                children = taken[~k]  # not copied, so that a long list takes linear time
        if builder is None:
            value = children
        else:
            value = (
                children[0] if may_vanish and len(children) == 1 else BUILDERS[builder](children)
            )
        self._values[first:] = (value,)
        self.states[first + 1 :] = (self._jumps[self.states[first]][made],)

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

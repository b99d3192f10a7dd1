"""The LALR tables that lark makes from grammar.lark, as plain data that loads quickly."""

from __future__ import annotations

import marshal
import os
import sys
import zlib
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

_HERE = os.path.dirname(__file__)

# What a rule makes, how many symbols it takes, its builder, and the builder's children. A child is
# a symbol's position, `~position` if that is a list to splice in, or None for an absent option.
# With no builder the children are such a list. If the flag is set, an only child stands for itself.
Rule: TypeAlias = tuple[str, int, str | None, tuple[int | None, ...], bool]


class Tables(NamedTuple):
    actions: list[dict[str, int]]  # by state and kind of token: the next state, or `~rule`
    jumps: list[dict[str, int]]  # by state and what a rule has made
    rules: list[Rule]
    start: int
    final: int


def load() -> Tables:
    """From the cache, unless that is missing, stale or damaged."""
    grammar, path = _read(os.path.join(_HERE, "grammar.lark")), _cache_file()
    seed = zlib.crc32(grammar + _read(__file__))

    def checksum(data: bytes) -> bytes:
        return zlib.crc32(data, seed).to_bytes(4, "little")

    with suppress(OSError):
        stored = _read(path)
        if stored[:4] == checksum(stored[4:]):
            return Tables(*marshal.loads(stored[4:]))
    tables = _build(grammar.decode())
    data = marshal.dumps(tuple(tables))
    with suppress(OSError), open(path, "wb") as file:
        file.write(checksum(data) + data)
    return tables


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _cache_file() -> str:
    """Beside Python's own bytecode, or else in the user's cache. Empty if there is no place."""
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    fallback = os.environ.get("ESQUE_CACHE_DIR") or os.path.join(user, "esque")
    for folder in (os.path.join(_HERE, "__pycache__"), fallback):
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            if os.access(folder, os.W_OK):
                return os.path.join(folder, f"grammar.{sys.implementation.cache_tag}.tables")
    return ""


def _build(grammar: str) -> Tables:
    import lark
    from lark.parsers.lalr_analysis import Shift

    parser = lark.Lark(grammar, parser="lalr", lexer="basic", keep_all_tokens=True)
    kinds = {terminal.name: terminal.pattern.value for terminal in parser.terminals}
    numbers = {rule: k for k, rule in enumerate(parser.rules)}
    made = {rule.origin.name for rule in parser.rules}
    found: Any = parser.parse_interactive("").parser_state.parse_conf
    tables = Tables([], [], [*map(_rule, parser.rules)], found.start_state, found.end_state)
    for state in range(len(found.states)):
        actions, jumps = {}, {}
        for name, (action, target) in found.states[state].items():
            if name in made:
                jumps[_plain(name)] = target
            else:
                kind = _plain(kinds.get(name, name))
                actions[kind] = target if action is Shift else ~numbers[target]
        tables.actions.append(actions)
        tables.jumps.append(jumps)
    return tables


def _rule(rule: Any) -> Rule:
    symbols, options = enumerate(rule.expansion), rule.options
    present = (~k if not s.is_term and s.name.startswith("_") else k for k, s in symbols)
    absences = options.empty_indices or [False] * len(rule.expansion)
    children = tuple(None if is_absent else next(present) for is_absent in absences)
    name = _plain(rule.origin.name)
    builder = None if name.startswith("_") else _plain(rule.alias or name)
    return name, len(rule.expansion), builder, children, options.expand1 and not rule.alias


def _plain(name: str) -> str:
    """Some of lark's names are its tokens."""
    return sys.intern(str(name))

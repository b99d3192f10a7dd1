"""A small memoising engine: each query remembers its answer and the queries that it asked.

    @query
    def lowered(db: Database, ref: Ref) -> Function: ...

A query is a pure function of hashable arguments and of other queries. One that reads anything else
is an input, and whoever changes what it reads calls `Engine.invalidate`. That only marks the
queries above it as suspect. A suspect is run again when it is next asked for, and only if an answer
that it used is no longer `==` to what it was, so a change stops spreading once it stops mattering.

An engine is used by one thread at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])
Key = tuple[Callable[..., Any], tuple[Hashable, ...]]

# Answers that nothing has wanted for this many changes are forgotten.
_MAX_AGE = 100


class Cancelled(BaseException):
    """Raised between queries once `Engine.should_cancel` says so. The engine stays consistent."""


class _Memo:
    __slots__ = ("changed", "checked", "is_root", "key", "state", "users", "uses", "value")

    def __init__(self, key: Key) -> None:
        self.key = key
        self.value: Any = None
        self.state = _STALE
        self.changed = -1  # the revision in which the value last changed
        self.checked = -1  # the last revision in which it was known to be right
        self.is_root = False  # whether this very value has been asked for from outside any query
        self.uses: dict[_Memo, None] = {}
        self.users: set[_Memo] = set()


_FRESH, _SUSPECT, _STALE, _RUNNING = range(4)
_FIREWALLS: set[Callable[..., Any]] = set()


def query(function: F) -> F:
    """Memoise `function(engine, *arguments)`. Arguments are positional and hashable."""

    @functools.wraps(function)
    def ask(engine: Engine, *arguments: Hashable) -> Any:
        return engine.fetch((function, arguments))

    return cast(F, ask)


def firewall(function: F) -> F:
    """A query that much depends on, but whose answer seldom changes.

    Suspicion stops at it. It is checked before the next question from outside, and only a new
    answer makes its users suspect. It must not itself depend on a firewall.
    """
    _FIREWALLS.add(function)
    return query(function)


class Engine:
    def __init__(self) -> None:
        self.revision = 0
        self.should_cancel: Callable[[], bool] | None = None
        self._memos: dict[Key, _Memo] = {}
        self._asked: dict[_Memo, None] | None = None  # by the query that is running
        self._log: list[tuple[Any, ...]] | None = None
        self._next_collection = _MAX_AGE
        self._unsettled: list[_Memo] = []  # suspect firewalls, whose users have not been told

    def __len__(self) -> int:
        """How many answers are remembered."""
        return len(self._memos)

    def fetch(self, key: Key) -> Any:
        memo = self._memos.get(key)
        if memo is None:
            memo = self._memos[key] = _Memo(key)
        if self._asked is None:
            self._settle()
        else:
            self._asked[memo] = None
        if memo.state != _FRESH:
            self._refresh(memo)
        memo.is_root |= self._asked is None
        return memo.value

    def invalidate(self, ask: Callable[..., Any], *arguments: Hashable) -> None:
        """Say that what the input `ask(engine, *arguments)` reads has changed."""
        memo = self._memos.get((ask.__wrapped__, arguments))  # type: ignore[attr-defined]
        if memo is None:
            return
        self._suspect([memo], self.revision)
        memo.state = _STALE

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Groups calls of `invalidate` into one revision."""
        try:
            yield
        finally:
            self.revision += 1
            if self.revision >= self._next_collection:
                self._collect_garbage()

    def stop_if_cancelled(self) -> None:
        if self.should_cancel is not None and self.should_cancel():
            raise Cancelled

    @contextmanager
    def untracked(self) -> Iterator[None]:
        """The running query does not depend on what it asks here: it has named its own inputs."""
        outer, self._asked = self._asked, {}
        try:
            yield
        finally:
            self._asked = outer

    @contextmanager
    def recording(self) -> Iterator[list[tuple[Any, ...]]]:
        """Lists the queries that really run, each as `(name, *arguments)`."""
        self._log = []
        try:
            yield self._log
        finally:
            self._log = None

    def _suspect(self, pending: list[_Memo], last_right: int) -> None:
        while pending:
            memo = pending.pop()
            if memo.state == _FRESH:
                memo.state, memo.checked = _SUSPECT, last_right
                if memo.key[0] in _FIREWALLS:
                    self._unsettled.append(memo)
                else:
                    pending += memo.users

    def _settle(self) -> None:
        while self._unsettled:
            memo = self._unsettled.pop()
            try:
                if memo.users:
                    self._refresh(memo)
            finally:
                if memo.state != _FRESH or memo.changed > memo.checked:
                    self._suspect(list(memo.users), memo.checked)

    def _refresh(self, memo: _Memo) -> None:
        if memo.state == _RUNNING:
            raise RuntimeError(f"the query {memo.key[0].__name__}{memo.key[1]} needs itself")
        if memo.state == _SUSPECT:
            for used in memo.uses:
                if used.state != _FRESH:
                    self._refresh(used)
                if used.changed > memo.checked:
                    break
            else:
                memo.state = _FRESH
                return
        self._run(memo)

    def _run(self, memo: _Memo) -> None:
        self.stop_if_cancelled()
        function, arguments = memo.key
        if self._log is not None:
            self._log.append((function.__name__, *arguments))
        asked: dict[_Memo, None] = {}
        outer, self._asked, memo.state = self._asked, asked, _RUNNING
        try:
            value = function(self, *arguments)
        finally:
            self._asked, memo.state = outer, _STALE
        if memo.changed < 0 or (value is not memo.value and value != memo.value):
            memo.value, memo.changed, memo.is_root = value, self.revision, False
        for used in memo.uses.keys() - asked.keys():
            used.users.discard(memo)
        for used in asked.keys() - memo.uses.keys():
            used.users.add(memo)
        memo.uses, memo.state = asked, _FRESH

    def _collect_garbage(self) -> None:
        """Forget what no query uses, unless it is an answer to the outside that may be wanted."""
        self._next_collection = self.revision + _MAX_AGE
        long_ago = self.revision - _MAX_AGE
        pending = [memo for memo in self._memos.values() if not memo.users]
        while pending:
            memo = pending.pop()
            if memo.is_root and (memo.state == _FRESH or memo.checked > long_ago):
                continue
            del self._memos[memo.key]
            for used in memo.uses:
                used.users.discard(memo)
                if not used.users:
                    pending.append(used)

"""The one thread that uses the database, and the order in which it takes its work."""

from __future__ import annotations

import asyncio
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, TypeVar

from esque.base.query import Cancelled, Engine
from esque.base.stack import start_big_thread

R = TypeVar("R")

# Interrupted work loses a little each time, so a stream of requests must not starve it.
_TURN_SECONDS = 0.02

log = logging.getLogger(__name__)


class Priority(IntEnum):
    """Work gives way, between queries, to any that is more urgent, and is resumed afterwards."""

    REQUEST = 0  # and changes, so that each request sees the text that it was made for
    DIAGNOSTICS = 1
    IDLE = 2


_Job = tuple[Callable[[], Any], asyncio.Future[Any] | None]  # a change has no future


class Worker:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._queues = [deque[_Job]() for _ in Priority]
        self._ready = threading.Condition()
        self._changes = 0  # how many are waiting
        start_big_thread(self._run, "analysis")

    def tell(self, change: Callable[[], object]) -> None:
        with self._ready:
            self._changes += 1
            self._queues[Priority.REQUEST].append((change, None))
            self._ready.notify()

    def ask(
        self, work: Callable[[], R], priority: Priority = Priority.REQUEST
    ) -> asyncio.Future[R]:
        """`work` may be started several times. Cancelling the future stops it."""
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        with self._ready:
            self._queues[priority].append((work, future))
            self._ready.notify()
        return future

    def _run(self) -> None:
        while True:
            with self._ready:
                self._ready.wait_for(lambda: any(self._queues))
                priority = next(p for p in Priority if self._queues[p])
                work, future = self._queues[priority].popleft()
                self._changes -= future is None
            if future is None:
                self._change(work)
            elif not future.cancelled():
                self._answer(work, future, priority)

    def _change(self, change: Callable[[], object]) -> None:
        self._engine.should_cancel = None
        try:
            change()
        except Exception:
            log.exception("A change could not be applied")

    def _answer(self, work: Callable[[], R], future: asyncio.Future[R], priority: Priority) -> None:
        ahead, turn_ends = self._queues[:priority], time.monotonic() + _TURN_SECONDS

        def should_stop() -> bool:
            gives_way = any(ahead) and (self._changes or time.monotonic() > turn_ends)
            return bool(gives_way) or future.cancelled()

        self._engine.should_cancel = should_stop
        try:
            _settle(future, future.set_result, work())
        except Cancelled:
            with self._ready:
                self._queues[priority].appendleft((work, future))
        except Exception as error:
            _settle(future, future.set_exception, error)


def _settle(future: asyncio.Future[Any], setter: Callable[[R], None], value: R) -> None:
    with suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(lambda: None if future.done() else setter(value))

"""Room to recurse. Every stage recurses over trees and call chains that may be thousands deep."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# Address space only, since pages are touched as they are needed. A sandbox may cap even that.
_STACK_BYTES = (256 << 20, 64 << 20, 16 << 20)
_FRAMES = 1_000_000

_here = threading.local()
_lock = threading.Lock()
_usual_limits: list[int] = []  # one for each big thread that is running


def with_big_stack(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call `function` where it can recurse deeply, and return or raise what it does."""
    if getattr(_here, "is_big", False):
        return function(*args, **kwargs)
    results: list[R] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(function(*args, **kwargs))
        except BaseException as error:
            errors.append(error)

    start_big_thread(run).join()
    if errors:
        raise errors.pop()
    return results[0]


def start_big_thread(work: Callable[[], Any], name: str = "esque") -> threading.Thread:
    """Start a daemon thread in which `with_big_stack` costs nothing."""

    def run() -> None:
        _here.is_big = True
        # The limit holds for every thread, so the host program gets its own back afterwards.
        with _lock:
            _usual_limits.append(sys.getrecursionlimit())
            sys.setrecursionlimit(max(_usual_limits[0], _FRAMES))
        try:
            work()
        finally:
            with _lock:
                sys.setrecursionlimit(_usual_limits.pop())

    def start(stack_bytes: int) -> threading.Thread:
        with _lock:
            usual = threading.stack_size(stack_bytes)
            try:
                thread = threading.Thread(target=run, name=name, daemon=True)
                thread.start()
            finally:
                threading.stack_size(usual)
        return thread

    for stack_bytes in _STACK_BYTES[:-1]:
        with suppress(RuntimeError):
            return start(stack_bytes)
    return start(_STACK_BYTES[-1])

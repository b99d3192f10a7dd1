"""Room to recurse. Every stage recurses over trees and call chains that may be thousands deep."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from esque.base.forking import delaying_forks, hold_across_forks

P = ParamSpec("P")
R = TypeVar("R")

# Address space only, since pages are touched as they are needed. A sandbox may cap even that.
_STACK_BYTES = (256 << 20, 64 << 20, 16 << 20)
_FRAMES = 1_000_000
_STATE_INTS = 32  # how far into a `PyThreadState` its recursion counter can be

_here = threading.local()
_lock = threading.RLock()  # the stack size of new threads is one setting for the whole process
hold_across_forks(_lock)


def with_big_stack(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call `function` where it can recurse deeply, and return or raise what it does."""
    if getattr(_here, "is_big", False):
        return function(*args, **kwargs)
    results: list[R] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            with delaying_forks(is_begun=True):  # it runs on if the caller is interrupted
                results.append(function(*args, **kwargs))
        except BaseException as error:
            errors.append(error)

    with delaying_forks():
        start_big_thread(run).join()
    if errors:
        raise errors.pop()
    return results[0]


def start_big_thread(work: Callable[[], Any], name: str = "esque") -> threading.Thread:
    """Start a daemon thread in which `with_big_stack` costs nothing."""

    def run() -> None:
        _here.is_big = True
        _allow_deep_recursion()
        work()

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


def _allow_deep_recursion() -> None:
    """For this thread alone. `sys.setrecursionlimit` would let the host's overflow their stacks.

    CPython counts down each thread's remaining calls in its `PyThreadState`, just before its limit.
    The place differs between versions, so it is recognised by how it changes during a call.
    """
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
    state = (ctypes.c_int * _STATE_INTS).from_address(address)
    here, deeper = state[:], (lambda: state[:])()
    for k in range(_STATE_INTS - 1):
        if 0 < here[k] == deeper[k] + 1 <= here[k + 1] == deeper[k + 1]:
            state[k] += _FRAMES
            return
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES))  # in a Python unlike any so far

"""A fork waits for the compiler, so that the child inherits no lock and no half-done work.

That includes Python's own locks on the modules that the compiler imports as it needs them.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_here = threading.local()
_turnstile = threading.RLock()  # a fork holds it, so that no new work begins
_running: set[threading.Lock] = set()  # each is held until its work is done


@contextmanager
def delaying_forks(is_begun: bool = False) -> Iterator[None]:
    """With `is_begun`, this is part of another thread's work, which a fork may be waiting for."""
    if getattr(_here, "is_working", False):
        yield
        return
    with (work := threading.Lock()):
        try:
            if is_begun:
                _running.add(work)
            else:
                with _turnstile:
                    _running.add(work)
            _here.is_working = True
            yield
        finally:
            _here.is_working = False
            _running.discard(work)


def hold_across_forks(*locks: threading.RLock) -> None:
    """For locks that are also taken outside `delaying_forks`. A fork takes them in this order."""

    def acquire() -> None:
        if not getattr(_here, "is_working", False):
            _turnstile.acquire()
            while running := _running.copy():
                with running.pop():
                    pass
        for lock in locks:
            lock.acquire()

    def release() -> None:
        for lock in (*locks, _turnstile):
            with suppress(RuntimeError):  # the wait was interrupted, or began before this call
                lock.release()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)


hold_across_forks()

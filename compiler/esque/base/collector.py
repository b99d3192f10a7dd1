"""Compiling makes many objects and few cycles, so looking for those would double its time."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS = 200_000  # made between two collections


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS:  # another compilation, or the host, has seen to it
        yield
        return
    gc.set_threshold(_OBJECTS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)

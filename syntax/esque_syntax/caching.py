"""A `cached_property` that takes no lock.

Python 3.11's takes one for the whole class. So a compilation holds up every other, and a process
that is forked during one never gets the lock.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

R = TypeVar("R")


class cached_property(Generic[R]):
    """Two threads may both compute the value. They get the same one."""

    def __init__(self, compute: Callable[[Any], R]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> R:
        if instance is None:
            return self  # type: ignore[return-value]
        value: R = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value

"""Updates that cost only the part they change, with no need to know which values are dead."""

from __future__ import annotations

from typing import Any

from esque.ir.data import Value


class Version:
    """One value of a tensor that is being updated.

    The newest version owns the array. An older one knows only the next version and the part that
    was overwritten, from which it rebuilds itself if it is ever read again.
    """

    __slots__ = ("_array", "_undo")

    def __init__(self, array: Value) -> None:
        self._array = array
        self._undo: tuple[Version, Any, Value] | None = None

    def peek(self) -> Value:
        """The array itself, which the next update may change."""
        if self._undo:
            patches, newest = [], self
            while newest._undo:
                newest, where, old = newest._undo
                patches.append((where, old))
            self._array, self._undo = newest._array.copy(), None
            for where, old in reversed(patches):
                self._array[where] = old
        return self._array


def writable(whole: Value, where: Any) -> Version:
    """A successor of `whole`, whose array the caller may change at `where`."""
    if not isinstance(whole, Version):
        return Version(whole.copy())
    successor = Version(whole.peek())
    whole._undo, whole._array = (successor, where, part_of(whole, where)), None
    return successor


def part_of(whole: Value, where: Any) -> Value:
    if not isinstance(whole, Version):
        return whole[where]
    part = whole.peek()[where]
    return part.copy() if getattr(part, "ndim", 0) else part


def peek(value: Value) -> Value:
    return value.peek() if isinstance(value, Version) else value


def settled(value: Value) -> Value:
    """A value that no update will change."""
    return value.peek().copy() if isinstance(value, Version) else value

"""New names that clash with none in use, for the source that the compiler and the editor write."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container


class Numbering:
    """Makes `x_2`, `x_3`, ... from `x`, and `t1`, `t2`, ... for values with no name."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def fresh(self, stem: str, *taken: Container[str]) -> str:
        while True:
            self._counts[stem] += 1
            count = self._counts[stem]
            name = f"{stem}_{count + 1}" if stem else f"t{count}"
            if not any(name in names for names in taken):
                return name

    def distinct(self, name: str, *taken: Container[str]) -> str:
        """`name` itself if it is free."""
        return self.fresh(name, *taken) if any(name in names for names in taken) else name

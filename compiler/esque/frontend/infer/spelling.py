"""Small pieces of the wording of messages."""

from __future__ import annotations

from collections.abc import Iterable
from heapq import nlargest
from operator import eq

_MOST_COMPARED = 20


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a misspelling of."""
    if len(name) > 60:
        return None
    most = max(1, (len(name) + 1) // 3)
    letters = set(name.lower())

    def letters_in_place(other: str) -> int:
        return sum(map(eq, name, other)) + sum(map(eq, reversed(name), reversed(other)))

    likely = [
        other
        for other in candidates
        if other != name
        and abs(len(other) - len(name)) <= most
        and len(letters ^ set(other.lower())) <= 2 * most
    ]
    if len(likely) > _MOST_COMPARED:
        likely = nlargest(_MOST_COMPARED, likely, key=letters_in_place)
    scored = ((distance(name.lower(), n.lower()), -len(letters & set(n)), n) for n in likely)
    best = min(scored, default=None)
    return best[2] if best and best[0] <= most and best[0] < len(name) else None


def likeliest_first(name: str, candidates: Iterable[str]) -> list[str]:
    """A misspelling's likely cause, then what `name` could abbreviate or extend, then the rest."""
    candidates, short = list(candidates), name[:60].lower()
    near = nearest(name, candidates)

    def rank(other: str) -> tuple[bool, bool, int]:
        long = other[:60].lower()
        shares_start = long.startswith(short) or short.startswith(long)
        return other != near, not shares_start, distance(short, long)

    return sorted(candidates, key=rank)


def distance(a: str, b: str) -> int:
    """How many letters must be added, dropped, changed or swapped."""
    older, last = list[int](), list(range(len(b) + 1))
    for i, x in enumerate(a):
        row = [i + 1]
        for j, y in enumerate(b):
            cost = min(row[j] + 1, last[j + 1] + 1, last[j] + (x != y))
            if i and j and x == b[j - 1] and y == a[i - 1]:
                cost = min(cost, older[j - 1] + 1)
            row.append(cost)
        older, last = last, row
    return last[-1]


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """Like "`a`, `b` and `c`"."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > 12:
        quoted[11:] = [f"{len(quoted) - 11} more"]
    if len(quoted) < 2:
        return "".join(quoted)
    return f"{', '.join(quoted[:-1])} {conjunction} {quoted[-1]}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count} {plural or noun + 's'}"

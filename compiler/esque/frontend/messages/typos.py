"""Which name was meant, by edit distance, unless another library has the one written."""

from __future__ import annotations

import re
from collections.abc import Iterable
from heapq import nlargest
from operator import eq

# From NumPy, SciPy, PyTorch and JAX, where the rule in `could_be_mistyped` does not cover them.
_FOREIGN = """
argrelmax argrelmin bitwise_and bitwise_xor can_cast cov dft emath exp1 expm glu iinfo info
interpolate is_neg isin isnat iterable jacobi jv jve log1mexp logcumsumexp loggamma max_unpool2d
median mvn nanargmin nbdtr nbdtrc nbdtri ncfdtr nctdtr nditer pdist resample rrelu scatter_apply
scatter_max scatter_min scatter_mul scatter_reduce scatter_sub sem short smm softmin sub tau
"""


def could_be_mistyped(name: str, ours: str) -> bool:
    """Whether `name` may be a slip of the finger for a name of the library.

    One that adds to it, like `erfc`, starts otherwise, like `selu`, or has other digits, like
    `conv3d`, is not.
    """
    if name in _FOREIGN.split():
        return False
    if {*name.lower()} == {*ours.lower()}:  # letters are swapped or doubled
        return True
    digits = [sorted(re.findall(r"\d", each)) for each in (name, ours)]
    is_alike = name[0].lower() == ours[0].lower() and digits[0] == digits[1]
    return is_alike and ours not in name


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

"""The variables that are marked as carrying a gradient.

Finding them takes lowering, which is too slow for each keystroke and impossible while there are
errors. So they are found when typing pauses, and remembered by name until they are found again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from esque.frontend.types import Ref, Symbol
from esque.semantics import Semantics
from esque.semantics.activity import active, derivatives_reaching

# A name, and how many variables of its declaration have had that name before.
Name: TypeAlias = tuple[str, int]
Underlines: TypeAlias = dict[Ref, set[Name]]


def find(db: Semantics, users: tuple[str, ...], last: Underlines) -> Underlines:
    """In the first of `users`. A declaration that errors hide keeps those that it had."""
    found: Underlines = {}
    for ref, derivatives in derivatives_reaching(db, users).items():
        if ref.module != users[0]:
            continue
        db.stop_if_cancelled()
        known = [active(db, derivative, ref) for derivative in derivatives]
        symbols = {symbol for each in known for symbol in each or ()}
        names = {name for name, symbol in _variables(db, ref) if symbol in symbols}
        if None in known:
            names |= last.get(ref, set())
        if names:
            found[ref] = names
    return found


def underlined(db: Semantics, underlines: Underlines, ref: Ref) -> set[Symbol]:
    names = underlines.get(ref)
    return {symbol for name, symbol in _variables(db, ref) if name in names} if names else set()


def _variables(db: Semantics, ref: Ref) -> Iterator[tuple[Name, Symbol]]:
    seen = Counter[str]()
    for binding in db.checked(ref).bindings:
        yield (binding.name, seen[binding.name]), binding.symbol
        seen[binding.name] += 1

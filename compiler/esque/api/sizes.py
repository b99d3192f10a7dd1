"""Finding a call's shape parameters from the shapes of its arguments."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from esque.frontend.types import Size, Symbol

_LARGEST = 1 << 62
_TRIED_IN_TURN = 256  # for sizes such as `N*N-9*N+20`, which do not only grow or shrink


@dataclass(eq=False, slots=True)
class Slot:
    """A tensor among the arguments, or an integer argument that is itself a size."""

    label: str
    dims: tuple[Size, ...]
    declared: str  # its type as it is written; empty for an integer

    def describe(self, shape: tuple[int, ...]) -> str:
        if not self.declared:
            return f"`{self.label}` is {shape[0]}"
        return f"`{self.label}` has shape {shape}"


# What a slot was given. An empty list says nothing of its later axes, so the shape may be short.
Fact: TypeAlias = tuple[Slot, tuple[int, ...]]


def solve(facts: Iterable[Fact], given: Mapping[Symbol, int]) -> dict[Symbol, int]:
    """Every size that the facts decide. Raises ValueError if they contradict each other."""
    values = dict(given)
    reasons = dict.fromkeys(given, "it is given")  # what each value was taken from
    pending = [(dim, n, (slot, shape)) for slot, shape in facts for dim, n in zip(slot.dims, shape)]
    # A plain `N` is the surest source, and gives the clearest message.
    pending.sort(key=lambda equation: equation[0].as_symbol is None)
    values.update((s, s.value) for d, *_ in pending for s in d.symbols() if s.value is not None)
    while True:
        waiting = []
        for dim, length, fact in pending:
            unknown = [symbol for symbol in dim.symbols() if symbol not in values]
            roots = _roots(dim, unknown[0], length, values) if len(unknown) == 1 else None
            if roots == [] or (not unknown and _evaluate(dim, values) != length):
                raise ValueError(_mismatch(fact, values, reasons))
            if roots is not None and len(roots) == 1:
                values[unknown[0]] = roots[0]
                reasons[unknown[0]] = fact[0].describe(fact[1])
            elif unknown:
                waiting.append((dim, length, fact))
        if len(waiting) == len(pending):
            return values
        pending = waiting


def _evaluate(dim: Size, values: Mapping[Symbol, int]) -> int:
    try:
        return dim.evaluate(values)
    except ZeroDivisionError:
        return -1


def _roots(dim: Size, symbol: Symbol, length: int, values: Mapping[Symbol, int]) -> list[int]:
    """Values of `symbol` that make `dim` equal `length`: none, the only one, or some of several."""
    if dim.as_symbol is not None:
        return [length]

    def at(candidate: int) -> int:
        return _evaluate(dim, {**values, symbol: candidate})

    sign = 1 if at(_LARGEST) >= at(_TRIED_IN_TURN) else -1
    far = bisect_left(range(_LARGEST), sign * length, _TRIED_IN_TURN, key=lambda n: sign * at(n))
    return [n for n in (*range(_TRIED_IN_TURN), far, far + 1) if at(n) == length]


def _mismatch(fact: Fact, values: dict[Symbol, int], reasons: dict[Symbol, str]) -> str:
    slot, shape = fact
    if not slot.declared:
        symbol = slot.dims[0].symbols()[0]
        return f"{slot.describe(shape)}, but must be {values[symbol]}, as {reasons[symbol]}"
    expected = [
        str(_evaluate(dim, values) if values.keys() >= set(dim.symbols()) else dim)
        for dim in slot.dims
    ]
    wanted = f"({', '.join(expected)}{',' * (len(expected) == 1)})"
    text = f"{slot.describe(shape)}, but its type {slot.declared} needs shape {wanted}"
    symbols = dict.fromkeys(s for dim in slot.dims for s in dim.symbols() if s in reasons)
    causes = [f"{s.name} = {values[s]}, as {reasons[s]}" for s in symbols]
    return f"{text}: {'; '.join(causes)}" if causes else text

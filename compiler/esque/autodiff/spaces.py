"""Zeros and sums of tangents and adjoints, which have their value's type and variant."""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.scalars import Scalar
from esque.ir import leafwise
from esque.ir.builder import Builder
from esque.ir.ops import Index, Pick, Update
from esque.ir.values import Atom, Enum, element_of, shape_of


class Spaces:
    def __init__(self) -> None:
        self._zeros_like = leafwise.zeros_like()
        self._add = leafwise.Leafwise("add", lambda b, args: b.apply("add", *args))

    def zeros(self, b: Builder, like: Atom) -> Atom:
        """Reads `like` only if it holds enums, so that the value is not kept just for its shape."""
        holds_enums = isinstance(element_of(like.type), Enum)
        return self._zeros_like(b, [like]) if holds_enums else b.blank(like.type)

    def add(self, b: Builder, first: Atom, second: Atom) -> Atom:
        return self._add(b, [first, second])

    def add_at(
        self, b: Builder, whole: Atom, part: Atom, picks: tuple[Pick, ...], where: Sequence[Atom]
    ) -> Atom:
        if isinstance(element_of(whole.type), Scalar):
            return b.one(Update(picks, add=True), whole, part, *where)
        if where and (gathered := shape_of(where[0].type)):

            def step(i: Atom, total: Atom) -> list[Atom]:
                return [self.add_at(b, total, b.at(part, i), picks, [b.at(where[0], i)])]

            return b.loop(gathered[0], [whole], step)[0]
        total = self.add(b, b.one(Index(picks), whole, *where), part)
        return b.one(Update(picks), whole, total, *where)

    def sum_axes(self, b: Builder, value: Atom, like: Atom, count: int, first: int = 0) -> Atom:
        """Sums away `count` axes from `first` on, which leaves the type of `like`."""
        if isinstance(element_of(value.type), Scalar) or not count:
            return b.sum_axes(value, count, first)

        def step(i: Atom, total: Atom) -> list[Atom]:
            part = b.one(Index((Pick.ALL,) * first + (Pick.AT,)), value, i)
            return [self.add(b, total, self.sum_axes(b, part, like, count - 1, first))]

        return b.loop(shape_of(value.type)[first], [self.zeros(b, like)], step)[0]

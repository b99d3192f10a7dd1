"""From the flat values that compiled code returns to Python values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeAlias

from esque.api.definitions import Definitions
from esque.check import types
from esque.check.types import Named, Tensor, Tuple, Type
from esque.dims import Dim

# Takes as many flat values as its type has.
Unpacker: TypeAlias = Callable[[Iterator[Any]], Any]


def unpacker(definitions: Definitions, type: Type) -> Unpacker:
    return _Unpackers(definitions).of(type)


class _Unpackers:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self.variant = cache(self._variant)

    def of(self, type: Type) -> Unpacker:
        if isinstance(type, Tuple):
            return self._product(type.items, tuple) if type.items else lambda flat: None
        if isinstance(type, Tensor) and isinstance(type.element, Named):
            return self._lists(type)
        if not isinstance(type, Named):
            return next
        definition = self.definitions[type.ref]
        if isinstance(definition, types.Struct):
            cls = self.definitions.struct_class(type.ref)
            return self._product(definition.fields_of(type), cls._of)
        # Sizes play no part here, and without them an enum that holds itself is one type.
        sizeless = types.rebuild(type, lambda leaf: leaf, lambda size: Dim.constant(0))

        def unpack(flat: Iterator[Any]) -> Any:
            value = next(flat)
            own_sizes, fields = self.variant(sizeless, value.tag)
            return fields(iter(value.contents[own_sizes:]))

        return unpack

    def _variant(self, type: Named, tag: int) -> tuple[int, Unpacker]:
        enum = self.definitions[type.ref]
        assert isinstance(enum, types.Enum)
        cls = self.definitions.enum_class(type.ref)._variants[tag]
        own = tuple(map(Dim.of, enum.variants[tag].sizes))
        return len(own), self._product(enum.fields_of(type, tag, own), cls._of)

    def _product(self, items: tuple[Type, ...], make: Callable[[Any], Any]) -> Unpacker:
        parts = [self.of(item) for item in items]
        return lambda flat: make(tuple([part(flat) for part in parts]))

    def _lists(self, type: Tensor) -> Unpacker:
        """A tensor of structs or enums, as nested lists."""
        count, item = len(self.definitions.leaves(type)), self.of(type.element)

        def nest(leaves: Any, rank: int) -> Any:
            return [nest(row, rank - 1) for row in zip(*leaves)] if rank else item(iter(leaves))

        return lambda flat: nest([next(flat) for _ in range(count)], len(type.dims))

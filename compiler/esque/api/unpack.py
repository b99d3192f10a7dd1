"""From the flat values that compiled code returns to Python values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias

from esque.api.definitions import Definitions
from esque.api.records import Variant
from esque.base.dims import Dim
from esque.frontend import types
from esque.frontend.types import Named, Tensor, Tuple, Type
from esque.ir.data import EnumValue


class _Nodes:
    """The variants of one result. Each is made once and filled later, so depth costs no stack."""

    __slots__ = ("made", "unfilled")

    def __init__(self) -> None:
        self.made: dict[EnumValue, Variant] = {}
        self.unfilled: list[tuple[Variant, _Unpacker, Sequence[Any]]] = []


# Takes as many flat values as its type has.
_Unpacker: TypeAlias = Callable[[Iterator[Any], _Nodes], Any]


def unpacker(definitions: Definitions, type: Type) -> Callable[[Sequence[Any]], Any]:
    root = _Unpackers(definitions).of(type)

    def unpack(flat: Sequence[Any]) -> Any:
        nodes = _Nodes()
        result = root(iter(flat), nodes)
        while nodes.unfilled:
            node, fields, contents = nodes.unfilled.pop()
            node._values = fields(iter(contents), nodes)
        return result

    return unpack


class _Unpackers:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self.enum = cache(self._enum)

    def of(self, type: Type) -> _Unpacker:
        if isinstance(type, Tuple):
            return self._product(type.items, tuple) if type.items else lambda flat, nodes: None
        if isinstance(type, Tensor) and isinstance(type.element, Named):
            return self._lists(type)
        if not isinstance(type, Named):
            return lambda flat, nodes: next(flat)
        definition = self.definitions[type.ref]
        if isinstance(definition, types.Struct):
            cls = self.definitions.struct_class(type.ref)
            return self._product(definition.fields_of(type), cls._of)
        # Sizes play no part here, and without them an enum that holds itself is one type.
        return self.enum(types.rebuild(type, lambda leaf: leaf, lambda size: Dim.constant(0)))

    def _enum(self, type: Named) -> _Unpacker:
        enum, classes = self.definitions[type.ref], self.definitions.enum_class(type.ref)._variants
        assert isinstance(enum, types.Enum)
        own = [tuple(map(Dim.of, variant.sizes)) for variant in enum.variants]
        fields = cache(lambda tag: self._product(enum.fields_of(type, tag, own[tag]), tuple))

        def unpack(flat: Iterator[Any], nodes: _Nodes) -> Variant:
            value = next(flat)
            if (node := nodes.made.get(value)) is None:
                node = nodes.made[value] = object.__new__(classes[value.tag])
                contents = value.contents[len(own[value.tag]) :]
                nodes.unfilled.append((node, fields(value.tag), contents))
            return node

        return unpack

    def _product(self, items: tuple[Type, ...], make: Callable[[Any], Any]) -> _Unpacker:
        parts = [self.of(item) for item in items]
        return lambda flat, nodes: make(tuple([part(flat, nodes) for part in parts]))

    def _lists(self, type: Tensor) -> _Unpacker:
        """A tensor of structs or enums, as nested lists."""
        count, item = len(self.definitions.leaves(type)), self.of(type.element)

        def nest(leaves: Sequence[Any], rank: int, nodes: _Nodes) -> Any:
            if not rank:
                return item(iter(leaves), nodes)
            return [nest(row, rank - 1, nodes) for row in zip(*leaves)]

        return lambda flat, nodes: nest([next(flat) for _ in range(count)], len(type.dims), nodes)

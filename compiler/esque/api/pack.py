"""From Python values to the flat values that compiled code takes.

A type is turned once into a packer, which appends a value's leaves to a list and notes their
shapes. Structs may be given as dicts and variants as `{"Name": fields}`, which is also their JSON.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from esque.api import records
from esque.api.arrays import Array, convert
from esque.api.definitions import Definitions
from esque.api.sizes import Fact, Slot, solve
from esque.base.dims import Dim
from esque.base.scalars import Scalar
from esque.frontend import types
from esque.frontend.types import Named, Size, Symbol, Tensor, Tuple, Type, show
from esque.ir.data import EnumValue, dtype_of


class Packing:
    """One call's work in progress, and what it has learnt of its arguments' shapes."""

    __slots__ = ("facts", "guessed", "nodes", "sizes", "unfilled")

    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self.facts: dict[Fact, None] = {}
        self.sizes = sizes
        self.guessed = False  # an empty list needed sizes: pack again once they are known
        # Variants are filled from a list, so depth costs no stack, and a shared one is packed once.
        self.unfilled: list[tuple[EnumValue, Packer, records.Variant]] = []
        self.nodes: dict[tuple[int, object], tuple[EnumValue, object]] = {}

    def fill(self, node: EnumValue, pack_fields: Packer, variant: records.Variant) -> None:
        contents: list[Any] = []
        pack_fields(variant._values, contents, self)
        node.contents = tuple(contents)

    def finish(self) -> None:
        while self.unfilled:
            self.fill(*self.unfilled.pop())

    def empty(self, element: Type, dims: Sequence[Size], shape: tuple[int, ...]) -> Array:
        """An array with no elements, whose leading axes are `shape`."""
        self.guessed = True
        rest = dims[len(shape) :]
        sizes = {s: s.value or self.sizes.get(s, 0) for dim in rest for s in dim.symbols()}
        lengths = [max(0, dim.evaluate(sizes)) if all(sizes.values()) else 0 for dim in rest]
        dtype = dtype_of(element) if isinstance(element, Scalar) else object
        return np.empty((*shape, *lengths), dtype)


Packer: TypeAlias = Callable[[Any, list[Any], Packing], None]

_FIRST_ORDER = 1 << 40  # of the symbols made here: clear of the checker's, which count from 0
_orders = itertools.count(_FIRST_ORDER)


def packer(definitions: Definitions, type: Type, label: str) -> Packer:
    return _Packers(definitions, label).of(type, label)


class _Packers:
    def __init__(self, definitions: Definitions, parameter: str) -> None:
        self.definitions = definitions
        self.parameter = parameter
        self.variants: dict[Named, Callable[[int], Packer]] = {}

    def of(self, type: Type, label: str) -> Packer:
        if isinstance(type, Tuple):
            parts = [self.of(item, f"{label}[{k}]") for k, item in enumerate(type.items)]
            return _product(parts, lambda value: tuple_items(value, type, label))
        if isinstance(type, Named):
            definition = self.definitions[type.ref]
            if isinstance(definition, types.Enum):
                return self._enum(type, label)
            fields = zip(definition.names, definition.fields_of(type))
            parts = [self.of(field, f"{label}.{name}") for name, field in fields]
            cls = self.definitions.struct_class(type.ref)
            return _product(parts, lambda value: struct_fields(value, cls, label))
        element = types.element_of(type)
        if isinstance(element, Scalar):
            pack = _numbers(element, Slot(label, types.dims_of(type), show(type)))
            return pack if isinstance(type, Tensor) else _scalar(element, pack)
        assert isinstance(type, Tensor)
        return self._stack(type, label)

    def _enum(self, type: Named, label: str) -> Packer:
        cls = self.definitions.enum_class(type.ref)
        fields = self.variants.setdefault(type, cache(lambda tag: self._variant(type, tag)))
        # A node whose sizes are bound by a variant around it must tell that variant at once.
        can_wait = all(symbol.order < _FIRST_ORDER for symbol in types.symbols_in(type))

        def pack(value: Any, flat: list[Any], packing: Packing) -> None:
            if can_wait and (known := packing.nodes.get((id(value), fields))):
                return flat.append(known[0])
            variant = value if isinstance(value, cls) else as_variant(value, cls, label)
            flat.append(node := EnumValue(variant._tag))
            if can_wait:
                packing.nodes[id(value), fields] = node, value
                packing.unfilled.append((node, fields(variant._tag), variant))
            else:
                packing.fill(node, fields(variant._tag), variant)

        return pack

    def _variant(self, type: Named, tag: int) -> Packer:
        """Made when a value first needs it, since an enum may hold itself at ever new sizes."""
        enum = self.definitions[type.ref]
        assert isinstance(enum, types.Enum)
        label = f"{self.parameter}: {enum.variants[tag].name}"
        own = [Symbol(symbol.name, next(_orders)) for symbol in enum.variants[tag].sizes]
        fields = enum.fields_of(type, tag, tuple(map(Dim.of, own)))
        pack = _product([self.of(t, f"{label}[{k}]") for k, t in enumerate(fields)], tuple)
        return _with_own_sizes(pack, own) if own else pack

    def _stack(self, type: Tensor, label: str) -> Packer:
        """A tensor of structs or enums, from nested lists, as one array for each leaf."""
        pack_item = self.of(type.element, f"{label}[{', '.join(':' * len(type.dims))}]")
        slot, leaves = Slot(label, type.dims, show(type)), self.definitions.leaves(type)

        def pack(value: Any, flat: list[Any], packing: Packing) -> None:
            shape, items = grid(value, len(type.dims), label)
            packing.facts[slot, shape] = None
            rows: list[list[Any]] = [[] for _ in items]
            for item, row in zip(items, rows):
                pack_item(item, row, packing)
            for k, leaf in enumerate(leaves):
                if not rows:
                    flat.append(packing.empty(leaf.element, leaf.dims, shape))
                    continue
                column = [row[k] for row in rows]
                if len(leaf.dims) > len(shape) and len({a.shape for a in column}) > 1:
                    solve(packing.facts, {})  # it has the better message
                    raise ValueError(f"the elements of `{label}` differ in shape")
                flat.append(_stacked(column, leaf, shape))

        return pack


def _stacked(column: list[Any], leaf: Tensor, shape: tuple[int, ...]) -> Array:
    if len(leaf.dims) > len(shape):
        return np.stack(column).reshape(*shape, *column[0].shape)
    dtype = dtype_of(leaf.element) if isinstance(leaf.element, Scalar) else object
    with np.errstate(over="ignore"):
        return np.fromiter(column, dtype, len(column)).reshape(shape)


def _product(parts: list[Packer], split: Callable[[Any], Sequence[Any]]) -> Packer:
    def pack(value: Any, flat: list[Any], packing: Packing) -> None:
        for part, item in zip(parts, split(value)):
            part(item, flat, packing)

    return pack


def _scalar(scalar: Scalar, pack_slowly: Packer) -> Packer:
    ready, integers = dtype_of(scalar).type, scalar.range if scalar.is_integer else ()
    largest = float(np.finfo(ready).max) if scalar.is_float else -1.0

    def pack(value: Any, flat: list[Any], packing: Packing) -> None:
        kind = type(value)
        if kind is ready or (
            abs(value) <= largest if kind is float else kind is int and value in integers
        ):
            flat.append(value)
        else:
            pack_slowly(value, flat, packing)

    return pack


def _numbers(scalar: Scalar, slot: Slot) -> Packer:
    rank, dtype = len(slot.dims), dtype_of(scalar)

    def pack(value: Any, flat: list[Any], packing: Packing) -> None:
        ready = type(value) is np.ndarray and value.dtype is dtype and value.flags.carray
        array = value if ready and not dtype.hasobject else convert(value, scalar, slot.label)
        shape = array.shape
        if len(shape) != rank:
            if len(shape) > rank or array.size or not isinstance(value, list):
                wanted = f"shape ({', '.join(map(str, slot.dims))}{',' * (rank == 1)})"
                wanted = wanted if rank else "a scalar, of shape ()"
                needs = f"its type {slot.declared} needs {wanted}"
                raise ValueError(f"{slot.describe(shape)}, but {needs}")
            array = packing.empty(scalar, slot.dims, shape)
        if rank:
            packing.facts[slot, shape] = None
        flat.append(array if rank else array[()])

    return pack


def _with_own_sizes(pack_fields: Packer, own: list[Symbol]) -> Packer:
    """A variant's own sizes differ from node to node, so each node solves for them by itself."""

    @lru_cache(256)
    def settle(facts: tuple[Fact, ...]) -> tuple[list[int], dict[Fact, None]]:
        values = solve(facts, {})
        sizes = [values.get(symbol, 0) for symbol in own]
        known: types.Arguments = {s: Dim.constant(n) for s, n in zip(own, sizes)}
        outside: dict[Fact, None] = {}  # what the facts say of other sizes
        for slot, shape in facts:
            dims = tuple(types.substitute_size(dim, known) for dim in slot.dims)
            if any(dim.as_int is None for dim in dims):
                outside[slot if dims == slot.dims else replace(slot, dims=dims), shape] = None
        return sizes, outside

    def pack(values: Any, flat: list[Any], packing: Packing) -> None:
        outer, packing.facts, fields = packing.facts, {}, list[Any]()
        pack_fields(values, fields, packing)
        sizes, remaining = settle(tuple(packing.facts))
        packing.facts = outer
        outer.update(remaining)
        flat += sizes + fields

    return pack


def tuple_items(value: Any, type: Tuple, label: str) -> Sequence[Any]:
    if value is None and not type.items:
        return ()
    if not isinstance(value, tuple | list) or len(value) != len(type.items):
        raise TypeError(f"`{label}` must be a tuple, {show(type)}, but got {_describe(value)}")
    return value


def struct_fields(value: Any, cls: type[records.Struct], label: str) -> Sequence[Any]:
    if isinstance(value, cls):
        return value._values
    if isinstance(value, Mapping) and value.keys() == set(cls._fields):
        return [value[field] for field in cls._fields]
    wanted = f"a {cls.__name__}, with the fields {', '.join(cls._fields)}"
    raise TypeError(f"`{label}` must be {wanted}, but got {_describe(value)}")


def as_variant(value: Any, enum: type[records.Variant], label: str) -> records.Variant:
    """Reads `"Nil"`, the class `Nil`, `{"Leaf": field}` and `{"Node": [field, field]}`."""
    if isinstance(value, enum):
        return value
    is_tagged = isinstance(value, Mapping) and len(value) == 1
    name, fields = next(iter(value.items())) if is_tagged else (value, [])
    for cls in enum._variants:
        if name is cls or (isinstance(name, str) and name == cls.__name__):
            fields = [fields] if is_tagged and cls._arity == 1 else fields
            if not isinstance(fields, list | tuple) or len(fields) != cls._arity:
                raise TypeError(f"`{label}`: {cls.__name__} has {cls._arity} field(s)")
            return cls(*fields)
    wanted = f"a {enum.__name__} ({', '.join(cls.__name__ for cls in enum._variants)})"
    raise TypeError(f"`{label}` must be {wanted}, but got {_describe(value)}")


def grid(value: Any, rank: int, label: str) -> tuple[tuple[int, ...], list[Any]]:
    """The shape of nested lists, as far as they show it, and their items in row-major order."""
    shape, items = list[int](), [value]
    while items and len(shape) < rank:
        for item in items:
            if not isinstance(item, list | tuple) and not getattr(item, "ndim", 0):
                nested = "a list" + " of lists" * (rank - 1)
                raise TypeError(f"`{label}` must be {nested}, but got {_describe(item)}")
            if len(item) != len(items[0]):
                raise ValueError(f"`{label}` is ragged: its rows differ in length")
        shape.append(len(items[0]))
        items = [part for item in items for part in item]
    return tuple(shape), items


def _describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"the keys {', '.join(map(str, value))}" if value else "no keys"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)} item(s)"
    if isinstance(value, str):
        return repr(value[:40])
    return f"a value of type {type(value).__name__}"

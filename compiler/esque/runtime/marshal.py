"""Flat Python values to and from the memory that native code uses; see `targets/cpu/storage.py`."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from esque.base.scalars import STRING
from esque.ir.data import EnumValue, Value, dtype_of
from esque.ir.layout import EnumDef, Variant
from esque.ir.storage import is_small, small_bytes
from esque.ir.values import Enum, Shape, Tensor, Type, Var
from esque.targets.cpu.module import encode
from esque.targets.cpu.runtime import BLOCK
from esque.targets.cpu.storage import TAG_OFFSET, box_of

_ADDRESS = struct.Struct("<Q")
_STATIC = ctypes.create_string_buffer(struct.pack(BLOCK.format, -1, 0, 0, 0, 0))
_QUICKER_TO_COPY = 4096  # bytes; asking NumPy for an array's address is slow
_word, _tag = ctypes.c_uint64.from_address, ctypes.c_int32.from_address
_CHUNK_BYTES = 1 << 16

Sizes = Mapping[Var, Any]
_Read = Callable[[int], Value]
_Instance = tuple[EnumDef, tuple[int, ...]]  # an enum with its sizes
# How to pack a variant: its layout, its tensors' owners, and its contents in the layout's order.
_Form = tuple[struct.Struct, list[int], list[tuple[int, Callable[[Value], Any]]]]


def lengths(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple(dim.evaluate(sizes) for dim in shape)


class Writer:
    """Lays out arguments, uncounted, in memory that lasts as long as it does."""

    def __init__(self) -> None:
        self._kept: list[object] = []
        self._chunk = memoryview(b"")
        self._address = self._used = 0
        self._forms: dict[EnumDef, list[_Form]] = {}
        self._placed: dict[tuple[EnumValue, EnumDef], int] = {}
        self._unwritten: list[tuple[EnumValue, _Form, memoryview, int]] = []

    def slot(self, value: Value, type: Type) -> bytes:
        """The eight bytes that stand for a value."""
        code, convert = self._converter(type)
        return struct.pack(f"<{code}", convert(value)).ljust(8, b"\0")

    def finish(self) -> None:
        """Fills in the enums. Each had its address from when it was met, so none recurses."""
        while self._unwritten:
            node, (layout, owners, fields), chunk, at = self._unwritten.pop()
            contents = node.contents
            items = [convert(contents[k]) for k, convert in fields]
            layout.pack_into(chunk, at, -1, 0, 0, 0, node.tag, *owners, *items)

    def _converter(self, type: Type) -> tuple[str, Callable[[Value], Any]]:
        """A `struct` code, and what makes a value fit it."""
        if isinstance(type, Tensor):
            return "Q", partial(self._tensor, type, dtype_of(type))
        if isinstance(type, Enum):
            return "Q", partial(self._enum, type.definition)
        if type == STRING:
            return "Q", self._string
        dtype = dtype_of(type)
        return "8s", lambda value: np.array(value, dtype).tobytes()

    def _form(self, variant: Variant) -> _Form:
        box, codes, fields = box_of(variant), [], []
        for k, field in sorted(enumerate(box.fields), key=lambda item: item[1].at):
            code, convert = self._converter(field.type)
            if isinstance(field.type, Tensor) and (size := small_bytes(field.type)) is not None:
                elements = partial(self._elements, field.type, dtype_of(field.type))
                code, convert = f"{_padded(size)}s", partial(_as_bytes, elements)
            codes.append(code)
            fields.append((k, convert))
        owners = [ctypes.addressof(_STATIC) for field in box.fields if field.owner_at is not None]
        return struct.Struct(BLOCK.format + "Q" * len(owners) + "".join(codes)), owners, fields

    def _elements(self, type: Tensor, dtype: np.dtype[Any], value: Value) -> Value:
        if not dtype.hasobject:
            return np.ascontiguousarray(value, dtype)
        _, convert = self._converter(type.element)
        return np.fromiter(map(convert, np.asarray(value, object).flat), np.uint64)

    def _tensor(self, type: Tensor, dtype: np.dtype[Any], value: Value) -> int:
        array = self._elements(type, dtype, value)
        if array.nbytes <= _QUICKER_TO_COPY or not array.flags.aligned:
            return self._store(array.tobytes())
        self._kept.append(array)
        return int(array.ctypes.data)

    def _string(self, text: str) -> int:
        data = encode(text)
        return self._store(_ADDRESS.pack(len(data)) + data)

    def _enum(self, enum: EnumDef, node: EnumValue) -> int:
        address = self._placed.get((node, enum))
        if address is None:
            if enum not in self._forms:
                self._forms[enum] = [self._form(variant) for variant in enum.variants]
            form = self._forms[enum][node.tag]
            at = self._reserve(form[0].size)
            address = self._placed[node, enum] = self._address + at
            self._unwritten.append((node, form, self._chunk, at))
        return address

    def _store(self, data: bytes) -> int:
        at = self._reserve(len(data))
        self._chunk[at : at + len(data)] = data
        return self._address + at

    def _reserve(self, size: int) -> int:
        """A place in the current chunk."""
        at = self._used
        if at + size >= len(self._chunk):
            chunk = np.empty(max(size + 1, _CHUNK_BYTES), np.uint8)
            self._kept.append(chunk)
            self._chunk, self._address, at = chunk.data, chunk.ctypes.data, 0
        self._used = at + _padded(size)
        return at


def _padded(size: int) -> int:
    return (size + 7) & -8


def _as_bytes(elements: Callable[[Value], Value], value: Value) -> bytes:
    return bytes(elements(value).tobytes())


class Reader:
    """Copies results out of native memory."""

    def __init__(self) -> None:
        self._met: dict[tuple[int, EnumDef], EnumValue] = {}
        self._unread: list[tuple[EnumValue, int, _Instance]] = []
        # How to read a variant's contents, given its enum's sizes and its own.
        self._plans: dict[tuple[_Instance, int, tuple[int, ...]], list[tuple[int, _Read]]] = {}

    def reader(self, type: Type, sizes: Sizes) -> _Read:
        """Reads the value that the eight bytes at an address stand for."""
        if isinstance(type, Tensor):
            elements = self._elements(type, sizes)
            return lambda at: elements(_word(at).value)
        if isinstance(type, Enum):
            return partial(self._enum, (type.definition, lengths(type.sizes, sizes)))
        if type == STRING:
            return _string
        cell, scalar = np.ctypeslib.as_ctypes_type(dtype_of(type)), dtype_of(type).type
        return lambda at: scalar(cell.from_address(at).value)

    def finish(self) -> None:
        """Fills in the enums. Each existed from when it was met, so none recurses."""
        while self._unread:
            node, address, instance = self._unread.pop()
            variant = instance[0].variants[node.tag]
            own: tuple[int, ...] = ()
            if variant.sizes:
                start = address + box_of(variant).fields[0].at
                own = tuple((ctypes.c_int64 * len(variant.sizes)).from_address(start))
            key = instance, node.tag, own
            if key not in self._plans:
                self._plans[key] = self._plan(variant, instance[1] + own)
            node.contents = tuple([read(address + at) for at, read in self._plans[key]])

    def _plan(self, variant: Variant, arguments: tuple[int, ...]) -> list[tuple[int, _Read]]:
        sizes = dict(zip(variant.enum.sizes + variant.sizes, arguments))
        return [
            (field.at, self._elements(field.type, sizes))
            if isinstance(field.type, Tensor) and is_small(field.type)
            else (field.at, self.reader(field.type, sizes))
            for field in box_of(variant).fields
        ]

    def _elements(self, type: Tensor, sizes: Sizes) -> _Read:
        shape, dtype = lengths(type.shape, sizes), dtype_of(type)
        count = math.prod(shape)
        if not dtype.hasobject:
            memory: Any = ctypes.c_char * (count * dtype.itemsize)
            return lambda at: np.ndarray(shape, dtype, memory.from_address(at)).copy()
        item = self.reader(type.element, sizes)

        def objects(at: int) -> Value:
            items = map(item, range(at, at + 8 * count, 8))
            return np.fromiter(items, object, count).reshape(shape)

        return objects

    def _enum(self, instance: _Instance, at: int) -> EnumValue:
        address = _word(at).value
        node = self._met.get((address, instance[0]))
        if node is None:
            node = self._met[address, instance[0]] = EnumValue(_tag(address + TAG_OFFSET).value)
            self._unread.append((node, address, instance))
        return node


def _string(at: int) -> str:
    start = _word(at).value
    return ctypes.string_at(start + 8, _word(start).value).decode("utf-8", "surrogateescape")

"""Flat Python values to and from the memory that native code uses; see `esque.llvm.storage`."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from esque.ceir.data import EnumValue, Value, dtype_of
from esque.ceir.layout import EnumDef, Variant
from esque.ceir.values import Enum, Shape, Tensor, Type, Var, element_of
from esque.llvm.module import encode
from esque.llvm.storage import (
    HEADER_BYTES,
    HEADER_FORMAT,
    TAG_OFFSET,
    Box,
    box_of,
    is_small,
    small_bytes,
)
from esque.scalars import STRING, Scalar

_ADDRESS = struct.Struct("<Q")
_LASTING = ctypes.create_string_buffer(struct.pack(HEADER_FORMAT, -1, 0, 0, 0, 0))
_QUICKER_TO_COPY = 4096  # bytes; asking NumPy for an array's address is slow
_CHUNK_BYTES = 1 << 16

Sizes = Mapping[Var, Any]
# How to pack a variant: its layout, its tensors' owners, and its contents in the layout's order.
_Form = tuple[struct.Struct, list[int], list[tuple[int, Callable[[Value], Any]]]]


def lengths(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple(dim.evaluate(sizes) for dim in shape)


class _Boxes(dict[EnumDef, list[Box]]):
    def __missing__(self, enum: EnumDef) -> list[Box]:
        return self.setdefault(enum, [box_of(variant) for variant in enum.variants])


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
        owners = [ctypes.addressof(_LASTING) for field in box.fields if field.owner_at is not None]
        return struct.Struct(HEADER_FORMAT + "Q" * len(owners) + "".join(codes)), owners, fields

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
        self._boxes = _Boxes()
        self._met: dict[tuple[int, EnumDef], EnumValue] = {}
        self._unread: list[tuple[EnumValue, int, EnumDef, tuple[int, ...]]] = []

    def slot(self, data: bytes, at: int, type: Type, sizes: Sizes) -> Value:
        """The value that the eight bytes from `at` stand for."""
        if isinstance(type, Scalar) and type != STRING:
            return np.frombuffer(data, dtype_of(type), 1, at)[0]
        (address,) = _ADDRESS.unpack_from(data, at)
        if isinstance(type, Tensor):
            return self.tensor(address, type, sizes)
        if isinstance(type, Enum):
            return self._enum(address, type, sizes)
        (length,) = _ADDRESS.unpack(ctypes.string_at(address, 8))
        return ctypes.string_at(address + 8, length).decode("utf-8", "surrogateescape")

    def tensor(self, address: int, type: Tensor, sizes: Sizes) -> Value:
        shape, dtype = lengths(type.shape, sizes), dtype_of(type)
        count = math.prod(shape)
        data = memoryview((ctypes.c_char * (count * dtype.itemsize)).from_address(address))
        if not dtype.hasobject:
            return np.frombuffer(data, dtype).reshape(shape).copy()
        slots = bytes(data)
        items = (self.slot(slots, 8 * k, element_of(type), sizes) for k in range(count))
        return np.fromiter(items, object, count).reshape(shape)

    def finish(self) -> None:
        """Fills in the enums. Each existed from when it was met, so none recurses."""
        while self._unread:
            node, address, enum, arguments = self._unread.pop()
            box, own = self._boxes[enum][node.tag], enum.variants[node.tag].sizes
            data = ctypes.string_at(address, HEADER_BYTES + box.size)
            sizes: dict[Var, Any] = dict(zip(enum.sizes, arguments))
            contents = []
            for k, field in enumerate(box.fields):
                if isinstance(field.type, Tensor) and is_small(field.type):
                    contents.append(self.tensor(address + field.at, field.type, sizes))
                else:
                    contents.append(self.slot(data, field.at, field.type, sizes))
                if k < len(own):
                    sizes[own[k]] = contents[k]
            node.contents = tuple(contents)

    def _enum(self, address: int, type: Enum, sizes: Sizes) -> EnumValue:
        key = address, type.definition
        if key not in self._met:
            node = self._met[key] = EnumValue(
                ctypes.c_int32.from_address(address + TAG_OFFSET).value
            )
            self._unread.append((node, address, type.definition, lengths(type.sizes, sizes)))
        return self._met[key]

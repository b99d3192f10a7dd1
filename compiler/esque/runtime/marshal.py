"""Flat Python values to and from the memory that native code uses; see `esque.llvm.storage`."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from esque.ceir.data import EnumValue, Value, dtype_of
from esque.ceir.layout import EnumDef
from esque.ceir.values import Enum, Shape, Tensor, Type, Var, element_of
from esque.llvm.module import encode
from esque.llvm.storage import HEADER_BYTES, HEADER_FORMAT, TAG_OFFSET, Box, box_of, is_small
from esque.scalars import STRING, Scalar

_ADDRESS = struct.Struct("<Q")
_HEADER = struct.Struct(HEADER_FORMAT)
_CHUNK_BYTES = 1 << 16

Sizes = Mapping[Var, Any]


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
        self._address = 0
        self._boxes = _Boxes()
        self._placed: dict[tuple[EnumValue, EnumDef], int] = {}
        self._unwritten: list[tuple[EnumValue, Box, memoryview]] = []

    def slot(self, value: Value, type: Type) -> bytes:
        """The eight bytes that stand for a value."""
        if isinstance(type, Tensor):
            array = self._elements(value, type)
            self._kept.append(array)
            return _ADDRESS.pack(array.ctypes.data)
        if isinstance(type, Enum):
            return _ADDRESS.pack(self._enum(value, type.definition))
        if type == STRING:
            return _ADDRESS.pack(self._string(value))
        return bytes(dtype_of(type).type(value).tobytes()).ljust(8, b"\0")

    def finish(self) -> None:
        """Fills in the enums. Each had its address from when it was met, so none recurses."""
        owner = _ADDRESS.pack(self._store(_HEADER.pack(-1, 0, 0, 0, 0))) if self._unwritten else b""
        while self._unwritten:
            node, box, memory = self._unwritten.pop()
            _HEADER.pack_into(memory, 0, -1, 0, 0, 0, node.tag)
            for field, value in zip(box.fields, node.contents, strict=True):
                if isinstance(field.type, Tensor) and field.owner_at is None:
                    data = self._elements(value, field.type).tobytes()
                else:
                    data = self.slot(value, field.type)
                memory[field.at : field.at + len(data)] = data
                if field.owner_at is not None:
                    memory[field.owner_at : field.owner_at + 8] = owner

    def _elements(self, value: Value, type: Tensor) -> np.ndarray[Any, Any]:
        dtype = dtype_of(type)
        if not dtype.hasobject:
            array = np.ascontiguousarray(value, dtype)
            return array if array.flags.aligned else array.copy()
        slots = b"".join(self.slot(item, type.element) for item in np.asarray(value, object).flat)
        return np.frombuffer(slots, np.uint64)

    def _string(self, text: str) -> int:
        data = encode(text)
        return self._store(_ADDRESS.pack(len(data)) + data)

    def _enum(self, node: EnumValue, enum: EnumDef) -> int:
        if (node, enum) not in self._placed:
            box = self._boxes[enum][node.tag]
            self._placed[node, enum], memory = self._reserve(HEADER_BYTES + box.size)
            self._unwritten.append((node, box, memory))
        return self._placed[node, enum]

    def _store(self, data: bytes) -> int:
        address, memory = self._reserve(len(data))
        memory[: len(data)] = data
        return address

    def _reserve(self, size: int) -> tuple[int, memoryview]:
        size = -(-size // 8) * 8
        if size > len(self._chunk):
            chunk = np.empty(max(size, _CHUNK_BYTES), np.uint8)
            self._kept.append(chunk)
            self._chunk, self._address = chunk.data, chunk.ctypes.data
        address, memory = self._address, self._chunk[:size]
        self._address, self._chunk = address + size, self._chunk[size:]
        return address, memory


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

"""How values lie in memory. The run-time library and the Python marshalling agree with this.

A heap block is a header and a payload. The header holds the reference count (negative: never
counted), the payload's size, how many references to other blocks the payload starts with, the
allocator's size class, and an enum's tag. An enum value is the address of its header. A tensor is
the address of its first element and the header of the block that holds it, its owner. A string is
the address of its `i64` length, which its bytes follow; strings are never freed.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from esque.base.scalars import I64, Scalar
from esque.ir.layout import Layout, Tuple, Variant, leaves
from esque.ir.nodes import Function
from esque.ir.storage import is_small, small_bytes
from esque.ir.values import Enum, Tensor, Type

HEADER_BYTES = 32
TAG_OFFSET = 28


def register_type(element: Scalar | Enum) -> str:
    if isinstance(element, Enum) or element.kind == "string":
        return "ptr"
    if element.is_float:
        return "float" if element.bits == 32 else "double"
    return f"i{element.bits}"


def memory_type(element: Scalar | Enum) -> str:
    type = register_type(element)
    return "i8" if type == "i1" else type


def is_plain(layout: Layout) -> bool:
    """Whether it is made of numbers, tensors of them and tuples, which other languages have too."""
    if isinstance(layout, Tuple):
        return all(map(is_plain, layout.items))
    element = layout.element if isinstance(layout, Tensor) else layout
    return isinstance(element, Scalar) and element.kind != "string"


@dataclass(frozen=True, slots=True)
class Field:
    """Where one of a variant's contents is, counted from the header."""

    type: Type  # as declared, which decides whether a tensor is small
    at: int  # the scalar, the enum, a small tensor's elements, or the address of another's
    owner_at: int | None = None  # for a tensor that is not small


@dataclass(frozen=True, slots=True)
class Box:
    """The payload of one variant."""

    fields: tuple[Field, ...]
    references: int
    size: int


def box_of(variant: Variant) -> Box:
    types = [*(I64 for _ in variant.sizes), *leaves(Tuple(variant.fields))]
    references = sum(not isinstance(type, Scalar) and not is_small(type) for type in types)
    # The owners of tensors come first, then the enums, then everything else in order.
    owners = references - sum(isinstance(type, Enum) for type in types)
    owner_places = itertools.count(HEADER_BYTES, 8)
    enum_places = itertools.count(HEADER_BYTES + 8 * owners, 8)
    end = HEADER_BYTES + 8 * references
    fields = []
    for type in types:
        if isinstance(type, Enum):
            fields.append(Field(type, next(enum_places)))
            continue
        inline = small_bytes(type)
        is_reference = isinstance(type, Tensor) and inline is None
        fields.append(Field(type, end, next(owner_places) if is_reference else None))
        end += 8 if inline is None else -(-inline // 8) * 8
    return Box(tuple(fields), references, end - HEADER_BYTES)


class Frame:
    """Where an entry's caller puts its arguments, and finds its results; see `_define_entry`."""

    def __init__(self, entry: Function) -> None:
        self.params = [Field(param.type, 8 * k) for k, param in enumerate(entry.params)]
        start = 8 * len(entry.params)
        self.results = [Field(type, start + 16 * k) for k, type in enumerate(entry.result_types)]
        self.size = start + 16 * len(self.results)

"""The scalar types, shared by the checker and CEIR."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from typing import Literal

Kind = Literal["signed", "unsigned", "float", "bool", "string"]

_MADE: dict[tuple[str, Kind, int], Scalar] = {}


@dataclass(frozen=True, slots=True, eq=False)
class Scalar:
    """There is one object for each type, as every stage compares and hashes them all the time."""

    name: str
    kind: Kind
    # 0 for a type parameter such as `T: Float`, which can be printed but not run.
    bits: int

    def __new__(cls, name: str, kind: Kind, bits: int) -> Scalar:
        return _MADE.setdefault((name, kind, bits), object.__new__(cls))

    def __reduce__(self) -> tuple[object, ...]:
        return Scalar, (self.name, self.kind, self.bits)

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def range(self) -> range:
        """The values of an integer type."""
        half = 1 << (self.bits - 1)
        return range(-half, half) if self.kind == "signed" else range(2 * half)

    def wrap(self, value: int) -> int:
        """`value` as this integer type holds it."""
        lowest = self.range.start
        return (value - lowest) % (1 << self.bits) + lowest

    def __str__(self) -> str:
        return self.name


I8, I16, I32, I64 = (Scalar(f"i{bits}", "signed", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Scalar(f"u{bits}", "unsigned", bits) for bits in (8, 16, 32, 64))
F32, F64 = (Scalar(f"f{bits}", "float", bits) for bits in (32, 64))
BOOL = Scalar("bool", "bool", 1)
STRING = Scalar("string", "string", 64)

SCALARS = {s.name: s for s in (I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, BOOL, STRING)}


def nearest_f32(value: float) -> float:
    try:
        return float(struct.unpack("f", struct.pack("f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)

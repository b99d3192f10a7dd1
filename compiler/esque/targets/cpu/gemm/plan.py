"""The sizes of tiles and blocks on a given CPU, and access to memory in those units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from esque.targets.cpu.formula import Operand, Routine, Value, vector

ROWS = 6  # of a tile
DEPTH = 256  # terms that are added in registers before they join the total in memory
LONG_DEPTH = 128 * DEPTH  # terms that are added apart before they join a still longer total
SUBTOTAL_SIDE = 96  # rows and columns of C that such a subtotal covers

# The scratch buffer, once aligned, holds a block of B, a panel of A and a subtotal.
ALIGNMENT = 64
B_BYTES = 512 * 1024
A_BYTES = DEPTH * 256
SCRATCH_BYTES = ALIGNMENT + B_BYTES + A_BYTES + SUBTOTAL_SIDE**2 * 8


@dataclass(frozen=True, slots=True)
class Registers:
    """A CPU's vector registers."""

    bytes: int
    count: int

    @staticmethod
    def of(triple: str, features: str) -> Registers:
        """From LLVM's names for a target, such as `x86_64-linux-gnu` and `+avx2,-avx512f`."""
        enabled = features.split(",")
        if "+avx512f" in enabled:
            return Registers(64, 32)
        if "+avx" in enabled or "+avx2" in enabled:
            return Registers(32, 16)
        return Registers(16, 32 if triple.startswith(("aarch64", "arm64")) else 16)


@dataclass(frozen=True, slots=True)
class Plan:
    element_bytes: int
    registers: Registers

    @property
    def element(self) -> str:
        return "float" if self.element_bytes == 4 else "double"

    @property
    def lanes(self) -> int:
        return self.registers.bytes // self.element_bytes

    @property
    def vector(self) -> str:
        return vector(self.lanes, self.element)

    @property
    def vectors(self) -> int:
        """Across a tile. Each takes a register in every row and one for B; A takes one more."""
        return (self.registers.count - 1) // (ROWS + 1)

    @property
    def width(self) -> int:
        """Columns in a tile, and in a packed panel."""
        return self.vectors * self.lanes

    @property
    def block_columns(self) -> int:
        """Columns of B packed at once. All of A is read again for each such block."""
        return B_BYTES // (DEPTH * self.element_bytes)

    @property
    def attributes(self) -> str:
        return f'noinline "min-legal-vector-width"="{8 * self.registers.bytes}"'

    def at(self, base: Value, offset: Operand) -> Value:
        index = offset if isinstance(offset, Value) else f"i64 {offset}"
        return base.routine.emit("ptr", f"getelementptr {self.element}, {base}, {index}")

    def load_one(self, address: Value) -> Value:
        return address.routine.emit(self.element, f"load {self.element}, {address}")

    def load(self, address: Value, mask: Value | None = None) -> Value:
        """A vector. Lanes outside `mask` are 0, and their memory is not touched."""
        routine, align = address.routine, self.element_bytes
        if mask is None:
            return routine.emit(self.vector, f"load {self.vector}, {address}, align {align}")
        operands = f"ptr align {align} {address.text}, {mask}, {self.zero(routine)}"
        read = routine.emit(self.vector, f"call {self.vector} @llvm.masked.load({operands})")
        return routine.emit(self.vector, f"freeze {read}")  # see `lanes.pinned`

    def store(self, value: Value, address: Value, mask: Value | None = None) -> None:
        align = self.element_bytes
        if mask is None:
            value.routine.do(f"store {value}, {address}, align {align}")
        else:
            operands = f"{value}, ptr align {align} {address.text}, {mask}"
            value.routine.do(f"call void @llvm.masked.store({operands})")

    def zero(self, routine: Routine) -> Value:
        return routine.constant(self.vector, 0)

    def splat(self, x: Value) -> Value:
        type = vector(self.lanes, x.type)
        first = x.routine.emit(type, f"insertelement {type} poison, {x}, i32 0")
        return self.shuffle(first, first, [0] * self.lanes)

    def shuffle(self, a: Value, b: Value, picks: list[int]) -> Value:
        return a.routine.emit(a.type, f"shufflevector {a}, {b}, {self._indices(a.routine, picks)}")

    def first_lanes(self, count: Value) -> Value:
        """The mask of the lanes below `count`."""
        limit = self.splat(count.at_most(self.lanes).cast("trunc", "i32"))
        return self._indices(count.routine, list(range(self.lanes))) < limit

    def cases(self, count: Value) -> Iterator[Value | None]:
        """Emits the caller's code twice: unmasked, and masked for a `count` below `lanes`."""
        ragged = count < self.lanes
        with count.routine.when(~ragged):
            yield None
        with count.routine.when(ragged):
            yield self.first_lanes(count)

    def _indices(self, routine: Routine, indices: list[int]) -> Value:
        items = ", ".join(f"i32 {index}" for index in indices)
        return Value(routine, vector(self.lanes, "i32"), f"<{items}>")

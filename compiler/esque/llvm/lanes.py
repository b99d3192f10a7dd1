"""Memory access and arithmetic for a group of consecutive loop steps, one in each lane."""

from __future__ import annotations

from dataclasses import dataclass

from esque.llvm import scalars
from esque.llvm.code import TRUE, Code, Value, commas, i64, known, lanes_of, vector_of
from esque.llvm.sizes import Sizes
from esque.llvm.storage import element_bytes, memory_type
from esque.scalars import Scalar


def counting(width: int, type: str = "i64") -> Value:
    numbers = commas(f"{type} {k}" for k in range(width))
    return Value(vector_of(type, width), f"<{numbers}>")


def leading_lanes(code: Code, count: Value, width: int) -> Value:
    """A mask of the first `count` lanes, or of them all."""
    narrow = code.cast("trunc", code.extreme("smin", count, i64(width)), "i32")
    return code.compare("slt", counting(width, "i32"), code.splat(narrow, width))


def identity(role: str, scalar: Scalar, width: int = 1) -> Value:
    """The value that changes nothing when it is combined with another."""
    if scalar.is_float:
        low, high = -float("inf"), float("inf")
    else:
        low, high = scalar.range.start, scalar.range.stop - 1
    return scalars.number({"add": -0.0, "mul": 1, "min": high, "max": low}[role], scalar, width)


def fold(code: Code, role: str, scalar: Scalar, vector: Value) -> Value:
    """Combines a vector's lanes."""
    start = identity(role, scalar)
    if scalar.is_float and role in ("add", "mul"):
        return code.intrinsic(f"vector.reduce.f{role}", start, vector, flags="reassoc ")
    if role in ("min", "max"):
        role = f"f{role}imum" if scalar.is_float else scalar.name[0].replace("i", "s") + role
    return code.intrinsic(f"vector.reduce.{role}", vector, returns=start.type)


class LaneSizes(Sizes):
    """Dimensions whose variables may differ from lane to lane."""

    def arithmetic(self, op: str, a: Value, b: Value) -> Value:
        return super().arithmetic(op, *alike(self.code, a, b))

    def quotient(self, a: Value, b: Value) -> Value:
        if not known(b):  # an idle lane may hold anything
            b = scalars.nonzero(self.code, b)
        return super().quotient(*alike(self.code, a, b))


def alike(code: Code, *values: Value) -> list[Value]:
    width = max(lanes_of(value.type) for value in values)
    return [code.splat(value, width) for value in values]


@dataclass(frozen=True, slots=True)
class Cells:
    """One element of a tensor for each lane."""

    code: Code
    scalar: Scalar
    width: int
    mask: Value | None  # the lanes that take part; None for all
    address: Value  # of the first lane's element, or of each lane's if there is no stride
    stride: Value | None

    def load(self) -> Value:
        code, stride = self.code, self.stride and known(self.stride)
        type = vector_of(memory_type(self.scalar), self.width)
        if stride == 0:
            return scalars.load(code, self.scalar, self.address)
        idle = Value(type, "zeroinitializer")
        if stride not in (1, -1):
            raw = self._gather(idle)
        elif self.mask is None:
            raw = self._turned(code.let(type, f"load {type}, {self._lowest()}, {self._aligned}"))
        else:
            operands = f"{self._annotated(self._lowest())}, {self._turned(self.mask)}, {idle}"
            raw = self._turned(code.let(type, f"call {type} @llvm.masked.load({operands})"))
        return scalars.from_memory(code, raw, self.scalar)

    def store(self, value: Value) -> None:
        code = self.code
        raw = scalars.to_memory(code, code.splat(value, self.width), self.scalar)
        if (self.stride and known(self.stride)) not in (1, -1):
            self._scatter(raw)
        elif self.mask is None:
            code.do(f"store {self._turned(raw)}, {self._lowest()}, {self._aligned}")
        else:
            place = self._annotated(self._lowest())
            operands = f"{self._turned(raw)}, {place}, {self._turned(self.mask)}"
            code.do(f"call void @llvm.masked.store({operands})")

    def _gather(self, idle: Value) -> Value:
        operands = f"{self._annotated(self._each())}, {self._lanes()}, {idle}"
        return self.code.let(idle.type, f"call {idle.type} @llvm.masked.gather({operands})")

    def _scatter(self, raw: Value) -> None:
        operands = f"{raw}, {self._annotated(self._each())}, {self._lanes()}"
        self.code.do(f"call void @llvm.masked.scatter({operands})")

    @property
    def _aligned(self) -> str:
        return f"align {element_bytes(self.scalar)}"

    def _annotated(self, address: Value) -> str:
        return f"{address.type} {self._aligned} {address.name}"

    def _lanes(self) -> Value:
        return self.mask or self.code.splat(TRUE, self.width)

    def _each(self) -> Value:
        if self.stride is None:
            return self.address
        code = self.code
        offsets = code.binary("mul", counting(self.width), code.splat(self.stride, self.width))
        return code.offset(self.address, offsets, memory_type(self.scalar))

    def _lowest(self) -> Value:
        back = 0 if self.stride == i64(1) else 1 - self.width
        return self.code.offset(self.address, back, memory_type(self.scalar))

    def _turned(self, vector: Value) -> Value:
        return vector if self.stride == i64(1) else self.code.intrinsic("vector.reverse", vector)

"""Memory access and arithmetic for a group of consecutive loop steps, one in each lane."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from esque.base.scalars import Scalar
from esque.ir.storage import element_bytes
from esque.passes.analysis import properties
from esque.targets.cpu.code import TRUE, Code, Value, i64, known, lane_type, lanes_of, vector_of
from esque.targets.cpu.storage import memory_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.sizes import Sizes


def counting(width: int, type: str = "i64") -> Value:
    numbers = ", ".join(f"{type} {k}" for k in range(width))
    return Value(vector_of(type, width), f"<{numbers}>")


def leading_lanes(code: Code, count: Value, width: int) -> Value:
    """A mask of the first `count` lanes. The count fits in an `i32`."""
    narrow = code.splat(code.cast("trunc", count, "i32"), width)
    return code.compare("slt", counting(width, "i32"), narrow)


def shuffle(code: Code, vector: Value, picks: Sequence[int], after: Value | None = None) -> Value:
    """The lanes with these numbers. Past the last lane come those of `after`, or zeros."""
    if list(picks) == list(range(lanes_of(vector.type))):
        return vector
    after = after or Value(vector.type, "zeroinitializer")
    if len(picks) == 1:
        lanes = lanes_of(vector.type)
        return code.lane(vector if picks[0] < lanes else after, picks[0] % lanes)
    numbers = ", ".join(f"i32 {pick}" for pick in picks)
    type = vector_of(lane_type(vector.type), len(picks))
    return code.pure(type, f"shufflevector {vector}, {after}, <{len(picks)} x i32> <{numbers}>")


def stream(
    code: Code, start: Value, stop: Value, width: int, step: Callable[..., Any], *values: Value
) -> list[Value]:
    """`step(first, mask, *values)` for groups of lanes that cover `start <= stop`."""
    rest = code.binary("and", code.binary("sub", stop, start), width - 1)
    middle, whole = code.binary("sub", stop, rest), list(values)
    if middle != start:
        whole = code.loop(start, middle, whole, lambda i, now: step(i, None, *now) or [], by=width)
    if known(rest) == 0:
        return whole
    arms = [lambda: step(middle, leading_lanes(code, rest, width), *whole) or [], lambda: whole]
    return code.choose(code.compare("ne", rest, 0), arms)


def pinned(code: Code, read: Value) -> Value:
    """Keeps a masked read where it is, at the cost of no instruction.

    InstCombine in LLVM 22 turns `select(mask, masked.load(p, mask), x)` into a new load at the
    `select`, which is after any store in between. It does not look through a `freeze`.
    """
    return code.let(read.type, f"freeze {read}")


def identity(role: str, scalar: Scalar, width: int = 1) -> Value:
    """The value that changes nothing when it is combined with another."""
    number = -0.0 if role == "add" else properties.identity(role, scalar).value
    assert not isinstance(number, str)
    return scalars.number(number, scalar, width)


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
    widest_shuffle: int = 1  # see `Target`

    def load(self) -> Value:
        code = self.code
        if self.stride == i64(0):
            return scalars.load(code, self.scalar, self.address)
        type = vector_of(memory_type(self.scalar), self.width)
        if (places := self._places()) is None and self.stride and not self.mask:
            raw = Value(type, "poison")
            for k, address in enumerate(self._one_by_one(self.stride)):
                element = code.load(memory_type(self.scalar), address)
                raw = code.let(type, f"insertelement {raw}, {element}, i64 {k}")
        elif places is None:
            raw = self._read("gather", type, self._each(), self._active())
        else:
            whole = vector_of(memory_type(self.scalar), max(places) + 1)
            start, mask = self._span(places)
            if mask is None:
                span = code.let(whole, f"load {whole}, {start}, {self._alignment}")
            else:
                span = self._read("load", whole, start, mask)
            raw = shuffle(code, span, places)
        return scalars.from_memory(code, raw, self.scalar)

    def store(self, value: Value) -> None:
        code = self.code
        raw = scalars.to_memory(code, code.splat(value, self.width), self.scalar)
        if (places := self._places()) is None and self.stride and not self.mask:
            for k, address in enumerate(self._one_by_one(self.stride)):
                code.store(code.lane(raw, k), address)
            return
        if places is None:
            operands = f"{raw}, {self._aligned(self._each())}, {self._active()}"
            code.do(f"call void @llvm.masked.scatter({operands})")
            return
        start, mask = self._span(places, has_gaps=max(places) >= self.width)
        span = self._spread(raw, places)
        if mask is None:
            code.do(f"store {span}, {start}, {self._alignment}")
        else:
            code.do(f"call void @llvm.masked.store({span}, {self._aligned(start)}, {mask})")

    def _read(self, intrinsic: str, type: str, address: Value, mask: Value) -> Value:
        operands = f"{self._aligned(address)}, {mask}, {type} zeroinitializer"
        read = self.code.let(type, f"call {type} @llvm.masked.{intrinsic}({operands})")
        return pinned(self.code, read)

    def _places(self) -> list[int] | None:
        """If the elements are close together, where each is in the span from first to last."""
        stride = self.stride and known(self.stride)
        if not stride or abs(stride) > self.widest_shuffle:
            return None
        places = [lane * abs(stride) for lane in range(self.width)]
        return places if stride > 0 else places[::-1]

    def _span(self, places: Sequence[int], has_gaps: bool = False) -> tuple[Value, Value | None]:
        """Its start, and which of its elements to touch if not all."""
        start = self.code.offset(self.address, -places[0], memory_type(self.scalar))
        return start, self._spread(self._active(), places) if self.mask or has_gaps else None

    def _spread(self, vector: Value, places: Sequence[int]) -> Value:
        lanes = {place: lane for lane, place in enumerate(places)}
        picks = [lanes.get(k, self.width) for k in range(max(places) + 1)]
        return shuffle(self.code, vector, picks)

    @property
    def _alignment(self) -> str:
        return f"align {element_bytes(self.scalar)}"

    def _aligned(self, address: Value) -> str:
        return f"{address.type} {self._alignment} {address.name}"

    def _active(self) -> Value:
        return self.mask or self.code.splat(TRUE, self.width)

    def _one_by_one(self, stride: Value) -> Iterator[Value]:
        """Stepping a pointer is cheaper than a vector of addresses, even where the CPU gathers."""
        address = self.address
        for _ in range(self.width):
            yield address
            address = self.code.offset(address, stride, memory_type(self.scalar))

    def _each(self) -> Value:
        if self.stride is None:
            return self.address
        offsets = self.code.binary("mul", *alike(self.code, counting(self.width), self.stride))
        return self.code.offset(self.address, offsets, memory_type(self.scalar))

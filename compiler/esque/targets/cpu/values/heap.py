"""References to tensors and enums, and the code that allocates, shares, copies and frees them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from esque.base.scalars import I64
from esque.ir.storage import FITTING_BYTES, element_bytes, holds_enums, small_bytes
from esque.ir.values import Enum, Type, element_of, shape_of
from esque.targets.cpu.code import TRUE, Value, i64, known, vector_of
from esque.targets.cpu.runtime import LOCAL_COUNT
from esque.targets.cpu.storage import HEADER_BYTES, memory_type
from esque.targets.cpu.values.failures import CONTEXT, Failures
from esque.targets.cpu.values.sizes import Sizes

_PAIR = "{ ptr, ptr }"


@dataclass(frozen=True, slots=True)
class Ref:
    """A tensor or an enum at run time. An enum is its own owner."""

    data: Value
    owner: Value


State: TypeAlias = Value | Ref
States: TypeAlias = Sequence[State]
Values: TypeAlias = Sequence[Value]


def flatten(values: Iterable[State]) -> list[Value]:
    return [part for v in values for part in ((v.data, v.owner) if isinstance(v, Ref) else (v,))]


def regroup(like: Iterable[State], parts: Iterable[Value]) -> list[State]:
    """Undoes `flatten`."""
    rest = iter(parts)
    return [Ref(next(rest), next(rest)) if isinstance(v, Ref) else next(rest) for v in like]


class Heap:
    def __init__(self, failures: Failures, sizes: Sizes) -> None:
        self.module, self.code, self.place = failures.module, failures.code, failures.place
        self.sizes = sizes
        # Owners that are not counted. A part is shared only if it is most of its owner, so what
        # is static for the whole call is always shared, and what is local is always copied.
        self.static = self.module.uncounted_block()
        self.local = self.module.uncounted_block(I64.range.stop - 1, count=LOCAL_COUNT)

    def bytes_of(self, type: Type) -> Value:
        return self.sizes.count(shape_of(type), element_bytes(type))

    def element(self, data: Value, type: Type, index: Value) -> Value:
        return self.code.offset(data, index, memory_type(element_of(type)))

    def at(self, data: Value) -> Ref:
        """Memory that belongs to someone else, and is ours to fill."""
        return Ref(data, self.local)

    def slot(self, type: Type) -> Ref:
        return self.at(self.code.slot(small_bytes(type) or 0))

    def block(self, size: Value, references: Value) -> Ref:
        header = self.code.call("ptr", "@esque_allocate", CONTEXT, size, references, self.place())
        return Ref(self.code.offset(header, HEADER_BYTES), header)

    def allocate(self, type: Type, lengths: Sequence[Value], on_stack_if_fits: bool) -> Ref:
        """An unfilled tensor. Give `lengths` unless one of its size exists already."""
        size = i64(element_bytes(type)) if lengths else self.bytes_of(type)
        for length in sorted(lengths, key=lambda length: known(length) is None):
            size = self._times(size, length)  # the constants first, as they fold
        if not on_stack_if_fits:
            return self.block(size, self._references(type))
        fits, slot = self.code.compare("ule", size, FITTING_BYTES), self.code.slot(FITTING_BYTES)
        arms = [lambda: [slot, self.local], lambda: flatten([self.block(size, i64(0))])]
        return Ref(*self.code.choose(fits, arms))

    def scratch(self, count: Value, each: int) -> Ref:
        return self.block(self._times(count, i64(each)), i64(0))

    def fill(self, to: Value, source: Ref, type: Type) -> None:
        """Copies a tensor's elements into memory that holds none yet."""
        code, count = self.code, self.sizes.count(shape_of(type))
        if to == source.data:
            return
        if small_bytes(type) and memory_type(element_of(type)) != "ptr":
            # As one vector, which lets LLVM keep it in registers.
            whole = vector_of(memory_type(element_of(type)), known(count) or 1)
            aligned = f"align {element_bytes(type)}"
            elements = code.let(whole, f"load {whole}, {source.data}, {aligned}")
            code.do(f"store {elements}, {to}, {aligned}")
            return
        code.copy(to, source.data, self.bytes_of(type))
        if holds_enums(type):
            code.call("void", "@esque_retain_all", to, count)

    def retain(self, ref: Ref, type: Type) -> Ref:
        if isinstance(type, Enum):
            self.code.call("void", "@esque.retain", ref.owner)
            return ref
        return ref if ref.owner == self.static else self._through("@esque.share", ref, type)

    def unshare(self, ref: Ref, type: Type) -> Ref:
        return ref if ref.owner == self.local else self._through("@esque.unshare", ref, type)

    def release(self, ref: Ref, if_counted: bool = False, at_exit: bool = False) -> None:
        if ref.owner not in (self.static, self.local):
            routine = "@esque_release_if_audited" if at_exit else "@esque_release"
            test = self.code.compare("ne", ref.owner, self.local) if if_counted else TRUE
            with self.code.when(test):
                self.code.call("void", routine, CONTEXT, ref.owner)

    def _through(self, routine: str, ref: Ref, type: Type) -> Ref:
        code, size, count = self.code, self.bytes_of(type), self._references(type)
        pair = code.call(_PAIR, routine, CONTEXT, ref.data, ref.owner, size, count, self.place())
        return Ref(code.field(pair, 0, "ptr"), code.field(pair, 1, "ptr"))

    def _references(self, type: Type) -> Value:
        return self.sizes.count(shape_of(type)) if holds_enums(type) else i64(0)

    def _times(self, a: Value, b: Value) -> Value:
        """An unsigned product that stays at the largest value, which cannot be allocated."""
        x, y = known(a), known(b)
        if x is not None and y is not None and 0 <= x * y < I64.range.stop:
            return i64(x * y)
        code = self.code
        both = code.intrinsic("umul.with.overflow", a, b, returns="{ i64, i1 }")
        return code.select(code.field(both, 1, "i1"), i64(-1), code.field(both, 0, "i64"))

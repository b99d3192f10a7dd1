"""References to tensors and enums, and the code that allocates, shares, copies and frees them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from esque.base.scalars import I64
from esque.ir.values import Enum, Type, element_of, shape_of
from esque.targets.cpu.code import TRUE, Value, i64, known, vector_of
from esque.targets.cpu.runtime import FLEETING
from esque.targets.cpu.storage import (
    HEADER_BYTES,
    element_bytes,
    holds_enums,
    memory_type,
    small_bytes,
)
from esque.targets.cpu.values.failures import CONTEXT, Failures
from esque.targets.cpu.values.sizes import Sizes

_PAIR = "{ ptr, ptr }"
_SLOT_BYTES = 256


@dataclass(slots=True)
class Ref:
    """A tensor or an enum at run time. An enum is its own owner."""

    data: Value
    owner: Value
    unique: bool = False  # nothing else refers to its block, so it may be stored into
    # It may lie in a stack frame or in another tensor's row, so it is copied before it is kept.
    fleeting: bool = False


class Heap:
    def __init__(self, failures: Failures, sizes: Sizes) -> None:
        self.module, self.code, self.place = failures.module, failures.code, failures.place
        self.sizes = sizes
        # The end of the call will free everything at once, which is quicker than walking a tree.
        self.is_ending = False
        self.spare_slots = 32  # for brief tensors
        # Owners that are not counted. A part is shared only if it is most of its owner, so what
        # lasts for the whole call is always shared and what is fleeting is always copied.
        self.lasting = self.module.uncounted_block()
        self.fleeting = self.module.uncounted_block(I64.range.stop - 1, count=FLEETING)

    def bytes_of(self, type: Type) -> Value:
        return self.sizes.count(shape_of(type), element_bytes(type))

    def element(self, data: Value, type: Type, index: Value) -> Value:
        return self.code.offset(data, index, memory_type(element_of(type)))

    def at(self, data: Value) -> Ref:
        """Memory that belongs to someone else, and is ours to fill."""
        return Ref(data, self.fleeting, unique=True, fleeting=True)

    def block(self, size: Value, references: Value) -> Ref:
        header = self.code.call("ptr", "@esque_allocate", CONTEXT, size, references, self.place())
        return Ref(self.code.offset(header, HEADER_BYTES), header, unique=True)

    def allocate(self, type: Type, lengths: Sequence[Value] = (), is_brief: bool = False) -> Ref:
        """An unfilled tensor. Give `lengths` unless one of its size exists already.

        A brief one, which nothing keeps, goes in the stack frame if it turns out to fit.
        """
        if (small := small_bytes(type)) is not None:
            return self.at(self.code.slot(small))
        size = self.bytes_of(type) if not lengths else i64(element_bytes(type))
        for length in lengths:
            size = self._times(size, length)
        count = self.sizes.count(shape_of(type)) if holds_enums(type) else i64(0)
        if not is_brief or not self.spare_slots or holds_enums(type) or known(size) is not None:
            return self.block(size, count)
        self.spare_slots -= 1

        def on_heap() -> list[Value]:
            ref = self.block(size, count)
            return [ref.data, ref.owner]

        fits = self.code.compare("ule", size, _SLOT_BYTES)
        in_frame = [self.code.slot(_SLOT_BYTES), self.fleeting]
        data, owner = self.code.choose(fits, [lambda: in_frame, on_heap])
        return Ref(data, owner, unique=True, fleeting=True)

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

    def clone(self, ref: Ref, type: Type, into: Ref | None = None) -> Ref:
        copy = into or self.allocate(type)
        self.fill(copy.data, ref, type)
        return copy

    def share(self, ref: Ref, type: Type) -> Ref:
        """A counted reference to the same value, or to a copy that lasts."""
        if isinstance(type, Enum):
            self.code.call("void", "@esque.retain", ref.owner)
        elif ref.owner != self.lasting:
            return self._through("@esque.share", ref, type)
        return Ref(ref.data, ref.owner)

    def unshare(self, ref: Ref, type: Type) -> Ref:
        """Trades a counted reference for one that may be stored into."""
        if not ref.unique:
            fleeting, ref = ref.fleeting, self._through("@esque.unshare", ref, type)
            ref.unique, ref.fleeting = True, fleeting
        return ref

    def keep(self, ref: Ref, type: Type) -> Ref:
        """Trades a counted reference for one that may outlive the function or the loop's step."""
        if not ref.fleeting:
            return ref
        kept = self.share(ref, type)
        self.release(ref)
        kept.unique = ref.unique
        return kept

    def release(self, ref: Ref) -> None:
        if ref.owner in (self.lasting, self.fleeting):
            return
        with self.code.when(
            self.code.compare("ne", ref.owner, self.fleeting) if ref.fleeting else TRUE
        ):
            routine = "@esque_release_if_audited" if self.is_ending else "@esque_release"
            self.code.call("void", routine, CONTEXT, ref.owner)

    def _through(self, routine: str, ref: Ref, type: Type) -> Ref:
        code, size = self.code, self.bytes_of(type)
        count = self.sizes.count(shape_of(type)) if holds_enums(type) else i64(0)
        pair = code.call(_PAIR, routine, CONTEXT, ref.data, ref.owner, size, count, self.place())
        return Ref(code.field(pair, 0, "ptr"), code.field(pair, 1, "ptr"))

    def _times(self, a: Value, b: Value) -> Value:
        """An unsigned product that stays at the largest value, which cannot be allocated."""
        x, y = known(a), known(b)
        if x is not None and y is not None and 0 <= x * y < I64.range.stop:
            return i64(x * y)
        code = self.code
        both = code.intrinsic("umul.with.overflow", a, b, returns="{ i64, i1 }")
        return code.select(code.field(both, 1, "i1"), i64(-1), code.field(both, 0, "i64"))

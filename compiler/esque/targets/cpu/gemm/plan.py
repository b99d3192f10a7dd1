"""The sizes of tiles on a given CPU, and access to memory in those units."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from esque.base.scalars import Scalar
from esque.targets.cpu import runtime
from esque.targets.cpu.code import i64
from esque.targets.cpu.formula import Term, define, when
from esque.targets.cpu.storage import register_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.vectors.lanes import Cells, leading_lanes
from esque.targets.target import Target

ROWS = 6  # of a tile
DEPTH = 256  # terms that are added in registers before they join the total in memory


@dataclass(frozen=True, slots=True)
class Plan:
    scalar: Scalar
    target: Target

    @property
    def element_bytes(self) -> int:
        return self.scalar.bits // 8

    @property
    def lanes(self) -> int:
        return self.target.lanes(self.scalar.bits)

    @property
    def vectors(self) -> int:
        """Across a tile. Each takes a register in every row and one for B; A takes one more."""
        return (self.target.vector_registers - 1) // (ROWS + 1)

    @property
    def width(self) -> int:
        """Columns in a tile, and in a packed panel."""
        return self.vectors * self.lanes

    def define(self, symbol: str, types: Sequence[str], write: Callable[..., None]) -> str:
        """`write` is given this plan, and then the function's parameters."""
        attributes = f'noinline "min-legal-vector-width"="{self.target.vector_bits}"'
        linkage = "external" if symbol == runtime.kernel(self.scalar).name else "internal"
        return define(symbol, types, partial(write, self), attributes, linkage)

    def at(self, base: Term, offset: Term | int) -> Term:
        count = offset.value if isinstance(offset, Term) else offset
        return base.like(base.code.offset(base.value, count, register_type(self.scalar)))

    def load_one(self, address: Term) -> Term:
        return address.like(scalars.load(address.code, self.scalar, address.value))

    def load(self, address: Term, mask: Term | None = None) -> Term:
        """A vector. Lanes outside `mask` are 0, and their memory is not touched."""
        return address.like(self._cells(address, mask).load())

    def store(self, vector: Term, address: Term, mask: Term | None = None) -> None:
        self._cells(address, mask).store(vector.value)

    def splat(self, x: Term) -> Term:
        return x.like(x.code.splat(x.value, self.lanes))

    def first_lanes(self, count: Term) -> Term:
        """The mask of the lanes below `count`."""
        return count.like(leading_lanes(count.code, count.at_most(self.lanes).value, self.lanes))

    def cases(self, count: Term) -> Iterator[Term | None]:
        """Emits the caller's code twice: unmasked, and masked for a `count` below `lanes`."""
        ragged = count < self.lanes
        with when(~ragged):
            yield None
        with when(ragged):
            yield self.first_lanes(count)

    def _cells(self, address: Term, mask: Term | None) -> Cells:
        active = mask.value if mask else None
        return Cells(address.code, self.scalar, self.lanes, active, address.value, stride=i64(1))

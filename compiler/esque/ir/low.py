"""The operations that only loop form has. The optimiser makes them and the back end compiles them.

None of them fails, except for want of memory: the optimiser has proved or asserted whatever they
need. Their integer operands are `i64`, and a `Size` among them needs no check for overflow.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from esque.base.scalars import I64
from esque.ir.control import Loop
from esque.ir.nodes import Op, named
from esque.ir.ops import Args, Blocks, extents, require, require_types
from esque.ir.values import Atom, Const, Type, element_of, scalar_of, shape_of, tensor


@dataclass(frozen=True, slots=True)
class Allocate(Op):
    """(x, *sizes): like `Broadcast` of the scalar `x`, but no cell is read before it is stored."""

    operands = named("value *sizes")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        value, *sizes = args
        return [tensor(scalar_of(value.type), extents(sizes))]


@dataclass(frozen=True, slots=True)
class Load(Op):
    """(a, *indices): the element or the row at indices that are in bounds."""

    operands = named("tensor *indices")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        return [_cell(*args)]


@dataclass(frozen=True, slots=True)
class Store(Op):
    """(a, value, *indices): `a` with what `Load` would give replaced, in place if `a` is dead.

    With `add` the value, which is then a scalar, is added to the element.
    """

    operands = named("tensor value *indices")
    add: bool = False

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        whole, value, *indices = args
        require_types([value], [_cell(whole, *indices)], "cell and value")
        require(not (self.add and shape_of(value.type)), "only scalars are added")
        return [whole.type]


@dataclass(frozen=True, slots=True)
class Gemm(Op):
    """A product of float matrices that lie anywhere in tensors. It updates `c` as `Store` does.

    (c, a, b, m, n, k, c_at, c_row, a_at, a_row, a_column, b_at, b_row, b_column), all counted in
    elements of the flattened tensors. For `i < m` and `j < n`, the cell `c[c_at + i*c_row + j]` is
    replaced by, or with `add` increased by, the sum over `p < k` of
    `a[a_at + i*a_row + p*a_column] * b[b_at + p*b_row + j*b_column]`.
    """

    operands = named("tensor")
    add: bool = False

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        c, a, b, *layout = args
        require(all(shape_of(m.type) for m in (c, a, b)), "the matrices lie in tensors")
        require(len({scalar_of(m.type) for m in (c, a, b)}) == 1, "all hold one type")
        require_types(layout, [I64] * 11, "the sizes, offsets and strides")
        return [c.type]


# How the steps of a `For` use one of its states.
#   add, mul, min, max: a scalar that steps only combine values into, in any order, and never read
#       otherwise. For `add` it may be a tensor, which only `Store(add)` and `Gemm(add)` touch.
#   disjoint: a tensor in which a cell that one step stores to is touched by no other step.
#   carried: anything else.
Role = Literal["add", "mul", "min", "max", "disjoint", "carried"]


@dataclass(frozen=True, slots=True)
class Vectorization:
    """How consecutive steps of a `For` run in the lanes of vectors."""

    lanes: int  # of one vector
    interleave: int = 1  # the vectors that run side by side
    # The steps left after the last whole vector run under a mask; or in a last vector that overlaps
    # the one before, if there are enough; or, "folded" into the loop, every vector has a mask.
    tail: Literal["masked", "overlapped", "folded"] = "masked"

    def __str__(self) -> str:
        return f"vector {self.lanes}x{self.interleave} {self.tail}"


@dataclass(frozen=True, slots=True)
class For(Loop):
    """A `Loop` from the `i64` 0 to a count, with what the optimiser knows about it.

    With `reassociate`, its `add` states are summed in blocks, for accuracy.
    """

    roles: tuple[Role, ...] = ()
    # A vector loop inside another one keeps its own vectors, and runs once for each outer lane.
    # It is the rows of several outer lanes that it interleaves.
    vector: Vectorization | None = None
    # The steps may be shared among threads, if at run time there is enough work in them.
    threads: bool = False

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        start, _, *initial = args
        require(start == Const(0, I64), "the index starts at zero")
        require(len(self.roles) == len(initial), "each state has a role")
        require("carried" not in self.roles or not (self.vector or self.threads), "no dependence")
        return Loop.infer(self, args, blocks)


@dataclass(frozen=True, slots=True)
class Duplicate(Op):
    """(x): an owned reference to the value of a tensor or enum. Only planned code has these."""

    operands = named("value")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        return [arg.type for arg in args]


class Retain(Duplicate):
    """Shares the block of `x`. A tensor that is not most of a heap block is copied to the heap."""


class Copy(Duplicate):
    """Copies a tensor to its result's place."""


class Unshare(Duplicate):
    """Copy on write: consumes `x`, and copies it only if its block has other references."""


@dataclass(frozen=True, slots=True)
class Release(Op):
    """(x): consumes a reference, and frees the block if that was its last."""

    operands = named("value")
    if_counted: bool = False  # `x` may turn out to be on the stack
    at_exit: bool = False  # the call is about to end, which frees everything at once

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        return []


def _cell(of: Atom, *indices: Atom) -> Type:
    whole = of.type
    require(0 < len(indices) <= len(shape_of(whole)), "there is an axis for each index")
    require_types(indices, [I64] * len(indices), "the indices")
    return tensor(element_of(whole), shape_of(whole)[len(indices) :])

"""The operations on scalars, tensors and enums, each with its meaning and its type rule.

All are pure. Sizes are passed as integer operands. Building a tensor with a negative size, and
indexing outside one, are run-time errors.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.base.scalars import BOOL, Scalar
from esque.ir import values
from esque.ir.layout import Variant
from esque.ir.nodes import Block, MalformedIR, Op, named
from esque.ir.values import Atom, Enum, Extent, Shape, Type, element_of, scalar_of, shape_of, tensor

Args: TypeAlias = Sequence[Atom]
Blocks: TypeAlias = Sequence[Block]


def require(condition: object, rule: str) -> None:
    if not condition:
        raise MalformedIR(rule)


def require_types(atoms: Args, expected: Sequence[Type], what: str) -> None:
    require([atom.type for atom in atoms] == list(expected), f"{what} have the wrong types")


def extents(args: Args) -> Shape:
    integers = all(isinstance(a.type, Scalar) and a.type.is_integer for a in args)
    require(integers, "sizes and indices are integer scalars")
    return tuple(map(values.dim_of, args))


def trip_count(start: Atom, stop: Atom) -> Extent:
    first, last = extents([start, stop])
    require(start.type == stop.type, "the bounds have one type")
    return last - first


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    longest = max(shapes, key=len)
    fits = all(longest[len(longest) - len(shape) :] == shape for shape in shapes)
    require(fits, "each shape is the trailing axes of the longest")
    return longest


@dataclass(frozen=True, slots=True)
class Elementwise(Op):
    """A primitive on scalars or tensors. An operand of lower rank repeats along leading axes."""

    name: str

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        primitive = PRIMITIVES[self.name]
        require(len(args) == primitive.arity, f"{self.name} takes {primitive.arity} operands")
        scalars = [scalar_of(arg.type) for arg in args]
        if first := primitive.first:
            require(scalars.pop(0) == first, f"the first operand of {self.name} holds {first}")
        require(len(set(scalars)) == 1, f"the operands of {self.name} hold one type")
        require(scalars[0].kind in primitive.takes, f"{self.name} is not defined on {scalars[0]}")
        element = BOOL if self.name in COMPARISONS else scalars[0]
        return [tensor(element, broadcast_shape([shape_of(arg.type) for arg in args]))]


@dataclass(frozen=True, slots=True)
class Convert(Op):
    """`as`, element by element, from a number or a bool to a number."""

    to: Scalar

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (value,) = args
        return [tensor(self.to, shape_of(value.type))]


@dataclass(frozen=True, slots=True)
class Reduce(Op):
    """Folds one axis away with add, mul, min or max, in any order. Of nothing: the identity."""

    name: str
    axis: int

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (value,) = args
        shape = shape_of(value.type)
        require(0 <= self.axis < len(shape), "the axis exists")
        return [tensor(scalar_of(value.type), shape[: self.axis] + shape[self.axis + 1 :])]


@dataclass(frozen=True, slots=True)
class Broadcast(Op):
    """(x, *sizes): `x` repeated along new axes, which start at `axis`."""

    operands = named("value *sizes")
    axis: int = 0

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        value, *sizes = args
        shape, axis = shape_of(value.type), self.axis
        require(0 <= axis <= len(shape) and sizes, "new axes go in or beside the shape")
        return [tensor(element_of(value.type), shape[:axis] + extents(sizes) + shape[axis:])]


@dataclass(frozen=True, slots=True)
class MatMul(Op):
    """`a @ b`. Either may be a vector. Batch axes are equal, or only one side has them."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        left, right = (shape_of(arg.type) for arg in args)
        element, other = (scalar_of(arg.type) for arg in args)
        require(left and right and left[-1] == right[-2:][0], "the inner sizes agree")
        require(element == other, "both hold one type")
        require(len({left[:-2], right[:-2]} - {()}) < 2, "the batch axes agree")
        columns = right[-1:] if len(right) > 1 else ()
        return [tensor(element, (left[:-2] or right[:-2]) + left[-2:-1] + columns)]


@dataclass(frozen=True, slots=True)
class Transpose(Op):
    """Axis `k` of the result is axis `axes[k]` of the operand."""

    axes: tuple[int, ...]

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (value,) = args
        shape = shape_of(value.type)
        require(sorted(self.axes) == list(range(len(shape))), "the axes are a permutation")
        return [tensor(element_of(value.type), (shape[axis] for axis in self.axes))]


@dataclass(frozen=True, slots=True)
class Reshape(Op):
    """(x, *sizes), between tensors. Fails unless the numbers of elements agree."""

    operands = named("tensor *sizes")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        whole, *sizes = args
        require(shape_of(whole.type) and sizes, "both sides are tensors")
        return [tensor(element_of(whole.type), extents(sizes))]


@dataclass(frozen=True, slots=True)
class Conform(Op):
    """(x, *sizes): `x` with what `dims_in` lists renamed. Fails unless each is equal."""

    operands = named("value *sizes")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        value, *sizes = args
        require(len(values.dims_in(value.type)) == len(sizes), "there is a size for each dimension")
        return [values.with_dims(value.type, extents(sizes))]


@dataclass(frozen=True, slots=True)
class Concat(Op):
    """Joins two tensors along the leading axis."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        first, second = (arg.type for arg in args)
        require(row_of(first) == row_of(second), "the rows have one type")
        return [tensor(row_of(first), [shape_of(first)[0] + shape_of(second)[0]])]


@dataclass(frozen=True, slots=True)
class Reverse(Op):
    """Flips the leading axis."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (value,) = args
        require(shape_of(value.type), "the operand is a tensor")
        return [value.type]


@dataclass(frozen=True, slots=True)
class Range(Op):
    """(start, stop): `start..stop`."""

    operands = named("start stop")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        start, stop = args
        return [tensor(start.type, [trip_count(start, stop)])]


@dataclass(frozen=True, slots=True)
class Stack(Op):
    """`[a, b, …]`, of one or more operands."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        require(len({arg.type for arg in args}) == 1, "the items have one type")
        return [tensor(args[0].type, [Dim.constant(len(args))])]


class Pick(enum.Enum):
    """What indexing takes from one axis. The value is how many operands say where."""

    ALL = 0
    AT = 1  # an index; as the only pick it may be a tensor of indices, which gathers
    SLICE = 2  # a start and a length


@dataclass(frozen=True, slots=True)
class Index(Op):
    """(a, *where): the part of `a` picked from its leading axes."""

    operands = named("tensor *indices")
    picks: tuple[Pick, ...]

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        whole, *where = args
        return [_part(whole.type, self.picks, where)]


@dataclass(frozen=True, slots=True)
class Update(Op):
    """(a, value, *where): `a` with a part replaced by `value`, or with `value` added to it.

    It runs in place when `a` is not used afterwards. Only adding may use a tensor of indices.
    """

    operands = named("tensor value *indices")
    picks: tuple[Pick, ...]
    add: bool = False

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        whole, value, *where = args
        require_types([value], [_part(whole.type, self.picks, where)], "part and value")
        require(self.add or not any(shape_of(a.type) for a in where), "a scatter adds")
        return [whole.type]


@dataclass(frozen=True, slots=True)
class Construct(Op):
    """(*the enum's sizes, *the variant's own sizes, *leaves)."""

    variant: Variant

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        shared = len(self.variant.enum.sizes)
        own = shared + len(self.variant.sizes)
        type = Enum(self.variant.enum, extents(args[:shared]))
        require_types(args[own:], self.variant.leaf_types(type, args[shared:own]), "the fields")
        return [type]


@dataclass(frozen=True, slots=True)
class Unpack(Op):
    """The contents of an enum value. Fails if it is another variant.

    This is the one operation whose results' types may mention its earlier results.
    """

    operands = named("value")
    variant: Variant

    def new_results(self, args: Args, blocks: Blocks) -> list[values.Var]:
        (type,) = (arg.type for arg in args)
        assert isinstance(type, Enum)
        require(type.definition is self.variant.enum, "the variant is of the operand's enum")
        return self.variant.bind(type)


def row_of(type: Type) -> Type:
    require(shape_of(type), "the operand is a tensor")
    return tensor(element_of(type), shape_of(type)[1:])


def split_picks(picks: Sequence[Pick], where: Args) -> list[tuple[Pick, Args]]:
    """Each pick with its operands."""
    rest = iter(where)
    return [(pick, [next(rest) for _ in range(pick.value)]) for pick in picks]


def _part(whole: Type, picks: Sequence[Pick], where: Args) -> Type:
    shape = shape_of(whole)
    require(0 < len(picks) <= len(shape), "there is an axis for each pick")
    require(sum(pick.value for pick in picks) == len(where), "each pick has its operands")
    kept: list[Extent] = []
    for (pick, operands), length in zip(split_picks(picks, where), shape):
        if pick is Pick.AT and len(picks) == 1:
            require(scalar_of(operands[0].type).is_integer, "indices are integers")
            kept += shape_of(operands[0].type)
        else:
            kept += [length] if pick is Pick.ALL else extents(operands)[1:]
    return tensor(element_of(whole), (*kept, *shape[len(picks) :]))

"""CEIR's types and operands. They live together because dimensions mention variables."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from esque.base.dims import Dim
from esque.base.scalars import I64, Scalar, nearest_f32
from esque.ir.labels import DerivativeKind, Label

if TYPE_CHECKING:
    from esque.ir.layout import EnumDef


@dataclass(eq=False, slots=True)
class Var:
    """A value, defined once. Its identity tells it apart; the name is a hint for readers."""

    name: str  # empty for an intermediate value that the source does not name
    type: Type
    order: int = field(default_factory=itertools.count().__next__)
    labels: frozenset[Label] = frozenset()
    place: Place | None = None  # once memory is planned, and if its instruction needs telling

    def __repr__(self) -> str:
        return f"{self.name}%{self.order}"


# Where a tensor is made. A number is the destination of that result of the block at hand, and a
# variable is one whose memory is taken over.
Place: TypeAlias = Literal["heap", "stack", "stack_if_fits", "static"] | int | Var

Extent: TypeAlias = Dim[Var]
Shape: TypeAlias = tuple[Extent, ...]


# Constants, sizes and tensor types never change, but `frozen` would double the time to make one.


@dataclass(slots=True, eq=False)
class Const:
    """A scalar constant. Make one with `const`, which rounds or wraps it to its type."""

    value: int | float | str
    type: Scalar

    # By spelling, so that 0.0 is not -0.0 and NaN is itself.
    def __eq__(self, other: object) -> bool:
        if type(other) is not Const or self.type is not other.type:
            return False
        return self.value is other.value or repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(self.value) if self.value == self.value else 0


@dataclass(slots=True, unsafe_hash=True)
class Size:
    """A dimension used as an integer. It is a run-time error if it does not fit `type`."""

    dim: Extent
    type: Scalar


Atom: TypeAlias = Var | Const | Size


@dataclass(frozen=True, slots=True)
class Enum:
    """An immutable boxed value. `sizes` are the arguments of its definition's size parameters."""

    definition: EnumDef
    sizes: Shape = ()


@dataclass(slots=True, unsafe_hash=True)
class Tensor:
    """Dense and row-major, of rank 1 or more."""

    element: Scalar | Enum
    shape: Shape
    vars: tuple[Var, ...] | None = field(default=None, init=False, compare=False, repr=False)


Type: TypeAlias = Scalar | Tensor | Enum
Substitution: TypeAlias = Mapping[Var, Atom]


def label_derivative(value: Atom, derivative: Atom, kind: DerivativeKind) -> None:
    """Notes that `derivative` is, so far, the adjoint or tangent of what `value` holds."""
    if isinstance(value, Var) and value.labels and isinstance(derivative, Var):
        variables = {label.variable for label in value.labels if not label.derivative}
        earlier = [label for label in derivative.labels if label.derivative == kind]
        variables -= {label.variable for label in earlier}
        owners = frozenset(label.variable for label in earlier if not label.passed_from)
        derivative.labels |= {Label(variable, kind, owners) for variable in variables}


def const(value: float | str, type: Scalar) -> Const:
    if type.is_float:
        return Const(nearest_f32(float(value)) if type.bits == 32 else float(value), type)
    if type.is_integer:
        return Const(type.wrap(int(value)) if type.bits else int(value), type)
    return Const(bool(value) if type.kind == "bool" else value, type)


def blank(type: Scalar) -> Const:
    """A value for a place that needs one and never reads it."""
    return const("" if type.kind == "string" else 0, type)


def size(dim: Extent, type: Scalar = I64) -> Atom:
    """The simplest operand of an integer type whose value is `dim`."""
    if (value := dim.as_int) is not None and (not type.bits or value in type.range):
        return Const(value, type)
    if (var := dim.as_symbol) is not None and var.type == type:
        return var
    return Size(dim, type)


def sizes(dims: Iterable[Extent]) -> list[Atom]:
    return [size(dim) for dim in dims]


def dim_of(atom: Atom) -> Extent:
    """The dimension that an integer operand stands for."""
    if isinstance(atom, Var):
        return Dim.of(atom)
    return atom.dim if isinstance(atom, Size) else Dim.constant(int(atom.value))


def shape_of(type: Type) -> Shape:
    return type.shape if isinstance(type, Tensor) else ()


def element_of(type: Type) -> Scalar | Enum:
    return type.element if isinstance(type, Tensor) else type


def scalar_of(type: Type) -> Scalar:
    element = element_of(type)
    assert isinstance(element, Scalar), f"{element} is not a scalar"
    return element


def tensor(element: Type, shape: Iterable[Extent]) -> Type:
    """`element` with the axes of `shape` put in front; with none, `element` itself."""
    whole = (*shape, *shape_of(element))
    return Tensor(element_of(element), whole) if whole else element


def dims_in(type: Type) -> Shape:
    """Every dimension of a type: its axes, then its enum's sizes."""
    if isinstance(type, Tensor):
        return type.shape + type.element.sizes if isinstance(type.element, Enum) else type.shape
    return type.sizes if isinstance(type, Enum) else ()


def with_dims(type: Type, dims: Iterable[Extent]) -> Type:
    """`type` with what `dims_in` lists replaced."""
    dims, rank, element = tuple(dims), len(shape_of(type)), element_of(type)
    if isinstance(element, Enum):
        element = Enum(element.definition, dims[rank:])
    return Tensor(element, dims[:rank]) if rank else element


def vars_in_type(type: Type) -> tuple[Var, ...]:
    if not isinstance(type, Tensor):
        return () if isinstance(type, Scalar) else _vars_in_dims(type.sizes)
    if type.vars is None:  # every pass asks, and copies share the type
        type.vars = _vars_in_dims(dims_in(type))
    return type.vars


def _vars_in_dims(dims: Shape) -> tuple[Var, ...]:
    return tuple([var for dim in dims for var in dim.symbols()])


def vars_in(atom: Atom) -> list[Var]:
    """The variables that an operand reads."""
    if isinstance(atom, Var):
        return [atom]
    return atom.dim.symbols() if isinstance(atom, Size) else []


def is_differentiable(type: Type) -> bool:
    element = element_of(type)
    return element.definition.holds_floats() if isinstance(element, Enum) else element.is_float


def substitute_dim(dim: Extent, by: Substitution) -> Extent:
    if (var := dim.as_symbol) is not None:
        return dim if (value := by.get(var, var)) is var else dim_of(value)
    if dim.as_int is not None or by.keys().isdisjoint(dim.symbols()):
        return dim
    match dim.terms:
        case (((Var() as only,), scale),) if dim.divisor == 1:  # such as `4 * N`
            return dim_of(by[only]) * scale
    return dim.map(lambda var: dim_of(by.get(var, var)))


def substitute_type(type: Type, by: Substitution) -> Type:
    for var in vars_in_type(type):
        if by.get(var, var) is not var:
            return with_dims(type, [substitute_dim(dim, by) for dim in dims_in(type)])
    return type


def substitute(atom: Atom, by: Substitution) -> Atom:
    if isinstance(atom, Var):
        return by.get(atom, atom)
    return size(substitute_dim(atom.dim, by), atom.type) if isinstance(atom, Size) else atom


def variable(atom: Atom) -> Var:
    """A tensor or enum operand, which can only be a variable."""
    assert isinstance(atom, Var)
    return atom

"""How flat CEIR values group into the tuples, structs and enums that users see.

Instructions work on leaves. Layouts matter only at the edges: a function's public signature,
and a variant's fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from esque.base.scalars import Scalar
from esque.ir import values
from esque.ir.values import Atom, Enum, Extent, Shape, Type, Var, dims_in, sizes, tensor, with_dims


@dataclass(frozen=True, slots=True)
class Tuple:
    """With no items, `unit`."""

    items: tuple[Layout, ...]


@dataclass(eq=False, slots=True)
class StructDef:
    """A struct with its type arguments filled in. Field types mention only `sizes`."""

    name: str
    sizes: tuple[Var, ...]
    fields: tuple[tuple[str, Layout], ...]


@dataclass(frozen=True, slots=True)
class Struct:
    definition: StructDef
    sizes: Shape = ()

    def fields(self) -> list[tuple[str, Layout]]:
        by = dict(zip(self.definition.sizes, sizes(self.sizes)))
        return [(name, substitute_layout(item, by)) for name, item in self.definition.fields]


@dataclass(frozen=True, slots=True)
class Records:
    """A tensor of structs, held as one tensor for each leaf."""

    element: Struct
    shape: Shape


Layout: TypeAlias = Type | Tuple | Struct | Records


@dataclass(eq=False, slots=True)
class EnumDef:
    """An enum with its type arguments filled in. Variants come later, as they may mention it."""

    name: str
    sizes: tuple[Var, ...] = ()
    variants: list[Variant] = field(default_factory=list, repr=False)

    def add(self, name: str, fields: Iterable[Layout], sizes: Iterable[Var] = ()) -> Variant:
        self.variants.append(Variant(self, len(self.variants), name, tuple(fields), tuple(sizes)))
        return self.variants[-1]

    def holds_floats(self) -> bool:
        pending, seen = [self], {self}
        while pending:
            for variant in pending.pop().variants:
                for element in map(values.element_of, leaves(Tuple(variant.fields))):
                    if not isinstance(element, Enum):
                        if element.is_float:
                            return True
                    elif element.definition not in seen:
                        seen.add(element.definition)
                        pending.append(element.definition)
        return False


@dataclass(eq=False, slots=True)
class Variant:
    """Its contents are the `i64` sizes that it binds itself, then the leaves of its fields."""

    enum: EnumDef
    tag: int  # its position
    name: str
    fields: tuple[Layout, ...]
    sizes: tuple[Var, ...] = ()

    def leaf_types(self, of: Enum, own_sizes: Iterable[Atom]) -> list[Type]:
        by = dict(zip(self.enum.sizes + self.sizes, [*sizes(of.sizes), *own_sizes]))
        return [values.substitute_type(leaf, by) for leaf in leaves(Tuple(self.fields))]

    def bind(self, of: Enum) -> list[Var]:
        """New variables for the contents of a value of type `of`."""
        own = [Var(var.name, var.type) for var in self.sizes]
        return own + [Var("", type) for type in self.leaf_types(of, own)]


def leaves(layout: Layout) -> list[Type]:
    match layout:
        case Tuple(items):
            return [leaf for item in items for leaf in leaves(item)]
        case Struct():
            return [leaf for _, item in layout.fields() for leaf in leaves(item)]
        case Records(element, shape):
            return [tensor(leaf, shape) for leaf in leaves(element)]
    return [layout]


def fields(layout: Layout) -> Sequence[tuple[str, Layout]] | None:
    """The names and layouts of a tuple's or struct's parts, without any leading axes."""
    if isinstance(layout, Records):
        layout = layout.element
    if isinstance(layout, Tuple):
        return [(str(k), item) for k, item in enumerate(layout.items)]
    return layout.definition.fields if isinstance(layout, Struct) else None


def leaf_names(layout: Layout, name: str, joint: str = "_") -> list[str]:
    """`p_w` and `p_b` for the leaves of a `p` with the fields `w` and `b`."""
    parts = fields(layout)
    if parts is None:
        return [name]
    return [leaf for key, part in parts for leaf in leaf_names(part, name + joint + key, joint)]


def stacked(layout: Layout, shape: Shape) -> Layout:
    """`layout` with leading axes added. Stacked tuples are a tuple of stacks."""
    if not shape:
        return layout
    match layout:
        case Tuple(items):
            return Tuple(tuple([stacked(item, shape) for item in items]))
        case Struct():
            return Records(layout, shape)
        case Records(element, inner):
            return Records(element, shape + inner)
    return tensor(layout, shape)


def map_dims(layout: Layout, change: Callable[[Extent], Extent]) -> Layout:
    match layout:
        case Scalar():
            return layout
        case Tuple(items):
            return Tuple(tuple([map_dims(item, change) for item in items]))
        case Struct(definition, sizes):
            return Struct(definition, tuple(map(change, sizes)))
        case Records(element, shape):
            axes = tuple(map(change, shape))
            return stacked(map_dims(element, change), axes)
    return with_dims(layout, map(change, dims_in(layout)))


def dims_of(layout: Layout) -> list[Extent]:
    """Every dimension of a layout, in the order of `map_dims`."""
    found: list[Extent] = []

    def note(dim: Extent) -> Extent:
        found.append(dim)
        return dim

    map_dims(layout, note)
    return found


def substitute_layout(layout: Layout, by: values.Substitution) -> Layout:
    return map_dims(layout, lambda dim: values.substitute_dim(dim, by))

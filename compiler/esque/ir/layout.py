"""How flat CEIR values group into the tuples, structs and enums that users see.

Instructions work on leaves. Layouts matter only at the edges: a function's public signature,
and a variant's fields.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from esque.ir.values import (
    Atom,
    Enum,
    Shape,
    Substitution,
    Type,
    Var,
    element_of,
    sizes,
    substitute_dim,
    substitute_type,
    tensor,
)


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
    """A tensor of tuples or structs, held as one tensor for each leaf."""

    element: Tuple | Struct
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
                for element in map(element_of, leaves(Tuple(variant.fields))):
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
        return [substitute_type(leaf, by) for leaf in leaves(Tuple(self.fields))]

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


def substitute_layout(layout: Layout, by: Substitution) -> Layout:
    match layout:
        case Tuple(items):
            return Tuple(tuple(substitute_layout(item, by) for item in items))
        case Struct(definition, dims):
            return Struct(definition, tuple(substitute_dim(dim, by) for dim in dims))
        case Records(element, shape):
            inner = substitute_layout(element, by)
            assert isinstance(inner, Tuple | Struct)
            return Records(inner, tuple(substitute_dim(dim, by) for dim in shape))
    return substitute_type(layout, by)

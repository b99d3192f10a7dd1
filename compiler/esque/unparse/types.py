"""Types, sizes, and the declarations of structs and enums."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from esque.base.scalars import Scalar
from esque.ir.layout import EnumDef, Layout, Records, Struct, StructDef, Tuple
from esque.ir.nodes import Function
from esque.ir.values import Enum, Extent, Tensor, Var
from esque.unparse import document
from esque.unparse.document import SPACE, Break, Doc, Local, bracketed, cat, group, indent, join
from esque.unparse.expressions import tuple_of
from esque.unparse.names import identifier
from esque.unparse.outline import Definition, Outline


def polynomial(dim: Extent, name: Callable[[Var], Doc], spaced: bool = False) -> Doc:
    symbols = dim.symbols()
    text = dim.format(lambda var: f"<{symbols.index(var)}>")
    if spaced:
        text = re.sub(r"(?<=[\d>)])([-+*/])", r" \1 ", text)
    pieces = re.split(r"<(\d+)>", text)
    return cat(*(name(symbols[int(p)]) if k % 2 else p for k, p in enumerate(pieces)))


def square(items: Sequence[Doc]) -> Doc:
    return cat("[", *join(items, ", "), "]") if items else ""


class Types:
    """Writes types, given how to write the variables in their sizes."""

    def __init__(self, outline: Outline, name: Callable[[Var], Doc]) -> None:
        self.outline, self.name = outline, name

    def dims(self, dims: Iterable[Extent]) -> list[Doc]:
        return [polynomial(dim, self.name) for dim in dims]

    def arguments(self, of: Definition | Function, dims: Iterable[Extent]) -> Doc:
        return square([*(p.name for p in self.outline.type_parameters[of]), *self.dims(dims)])

    def generics(self, of: Definition | Function, sizes: Iterable[Var]) -> Doc:
        parameters = self.outline.type_parameters[of]
        bounded = [f"{p}: {'Float' if p.is_float else 'Integer'}" for p in parameters]
        return square([*bounded, *map(self.name, sizes)])

    def __call__(self, layout: Layout) -> Doc:
        match layout:
            case Scalar():
                return layout.name
            case Tuple(items):
                return tuple_of([self(item) for item in items]) if items else "unit"
            case Tensor(element, shape) | Records(element, shape):
                return cat(self(element), square(self.dims(shape)))
            case Struct(definition, dims) | Enum(definition, dims):
                return cat(self.outline.names[definition], self.arguments(definition, dims))


def declaration(outline: Outline, definition: Definition) -> Doc:
    locals_: dict[Var, Local] = {}
    types = Types(outline, locals_.__getitem__)

    def declare(sizes: Sequence[Var]) -> document.Declare:
        locals_.update((var, Local(identifier(var.name) or "K")) for var in sizes)
        return document.Declare(tuple(locals_[var] for var in sizes))

    def variants(enum: EnumDef) -> Iterable[Doc]:
        for variant in enum.variants:
            own = cat(declare(variant.sizes), square([locals_[var] for var in variant.sizes]))
            fields = bracketed("(", map(types, variant.fields), ")") if variant.fields else ""
            yield document.scope(outline.variant_name(variant, is_qualified=False), own, fields)

    shared = declare(definition.sizes)
    head = cat(outline.names[definition], shared, types.generics(definition, definition.sizes))
    if isinstance(definition, StructDef):
        keyword, gap = "struct ", SPACE
        members: list[Doc] = [cat(name, ": ", types(item)) for name, item in definition.fields]
    else:
        members = list(variants(definition))
        keyword, gap = "enum ", document.NEWLINE if len(members) > 2 else SPACE
    if not members:
        return cat(keyword, head, " {}")
    return group(keyword, head, " {", indent(gap, *join(members, ",", gap)), Break(" ", ","), "}")

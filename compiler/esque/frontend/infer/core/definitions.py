"""Structs and enums: their fields, and which floats those hold."""

from __future__ import annotations

from collections.abc import Iterator

from esque.base.graphs import cycles, reachable
from esque.base.query import query
from esque.base.scalars import Scalar
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.infer.core.annotations import declare_generic, declare_generics, value_type
from esque.frontend.inputs.sources import Sources, heads, parsed
from esque.frontend.messages.unknown_names import repeated
from esque.frontend.resolve.targets import Member
from esque.frontend.types import ERROR, Enum, Named, Ref, Struct, Type, TypeParam, Variant, parts
from esque.frontend.types.solver import FLOAT, default_of, sorts
from esque_syntax import ast


@query
def definition(db: Sources, ref: Ref) -> Struct | Enum:
    node = parsed(db, ref).node
    assert isinstance(node, ast.Struct | ast.Enum)
    return _elaborate(Context(db, ref), node)


@query
def positions(db: Sources, ref: Ref) -> dict[str, int]:
    """Of a struct's fields or an enum's variants, by name. Of two alike, the first counts."""
    found = definition(db, ref)
    numbered: dict[str, int] = {}
    names = found.names if isinstance(found, Struct) else (v.name for v in found.variants)
    for position, name in enumerate(names):
        numbered.setdefault(name, position)
    return numbered


def field_types(found: Struct | Enum) -> list[Type]:
    if isinstance(found, Struct):
        return list(found.fields)
    return [field for variant in found.variants for field in variant.fields]


def check_definition(cx: Context, node: ast.Struct | ast.Enum) -> None:
    fields = field_types(_elaborate(cx, node))
    if isinstance(node, ast.Struct) and cx.ref in endless(cx.db, cx.ref.module):
        help = "make it an enum, with a variant that ends the recursion"
        cx.report("E0212", f"`{node.name.text}` contains itself", node.name.span, help=help)
    for used in (part for field in fields for part in parts(field) if isinstance(part, Named)):
        if _grows(used) and cx.ref in mentioned(cx.db, [used.ref]):
            message = f"`{node.name.text}` holds ever larger types, through `{cx.show(used)}`"
            help = "in a recursive type, pass type parameters on unchanged"
            cx.report("E0212", message, node.name.span, help=help)
            return


@query
def endless(db: Sources, path: str) -> frozenset[Ref]:
    """The structs of a file that contain themselves."""
    structs = [ref for ref, head in heads(db, path) if head and head.kind == "struct"]
    return frozenset(cycles(structs, lambda ref: _held(db, field_types(definition(db, ref)))))


def mentioned(db: Sources, roots: list[Ref]) -> list[Ref]:
    """These structs and enums, and all that their fields mention."""

    def successors(ref: Ref) -> Iterator[Ref]:
        for field in field_types(definition(db, ref)):
            yield from (part.ref for part in parts(field) if isinstance(part, Named))

    return list(reachable(roots, successors))


def _held(db: Sources, fields: list[Type]) -> Iterator[Ref]:
    """The structs in these fields that are not behind an enum, which is what bounds their size."""
    for field in fields:
        for part in parts(field, lambda named: isinstance(definition(db, named.ref), Struct)):
            if isinstance(part, Named) and isinstance(definition(db, part.ref), Struct):
                yield part.ref


def _grows(used: Named) -> bool:
    nested = (part for arg in used.args for part in parts(arg) if part is not arg)
    return any(isinstance(part, TypeParam) for part in nested)


def _elaborate(cx: Context, node: ast.Struct | ast.Enum) -> Struct | Enum:
    generics = declare_generics(cx, node)
    members = node.fields if isinstance(node, ast.Struct) else node.variants
    seen: dict[str, ast.Name] = {}
    for name in (member.name for member in members if member.name.text):
        if seen.setdefault(name.text, name) is not name:
            repeated(cx, name, seen[name.text].span)
        member = Member("field" if isinstance(node, ast.Struct) else "variant", cx.ref, name.text)
        cx.results.references[name.span] = member
    if isinstance(node, ast.Enum):
        return Enum(cx.ref, generics, tuple(_variant(cx, variant) for variant in node.variants))
    names = tuple(field.name.text for field in node.fields)
    return Struct(cx.ref, generics, names, tuple(value_type(cx, f.type) for f in node.fields))


def _variant(cx: Context, node: ast.Variant) -> Variant:
    with cx.scope.block(node.span):
        own = [declare_generic(cx, param) for param in node.generics]
        for param, generic in zip(node.generics, own):
            if isinstance(generic, TypeParam):
                help = "declare the type parameter on the enum"
                cx.report("E0203", "a variant can bind only sizes", param.span, help=help)
        sizes = tuple(generic for generic in own if isinstance(generic, types.Symbol))
        return Variant(node.name.text, sizes, tuple(value_type(cx, field) for field in node.fields))


def float_leaves(db: Sources, type: Type) -> set[Type]:
    """The types of the floats in a resolved type. A `Differentiable` stands for its own."""
    found: set[Type] = set()
    for part in parts(type):
        if isinstance(part, Named):
            found |= _declared_leaves(db, part.ref)
        elif isinstance(part, TypeParam):
            if part.bound in ("Float", "Differentiable"):
                found.add(part)
        elif isinstance(part, Scalar | types.Unknown):
            if sorts(default_of(part) if isinstance(part, types.Unknown) else part) == FLOAT:
                found.add(part)
        elif part is ERROR:
            found.add(ERROR)
    return found


@query
def _declared_leaves(db: Sources, ref: Ref) -> frozenset[Type]:
    fields = [field for each in mentioned(db, [ref]) for field in field_types(definition(db, each))]
    found = (part for field in fields for part in parts(field))
    return frozenset(p for p in found if (isinstance(p, Scalar) and p.is_float) or p is ERROR)


def is_differentiable(db: Sources, type: Type) -> bool:
    return bool(float_leaves(db, type))

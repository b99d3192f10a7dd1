"""Refuses short programs that monomorphisation would blow up exponentially.

Later stages flatten every value into its leaves, and copy a function for each type and function
that it is given.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from esque.base.dims import Dim
from esque.base.query import query
from esque.frontend import types
from esque.frontend.infer.core.definitions import definition, endless, field_types
from esque.frontend.infer.declarations import checked, signature
from esque.frontend.inputs.sources import Sources, heads, is_prelude, parsed
from esque.frontend.interprocedural.callgraph import edges
from esque.frontend.resolve import names
from esque.frontend.types import Enum, Fn, Named, Ref, Size, Tuple, Type, TypeParam, element_of
from esque.frontend.types.limits import MAX_SPECIALISATIONS, MAX_TYPE_PARTS
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic

# A type's own leaves under None, and how many times it holds each type parameter.
Leaves: TypeAlias = Counter[TypeParam | None]
Given: TypeAlias = dict[TypeParam, Leaves]


@query
def excess(db: Sources, path: str) -> tuple[Ref, Diagnostic] | None:
    """The first declaration of a file that is past a limit."""
    named = [(ref, head.kind) for ref, head in heads(db, path) if head]
    if culprit := _too_many_leaves(db, path, [ref for ref, _ in named]):
        message = f"`{culprit.name}` needs a value of more than {MAX_TYPE_PARTS:,} parts"
        help = "keep parts of the same type in a tensor, which counts as one of them"
    elif culprit := _too_many_copies(db, path, [ref for ref, kind in named if kind == "function"]):
        message = f"`{culprit.name}` needs over {MAX_SPECIALISATIONS:,} copies of other functions"
        help = "each new function or type argument makes a copy; pass values instead"
    else:
        return None
    return culprit, Diagnostic("E0506", message, names.name_span(db, culprit), help=help)


def _leaves(db: Sources, type: Type) -> Leaves:
    type = element_of(type)
    if isinstance(type, Tuple):
        return _total(db, type.items)
    if isinstance(type, Named):
        given = _given(db, definition(db, type.ref).generics, type.args)
        return _applied(_declared_leaves(db, type.ref), given)
    return Counter([type if isinstance(type, TypeParam) else None])


def _total(db: Sources, types: Iterable[Type]) -> Leaves:
    return sum((_leaves(db, type) for type in types), Counter()) or Counter([None])


def _given(db: Sources, generics: Iterable[types.Generic], args: Iterable[Type | Size]) -> Given:
    pairs = zip(generics, args)
    return {
        g: _leaves(db, a) for g, a in pairs if isinstance(g, TypeParam) and not isinstance(a, Dim)
    }


def _applied(leaves: Leaves, given: Given) -> Leaves:
    found: Leaves = Counter({None: leaves[None]})
    for generic, inner in given.items():
        for key, count in inner.items():
            found[key] += count * max(1, leaves[generic])
    return Counter({key: min(count, MAX_TYPE_PARTS + 1) for key, count in found.items()})


@query
def _declared_leaves(db: Sources, ref: Ref) -> Leaves:
    """An enum is one leaf, which points to the rest."""
    found = definition(db, ref)
    if isinstance(found, Enum) or ref in endless(db, ref.module):
        return Counter([None])
    return _total(db, [_boxed(db, field) for field in found.fields])


def _boxed(db: Sources, type: Type) -> Type:
    """A type without the arguments of its enums, through which a struct may hold itself."""
    type = element_of(type)
    if isinstance(type, Tuple):
        return Tuple(tuple(_boxed(db, item) for item in type.items))
    if not isinstance(type, Named):
        return type
    args = () if isinstance(definition(db, type.ref), Enum) else type.args
    return Named(type.ref, tuple(a if isinstance(a, Dim) else _boxed(db, a) for a in args))


@query
def _largest(db: Sources, ref: Ref) -> tuple[Leaves, list[tuple[Ref, Given]]]:
    """A bound on the values in a declaration, and the types that it gives to other functions."""
    results, largest = checked(db, ref), Counter[TypeParam | None]()
    types = [*results.types.values(), *(binding.type for binding in results.bindings)]
    if isinstance(parsed(db, ref).node, ast.Struct | ast.Enum):
        found = definition(db, ref)
        types += field_types(found) if isinstance(found, Enum) else [Tuple(found.fields)]
    for type in {element_of(t) for t in types if isinstance(element_of(t), Tuple | Named)}:
        largest |= _leaves(db, type)
    calls = (s.call for s in results.sites if s.call and not is_prelude(s.call.function.module))
    given = ((c, _given(db, signature(db, c.function).generics, c.generics)) for c in calls)
    return largest, [(names.origin(db, call.function), types) for call, types in given if types]


def _too_many_leaves(db: Sources, path: str, refs: list[Ref]) -> Ref | None:
    bounds: dict[Ref, Leaves] = {}
    culprits: list[Ref] = []

    def bound(ref: Ref) -> Leaves:
        if ref not in bounds:
            bounds[ref], calls = _largest(db, ref)
            for callee, given in calls:
                bounds[ref] = bounds[ref] | _applied(bound(callee), given)
            if ref.module == path and bounds[ref] and bounds[ref].total() > MAX_TYPE_PARTS:
                culprits.append(ref)
        return bounds[ref]

    for ref in refs:
        bound(ref)
    return culprits[0] if culprits else None


def _too_many_copies(db: Sources, path: str, refs: list[Ref]) -> Ref | None:
    """A new argument asks for a copy of the callee, and of all that it is passed on to."""
    counts: dict[Ref, int] = {}
    culprits: list[Ref] = []

    def is_copied(ref: Ref) -> bool:
        found = signature(db, ref)
        takes_function = any(isinstance(param.type, Fn) for param in found.params)
        return takes_function or any(isinstance(g, TypeParam) for g in found.generics)

    def count(ref: Ref) -> int:
        if ref not in counts:
            counts[ref] = 0  # recursion passes its arguments on unchanged, so it adds nothing
            new, same = dict[object, int](), dict[object, int]()
            for edge in edges(db, ref):
                callee = edge.callee
                if isinstance(callee, Ref) and not is_prelude(callee.module) and is_copied(callee):
                    copies = same if edge.specialises is None else new
                    copies[callee, edge.specialises] = count(callee)
            counts[ref] = 1 + sum(new.values()) + max(same.values(), default=0)
            if counts[ref] > MAX_SPECIALISATIONS and ref.module == path:
                culprits.append(ref)
        return min(counts[ref], MAX_SPECIALISATIONS + 1)

    for ref in refs:
        if any(edge.specialises is not None for edge in edges(db, ref)):
            count(ref)
    return culprits[0] if culprits else None

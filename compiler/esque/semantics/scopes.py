"""What may be written at a place: each answer is by name, the likeliest first."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from esque.base.scalars import SCALARS
from esque.frontend.infer.signatures.attributes import ALLOWS, ATTRIBUTES, DERIVATIVES
from esque.frontend.inputs.declarations import RULES
from esque.frontend.resolve.names import import_path
from esque.frontend.resolve.targets import STD, Item, Member, Module, Target
from esque.frontend.types import Named, Ref, Struct, Tuple, Type, dims_of, element_of, show, tensor
from esque.frontend.types.solver import BOUNDS
from esque.semantics.cursor import Cursor, members_of
from esque.semantics.database import Semantics
from esque.semantics.describe import kind_of
from esque_syntax import ast

_LONG_FILE = 50  # names


class Word(NamedTuple):
    """Something to write that no declaration stands for."""

    kind: str  # a `describe.Kind`, "keyword" or "attribute"
    detail: str = ""
    documentation: str = ""


Scope: TypeAlias = Mapping[str, Target | Word]


def words(names: Iterable[str], kind: str = "keyword") -> dict[str, Word]:
    return dict.fromkeys(names, Word(kind))


BOUND_WORDS = words(["nat", *(bound for bound in BOUNDS if bound != "Any")], "type")
ATTRIBUTE_WORDS = {name: Word("attribute", "", doc) for name, doc in ATTRIBUTES.items()}


def values(db: Semantics, path: str, local: Scope) -> Scope:
    own, library = db.names(path), db.library()
    if len(own) <= _LONG_FILE:
        return nested(local, own, library, {"std": Module(STD)})
    # The file's own names must not crowd the library out.
    unhidden = {name: target for name, target in library.items() if name not in own}
    return nested(local, unhidden, own, {"std": Module(STD)})


def types(db: Semantics, path: str, local: Scope) -> Scope:
    scalars = words([*SCALARS, "unit"], "struct")
    return nested(only_types(local), only_types(db.names(path)), scalars)


def only_types(scope: Scope) -> Scope:
    """With the modules, which may hold some."""
    declared = ((name, target) for name, target in scope.items() if not isinstance(target, Word))
    return {n: t for n, t in declared if kind_of(t) in ("struct", "enum", "type", "module")}


def members(db: Semantics, owner: Target | None) -> Scope | None:
    """After the dot of a module or an enum. None for anything else."""
    if isinstance(owner, Module):
        return db.library() if owner.path == STD else db.names(owner.path)
    return _variants(db, owner.ref) if isinstance(owner, Item) and owner.kind == "enum" else None


def fields(db: Semantics, type: Type) -> Scope:
    """After the dot of a value."""
    element, found = element_of(type), list[tuple[str, Type]]()
    if isinstance(type, Tuple):
        found = [(str(position), item) for position, item in enumerate(type.items)]
    elif isinstance(element, Named) and isinstance(struct := db.definition(element.ref), Struct):
        found = list(zip(struct.names, struct.fields_of(element)))
    return {name: Word("field", show(tensor(field, dims_of(type)))) for name, field in found}


def labels(db: Semantics, callee: Target | None) -> Scope:
    """Of the arguments that make a struct."""
    if not isinstance(callee, Item) or callee.kind != "struct":
        return {}
    declared = members_of(db.declaration(callee.ref).parsed.node)
    return words((f"{field.name.text}: " for field in declared), "field")


def patterns(db: Semantics, path: str, subject: Type | None) -> Scope:
    """The variants that a `match` in this file can tell apart."""
    if not isinstance(subject, Named):
        return {}
    home = Module(subject.ref.module)
    prefix = next((f"{name}." for name, target in db.names(path).items() if target == home), "")
    return {prefix + name: variant for name, variant in _variants(db, subject.ref).items()}


def importable(path: str, parts: Sequence[str]) -> Scope:
    """The files and folders that can go on with the dotted path of an import."""
    folder = os.path.dirname(import_path(path, (*parts, "_")))
    try:
        entries = [entry for entry in os.scandir(folder) if entry.path != path]
        found = [e.name for e in entries if e.name.endswith(".esq") or e.is_dir()]
    except OSError:
        return {}
    names = sorted(name.removesuffix(".esq") for name in found)
    return words(filter(str.isidentifier, names), "module")


def attribute_arguments(db: Semantics, cursor: Cursor, attribute: str, taken: set[str]) -> Scope:
    """A derivative names no parameter twice, so those that are `taken` are left out."""
    if attribute == "allow":
        return words(ALLOWS)
    if attribute in RULES:
        return {n: t for n, t in db.names(cursor.ref.module).items() if kind_of(t) == "function"}
    return {
        binding.name: binding
        for binding in (cursor.facts.bindings if attribute in DERIVATIVES else ())
        if kind_of(binding) == "parameter" and binding.kind != "lambda"
        if binding.name not in taken and db.is_differentiable(binding.type)
    }


def _variants(db: Semantics, ref: Ref) -> dict[str, Member]:
    declared = members_of(db.declaration(ref).parsed.node)
    names = (member.name.text for member in declared if isinstance(member, ast.Variant))
    return {name: Member("variant", ref, name) for name in names}


def nested(*scopes: Scope) -> Scope:
    """The innermost comes first, and hides the others."""
    found: dict[str, Target | Word] = {}
    for scope in scopes:
        found |= {name: target for name, target in scope.items() if name not in found}
    return found

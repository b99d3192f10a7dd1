"""What a name stands for, in a line of source and a few words."""

from __future__ import annotations

from typing import Literal, TypeAlias

from esque.frontend.inputs.sources import is_prelude
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import STD, Binding, Item, Member, Module, Target
from esque.frontend.types import Fn, Struct, TypeParam, show, show_generics, show_signature
from esque.semantics.cursor import member_node
from esque.semantics.database import Semantics

Kind: TypeAlias = Literal[
    "function", "struct", "enum", "const", "dim", "field", "variant", "module",
    "shape", "type", "parameter", "variable",
]  # fmt: skip

_MOST_CHARACTERS = 1000


def kind_of(target: Target) -> Kind:
    if isinstance(target, Binding):
        if target.kind in ("shape", "type"):
            return target.kind
        if isinstance(target.type, Fn):
            return "function"
        return "parameter" if target.kind in ("parameter", "lambda") else "variable"
    if isinstance(target, Builtin):
        return "function" if "(" in target.signature else "const"
    return "module" if isinstance(target, Module) else target.kind


def is_from_library(target: Target) -> bool:
    return is_prelude(target.ref.module) if isinstance(target, Item) else type(target) is Builtin


def heading(db: Semantics, target: Target) -> str:
    """The declaration, without any function body."""
    if isinstance(target, Binding):
        return _local(target)
    if isinstance(target, Builtin):
        return f"{'fn' if kind_of(target) == 'function' else 'const'} {target.signature}"
    if isinstance(target, Module):
        return "std" if target.path == STD else f"# {target.path}"
    if isinstance(target, Member):
        node, text = member_node(db, target), db.declaration(target.owner).parsed.text
        return f"{target.owner.name}.{node.span.of(text) if node else target.name}"
    if target.kind == "function":
        signature = db.signature(target.ref)
        return "@io " * ("io" in signature.attributes) + show_signature(signature)
    text = db.declaration(target.ref).parsed.text
    if target.kind == "const":
        value = text.partition("=")[2].strip()
        text = f"const {target.ref.name}: {show(db.signature(target.ref).result)} = {value}"
    return shortened(text)


def call_signature(db: Semantics, target: Target) -> str:
    """A function, a struct or a variant on one line, with its parameters in parentheses."""
    if isinstance(target, Binding):
        return target.name + show(target.type).removeprefix("fn")
    if isinstance(target, Item) and target.kind == "struct":
        struct = db.definition(target.ref)
        assert isinstance(struct, Struct)
        fields = ", ".join(f"{n}: {show(type)}" for n, type in zip(struct.names, struct.fields))
        return f"{target.ref.name}{show_generics(struct.generics)}({fields})"
    return " ".join(heading(db, target).split())


def documentation(db: Semantics, target: Target) -> str:
    if isinstance(target, Builtin):
        return target.doc
    return db.declaration(target.ref).doc if isinstance(target, Item) else ""


def shortened(text: str, most: int = _MOST_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _local(binding: Binding) -> str:
    if binding.kind == "shape":
        return f"{binding.name}: nat"
    if binding.kind == "type":
        bound = binding.type.bound if isinstance(binding.type, TypeParam) else "Any"
        return binding.name if bound == "Any" else f"{binding.name}: {bound}"
    type = shortened(show(binding.type))
    if binding.kind == "let":
        return f"let {'mut ' * binding.mutable}{binding.name}: {type}"
    return f"{binding.name}: {'&mut ' * binding.mutable}{type}"

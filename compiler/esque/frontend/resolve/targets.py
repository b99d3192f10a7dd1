"""What a name may refer to: a local binding, an item, a member, a module or a builtin."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

from esque.frontend.resolve.builtins import Builtin
from esque.frontend.types import Ref, Symbol, Type
from esque_syntax.source import Span

BindingKind: TypeAlias = Literal["shape", "type", "parameter", "let", "lambda", "pattern", "for"]


class Binding:
    """A name bound inside a declaration."""

    __slots__ = ("annotated", "kind", "mutable", "scope", "span", "symbol", "type", "used")

    def __init__(self, kind: BindingKind, symbol: Symbol, span: Span, type: Type) -> None:
        self.kind = kind
        self.symbol = symbol
        self.span = span  # of the name
        self.type = type  # `i64` for a shape parameter, and itself for a type parameter
        self.scope = span  # where the name is visible, unless a later binding shadows it
        self.annotated = False
        self.mutable = False
        self.used = False

    @property
    def name(self) -> str:
        return self.symbol.name


class Item(NamedTuple):
    """A top-level declaration, or a function that stacked `@grad`s generate."""

    kind: Literal["function", "struct", "enum", "const", "dim"]
    ref: Ref


class Member(NamedTuple):
    """A struct's field or an enum's variant."""

    kind: Literal["field", "variant"]
    owner: Ref
    name: str


class Module(NamedTuple):
    path: str  # `STD` for `std`


STD = "<std>"

Global: TypeAlias = Item | Member | Module | Builtin
Target: TypeAlias = Binding | Global


def describe(target: Target) -> str:
    if isinstance(target, Binding):
        return {"shape": "a shape parameter", "type": "a type"}.get(target.kind, "a variable")
    if isinstance(target, Module):
        return "a module"
    if isinstance(target, Builtin):
        return "a function" if "(" in target.signature else "a constant"
    if isinstance(target, Member):
        return f"a {target.kind}"
    nouns = {"enum": "an enum", "const": "a constant", "dim": "a named size"}
    return nouns.get(target.kind, f"a {target.kind}")

"""What checking a declaration finds out, for later stages and for the editor.

Spans are relative to the declaration: `Declaration.place` turns them into file offsets.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from esque.frontend.resolve.builtins import Builtin
from esque.frontend.types import Generic, Ref, Size, Symbol, Type
from esque.frontend.types.tree import Body, Call
from esque_syntax.diagnostics import Diagnostic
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


class Instantiation(NamedTuple):
    """The generic arguments that were inferred at a call."""

    callee: Span
    arguments: tuple[tuple[Generic, Type | Size], ...]


class Site(NamedTuple):
    """One call, as the checks that span several functions see it."""

    callee: Ref | str | int  # a function, an `@io` builtin, or the position of a function parameter
    span: Span
    is_io: bool = False
    transforms: frozenset[str] = frozenset()  # those that differentiate it, such as "grad"
    handed_to: frozenset[tuple[Ref, int]] = frozenset()  # the parameters that its lambdas go to
    call: Call | None = None


class Checked:
    """Everything about one declaration. It has as much as could be found, errors or not."""

    def __init__(self) -> None:
        # By function name. Stacked `@grad`s give several, which share one expression.
        self.bodies: Mapping[str, Body] = {}
        self.diagnostics: list[Diagnostic] = []
        self.types: dict[Span, Type] = {}  # of each expression
        self.bindings: list[Binding] = []
        self.references: dict[Span, Target] = {}  # each name, where it is declared too
        self.instantiations: list[Instantiation] = []
        self.stages: list[tuple[Span, Type]] = []  # each stage of a pipeline, and its result
        self.sites: list[Site] = []

    @property
    def has_errors(self) -> bool:
        return any(found.is_error for found in self.diagnostics)

    def visible_at(self, offset: int) -> dict[str, Binding]:
        """The local names in scope at an offset."""
        inside = (b for b in self.bindings if b.scope.touches(offset))
        return {b.name: b for b in sorted(inside, key=lambda b: b.scope.start)}

"""What checking a declaration records, for later stages and for the editor.

Spans are relative to the declaration: `Declaration.place` turns them into file offsets.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from esque.frontend.resolve.targets import Binding, Target
from esque.frontend.types import Generic, Ref, Size, Type
from esque.frontend.types.tree import Body, Call
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Span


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

"""Between the source and the lines of a printed gradient, by what differentiation recorded.

Ask only of a derivative that has no `functions.obstacle`. Lines count from 0.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from esque.frontend.resolve.targets import Binding
from esque.frontend.types import Ref, Symbol
from esque.ir.labels import DerivativeKind
from esque.ir.nodes import Origin
from esque.semantics.cursor import Cursor, contains, enclosing, width
from esque.semantics.database import FileSpan, Semantics
from esque.semantics.stages import binding_of, gradient, span_of
from esque_syntax import ast
from esque_syntax.source import Span


class Adjoint(NamedTuple):
    kind: DerivativeKind  # "tangent" in forward mode
    lines: list[int]  # that compute it or add to it
    # If it is handed on unchanged from other variables: their names. The lines are then theirs.
    passed_from: list[str]


def of_variable(db: Semantics, derivative: Ref, ref: Ref, symbol: Symbol) -> Adjoint:
    """Of all its fields that carry a gradient, in every call of its function."""
    printed = gradient(db, derivative)
    recorded = printed.derivations
    fields = [
        each
        for variable, each in recorded.items()
        if each.status == "active" and binding_of(db, variable) == (ref, symbol)
    ]
    givers = {giver for each in fields for giver in each.passed_from}
    givers = set() if any(each.lines for each in fields) else givers
    steps = [each.lines for each in (*fields, *(recorded[giver] for giver in givers))]
    kinds = {kind for lines in steps for kind in lines}
    kind = _main_kind(kinds or {origin.derivative for line in printed.origins for origin in line})
    lines = sorted({line for each in steps for line in each.get(kind, ())})
    return Adjoint(kind, lines, sorted({binding_of(db, giver)[1].name for giver in givers}))


def of_expression(db: Semantics, derivative: Ref, cursor: Cursor) -> list[int]:
    """The lines that differentiate the innermost expression at the cursor that has any.

    Failing that, those for its statement, and outside any statement those for the declaration.
    """
    steps = list(_steps(db, derivative, cursor))
    around = (span for _, span in steps if span.touches(cursor.offset))
    if innermost := min(around, key=width, default=None):
        return sorted({line for line, span in steps if span == innermost})
    nodes = reversed(enclosing(cursor.node, cursor.offset) if cursor.node else [])
    statement = next((node for node in nodes if isinstance(node, ast.Let | ast.Assign)), None)
    inside = {line for line, span in steps if not statement or contains(statement.span, span)}
    if inside or not statement:
        return sorted(inside)
    left = statement.pattern if isinstance(statement, ast.Let) else statement.target
    named = (cursor.facts.references.get(node.span) for node in ast.walk(left))
    symbols = (target.symbol for target in named if isinstance(target, Binding))
    return sorted({n for s in symbols for n in of_variable(db, derivative, cursor.ref, s).lines})


def source_of_line(db: Semantics, derivative: Ref, line: int) -> FileSpan | None:
    """The expression that a line came from."""
    origins = gradient(db, derivative).origins
    return span_of(db, origins[line][0]) if 0 <= line < len(origins) and origins[line] else None


def _steps(db: Semantics, derivative: Ref, cursor: Cursor) -> Iterator[tuple[int, Span]]:
    """Each line that differentiates an expression of the declaration, with that expression."""
    declaration, origins = cursor.declaration, gradient(db, derivative).origins
    kind = _main_kind({origin.derivative for line in origins for origin in line})
    for line, sources in enumerate(origins):
        for origin in (o for each in sources if each.derivative == kind for o in _calls(each)):
            path, span = span_of(db, origin)
            if path == cursor.ref.module and contains(declaration.span, span):
                yield line, Span(*map(declaration.relative, span))


def _calls(origin: Origin | None) -> Iterator[Origin]:
    """An expression, and the calls that it was inlined at."""
    while origin:
        yield origin
        origin = origin.caller


def _main_kind(kinds: Container[DerivativeKind | None]) -> DerivativeKind:
    return "tangent" if "tangent" in kinds and "adjoint" not in kinds else "adjoint"

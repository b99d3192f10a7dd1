"""From a variable or an expression to the lines of a gradient that differentiate it."""

from __future__ import annotations

import re
from itertools import islice

from esque.base.wording import listed
from esque.frontend.interprocedural.zero_gradients import Flow, may_hold_floats
from esque.frontend.resolve.targets import Binding
from esque.frontend.types import Ref, is_aggregate, show
from esque.semantics.activity import Visit, activity, visits
from esque.semantics.cursor import Cursor, contains, enclosing, width
from esque.semantics.database import FileSpan, Semantics
from esque.semantics.functions import obstacle
from esque_syntax import ast
from esque_syntax.caching import cached_property
from esque_syntax.source import Span

# What an answer here must import first, for a server to do while it is idle.
STAGES = ("esque.ir.nodes", "esque.semantics.stages", "esque.autodiff", "esque.unparse")

_MOST_USES = 50
_ASSIGNED = re.compile(r"\s*(?:let (?:mut )?)?(\([^()]*\)|\w+)[^=#{]*?=(?![=>])")


def roots(db: Semantics, paths: tuple[str, ...], ref: Ref) -> list[Ref]:
    """Derivatives in these files that go through a declaration."""
    return list(dict.fromkeys(root for _, root in visits(db, paths).get(ref, [])))


def reveal(db: Semantics, paths: tuple[str, ...], cursor: Cursor) -> tuple[Ref, list[int]] | None:
    """The derivative lines of the variable that is declared here, or of the expression."""
    span, target = cursor.name() or (None, None)
    for root in roots(db, paths, cursor.ref):
        if obstacle(db, root):
            continue
        gradient = Gradient(db, root, cursor)
        if isinstance(target, Binding) and span == target.span:
            lines = gradient.of_variable(target)[1]
        else:
            lines = gradient.around(Span(cursor.offset, cursor.offset)) or gradient.of_statement()
        if lines:
            return root, lines
    return None


def why_not(db: Semantics, found: list[tuple[Visit, Ref]], binding: Binding) -> str:
    if not may_hold_floats(db, binding.type):
        return f"`{show(binding.type)}` holds no floats"
    ref = found[0][0].ref
    if any(binding.symbol in activity(db, visit).varies for visit, _ in found):
        value = db.body(ref).value
        cut = Flow(db, ref, value).reaching([value]).get(binding.symbol)
        return cut.why if cut else "the result does not depend on it"
    params, derivation = db.signature(ref).params, db.signature(ref).derivation
    if derivation and any(params[k].symbol == binding.symbol for k in derivation.tangents):
        return "it is itself a tangent"
    wrt = [params[k] for k in sorted({k for visit, _ in found for k in visit.wrt})]
    names = listed((param.name for param in wrt), "or") or "what is differentiated"
    if binding.kind == "parameter":
        return f"only {names} is differentiated here" if wrt else "it is not differentiated"
    flow = Flow(db, ref, db.body(ref).value)
    flow.returned, flow.tests = [], []
    reached = flow.reaching(flow.sources.get(binding.symbol, []))
    cut = next(filter(None, (reached.get(param.symbol) for param in wrt)), None)
    return cut.why if cut else f"it does not depend on {names}"


class Gradient:
    """The lines of a printed gradient that differentiate parts of one declaration."""

    def __init__(self, db: Semantics, root: Ref, cursor: Cursor) -> None:
        from esque.semantics import stages

        printed, declaration = stages.gradient(db, root), cursor.declaration
        self.cursor = cursor
        self.lines = printed.text.split("\n")
        found: dict[str, list[tuple[int, Span]]] = {"adjoint": [], "tangent": []}
        for line, origins in enumerate(printed.origins):
            for origin in origins:
                if origin.derivative and origin.file == cursor.ref.module:
                    place = stages.span_of(db, origin)
                    if origin.line and contains(declaration.span, place.span):
                        span = Span(*map(declaration.relative, place.span))
                        found[origin.derivative].append((line, span))
        self.kind = "tangent" if found["tangent"] and not found["adjoint"] else "adjoint"
        self.spans = found[self.kind]  # each line, and an expression that it is for

    def of_variable(self, binding: Binding) -> tuple[Binding, list[int]]:
        """An adjoint that is passed on unchanged has no line, so this follows it to its source."""
        if self.kind == "tangent":
            return binding, self._tangent_lines(binding)
        pending, seen = [binding], {binding}
        for each in islice(pending, _MOST_USES):
            uses = self._uses.get(each, [])[:_MOST_USES]
            lines = self._assigning(each, uses) or [
                line for use in uses for line in self.around(use, but_not=each.span)
            ]
            if lines:
                return each, sorted(set(lines))
            users = [user for use in uses for user in self._defined_from(use) if user not in seen]
            seen.update(users)
            pending += users
        return binding, []

    def _tangent_lines(self, binding: Binding) -> list[int]:
        """A tangent is computed where its variable is, not where that is used."""
        places = [binding.span, *self._uses.get(binding, [])[:_MOST_USES]]
        statements = {self._statement_around(place.start) for place in places}
        setting = [s.span for s in statements if s and binding in self._defined_from(s.value.span)]
        return sorted({n for n, span in self.spans if any(contains(s, span) for s in setting)})

    def around(self, span: Span, but_not: Span | None = None) -> list[int]:
        """The lines for the innermost expression around `span` that has any."""
        found = (each for _, each in self.spans if contains(each, span))
        innermost = min(found, key=width, default=None)
        if innermost and but_not and contains(innermost, but_not):
            return []  # the loop or branch that it is declared in says nothing about it
        return sorted({line for line, each in self.spans if each == innermost})

    def of_statement(self) -> list[int]:
        """The lines for the statement at the cursor, or else for all of the declaration."""
        if let := self._statement_around(self.cursor.offset):
            inside = sorted({line for line, each in self.spans if contains(let.span, each)})
            named = (self.of_variable(each)[1] for each in self._defined_from(let.value.span))
            return inside or next(filter(None, named), [])
        return sorted({line for line, _ in self.spans})

    @cached_property
    def _uses(self) -> dict[Binding, list[Span]]:
        found: dict[Binding, list[Span]] = {}
        for span, target in self.cursor.facts.references.items():
            if isinstance(target, Binding) and span != target.span:
                found.setdefault(target, []).append(span)
        return found

    def _assigning(self, binding: Binding, uses: list[Span]) -> list[int]:
        """The lines that set `d_NAME`. A struct's or a tuple's adjoint has a name for each leaf."""
        suffix = r"\w+" if is_aggregate(binding.type) else r"\d+"
        name = re.compile(rf"\bd_{re.escape(binding.name)}(_{suffix})?\b")
        is_unique = sum(each.name == binding.name for each in self.cursor.facts.bindings) == 1
        return [
            line
            for line, span in self.spans
            if (assigned := _ASSIGNED.match(self.lines[line])) and name.search(assigned[1])
            if is_unique or any(contains(span, use) for use in uses)
        ]

    def _defined_from(self, use: Span) -> list[Binding]:
        """The variables that the statement around a use declares or assigns."""
        if (statement := self._statement_around(use.start)) is None:
            return []
        left = statement.pattern if isinstance(statement, ast.Let) else statement.target
        named = (self.cursor.facts.references.get(node.span) for node in ast.walk(left))
        return [target for target in named if isinstance(target, Binding)]

    def _statement_around(self, offset: int) -> ast.Let | ast.Assign | None:
        nodes = enclosing(self.cursor.node, offset) if self.cursor.node else []
        return next((n for n in reversed(nodes) if isinstance(n, ast.Let | ast.Assign)), None)


def source_of_line(db: Semantics, root: Ref, line: int) -> FileSpan | None:
    """The expression that a line of a printed gradient came from."""
    from esque.semantics import stages

    origins = stages.gradient(db, root).origins
    first = origins[line][0] if 0 <= line < len(origins) and origins[line] else None
    return stages.span_of(db, first) if first and first.line else None

"""The state of checking one declaration, which every typing rule is given as `cx`.

`results` is what outlives it, and `state` what does not. `paths` asks it what a name means.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, TypeAlias

from esque.base.dims import Dim
from esque.frontend.context.results import Checked
from esque.frontend.context.state import Calls, Enclosing, LocalFunctions, Values
from esque.frontend.inputs.sources import Sources, parsed
from esque.frontend.resolve.scopes import Scope
from esque.frontend.resolve.targets import Binding, BindingKind
from esque.frontend.types import ERROR, Ref, Signature, Size, Tensor, Type, parts, show, tree
from esque.frontend.types.limits import MAX_DIAGNOSTICS, MAX_RANK, MAX_TYPE_PARTS, LimitExceeded
from esque.frontend.types.solver import Solver
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix, Note, Severity
from esque_syntax.source import Span

# Something to check, or something that has been: the left side of `|>` arrives as an argument.
Operand: TypeAlias = ast.Expr | tree.Expr


class Invocation(NamedTuple):
    """A call whose callee is known and whose arguments are still to be checked."""

    name: str
    span: Span
    callee: Span
    args: list[Operand]
    expected: Type | None


class Context:
    """Headers need only this. `infer.declarations` fills in the two hooks that bodies need."""

    def __init__(self, db: Sources, ref: Ref) -> None:
        self.db = db
        self.ref = ref
        self.source = parsed(db, ref)
        self.scope = Scope(len(self.source.text))
        self.solver = Solver()
        self.values = Values()
        self.functions = LocalFunctions()
        self.calls = Calls()
        self.results = Checked()
        self.enclosing = Enclosing(ERROR)
        self.is_kernel = False
        # Operands that had to be inferred to tell what kind of expression they are in.
        self.checked_early: dict[ast.Expr, tree.Expr] = {}

    def infer(self, node: Operand, expected: Type | None = None) -> tree.Expr:
        """Check an expression. `expected` is only a hint."""
        raise NotImplementedError

    def signature(self, ref: Ref) -> Signature:
        raise NotImplementedError

    # Diagnostics

    def report(
        self,
        code: str,
        message: str,
        span: Span,
        label: str = "",
        help: str = "",
        notes: Iterable[Note] = (),
        fixes: Iterable[Fix] = (),
    ) -> tree.Expr:
        """Add a diagnostic, and give an expression that silences any that would follow from it."""
        if len(self.results.diagnostics) > MAX_DIAGNOSTICS:
            raise LimitExceeded(f"this declaration has more than {MAX_DIAGNOSTICS} problems")
        severity: Severity = "warning" if code[0] == "W" else "error"
        found = Diagnostic(code, message, span, label, help, (*notes,), (*fixes,), severity)
        self.results.diagnostics.append(found)
        return tree.Invalid(span, ERROR)

    @property
    def has_errors(self) -> bool:
        return bool(self.source.diagnostics) or self.results.has_errors

    def show(self, type: Type | Size) -> str:
        """As it would be if inference ended now."""
        if isinstance(type, Dim):
            return show(self.solver.resolve_size(type))
        return show(self.solver.final(type))

    def quote(self, span: Span) -> str:
        """Source text for a message, if it is short enough for one."""
        text = span.of(self.source.text)
        return text if len(text) <= 40 and text.isprintable() else "..."

    # Names

    def bind(
        self, kind: BindingKind, name: ast.Name, type: Type, start: int | None = None
    ) -> Binding:
        """Bring a name into scope. For the editor, it is visible from `start`."""
        binding = self.scope.bind(kind, name, type, start)
        if name.text:
            self.results.bindings.append(binding)
            self.results.references[name.span] = binding
        return binding

    def use(self, binding: Binding, span: Span) -> None:
        binding.used = True
        self.results.references[span] = binding

    # Types

    def unknown_size(self, name: str) -> Size:
        self.solver.open.add(symbol := self.scope.symbol(name))
        return Dim.of(symbol)

    def type_of(self, expr: tree.Typed) -> Type:
        """An expression's type, as far as it is known."""
        expr.type = self.solver.resolve(expr.type)
        return expr.type

    def limit(self, type: Type) -> Type:
        """`type`, unless repeated nesting has made it too large to work with."""
        type = self.solver.resolve(type)
        if isinstance(type, Tensor) and len(type.dims) > MAX_RANK:
            raise LimitExceeded(f"a tensor here has more than {MAX_RANK} axes")
        if next(islice(parts(type), MAX_TYPE_PARTS, None), None) is not None:
            raise LimitExceeded(f"a type here has more than {MAX_TYPE_PARTS:,} parts")
        return type

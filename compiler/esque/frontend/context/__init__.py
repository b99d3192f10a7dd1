"""The state of checking one declaration: its scope, its unknowns, and what has been found."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeAlias
from unicodedata import normalize

from esque.base.dims import Dim
from esque.frontend.context.results import Checked, Site
from esque.frontend.inputs.sources import Sources, parsed
from esque.frontend.messages.typos import nearest
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Binding, BindingKind, Item
from esque.frontend.types import (
    ERROR,
    Ref,
    Signature,
    Size,
    Symbol,
    Tensor,
    Type,
    Unknown,
    parts,
    show,
    tree,
)
from esque.frontend.types.limits import MAX_DIAGNOSTICS, MAX_RANK, MAX_TYPE_PARTS, Excess
from esque.frontend.types.solver import ANY, Solver
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Edit, Fix, Note, Severity
from esque_syntax.rewriting import Part, rewrite
from esque_syntax.source import Span

# Something to check, or something that has been: the left side of `|>` arrives as an argument.
Operand: TypeAlias = ast.Expr | tree.Expr
# Gives the expression for one use of a local function, from its place and its arguments' types.
OnUse: TypeAlias = Callable[[Span, tuple[Type, ...]], tree.Expr]


class Local(NamedTuple):
    binding: Binding
    shadowed: Local | None


class Context:
    """Headers need only this. `expressions.Checker` adds the two hooks that bodies need."""

    def __init__(self, db: Sources, ref: Ref) -> None:
        self.db = db
        self.ref = ref
        self.text = parsed(db, ref).text
        self.has_syntax_errors = bool(parsed(db, ref).diagnostics)
        self.facts = Checked()
        self.solver = Solver()
        self.scope: dict[str, Local] = {}
        self.bindings: dict[Symbol, Binding] = {}
        self.values: dict[Symbol, tree.Expr] = {}  # of immutable `let`s and opaque sizes
        self.sizes: dict[Symbol, Size] = {}  # those values as sizes, once they are needed
        # Set once a size is a constant only by way of a variable. What is wrong with such a size
        # is a run-time error, since a test on the variable may keep it from being reached.
        self.has_folded_size = False
        self.whole: set[Symbol] = set()  # variables that hold arithmetic on integer literals
        self.functions: dict[Symbol, OnUse] = {}  # the local ones
        self.unused: dict[Symbol, Callable[[], None]] = {}  # how to check each if it stays so
        self.copies = 0  # of lambdas that are used with more than one type
        # The `let`s of local functions, and where in which block they go once all are known.
        self.hoisted: list[tuple[list[tree.Statement], int, list[tree.Statement]]] = []
        self.keep_fixes: dict[tree.Expr, Fix] = {}  # for each reduction that drops its axis
        self.checked_early: dict[ast.Expr, tree.Expr] = {}
        self.sites: list[Site] = []
        self.effects = 0  # how many things with an effect have been checked
        self.later: list[Callable[[], None]] = []  # checks that wait until inference is over
        self.count = 0  # of symbols, which also serves as a clock
        self.ends: dict[Symbol, int] = {}  # when each symbol's branch, loop or lambda ended
        self.is_kernel = False
        self.result: Type = ERROR  # what `return` must give
        self.lambda_start = 0  # symbols before this are captured
        self._bound: list[Binding] = []
        self._alive: list[Symbol] = []
        self._scope_end = len(self.text)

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
        if len(self.facts.diagnostics) > MAX_DIAGNOSTICS:
            raise Excess(f"this declaration has more than {MAX_DIAGNOSTICS} problems")
        severity: Severity = "warning" if code[0] == "W" else "error"
        found = Diagnostic(code, message, span, label, help, (*notes,), (*fixes,), severity)
        self.facts.diagnostics.append(found)
        return tree.Invalid(span, ERROR)

    def misspelt(
        self, code: str, message: str, name: ast.Name, candidates: Iterable[str], help: str = ""
    ) -> tree.Expr:
        if not name.text:  # it is missing, which the parser has reported
            return tree.Invalid(name.span, ERROR)
        if (near := nearest(name.text, candidates)) is None:
            return self.report(code, message, name.span, help=help)
        fix = Fix.replace(f"Change to `{near}`", name.span, near)
        if normalize("NFC", near) == normalize("NFC", name.text):
            help = "the two look alike, but one has its accents as separate characters"
        notes = [Note(help)] if help else []
        return self.report(code, message, name.span, "", f"did you mean `{near}`?", notes, [fix])

    def repeated(self, name: ast.Name, first: Span) -> None:
        note = Note("it is first declared here", first)
        self.report("E0202", f"`{name.text}` is declared twice", name.span, notes=[note])

    @property
    def has_errors(self) -> bool:
        return self.has_syntax_errors or self.facts.has_errors

    def show(self, type: Type | Size) -> str:
        """As it would be if inference ended now."""
        if isinstance(type, Dim):
            return show(self.solver.resolve_size(type))
        return show(self.solver.final(type))

    def quote(self, span: Span) -> str:
        """Source text for a message, if it is short enough for one."""
        text = span.of(self.text)
        return text if len(text) <= 40 and text.isprintable() else "..."

    def rewrite(self, title: str, span: Span, *parts: Part) -> Fix:
        """Replace an expression. Parentheses go wherever it, or a span in `parts`, needs them."""
        root = parsed(self.db, self.ref).node
        assert root is not None
        return Fix(title, rewrite(self.text, root, span, parts))

    def library_name(self, name: str) -> str:
        """How a fix spells something from the library, which the user's own name may hide."""
        is_hidden = name in self.scope or name in names.declared(self.db, self.ref.module)
        return f"std.{name}" if is_hidden else name

    def can_write(self, size: Size) -> bool:
        """Whether the text that shows a size means that size here."""

        def is_visible(symbol: Symbol) -> bool:
            if local := self.local(symbol.name):
                return local.symbol == symbol
            found = names.resolve(self.db, self.ref.module, symbol.name)
            return symbol.value is not None and isinstance(found, Item) and found.kind == "dim"

        return all(map(is_visible, self.solver.resolve_size(size).symbols()))

    def wrap(self, title: str, span: Span, before: str, after: str) -> Fix:
        """Insert text as it is. For a new expression, use `rewrite`."""
        edits = (Edit(Span(at, at), text) for at, text in zip(span, (before, after)) if text)
        return Fix(title, tuple(edits))

    # Scopes

    def symbol(self, name: str) -> Symbol:
        self.count += 1
        self._alive.append(symbol := Symbol(name, self.count))
        return symbol

    def unknown_size(self, name: str) -> Size:
        self.count += 1
        self.solver.open.add(symbol := Symbol(name, self.count))
        return Dim.of(symbol)

    def bind(
        self, kind: BindingKind, name: ast.Name, type: Type, start: int | None = None
    ) -> Binding:
        """Bring a name into scope. For the editor, it is visible from `start`."""
        binding = Binding(kind, self.symbol(name.text), name.span, type)
        binding.scope = Span(name.span.end if start is None else start, self._scope_end)
        self.scope[name.text] = Local(binding, self.scope.get(name.text))
        self._bound.append(binding)
        self.bindings[binding.symbol] = binding
        if name.text:
            self.facts.bindings.append(binding)
            self.facts.references[name.span] = binding
        return binding

    def use(self, binding: Binding, span: Span) -> None:
        binding.used = True
        self.facts.references[span] = binding

    def local(self, name: str) -> Binding | None:
        found = self.scope.get(name)
        return found.binding if found else None

    @contextmanager
    def scoped(self, span: Span) -> Iterator[None]:
        """Names bound inside are visible until the end of `span`."""
        count, end, self._scope_end = len(self._bound), self._scope_end, span.end
        yield
        self._scope_end = end
        while len(self._bound) > count:
            name = self._bound.pop().name
            if (shadowed := self.scope[name].shadowed) is None:
                del self.scope[name]
            else:
                self.scope[name] = shadowed

    @contextmanager
    def region(self, span: Span) -> Iterator[None]:
        """A scope that may run any number of times, so that its sizes mean nothing after it."""
        count = len(self._alive)
        with self.scoped(span):
            yield
        self.count += 1
        self.ends.update(dict.fromkeys(self._alive[count:], self.count))
        del self._alive[count:]

    def mark_sites(
        self, start: int, transform: str = "", to: tuple[Ref, int] | None = None
    ) -> None:
        """Say that the calls since `start` are differentiated, or are handed to a parameter."""
        self.sites[start:] = [
            site._replace(handed_to=site.handed_to | {to})
            if to
            else site._replace(transforms=site.transforms | {transform})
            for site in self.sites[start:]
        ]

    # Types

    def type_of(self, expr: tree.Typed) -> Type:
        """An expression's type, as far as it is known."""
        expr.type = self.solver.resolve(expr.type)
        return expr.type

    def diverging(self) -> Type:
        """The type of something that gives no value, which is whatever its place needs."""
        return Unknown(ANY)

    def limit(self, type: Type) -> Type:
        """`type`, unless repeated nesting has made it too large to work with."""
        type = self.solver.resolve(type)
        if isinstance(type, Tensor) and len(type.dims) > MAX_RANK:
            raise Excess(f"a tensor here has more than {MAX_RANK} axes")
        if next(islice(parts(type), MAX_TYPE_PARTS, None), None) is not None:
            raise Excess(f"a type here has more than {MAX_TYPE_PARTS:,} parts")
        return type


class Invocation(NamedTuple):
    name: str
    span: Span
    callee: Span
    args: list[Operand]
    expected: Type | None

"""Where the values of one body come from, and where they go."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeVar

from esque.base.graphs import reachable
from esque.base.query import query
from esque.frontend.infer.declarations import checked, signature
from esque.frontend.inputs.sources import Sources, is_prelude, parsed
from esque.frontend.resolve import names
from esque.frontend.types import Ref, Symbol, tree
from esque.frontend.types.tree import Path, variables
from esque_syntax import ast

N = TypeVar("N", bound=ast.Node)

REARRANGING = ("reshape", "transpose", "reverse", "broadcast")


class Definition(NamedTuple):
    """The part `into` of a variable is given the part `out_of` of a value."""

    into: Path
    value: tree.Expr
    out_of: Path
    statement: ast.Node


class Dataflow:
    def __init__(self, db: Sources, ref: Ref) -> None:
        self.db, self.ref = db, ref
        self.source, self.results = parsed(db, ref), checked(db, ref)
        self.body = self.results.bodies[ref.name]
        self.bindings = {binding.symbol: binding for binding in self.results.bindings}
        self.parents: dict[ast.Node, ast.Node] = {}
        self._nodes: dict[type, list[ast.Node]] = {}
        pending: list[ast.Node] = [self.body]
        for node in pending:
            self._nodes.setdefault(type(node), []).append(node)
            pending += (children := ast.children(node))
            self.parents.update(dict.fromkeys(children, node))
        self.binds = {bind.symbol: bind for bind in self.all(tree.Bind)}
        self.uses: dict[Symbol, list[tree.Use]] = {}
        for use in self.all(tree.Use):
            self.uses.setdefault(use.symbol, []).append(use)
        self.values: dict[Symbol, tree.Expr] = {}  # of the immutable `let`s
        self.definitions: dict[Symbol, list[Definition]] = {}
        self._find_definitions()

    def _find_definitions(self) -> None:
        for let in self.all(tree.Let):
            self._define(let.pattern, let.value, let)
        for assign in self.all(tree.Assign):
            self._define(assign.target, assign.value, assign)
        for match in self.all(tree.Match):
            for arm in match.arms:
                self._define(arm.pattern, match.subject, match)
        for apply in self.all(tree.Apply):
            if isinstance(function := self.value(apply.function), tree.Lambda):
                for param, arg in zip(function.params, apply.args):
                    self._define(param, arg, apply)

    def _define(self, target: ast.Node, value: tree.Expr, statement: ast.Node) -> None:
        for symbol, into, out_of in variables(target):
            part = value
            while out_of and isinstance(part, tree.MakeTuple):
                part, out_of = part.items[out_of[0]], out_of[1:]
            definition = Definition(into, part, out_of, statement)
            self.definitions.setdefault(symbol, []).append(definition)
            if isinstance(statement, tree.Let) and not statement.mutable and not out_of:
                self.values[symbol] = part

    def all(self, kind: type[N]) -> list[N]:
        return self._nodes.get(kind, [])  # type: ignore[return-value]

    @property
    def params(self) -> list[Symbol]:
        return [param.symbol for param in signature(self.db, self.ref).params]

    def around(self, node: ast.Node) -> Iterator[ast.Node]:
        """What a node is inside, from the nearest."""
        while node in self.parents:
            yield (node := self.parents[node])

    def value(self, expr: tree.Expr) -> tree.Expr:
        """What computes a value, past variables, blocks and checks of its size."""
        while True:
            if isinstance(expr, tree.Use) and expr.symbol in self.values:
                expr = self.values[expr.symbol]
            elif isinstance(expr, tree.Block | tree.Resize):
                expr = expr.value
            else:
                return expr

    def call(self, expr: tree.Expr, name: str) -> list[tree.Expr]:
        """The arguments, if this is the result of a function of the library."""
        found = self.value(expr)
        if isinstance(found, tree.Builtin | tree.Call) and library_name(found) == name:
            return found.args
        return []

    def operands(self, expr: tree.Expr, op: str) -> tuple[tree.Expr, tree.Expr] | None:
        """The two sides, if this is the result of a binary operator."""
        chain = self.value(expr)
        if not isinstance(chain, tree.Chain) or chain.steps[-1].op != op:
            return None
        return left_of(chain, len(chain.steps) - 1), chain.steps[-1].operand

    def number(self, expr: tree.Expr) -> float | None:
        found = self.value(expr)
        if isinstance(found, tree.Literal) and not isinstance(found.value, str | bool):
            return found.value
        return None

    def are_same(self, a: tree.Expr, b: tree.Expr) -> bool:
        """Whether two expressions are surely equal."""
        a, b = self.value(a), self.value(b)
        if a is b:
            return True
        if a.type != b.type or ast.structure(a) != ast.structure(b):
            return False
        start, end = min(a.span.start, b.span.start), max(a.span.end, b.span.end)
        return not any(start < change.span.end <= end for change in self.changes(a))

    def changes(self, expr: ast.Node) -> list[ast.Node]:
        """The assignments to, and the loans of, the variables that an expression reads."""
        read = {symbol for node in ast.walk(expr) for symbol in symbols_read(node)}
        statements = (d.statement for symbol in read for d in self.definitions.get(symbol, ()))
        loans = (loan for loan in self.all(tree.MutRef) if loan.symbol in read)
        return [*(s for s in statements if isinstance(s, tree.Assign)), *loans]

    def inputs(self, roots: Iterable[ast.Node]) -> Iterable[ast.Node]:
        """Every node that these may be computed from."""

        def sources(node: ast.Node) -> list[ast.Node]:
            defined = (d for s in symbols_read(node) for d in self.definitions.get(s, ()))
            return [*ast.children(node), *(definition.value for definition in defined)]

        return reachable(roots, sources)

    def consumers(self, node: ast.Node) -> list[ast.Node]:
        """What takes a value next: the node around it, or the uses of its variable."""
        parent = self.parents.get(node)
        if isinstance(parent, tree.Let):
            return [u for s, *_ in variables(parent.pattern) for u in self.uses.get(s, ())]
        return [parent] if parent else []

    def conditions(self, node: ast.Node) -> Iterator[tree.Expr]:
        """The tests that decide whether a value is computed, or whether it is used."""
        for outer in self.around(node):
            if isinstance(outer, tree.If):
                yield from (arm.condition for arm in outer.arms)
            elif isinstance(outer, tree.Match):
                yield outer.subject
            elif isinstance(outer, tree.Builtin) and outer.name == "select":
                yield outer.args[0]


@query
def dataflow(db: Sources, ref: Ref) -> Dataflow:
    return Dataflow(db, ref)


@query
def can_enter(db: Sources, ref: Ref) -> bool:
    """Whether a function is the program's own, and has a body that checks."""
    if is_prelude(ref.module) or names.origin(db, ref) != ref:
        return False
    source = parsed(db, ref)
    if not isinstance(source.node, ast.Function) or source.diagnostics:
        return False
    return not checked(db, ref).has_errors


def follow(start: ast.Node, further: Callable[[ast.Node], list[ast.Node]]) -> Collection[ast.Node]:
    return reachable([start], further)


def symbols_read(node: ast.Node) -> list[Symbol]:
    if isinstance(node, tree.Use | tree.MutRef):
        return [node.symbol]
    return node.size.symbols() if isinstance(node, tree.SizeValue) else []


def library_name(node: ast.Node | None) -> str | None:
    """Of the builtin or the prelude function that a node calls."""
    if isinstance(node, tree.Call) and is_prelude(node.function.module):
        return node.function.name
    return node.name if isinstance(node, tree.Builtin) else None


def left_of(chain: tree.Chain, position: int) -> tree.Expr:
    """The left side of one of a chain's steps."""
    if position == 0:
        return chain.first
    before = chain.steps[position - 1]
    return tree.Chain(before.span, before.type, chain.first, chain.steps[:position])

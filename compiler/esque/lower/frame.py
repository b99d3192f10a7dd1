"""The state in which one function's body is lowered, and the tables of rules that lower it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from esque.base.scalars import Scalar
from esque.frontend import types
from esque.frontend.inputs.sources import PRELUDE
from esque.frontend.types import Ref, Symbol, TypeParam, tree
from esque.ir.labels import Variable
from esque.ir.layout import Layout, leaf_names, leaves
from esque.ir.nodes import NOWHERE, Origin
from esque.ir.values import Atom, Extent, Var
from esque.lower.layouts import extent
from esque.lower.ssa import SsaBuilder
from esque.lower.unit import Unit
from esque.lower.values import Closure, Value, fit_all, flatten, label, single, unflatten
from esque_syntax.ast import Declaration, Node
from esque_syntax.source import Span

Rule = TypeVar("Rule", bound=Callable[..., Value])

# By a node's class, or by a builtin's name.
RULES: dict[type[Node] | str, Callable[[Frame, Any], Value]] = {}


def lowers(*kinds: type[Node] | str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


class Frame(SsaBuilder):
    def __init__(self, unit: Unit, ref: Ref) -> None:
        super().__init__(NOWHERE)
        self.unit = unit
        self.ref = ref
        self.signature = unit.db.signature(ref)
        # A symbol is one binding, so these need no scopes.
        self.types: dict[TypeParam, Layout] = {}
        self.values: dict[Symbol, Value] = {}
        self.closures: dict[Symbol, Callable[[], Closure]] = {}
        self.sizes: set[Var] = set()  # the variables that are never negative
        self._declaration = unit.db.declaration(ref)
        self._source = unit.db.source(ref.module)
        node = self._declaration.parsed.node
        assert isinstance(node, Declaration)
        self.origin = self.origin_of(node.name.span)

    def origin_of(self, span: Span) -> Origin:
        assert self._source
        placed = self._declaration.place(span)
        line, column = self._source.position(placed.start)
        end_line, end_column = self._source.position(placed.end)
        file = self.ref.module
        in_library = file.startswith(PRELUDE)
        return Origin(file, line + 1, column + 1, end_line + 1, end_column + 1, in_library)

    def lower(self, node: Node) -> Value:
        outer = self.origin
        if type(node) not in (tree.Use, tree.Literal):  # half of all nodes, and they emit nothing
            self.origin = self.origin_of(node.span)
        value = RULES[node.name if isinstance(node, tree.Builtin) else type(node)](self, node)
        self.origin = outer
        return value

    def lower_all(self, nodes: Iterable[Node]) -> list[Value]:
        return [self.lower(node) for node in nodes]

    def atom(self, node: Node) -> Atom:
        return single(self.lower(node))

    def layout(self, type: types.Type) -> Layout:
        return self.unit.layouts.of(type, self.types, self.values)

    def scalar(self, type: types.Type) -> Scalar:
        """The scalar type that `type` is, or is a tensor of."""
        found = self.layout(types.element_of(type))
        assert isinstance(found, Scalar), f"{types.show(type)} does not hold one kind of scalar"
        return found

    def extent(self, size: types.Size) -> Extent:
        return extent(size, self.values)

    def typed(self, value: Value, type: types.Type) -> Value:
        """The leaves of `value`, grouped as `type` and with its sizes."""
        layout = self.layout(type)
        return unflatten(layout, fit_all(self, value, leaves(layout)))

    def bind(self, symbol: Symbol, type: types.Type, value: Value, mutable: bool = False) -> None:
        """Binds a variable, whose name goes to those of its leaves that have none."""
        name = symbol.name if symbol.name.isidentifier() else "n"
        names = leaf_names(self.layout(type), name) if isinstance(value, tuple) else [name]
        binding = None if self.origin.in_library else (self.ref, symbol)
        variables = [Variable(leaf_name, binding) for leaf_name in names]
        for atom, variable in zip(flatten(value), variables):
            label(atom, variable)
        if mutable:
            self.declare(symbol, value, variables)
        else:
            self.values[symbol] = value

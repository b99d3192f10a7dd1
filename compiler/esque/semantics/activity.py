"""Which variables carry a gradient, found from the checked program without differentiating it.

A variable carries one if it is computed from what is differentiated (it *varies*) and the result
is computed from it (it *matters*), with nothing on either way that cuts the flow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from esque.base.graphs import reachable
from esque.base.query import query
from esque.frontend.infer.declarations import checked
from esque.frontend.inputs.sources import heads, is_prelude, parsed
from esque.frontend.interprocedural.zero_gradients import Flow, may_hold_floats
from esque.frontend.resolve import names
from esque.frontend.resolve.builtins import TRANSFORMS, Builtin
from esque.frontend.types import Fn, Ref, Symbol, tree
from esque.semantics.database import Semantics
from esque.semantics.functions import derivative_attributes
from esque_syntax import ast

# The loops whose function gets its own result back as its first argument.
_WITH_STATE = ("fold", "scan", "scan_with", "iterate", "iterate_until")


class Visit(NamedTuple):
    """A function, differentiated with respect to the parameters at some positions."""

    ref: Ref
    wrt: frozenset[int]


class Activity(NamedTuple):
    varies: frozenset[Symbol]
    carries: frozenset[Symbol]
    calls: tuple[Visit, ...]  # those that the gradient goes through


@query
def visits(db: Semantics, paths: tuple[str, ...]) -> dict[Ref, list[tuple[Visit, Ref]]]:
    """For each declaration that these files differentiate: how, and first by which derivative."""
    found: dict[Ref, list[tuple[Visit, Ref]]] = {}
    seen: set[Visit] = set()
    for path in paths:
        for ref, _ in heads(db, path):
            for root in _roots(db, ref):
                pending = [root]
                while pending:
                    if (visit := pending.pop()) not in seen:
                        seen.add(visit)
                        found.setdefault(names.origin(db, visit.ref), []).append((visit, root.ref))
                        pending += activity(db, visit).calls
    return found


@query
def _roots(db: Semantics, ref: Ref) -> tuple[Visit, ...]:
    """The derivatives that a declaration makes, or itself if it uses `grad` and the like."""
    source = parsed(db, ref)
    if not isinstance(source.node, ast.Function) or not source.head or source.head.name != ref.name:
        return ()
    if derivative_attributes(source.node):
        made = [ref.name] * source.head.is_callable + list(source.head.members)
        return tuple(
            Visit(signature.ref, frozenset(signature.derivation.wrt))
            for signature in (db.signature(Ref(ref.module, name)) for name in made)
            if signature.derivation and signature.derivation.wrt
        )
    used = checked(db, ref).references.values()
    is_root = any(isinstance(target, Builtin) and target.name in TRANSFORMS for target in used)
    return (Visit(ref, frozenset()),) if is_root else ()


@query
def activity(db: Semantics, visit: Visit) -> Activity:
    if (body := db.checked(visit.ref).bodies.get(visit.ref.name)) is None:
        return Activity(frozenset(), frozenset(), ())
    graph, params = _Graph(db, visit.ref, body.value), db.signature(visit.ref).params
    seeds = [param.symbol for position, param in enumerate(params) if position in visit.wrt]
    results: list[Hashable] = [body.value, *graph.flow.returned] if seeds else []
    results += [param.symbol for param in params if param.by_ref]
    varies = reachable(list[Hashable]([*seeds, *graph.seeds]), lambda node: graph.users[node])
    matters = reachable([*results, *graph.results], lambda node: graph.operands[node])
    calls = (
        Visit(call.function, frozenset(k for k, arg in enumerate(call.args) if arg in varies))
        for call in graph.calls
        if call in matters or any(isinstance(arg, tree.MutRef) for arg in call.args)
    )
    symbols = frozenset(node for node in varies if isinstance(node, Symbol))
    return Activity(
        symbols,
        frozenset(symbol for symbol in symbols if symbol in matters),
        tuple(dict.fromkeys(call for call in calls if call.wrt)),
    )


def carriers(db: Semantics, paths: tuple[str, ...], ref: Ref) -> set[Symbol]:
    """The variables of a declaration that carry a gradient in some derivative."""
    found = visits(db, paths).get(ref, [])
    return {symbol for visit, _ in found for symbol in activity(db, visit).carries}


class _Graph:
    """The checker's flow, as edges between expressions and variables, and into lambdas."""

    def __init__(self, db: Semantics, ref: Ref, root: tree.Expr) -> None:
        self.db = db
        self.flow = Flow(db, ref, root)
        self.operands: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.users: dict[Hashable, list[Hashable]] = defaultdict(list)
        self.seeds: list[Symbol] = []  # of `grad` and the like
        self.results: list[Hashable] = []
        self.calls: list[tree.Call] = []
        nodes = list(ast.walk(root))
        self._types = {node.symbol: node.type for node in nodes if isinstance(node, tree.Bind)}
        for symbol, values in self.flow.sources.items():
            self._link(symbol, *values)
        for node in nodes:
            self._add(node)

    def _link(self, user: Hashable, *operands: Hashable) -> None:
        type = self._types.get(user) if isinstance(user, Symbol) else None
        if type is None or isinstance(type, Fn) or may_hold_floats(self.db, type):
            self.operands[user] += operands
            for operand in operands:
                self.users[operand].append(user)

    def _add(self, node: ast.Node) -> None:
        if isinstance(node, tree.Use | tree.MutRef):
            self._link(node, node.symbol)
            return
        self._link(node, *(operand for operand, cut in self.flow.operands(node) if cut is None))
        if isinstance(node, tree.Apply):
            for function in self._lambdas(node.function):
                for param, arg in zip(function.params, node.args):
                    self._pass(param, arg)
        elif isinstance(node, tree.Fold):
            for function in self._lambdas(node.function):
                for param in function.params:
                    self._pass(param, node)
        elif isinstance(node, tree.Builtin | tree.Call):
            self._add_call(node)

    def _add_call(self, node: tree.Builtin | tree.Call) -> None:
        name = node.name if isinstance(node, tree.Builtin) else ""
        values = [arg for arg in node.args if not isinstance(arg.type, Fn)]
        if name in ("iterate", "iterate_until"):
            values = [values[-1 if name == "iterate" else 0]] if values else []
        for function in (found for arg in node.args for found in self._lambdas(arg)):
            for position, param in enumerate(function.params):
                if name in TRANSFORMS:
                    self.seeds += _bound(param)
                    self.results.append(function.body)
                self._pass(param, *(values[position : position + 1] if name else node.args))
                if name in _WITH_STATE and position == 0:
                    self._pass(param, function.body)
        if isinstance(node, tree.Call):
            callee = node.function
            if not is_prelude(callee.module) and not self.db.rules(callee).vjp:
                self.calls.append(node)

    def _lambdas(self, node: ast.Node) -> Iterator[tree.Lambda]:
        if isinstance(node, tree.Lambda):
            yield node
        elif isinstance(node, tree.Use) and isinstance(node.type, Fn):
            for value in self.flow.sources.get(node.symbol, ()):
                yield from self._lambdas(value)

    def _pass(self, param: tree.Pattern, *values: ast.Node) -> None:
        for symbol in _bound(param):
            self._link(symbol, *values)


def _bound(pattern: tree.Pattern) -> list[Symbol]:
    return [node.symbol for node in ast.walk(pattern) if isinstance(node, tree.Bind)]

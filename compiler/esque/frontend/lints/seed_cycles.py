"""A narrow seed that is split into itself at every step, and so soon comes round again."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from esque.base.graphs import reachable
from esque.base.query import query
from esque.base.scalars import Scalar
from esque.frontend.infer.core.definitions import definition
from esque.frontend.inputs.sources import Sources
from esque.frontend.interprocedural.callgraph import may_lead_back
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import Dataflow, can_enter, dataflow, library_name, symbols_read
from esque.frontend.lints.loops import Loop, is_fixed, loop_at, loops_around
from esque.frontend.types import Fn, Named, Ref, Struct, Symbol, Tuple, Type, element_of, tree
from esque.frontend.types.solver import INTEGER, sorts
from esque.frontend.types.tree import Path, variables
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Edit, Fix

_DEEPEST = 4  # levels of tuples and structs in which a seed is looked for


class _Part(NamedTuple):
    """A part of a value, on the way back from a seed to what it was made from."""

    expr: tree.Expr
    path: Path
    split: tree.Call | None = None  # the call that split it, if one has


class _Carried(NamedTuple):
    """A value that the next step finds in these variables, each of which holds a part of it."""

    value: tree.Expr
    start: Path  # where in `value` it is
    type: Type
    holders: dict[Symbol, Path]
    loop: Loop | None  # None for recursion


def seed_cycles(flow: Dataflow) -> Iterator[Diagnostic]:
    for carried in _carried(flow):
        for path, type in _narrow_integers(flow.db, carried.type):
            if split := _split_into_itself(flow, carried, path):
                message = f"this `{type}` seed is split into itself, so its draws soon repeat"
                help = "carry it as an `i64`, or split one fixed seed by the number of the step"
                loop, holders = carried.loop, carried.holders
                fixes = loop and (
                    _widened(flow, loop, holders, path, type) or _by_index(flow, split)
                )
                yield Diagnostic("W0606", message, split.span, help=help, fixes=fixes or ())


def _carried(flow: Dataflow) -> Iterator[_Carried]:
    if not any(library_name(c) in (None, "split_seed") for c in flow.all(tree.Call)):
        return
    for call in flow.all(tree.Builtin):
        if (loop := loop_at(flow, call)) and loop.init and isinstance(loop.step, tree.Lambda):
            holders = {symbol: path for symbol, _, path in variables(loop.step.params[0])}
            yield _Carried(loop.step.body, loop.state_in_result, loop.init.type, holders, loop)
    for symbol, binding in flow.bindings.items():
        use = tree.Use(binding.span, binding.type, symbol)
        changes = flow.changes(use) if binding.mutable else []
        around = set(flow.around(flow.binds[symbol])) if changes and symbol in flow.binds else ()
        loops = (loop for change in changes for loop in loops_around(flow, change))
        if loop := next((loop for loop in loops if loop.step not in around), None):
            yield _Carried(use, (), binding.type, {symbol: ()}, loop)
    recursive = [call for call in flow.all(tree.Call) if call.function == flow.ref]
    if len(recursive) == 1:  # with more it walks a tree, whose paths are short
        for arg, symbol in zip(recursive[0].args, flow.params):
            yield _Carried(arg, (), arg.type, {symbol: ()}, None)


def _narrow_integers(db: Sources, type: Type, path: Path = ()) -> Iterator[tuple[Path, Scalar]]:
    type = element_of(type)
    if isinstance(type, Scalar) and type.is_integer and type.bits < 64:
        yield path, type
    items = type.items if isinstance(type, Tuple) else ()
    if isinstance(type, Named) and isinstance(struct := definition(db, type.ref), Struct):
        items = struct.fields_of(type)
    for position, item in enumerate(items if len(path) < _DEEPEST else ()):
        yield from _narrow_integers(db, item, (*path, position))


def _split_into_itself(flow: Dataflow, carried: _Carried, path: Path) -> tree.Call | None:
    loop = carried.loop

    def is_steady(expr: tree.Expr) -> bool:
        return is_fixed(flow, loop, [expr]) if loop else _is_constant(flow, expr)

    for expr, at, split in _trace(flow, _Part(carried.value, carried.start + path), is_steady):
        if split and isinstance(expr, tree.Use | tree.MutRef) and expr.symbol in carried.holders:
            is_inside = not loop or loop in loops_around(flow, split)
            if is_inside and carried.holders[expr.symbol] + at == path:
                return split
    return None


def _is_constant(flow: Dataflow, expr: tree.Expr) -> bool:
    return all(s in flow.values for node in flow.inputs([expr]) for s in symbols_read(node))


def _trace(flow: Dataflow, start: _Part, is_steady: Callable[[tree.Expr], bool]) -> Iterable[_Part]:
    """All that a seed may be made from by copying, and by splitting in the same way each time."""

    def called(call: tree.Call, lent: int | None, part: _Part) -> Iterator[_Part]:
        if not may_lead_back(flow.db, flow.ref, call.function):
            for position, path, splits in _origins(flow.db, call.function, lent, part.path):
                yield _Part(call.args[position], path, call if splits else part.split)

    def sources(part: _Part) -> Iterator[_Part]:
        expr, path, split = part
        if len(path) > 2 * _DEEPEST:
            return
        match expr:
            case tree.Use() | tree.MutRef():
                for into, value, out_of, _ in flow.definitions.get(expr.symbol, ()):
                    if path[: len(into)] == into:
                        yield _Part(value, out_of + path[len(into) :], split)
                for loan in (loan for loan in flow.all(tree.MutRef) if loan.symbol == expr.symbol):
                    if isinstance(call := flow.parents[loan], tree.Call):
                        yield from called(call, call.args.index(loan), part)
            case tree.Field():
                yield _Part(expr.value, (expr.position, *path), split)
            case tree.MakeTuple() if path and path[0] < len(expr.items):
                yield _Part(expr.items[path[0]], path[1:], split)
            case tree.Block() | tree.Cast() | tree.Index():
                yield part._replace(expr=expr.value)
            case tree.If() | tree.Match():
                bodies = [arm.body for arm in expr.arms]
                bodies += [expr.otherwise] if isinstance(expr, tree.If) else []
                yield from (part._replace(expr=body) for body in bodies)
            case tree.Apply() if isinstance(function := flow.value(expr.function), tree.Lambda):
                yield part._replace(expr=function.body)
            case tree.Chain() if all(flow.number(s.operand) is not None for s in expr.steps):
                yield part._replace(expr=expr.first)
            case tree.Call() if library_name(expr) == "split_seed":
                if is_steady(expr.args[1]):
                    yield _Part(expr.args[0], path, split or expr)
            case tree.Call():
                yield from called(expr, None, part)

    return reachable([start], sources)


@query
def _origins(
    db: Sources, ref: Ref, lent: int | None, path: Path
) -> tuple[tuple[int, Path, bool], ...]:
    """For a part of a function's result, or of a parameter that is lent to it: each part of a
    parameter that it may be made from, and whether by splitting."""
    if not can_enter(db, ref):
        return ()
    flow = dataflow(db, ref)
    params, value = flow.params, flow.body.value
    if lent is not None:
        value = tree.Use(value.span, flow.bindings[params[lent]].type, params[lent])
    parts = _trace(flow, _Part(value, path), lambda expr: _is_constant(flow, expr))
    return tuple(
        dict.fromkeys(
            (params.index(expr.symbol), at, split is not None)
            for expr, at, split in parts
            if isinstance(expr, tree.Use | tree.MutRef) and expr.symbol in params
        )
    )


def _by_index(flow: Dataflow, split: tree.Call) -> tuple[Fix, ...]:
    """Splits by the variable of the one `for` around it too, so that no two steps are alike."""
    match [*loops_around(flow, split)]:
        case [Loop(node=tree.For(variable=tree.Bind(symbol=index)))]:
            seen = flow.results.visible_at(split.span.start).get(index.name)
            is_seed = sorts(split.type) == INTEGER and tree.MutRef not in map(type, split.args)
            if seen and seen.symbol == index and is_seed:
                call = f"{writing.library(flow, 'split_seed')}("
                start, end = split.span
                edits = writing.inserting(start, call), writing.inserting(end, f", {index.name})")
                return (Fix("Split by the number of the step too", edits),)
    return ()


def _widened(
    flow: Dataflow, loop: Loop, holders: Iterable[Symbol], path: Path, type: Scalar
) -> tuple[Fix, ...]:
    """Starts the seed as an `i64`, and converts it back wherever it is used as a number."""
    first = loop.init
    if first is None:
        (symbol,) = holders
        given = [d for d in flow.definitions.get(symbol, ()) if isinstance(d.statement, tree.Let)]
        if path or not given or given[0].out_of:
            return ()
        first = given[0].value
    for position in path:
        if not isinstance(first, tree.MakeTuple):
            return ()
        first = first.items[position]
    widening = _Widening(flow, loop, type, path)
    if not widening.follow(first, ()) or not widening.is_complete():
        return ()
    edits = *writing.converted(flow, first, "i64"), *widening.edits
    return (Fix("Carry the seed as an `i64`", edits),)


class _Widening:
    """Follows a seed that has become an `i64` to all the places that take it."""

    def __init__(self, flow: Dataflow, loop: Loop, type: Scalar, path: Path) -> None:
        self.flow, self.loop, self.type, self.path = flow, loop, type, path
        self.edits: list[Edit] = []
        self.reached: set[ast.Node] = set()
        self.variables: set[Symbol] = set()

    def is_complete(self) -> bool:
        """Whether everything that those variables are given has become an `i64` too."""
        given = (d.value for s in self.variables for d in self.flow.definitions.get(s, ()))
        results = [self.loop.step.body] if self.loop.init else []
        is_lent = any(loan.symbol in self.variables for loan in self.flow.all(tree.MutRef))
        return not is_lent and self.reached.issuperset([*given, *results])

    def follow(self, expr: tree.Expr, path: Path) -> bool:
        flow, loop, parent = self.flow, self.loop, self.flow.parents[expr]
        self.reached.add(expr)
        match parent:
            case _ if self._is_cast_to_itself(expr):
                return False
            case tree.Call() if library_name(parent) == "split_seed":
                return expr is parent.args[1] or self.follow(parent, path)
            case tree.Cast():
                return True
            case tree.Block() if not isinstance(flow.parents[parent], tree.If | tree.IfArm):
                return self.follow(parent, path)
            case tree.Field() if path:
                return parent.position != path[0] or self.follow(parent, path[1:])
            case tree.MakeTuple() if isinstance(parent.type, Tuple) and self._is_kept(parent):
                return self.follow(parent, (parent.items.index(expr), *path))
            case tree.Let():
                return self._bind(parent.pattern, path)
            case tree.Assign(op=None) if expr is parent.target:
                return True
            case tree.Assign(op=None, target=tree.Use() as use) if use.symbol in self.variables:
                return not path
            case tree.Lambda() if parent is loop.step:
                return path == loop.state_in_result + self.path
            case tree.Builtin() if expr is loop.init:
                functions = (arg for arg in parent.args if isinstance(arg.type, Fn))
                is_bound = all(
                    isinstance(f, tree.Lambda) and self._bind(f.params[0], path) for f in functions
                )
                return is_bound and self.follow(parent, loop.state_in_result + path)
        if not path:
            self.edits += writing.converted(flow, expr, self.type)
        return not path

    def _is_cast_to_itself(self, expr: tree.Expr) -> bool:
        """Such an `as` leaves no node, but would narrow the seed again."""
        text, end = self.flow.source.text, expr.span.end
        written = rf"\bas\s+{self.type}\b"
        inside = re.search(rf"{written}[\s)]*$", expr.span.of(text)) and type(expr) is not tree.Cast
        return bool(inside or re.match(rf"\s*{written}", text[end:]))

    def _is_kept(self, tuple: tree.MakeTuple) -> bool:
        """Whether a tuple is a loop's state, and not a result that needs the old type."""
        around = self.flow.around(tuple)
        owner = next(n for n in around if not isinstance(n, tree.MakeTuple | tree.Block))
        return owner is self.loop.step or owner is self.loop.node or isinstance(owner, tree.Let)

    def _bind(self, pattern: tree.Pattern, path: Path) -> bool:
        for symbol, _, at in variables(pattern):
            if path[: len(at)] == at:
                binding = self.flow.bindings.get(symbol)
                if binding is None or binding.annotated:
                    return False
                self.variables.add(symbol)
                uses = self.flow.uses.get(symbol, ())
                return all(self.follow(use, path[len(at) :]) for use in uses)
        return True

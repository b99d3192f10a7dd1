"""The fix that carries a seed round a loop as an `i64`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from esque.base.scalars import Scalar
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import Dataflow, Path, library_name, variables
from esque.frontend.lints.loops import Loop
from esque.frontend.types import Fn, Symbol, Tuple, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, Fix


def widened(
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
        owner = next(
            n for n in self.flow.around(tuple) if not isinstance(n, tree.MakeTuple | tree.Block)
        )
        return owner is self.loop.step or owner is self.loop.node or isinstance(owner, tree.Let)

    def _bind(self, pattern: tree.Pattern, path: Path) -> bool:
        for symbol, _, at in variables(pattern):
            if path[: len(at)] == at:
                binding = self.flow.bindings.get(symbol)
                if binding is None or binding.annotated:
                    return False
                self.variables.add(symbol)
                return all(
                    self.follow(use, path[len(at) :]) for use in self.flow.uses.get(symbol, ())
                )
        return True

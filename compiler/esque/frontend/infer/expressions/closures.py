"""Functions that `let` binds. Each is checked where it is used, which says what it is given."""

from __future__ import annotations

from typing import NamedTuple

from esque.frontend.context import Context
from esque.frontend.context.results import Checked, Site
from esque.frontend.context.state import rolled_back
from esque.frontend.infer.core.lambdas import function
from esque.frontend.types import ERROR, Fn, Symbol, Type, Unknown, tree
from esque.frontend.types.limits import MAX_CLOSURE_COPIES, LimitExceeded
from esque.frontend.types.solver import ANY
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.source import Span


class _Copy(NamedTuple):
    symbol: Symbol
    type: Fn
    sites: list[Site]


class Closure:
    """Adds a `let` to its block for each set of argument types that it is used with."""

    def __init__(
        self,
        cx: Context,
        node: ast.Let,
        name: ast.Name,
        declared: Type | None,
        block: list[tree.Statement],
    ) -> None:
        self.cx = cx
        self.node = node
        self.result = declared.result if isinstance(declared, Fn) else None
        self.surroundings = cx.scope.visible.copy(), cx.enclosing
        self.binding = cx.bind("let", name, Fn((), ERROR), node.span.end)
        self.binding.annotated = declared is not None
        self.copies: list[_Copy] = []
        self.lets: list[tree.Statement] = []
        cx.functions.hoisted.append((block, len(block), self.lets))
        cx.functions.on_use[self.binding.symbol] = self.use
        cx.functions.unused[self.binding.symbol] = self.check_unused
        self.is_fixed = False  # whether its parameters' types are written
        value = unwrap(node.value)
        if isinstance(declared, Fn):
            self.use(name.span, declared.params)
        elif isinstance(value, ast.Lambda) and all(param.type for param in value.params):
            self.use(name.span, tuple(Unknown(ANY) for _ in value.params))
        self.is_fixed = bool(self.copies)

    def use(self, span: Span, params: tuple[Type, ...]) -> tree.Expr:
        cx = self.cx
        fitting = (copy for copy in self.copies if self._may_fit(copy, params))
        if (copy := next(fitting, None)) is None:
            copy = self._check(params)
        else:
            cx.calls.sites += copy.sites
            cx.calls.effects += any(site.is_io for site in copy.sites)
        return tree.Use(span, copy.type, copy.symbol)

    def _may_fit(self, copy: _Copy, params: tuple[Type, ...]) -> bool:
        return self.is_fixed or all(map(self.cx.solver.may_unify, copy.type.params, params))

    def _check(self, params: tuple[Type, ...]) -> _Copy:
        cx, results, start = self.cx, self.cx.results, len(self.cx.calls.sites)
        cx.functions.unused.pop(self.binding.symbol, None)
        if self.copies:  # the editor is shown the first
            cx.results = Checked()
            cx.results.diagnostics = results.diagnostics
            cx.functions.copies += 1
        if cx.functions.copies > MAX_CLOSURE_COPIES:
            message = f"the lambdas here are used with more than {MAX_CLOSURE_COPIES} types"
            raise LimitExceeded(message)
        here = cx.scope.visible, cx.enclosing
        cx.scope.visible, cx.enclosing = self.surroundings
        value = function(cx, self.node.value, params, self.result)
        (cx.scope.visible, cx.enclosing), cx.results = here, results
        type = value.type if isinstance(value.type, Fn) else Fn((ERROR,) * len(params), ERROR)
        symbol = cx.scope.symbol(self.binding.name) if self.copies else self.binding.symbol
        if not self.copies:
            self.binding.type = type
        if not cx.solver.is_speculative:
            bind = tree.Bind(self.binding.span, type, symbol)
            self.lets.append(tree.Let(self.node.span, bind, value, False))
        self.copies.append(_Copy(symbol, type, list(dict.fromkeys(cx.calls.sites[start:]))))
        return self.copies[-1]

    def check_unused(self) -> None:
        """Nothing says what its parameters are, so only what does not depend on them is checked."""
        cx, value = self.cx, unwrap(self.node.value)
        del cx.functions.unused[self.binding.symbol]
        if not isinstance(value, ast.Lambda):
            return
        cx.solver.is_speculative = True
        with rolled_back(cx.calls.sites, cx.solver.deferred, cx.solver.pending):
            self._check((ERROR,) * len(value.params))
        cx.solver.is_speculative = False

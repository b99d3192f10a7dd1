"""What all the functions of one lowering share. Each instance is declared once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from esque.base.scalars import I64
from esque.frontend.database import Database
from esque.ir.builder import Builder
from esque.ir.layout import substitute_layout
from esque.ir.leafwise import Leafwise, zeros_like
from esque.ir.nodes import Function
from esque.ir.values import Atom, Var, sizes, substitute_type
from esque.lower.layouts import Layouts
from esque.lower.requests import Request
from esque.lower.values import arguments


class Unit:
    def __init__(self, db: Database, declare: Callable[[Request], Function]) -> None:
        self.db = db
        self.layouts = Layouts(db)
        # The functions that are generated to walk enums, by what they do.
        self.walkers: dict[Hashable, Function] = {}
        self.leafwise: dict[Hashable, Leafwise] = {}
        self.zeros_like = zeros_like()
        self._declare = declare
        self._functions: dict[Hashable, Function] = {}
        self._numbered: list[Var] = []

    def call(self, b: Builder, request: Request, args: Sequence[Atom]) -> list[Var]:
        function, hidden = self.instance(request), request.hidden()
        leading = [*sizes(request.shape + request.dims), *hidden.sizes, *hidden.others]
        return b.call(function, arguments(b, function, [*leading, *args]))

    def instance(self, request: Request) -> Function:
        key = self._key(request)
        if key not in self._functions:
            self._functions[key] = self._declare(request)
        return self._functions[key]

    def _key(self, request: Request) -> Hashable:
        """What is left of a request once the caller's variables are replaced by their numbers."""
        hidden = request.hidden()
        variables = [*hidden.shared, *hidden.sizes, *hidden.others]
        self._numbered += [Var("", I64) for _ in variables[len(self._numbered) :]]
        by = dict(zip(variables, self._numbered))
        return (
            request.ref,
            request.lifting,
            tuple(substitute_layout(layout, by) for layout in request.types),
            tuple((c.function, *(by[var] for var in c.captured)) for c in request.closures),
            tuple(hidden.shared.values()),
            len(hidden.sizes),
            tuple(substitute_type(var.type, by) for var in variables),
        )

"""What the bodies of one lowering share: above all, one instance for each distinct request."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence, Set
from typing import NamedTuple

from esque.base.scalars import I64
from esque.frontend.database import Database
from esque.frontend.types import Ref
from esque.ir.builder import Builder
from esque.ir.layout import Layout, substitute_layout
from esque.ir.leafwise import Leafwise, zeros_like
from esque.ir.nodes import Function
from esque.ir.values import Atom, Shape, Var, sizes, substitute_type
from esque.lower.layouts import Layouts, dims_of
from esque.lower.values import Closure, arguments


class Lifting(NamedTuple):
    """How a prelude function is applied over leading axes that its signature lacks."""

    elementwise: bool  # whether its own body works on whole tensors; if not, a loop calls it
    ranks: tuple[int, ...]  # how many of the axes each argument has, counting from the last


class Hidden(NamedTuple):
    """The caller's variables that an instance needs."""

    shared: dict[Var, int]  # those that are shape arguments too, with their positions
    sizes: list[Var]
    others: list[Var]


class Request(NamedTuple):
    ref: Ref
    types: tuple[Layout, ...] = ()
    dims: Shape = ()
    closures: tuple[Closure, ...] = ()
    lifting: Lifting | None = None
    shape: Shape = ()  # the lifted axes
    nonnegative: Set[Var] = frozenset()

    def hidden(self) -> Hidden:
        mentioned = [v for layout in self.types for dim in dims_of(layout) for v in dim.symbols()]
        mentioned += [var for closure in self.closures for var in closure.captured]
        positions = {dim.as_symbol: k for k, dim in enumerate(self.dims)}
        hidden = Hidden({}, [], [])
        for var in dict.fromkeys(mentioned):
            if var in positions and var.type == I64:
                hidden.shared[var] = positions[var]
            else:
                (hidden.sizes if var in self.nonnegative else hidden.others).append(var)
        return hidden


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

"""What the bodies of one lowering share: above all, one instance for each distinct request."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence, Set
from typing import NamedTuple

from esque.base.dims import Dim
from esque.base.scalars import I64, Scalar
from esque.frontend.database import Database
from esque.frontend.types import Ref
from esque.ir.builder import Arm, Builder
from esque.ir.layout import Layout, dims_of, substitute_layout
from esque.ir.leafwise import Leafwise, zeros_like
from esque.ir.nodes import Function
from esque.ir.values import Atom, Enum, Shape, Var, sizes, substitute_type
from esque.lower.layouts import Layouts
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
        self.leafwise: dict[Hashable, Leafwise] = {}
        self.zeros_like = zeros_like()
        self._declare = declare
        self._functions: dict[Hashable, Function] = {}
        self._walkers: dict[Hashable, Function] = {}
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

    def walk_enum(
        self,
        b: Builder,
        verb: str,
        value: Atom,
        results: tuple[Scalar, ...],
        arm: Arm,
        inline: bool | None = None,
    ) -> list[Var]:
        """Calls the function that matches an enum with `arm`, which may call it again."""
        type = value.type
        assert isinstance(type, Enum)
        enum = type.definition
        key = verb, enum, results
        if key not in self._walkers:
            dims = [Var(var.name, I64) for var in enum.sizes]
            subject = Var("value", Enum(enum, tuple(map(Dim.of, dims))))
            function = Function(f"{verb}_{enum.name}", (*dims, subject), results, 0, b.origin)
            self._walkers[key], function.inline = function, inline
            function.body = b.block(function.params, lambda *_: b.match(subject, arm))
        return b.call(self._walkers[key], [*sizes(type.sizes), value])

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

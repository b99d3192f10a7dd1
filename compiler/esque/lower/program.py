"""The instances of a program's functions: each is declared when first called, and lowered once."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from esque.base.scalars import F32, I64, Scalar
from esque.frontend import types
from esque.frontend.database import Database
from esque.frontend.types import Derivation, Ref, TypeParam
from esque.ir.builder import Builder
from esque.ir.layout import Layout, substitute_layout
from esque.ir.leafwise import Leafwise, zeros_like
from esque.ir.nodes import Function
from esque.ir.values import Atom, Var, sizes, substitute_type
from esque.lower.bodies import define
from esque.lower.derivatives import derived
from esque.lower.instances import Instance, Request
from esque.lower.layouts import Layouts
from esque.lower.values import arguments


class Entry(NamedTuple):
    """A function to lower, which takes no functions.

    `types` are the arguments of its first type parameters. Of the rest, one that stands for scalars
    stays generic, so it can be shown but not run, and any other is `f32`. With a `derivation`, what
    is lowered is that gradient of the function.
    """

    ref: Ref
    types: tuple[types.Type, ...] = ()
    derivation: Derivation | None = None


def lower(db: Database, entries: Iterable[Entry]) -> list[Function]:
    """Each entry with its `signature`. A kernel with `&mut` returns `(result, *new values)`."""
    program = Program(db)
    functions = [program.entry(entry) for entry in entries]
    while program.pending:
        define(*program.pending.popleft())
    return functions


class Program:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.layouts = Layouts(db)
        self.pending: deque[tuple[Instance, Function]] = deque()
        # The functions that are generated to walk enums, by what they do.
        self.walkers: dict[Hashable, Function] = {}
        self.leafwise: dict[Hashable, Leafwise] = {}
        self.zeros_like = zeros_like()
        self._functions: dict[Hashable, Function] = {}
        self._numbered: list[Var] = []

    def entry(self, entry: Entry) -> Function:
        given = [self.layouts.of(type, {}, {}) for type in entry.types]
        given += map(_stand_in, _not_given(self.db, entry))
        function = self._function(Request(entry.ref, tuple(given)))
        return derived(self, function, entry.derivation) if entry.derivation else function

    def call(self, b: Builder, request: Request, args: Sequence[Atom]) -> list[Var]:
        function = self._function(request)
        hidden = request.hidden()
        leading = [*sizes(request.shape + request.dims), *hidden.sizes, *hidden.others]
        return b.call(function, arguments(b, function, [*leading, *args]))

    def _function(self, request: Request) -> Function:
        key = self._key(request)
        if key not in self._functions:
            instance = Instance(self, request)
            self._functions[key] = instance.declare()
            self.pending.append((instance, self._functions[key]))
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


def fixed_at_f32(db: Database, entry: Entry) -> list[str]:
    """The type parameters that an entry leaves open, and that cannot stay generic."""
    return [generic.name for generic in _not_given(db, entry) if _stand_in(generic) == F32]


def _not_given(db: Database, entry: Entry) -> list[TypeParam]:
    generics = db.signature(entry.ref).generics
    return [g for g in generics if isinstance(g, TypeParam)][len(entry.types) :]


def _stand_in(generic: TypeParam) -> Layout:
    if generic.bound in ("Any", "Differentiable"):
        return F32
    return Scalar(generic.name, "signed" if generic.bound == "Integer" else "float", 0)

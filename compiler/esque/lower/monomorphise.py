"""A worklist of instances, each declared when it is first called and lowered later."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from esque.base.scalars import F32, Scalar
from esque.frontend import types
from esque.frontend.database import Database
from esque.frontend.types import Derivation, Ref, TypeParam
from esque.ir.layout import Layout
from esque.ir.nodes import Function
from esque.lower.bodies import define
from esque.lower.derivatives import derived
from esque.lower.instances import Instance
from esque.lower.unit import Request, Unit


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
    pending: deque[tuple[Instance, Function]] = deque()

    def declare(request: Request) -> Function:
        instance = Instance(unit, request)
        pending.append((instance, function := instance.declare()))
        return function

    unit = Unit(db, declare)
    functions = [_entry(unit, entry) for entry in entries]
    while pending:
        define(*pending.popleft())
    return functions


def _entry(unit: Unit, entry: Entry) -> Function:
    given = [unit.layouts.of(type, {}, {}) for type in entry.types]
    given += map(_stand_in, _not_given(unit.db, entry))
    function = unit.instance(Request(entry.ref, tuple(given)))
    return derived(unit, function, entry.derivation) if entry.derivation else function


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

"""A hash of what functions compute, which leaves out their names and where their source lies."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from esque.base.dims import Dim
from esque.base.scalars import Scalar
from esque.ir.layout import EnumDef, StructDef, Variant
from esque.ir.nodes import NOWHERE, Function, Instr, Origin
from esque.ir.values import Var


class Place(NamedTuple):
    """As much of an origin as a run-time error shows."""

    file: str
    line: int
    column: int
    in_library: bool

    @staticmethod
    def of(origin: Origin) -> Place:
        return Place(origin.file, origin.line, origin.column, origin.in_library)


class Fingerprint:
    """Of `functions`, and of the headers of their callees.

    Code that is compiled for one serves any other with the same `digest`, once each of its
    `places` and `callees` is replaced by the one with the same number.
    """

    def __init__(self, functions: Iterable[Function]) -> None:
        self.places = {Place.of(NOWHERE): 0}
        self.callees: list[Function] = []
        self._numbers: dict[object, int] = {}
        self._pending: deque[Any] = deque()
        self._words: list[object] = []
        own = dict.fromkeys(functions)
        self._write(tuple(own))
        while self._pending:
            item = self._pending.popleft()
            self._fields(item)
            if item in own:
                self._write((item.origin, item.body, item.vjp_rule, item.jvp_rule))
            elif isinstance(item, Function):
                self.callees.append(item)
        self.digest = hashlib.sha256(ascii(self._words).encode()).hexdigest()

    def _write(self, item: Any) -> None:
        _writer(type(item))(self, item)

    def _sequence(self, items: Any) -> None:
        self._words.append(len(items))
        for item in items:
            _writer(type(item))(self, item)

    def _fields(self, item: Any) -> None:
        self._words.append(type(item).__name__)
        for name in _field_names(type(item)):
            self._write(getattr(item, name))

    def _identity(self, item: object) -> None:
        """Objects that are told apart by identity are numbered, and written out once."""
        if (number := self._numbers.get(item)) is None:
            number = self._numbers[item] = len(self._numbers)
            if isinstance(item, Var):
                self._write(item.type)
            else:
                self._pending.append(item)
        self._words.append(number)

    def _instr(self, i: Instr) -> None:
        self._sequence((i.op, i.args, i.blocks, i.results, i.origin, i.derivative))

    def _origin(self, origin: Origin) -> None:
        number = self.places.setdefault(Place.of(origin), len(self.places))
        self._words += number, origin.in_library

    def _dim(self, dim: Dim[Var]) -> None:
        self._words.append(("dim", dim.as_int, dim.divisor))
        if dim.as_int is None:
            self._sequence(dim.terms)

    def _plain(self, item: object) -> None:
        self._words.append((item.name if isinstance(item, Scalar) else item,))


@cache
def _writer(kind: type) -> Callable[[Fingerprint, Any], None]:
    if kind in (Var, Function, EnumDef, StructDef, Variant):
        return Fingerprint._identity
    special: dict[type, Callable[[Fingerprint, Any], None]] = {
        Instr: Fingerprint._instr,
        Origin: Fingerprint._origin,
        Dim: Fingerprint._dim,
        Scalar: Fingerprint._plain,
    }
    if issubclass(kind, tuple | list):
        return Fingerprint._sequence
    usual = Fingerprint._fields if dataclasses.is_dataclass(kind) else Fingerprint._plain
    return special.get(kind, usual)


@cache
def _field_names(kind: type) -> list[str]:
    """All count but those listed here, so a new field cannot be forgotten."""
    caches = {"free", "vars"}  # of a block and of a tensor type
    left_out = {"name", "origin", "body", "vjp_rule", "jvp_rule"} if kind is Function else caches
    return [field.name for field in dataclasses.fields(kind) if field.name not in left_out]

"""A hash of what functions compute, which leaves out their names and where their source lies."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from esque.base.dims import Dim
from esque.base.scalars import Scalar
from esque.ir.layout import EnumDef, StructDef, Variant
from esque.ir.nodes import NOWHERE, Function, Instr, Origin, Signature
from esque.ir.values import Var

# Every other field counts, so that a new one cannot be forgotten.
_NOT_IN_HEADER = {"name", "origin", "body", "vjp_rule", "jvp_rule"}
_CACHES = {"free", "vars"}  # of a block, and of a tensor type


class SourcePlace(NamedTuple):
    """As much of an origin as a run-time error shows."""

    file: str
    line: int
    column: int
    in_library: bool

    @staticmethod
    def of(origin: Origin) -> SourcePlace:
        return SourcePlace(origin.file, origin.line, origin.column, origin.in_library)


class Fingerprint:
    """Of `functions`, and of the headers of their callees.

    Code that is compiled for one serves any other with the same `digest`, once each of its
    `places` and `callees` is replaced by the one with the same number.
    """

    def __init__(self, functions: Iterable[Function]) -> None:
        self.places = {SourcePlace.of(NOWHERE): 0}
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
        _WRITERS[type(item)](self, item)

    def _sequence(self, items: Any) -> None:
        self._words.append(len(items))
        for item in items:
            _WRITERS[type(item)](self, item)

    def _fields(self, item: Any) -> None:
        self._words.append(type(item).__name__)
        left_out = _NOT_IN_HEADER if type(item) is Function else _CACHES
        self._sequence([getattr(item, n) for n in item.__dataclass_fields__ if n not in left_out])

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

    def _named(self, item: Signature | StructDef) -> None:
        """Parameters and fields are found by position."""
        if isinstance(item, Signature):
            self._sequence((*(layout for _, layout in item.params), item.result))
        elif item in self._numbers:
            self._identity(item)
        else:
            self._numbers[item] = len(self._numbers)
            self._sequence((item.sizes, *(layout for _, layout in item.fields)))

    def _origin(self, origin: Origin) -> None:
        number = self.places.setdefault(SourcePlace.of(origin), len(self.places))
        self._words += number, origin.in_library

    def _dim(self, dim: Dim[Var]) -> None:
        self._words.append(("dim", dim.as_int, dim.divisor))
        if dim.as_int is None:
            self._sequence(dim.terms)

    def _plain(self, item: object) -> None:
        self._words.append((item.name if isinstance(item, Scalar) else item,))


class _Writers(dict[type, Callable[[Fingerprint, Any], None]]):
    def __missing__(self, kind: type) -> Callable[[Fingerprint, Any], None]:
        if dataclasses.is_dataclass(kind):
            self[kind] = Fingerprint._fields
        else:
            is_sequence = issubclass(kind, tuple | list)
            self[kind] = Fingerprint._sequence if is_sequence else Fingerprint._plain
        return self[kind]


_WRITERS = _Writers(dict.fromkeys((Var, Function, EnumDef, Variant), Fingerprint._identity))
_WRITERS[Instr], _WRITERS[Origin] = Fingerprint._instr, Fingerprint._origin
_WRITERS[Signature] = _WRITERS[StructDef] = Fingerprint._named
_WRITERS[Dim], _WRITERS[Scalar] = Fingerprint._dim, Fingerprint._plain

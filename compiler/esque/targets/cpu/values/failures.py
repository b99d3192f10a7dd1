"""Run-time errors. Raising one leaves the whole call, whose context then frees everything."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from esque.base.scalars import F64, I64, STRING, U64, Scalar
from esque.targets.cpu.code import NULL, Code, Value, ptr
from esque.targets.cpu.module import Module
from esque.targets.cpu.values import scalars

CONTEXT = ptr("%context")

Shown: TypeAlias = tuple[Value, Scalar]


def as_text(module: Module, code: Code, shown: Shown) -> Shown:
    """A scalar as one of the four types that can be written out: i64, u64, f64 and string."""
    value, scalar = shown
    if scalar.kind == "bool":
        return code.select(value, module.string("true"), module.string("false")), STRING
    if scalar.kind == "string":
        return shown
    wide = {"signed": I64, "unsigned": U64, "float": F64}[scalar.kind]
    return scalars.convert(code, value, scalar, wide), wide


class Failures:
    def __init__(self, module: Module, code: Code, place: Callable[[], Value]) -> None:
        self.module = module
        self.code = code
        self.place = place
        self.count = 0
        self._buffers: dict[int, Value] = {}
        self._exits: dict[tuple[str, Value], str] = {}

    def require(self, test: Value, message: Sequence[str], values: Iterable[Shown] = ()) -> None:
        """`values` is iterated on the way to the error, so a generator computes nothing else."""
        code = self.code
        if test.name == "true" or not code.is_new(f"required {test}"):
            return
        self.count += 1
        fine, wrong = code.name("fine"), code.name("wrong")
        # Checks that show no values share their error's code.
        key = message[0], self.place()
        exit = self._exits.setdefault(key, wrong) if len(message) == 1 else wrong
        code.branch(test, fine, exit)
        if exit == wrong:
            code.begin(wrong)
            with code.scope():
                self._raise(message, list(values))
        code.begin(fine)

    def fail(self, message: Sequence[str], values: Iterable[Shown]) -> None:
        self.count += 1
        self._raise(message, list(values))
        self.code.begin(self.code.name("never"))

    def _raise(self, message: Sequence[str], values: Sequence[Shown]) -> None:
        """See `esque_fail` for the template's form."""
        code, count = self.code, len(values)
        if count and count not in self._buffers:
            self._buffers[count] = code.slot(8 * count)
        buffer = self._buffers.get(count, NULL)
        parts = [part.replace("\0", "\\0") + "\0" for part in message]
        for k, shown in enumerate(values):
            value, scalar = as_text(self.module, code, shown)
            code.store(value, code.offset(buffer, 8 * k))
            parts[k] += scalar.name[0]
        template = self.module.c_string("".join(parts))
        code.call("void", "@esque_fail", CONTEXT, self.place(), template, buffer)
        code.do("unreachable")

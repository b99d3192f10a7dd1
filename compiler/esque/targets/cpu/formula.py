"""Writes hand-made LLVM routines as Python formulas: `x * y + 1` emits two instructions."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

Operand: TypeAlias = "Value | float"


def vector(lanes: int, element: str) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def _lanes_and_element(type: str) -> tuple[int, str]:
    *prefix, element = type.strip("<>").split()
    return int(prefix[0]) if prefix else 1, element


class Value:
    """A scalar or a vector. Integers count as signed, and no operator sets a fast-math flag."""

    def __init__(self, routine: Routine, type: str, text: str) -> None:
        self.routine, self.type, self.text = routine, type, text
        self.lanes, self.element = _lanes_and_element(type)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    def like(self, other: Operand) -> Value:
        """`other`, as a constant of this value's type if it is a number."""
        return other if isinstance(other, Value) else self.routine.constant(self.type, other)

    def binary(self, other: Operand, on_integers: str, on_floats: str = "") -> Value:
        opcode = on_floats if self.is_float else on_integers
        return self.routine.emit(self.type, f"{opcode} {self}, {self.like(other).text}")

    def _compare(self, other: Operand, on_integers: str, on_floats: str) -> Value:
        opcode = f"fcmp {on_floats}" if self.is_float else f"icmp {on_integers}"
        type = vector(self.lanes, "i1")
        return self.routine.emit(type, f"{opcode} {self}, {self.like(other).text}")

    def __add__(self, other: Operand) -> Value:
        return self.binary(other, "add", "fadd")

    def __sub__(self, other: Operand) -> Value:
        return self.binary(other, "sub", "fsub")

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self.binary(other, "mul", "fmul")

    def __truediv__(self, other: Operand) -> Value:
        return self.binary(other, "sdiv", "fdiv")

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Value:
        return self.binary(other, "and")

    def __or__(self, other: Operand) -> Value:
        return self.binary(other, "or")

    def __xor__(self, other: Operand) -> Value:
        return self.binary(other, "xor")

    def __lshift__(self, other: Operand) -> Value:
        return self.binary(other, "shl")

    def __rshift__(self, other: Operand) -> Value:
        return self.binary(other, "ashr")

    def __lt__(self, other: Operand) -> Value:
        return self._compare(other, "slt", "olt")

    def __gt__(self, other: Operand) -> Value:
        return self._compare(other, "sgt", "ogt")

    def __ge__(self, other: Operand) -> Value:
        return self._compare(other, "sge", "oge")

    def equals(self, other: Operand) -> Value:
        return self._compare(other, "eq", "oeq")

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.routine.emit(self.type, f"fneg {self}")

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def cast(self, opcode: str, element: str) -> Value:
        type = vector(self.lanes, element)
        return self.routine.emit(type, f"{opcode} {self} to {type}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """Calls `llvm.NAME`, which LLVM declares by itself, on operands of this type."""
        return self.routine.call(self.type, f"@llvm.{name}", self, *map(self.like, others))

    def any(self) -> Value:
        return self if self.lanes == 1 else self.routine.call("i1", "@llvm.vector.reduce.or", self)

    def mul_add(self, factor: Operand, addend: Operand) -> Value:
        """`self * factor + addend`, rounded once or twice as suits the CPU."""
        return self.intrinsic("fmuladd", factor, addend)

    def where(self, condition: Value, other: Operand) -> Value:
        """This value, replaced by `other` where `condition` holds."""
        return self.routine.emit(self.type, f"select {condition}, {self.like(other)}, {self}")

    def at_most(self, limit: Operand) -> Value:
        return self.where(self > limit, limit)

    def at_least(self, limit: Operand) -> Value:
        return self.where(self < limit, limit)


class Variable:
    """A mutable slot, which LLVM turns into registers."""

    def __init__(self, initial: Value) -> None:
        self._routine, self._type = initial.routine, initial.type
        self._slot = self._routine.allocate(initial.type)
        self.set(initial)

    def get(self) -> Value:
        return self._routine.emit(self._type, f"load {self._type}, {self._slot}")

    def set(self, value: Value) -> None:
        self._routine.do(f"store {value}, {self._slot}")


class Routine:
    """One function being written."""

    def __init__(self, symbol: str, parameter_types: Sequence[str]) -> None:
        self.symbol = symbol
        self.parameters = [Value(self, type, f"%p{i}") for i, type in enumerate(parameter_types)]
        self._slots: list[str] = []
        self._lines: list[str] = []

    def constant(self, type: str, number: float) -> Value:
        lanes, element = _lanes_and_element(type)
        if lanes > 1:
            return Value(self, type, f"splat ({self.constant(element, number)})")
        if type == "float":
            (number,) = struct.unpack("f", struct.pack("f", number))
        if type in ("float", "double"):
            return Value(self, type, "0x" + struct.pack(">d", number).hex())
        return Value(self, type, str(number))

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, type: str, instruction: str) -> Value:
        name = f"%v{len(self._lines)}"
        self.do(f"{name} = {instruction}")
        return Value(self, type, name)

    def call(self, type: str, symbol: str, *arguments: Value) -> Value:
        return self.emit(type, f"call {type} {symbol}({', '.join(map(str, arguments))})")

    def run(self, symbol: str, *arguments: Operand) -> None:
        """Calls a function that returns nothing. Plain numbers are passed as `i64`."""
        typed = (str(a) if isinstance(a, Value) else f"i64 {a}" for a in arguments)
        self.do(f"call void {symbol}({', '.join(typed)})")

    def allocate(self, type: str) -> Value:
        name = f"%slot{len(self._slots)}"
        self._slots.append(f"{name} = alloca {type}")
        return Value(self, "ptr", name)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        label = len(self._lines)
        self.do(f"br {condition}, label %then{label}, label %after{label}\nthen{label}:")
        yield
        self.do(f"br label %after{label}\nafter{label}:")

    def leave(self) -> None:
        """Returns early from a function that returns nothing."""
        self.do(f"ret void\nunreached{len(self._lines)}:")

    @contextmanager
    def loop(self, stop: Value, step: Operand = 1) -> Iterator[Value]:
        """Counts from 0 while below `stop`. LLVM neither unrolls nor vectorises the loop."""
        counter, label = Variable(stop.like(0)), len(self._lines)
        self.do(f"br label %loop{label}\nloop{label}:")
        index = counter.get()
        with self.when(index < stop):
            yield index
            counter.set(index + step)
            self.do(f"br label %loop{label}, !llvm.loop !{AS_WRITTEN}\nunreached{label}:")

    def define(self, result: Value | None, attributes: str, linkage: str = "internal") -> str:
        parameters = ", ".join(map(str, self.parameters))
        head = f"define {linkage} {result.type if result else 'void'} {self.symbol}({parameters})"
        lines = [*self._slots, *self._lines, f"ret {result or 'void'}"]
        return f"{head} nounwind {attributes} {{\n  " + "\n  ".join(lines) + "\n}\n"


# A module with a `Routine.loop` includes this metadata, numbered clear of the module's own.
AS_WRITTEN = 2_000_000_000
LOOP_METADATA = (
    f"!{AS_WRITTEN} = distinct !{{!{AS_WRITTEN}, "
    '!{!"llvm.loop.unroll.disable"}, !{!"llvm.loop.isvectorized", i32 1}}\n'
)

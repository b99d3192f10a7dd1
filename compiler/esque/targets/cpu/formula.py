"""Python's operators on the values of a `Code`, for routines that are written by hand.

`x * y + 1` appends two instructions.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeAlias

from esque.targets.cpu.code import Code, Value, commas, i64, lane_type, lanes_of, literal

Operand: TypeAlias = "Term | float"


class Term:
    """A scalar or a vector. Integers count as signed, and no operator sets a fast-math flag."""

    def __init__(self, code: Code, value: Value) -> None:
        self.code, self.value = code, value
        self.type, self.element = value.type, lane_type(value.type)

    @property
    def is_float(self) -> bool:
        return self.element in ("float", "double")

    def like(self, other: Operand | Value) -> Term:
        """`other` in the same function, and of this term's type if it is a number."""
        if isinstance(other, Term | Value):
            return other if isinstance(other, Term) else Term(self.code, other)
        if self.element == "float":
            (other,) = struct.unpack("f", struct.pack("f", other))
        text = "0x" + struct.pack(">d", other).hex() if self.is_float else str(other)
        return Term(self.code, literal(self.type, text))

    def binary(self, other: Operand, on_integers: str, on_floats: str = "") -> Term:
        op = on_floats if self.is_float else on_integers
        return self.like(self.code.binary(op, self.value, self.like(other).value))

    def _compare(self, other: Operand, on_integers: str, on_floats: str) -> Term:
        how = on_floats if self.is_float else on_integers
        return self.like(self.code.compare(how, self.value, self.like(other).value))

    def __add__(self, other: Operand) -> Term:
        return self.binary(other, "add", "fadd")

    def __sub__(self, other: Operand) -> Term:
        return self.binary(other, "sub", "fsub")

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Term:
        return self.binary(other, "mul", "fmul")

    def __truediv__(self, other: Operand) -> Term:
        return self.binary(other, "sdiv", "fdiv")

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __and__(self, other: Operand) -> Term:
        return self.binary(other, "and")

    def __or__(self, other: Operand) -> Term:
        return self.binary(other, "or")

    def __xor__(self, other: Operand) -> Term:
        return self.binary(other, "xor")

    def __lshift__(self, other: Operand) -> Term:
        return self.binary(other, "shl")

    def __rshift__(self, other: Operand) -> Term:
        return self.binary(other, "ashr")

    def __lt__(self, other: Operand) -> Term:
        return self._compare(other, "slt", "olt")

    def __gt__(self, other: Operand) -> Term:
        return self._compare(other, "sgt", "ogt")

    def __ge__(self, other: Operand) -> Term:
        return self._compare(other, "sge", "oge")

    def equals(self, other: Operand) -> Term:
        return self._compare(other, "eq", "oeq")

    def __invert__(self) -> Term:
        return self ^ -1

    def __neg__(self) -> Term:
        return self.like(self.code.pure(self.type, f"fneg {self.value}"))

    def __abs__(self) -> Term:
        return self.intrinsic("fabs")

    def cast(self, op: str, element: str) -> Term:
        return self.like(self.code.cast(op, self.value, element))

    def intrinsic(self, name: str, *others: Operand) -> Term:
        return self.like(self.code.intrinsic(name, *self._with(others)))

    def call(self, returns: str, symbol: str, *others: Operand) -> Term:
        """Calls a function with this term as its first argument."""
        return self.like(self.code.call(returns, symbol, *self._with(others)))

    def _with(self, others: Sequence[Operand]) -> list[Value]:
        return [self.value, *(self.like(other).value for other in others)]

    def any(self) -> Term:
        return self if lanes_of(self.type) == 1 else self.call("i1", "@llvm.vector.reduce.or")

    def mul_add(self, factor: Operand, addend: Operand) -> Term:
        """`self * factor + addend`, rounded once or twice as suits the CPU."""
        return self.intrinsic("fmuladd", factor, addend)

    def where(self, condition: Term, other: Operand) -> Term:
        """This term, replaced by `other` where `condition` holds."""
        return self.like(self.code.select(condition.value, self.like(other).value, self.value))

    def at_most(self, limit: Operand) -> Term:
        return self.where(self > limit, limit)

    def at_least(self, limit: Operand) -> Term:
        return self.where(self < limit, limit)


def _values(terms: Sequence[Term]) -> list[Value]:
    return [term.value for term in terms]


def when(condition: Term) -> AbstractContextManager[None]:
    return condition.code.when(condition.value)


def replace_if(
    condition: Term, terms: Sequence[Term], others: Callable[[], Sequence[Term]]
) -> list[Term]:
    """Like `where`, but with a branch, so that the others are computed only if they are needed."""
    code = condition.code
    chosen = code.choose(condition.value, [lambda: _values(others()), lambda: _values(terms)])
    return list(map(condition.like, chosen))


@contextmanager
def loop(stop: Term, by: int = 1) -> Iterator[Term]:
    with stop.code.counting(stop.value, by) as index:
        yield stop.like(index)


def fold(
    stop: Term, initial: Sequence[Term], step: Callable[[Term, list[Term]], Sequence[Term]]
) -> list[Term]:
    """`step(index, terms)` for each index from 0 up to `stop`."""

    def on_values(index: Value, values: list[Value]) -> list[Value]:
        return _values(step(stop.like(index), list(map(stop.like, values))))

    return list(map(stop.like, stop.code.loop(i64(0), stop.value, _values(initial), on_values)))


def define(
    symbol: str,
    types: Sequence[str],
    write: Callable[..., Term | None],
    attributes: str,
    linkage: str = "internal",
) -> str:
    """The function whose body `write` appends, given its parameters."""
    code, params = Code(), [Value(type, f"%p{k}") for k, type in enumerate(types)]
    result = write(*(Term(code, param) for param in params))
    code.do(f"ret {result.value if result else 'void'}")
    returns = result.type if result else "void"
    return code.define(f"{linkage} {returns} {symbol}({commas(params)}) nounwind {attributes}")

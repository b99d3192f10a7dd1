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


def _operator(
    method: Callable[[Code, str, Value, Value], Value], on_integers: str, on_floats: str = ""
) -> Callable[[Term, Operand], Term]:
    def apply(a: Term, b: Operand) -> Term:
        op = on_floats if a.is_float else on_integers
        return a.like(method(a.code, op, a.value, a.like(b).value))

    return apply


class Term:
    """A scalar or a vector. Integers count as signed, and no operator sets a fast-math flag."""

    def __init__(self, code: Code, value: Value) -> None:
        self.code, self.value = code, value
        self.type, self.element = value.type, lane_type(value.type)
        self.is_float = self.element in ("float", "double")

    def like(self, other: Operand | Value) -> Term:
        """`other` in the same function, and of this term's type if it is a number."""
        if isinstance(other, Term | Value):
            return other if isinstance(other, Term) else Term(self.code, other)
        if self.element == "float":
            (other,) = struct.unpack("f", struct.pack("f", other))
        text = "0x" + struct.pack(">d", other).hex() if self.is_float else str(other)
        return Term(self.code, literal(self.type, text))

    __add__ = _operator(Code.binary, "add", "fadd")
    __sub__ = _operator(Code.binary, "sub", "fsub")
    __mul__ = _operator(Code.binary, "mul", "fmul")
    __truediv__ = _operator(Code.binary, "sdiv", "fdiv")
    __mod__ = _operator(Code.binary, "srem", "frem")
    __and__ = _operator(Code.binary, "and")
    __or__ = _operator(Code.binary, "or")
    __xor__ = _operator(Code.binary, "xor")
    __lshift__ = _operator(Code.binary, "shl")
    __rshift__ = _operator(Code.binary, "ashr")
    __lt__ = _operator(Code.compare, "slt", "olt")
    __gt__ = _operator(Code.compare, "sgt", "ogt")
    __ge__ = _operator(Code.compare, "sge", "oge")
    equals = _operator(Code.compare, "eq", "oeq")

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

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

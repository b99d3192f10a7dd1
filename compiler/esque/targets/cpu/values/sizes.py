"""Evaluating dimensions to `i64` values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial, reduce

from esque import errors
from esque.base.dims import Quotient
from esque.base.scalars import I64, U64, Scalar
from esque.ir.values import Extent, Size, Var, scalar_of
from esque.targets.cpu.code import FALSE, Code, Value, i64, known
from esque.targets.cpu.values import scalars

Require = Callable[[Value, Sequence[str]], None]


def _overflow(type: Scalar) -> tuple[str]:
    return (errors.worded(errors.SIZE_OVERFLOW, type),)


@lru_cache(1024)
def _number(value: int) -> Value:
    return i64(I64.wrap(value))


class Sizes:
    """Arithmetic that is known to fit: indices in bounds, and the axes of existing tensors."""

    def __init__(self, code: Code, value_of: Callable[[Var], Value]) -> None:
        self.code = code
        self.value_of = value_of

    def __call__(self, dim: Extent) -> Value:
        if (constant := dim.as_int) is not None:
            return self.number(constant)
        total = self.sum(self._term(factors, coefficient) for factors, coefficient in dim.terms)
        return total if dim.divisor == 1 else self.code.binary("sdiv", total, dim.divisor)

    def sum(self, values: Iterable[Value]) -> Value:
        return self._fold("add", values, 0)

    def product(self, values: Iterable[Value]) -> Value:
        return self._fold("mul", values, 1)

    def count(self, shape: Iterable[Extent], scale: int = 1) -> Value:
        """The number of elements of a shape, times `scale`."""
        return self.product([*map(self, shape), self.number(scale)])

    def number(self, value: int) -> Value:
        return _number(value)

    def symbol(self, var: Var) -> Value:
        return scalars.convert(self.code, self.value_of(var), scalar_of(var.type), I64)

    def arithmetic(self, op: str, a: Value, b: Value) -> Value:
        return self.code.binary(op, a, b)

    def quotient(self, a: Value, b: Value) -> Value:
        """Floored. The divisor is not zero."""
        code = self.code
        if (by := known(b)) and by > 0 and by.bit_count() == 1:
            return code.binary("ashr", a, by.bit_length() - 1)
        rest = code.binary("srem", a, b)
        unlike = code.compare("slt", code.binary("xor", rest, b), 0)
        lower = code.binary("and", unlike, code.compare("ne", rest, 0))
        return code.binary("sub", code.binary("sdiv", a, b), code.cast("zext", lower, "i64"))

    def _term(self, factors: Sequence[Var | Quotient[Var]], coefficient: int) -> Value:
        values = [
            self.quotient(self(f.numerator), self(f.denominator))
            if isinstance(f, Quotient)
            else self.symbol(f)
            for f in factors
        ]
        return self.product(values if coefficient == 1 else [self.number(coefficient), *values])

    def _fold(self, op: str, values: Iterable[Value], unit: int) -> Value:
        return reduce(partial(self._combine, op), self._ordered(values) or [self.number(unit)])

    def _ordered(self, values: Iterable[Value]) -> list[Value]:
        """What changes least comes first, so that it is computed outside the inner loops."""
        return sorted(values, key=self.code.depth)

    def _combine(self, op: str, a: Value, b: Value) -> Value:
        x, y, unit = known(a), known(b), int(op == "mul")
        if x is not None and y is not None:
            return self.number(x * y if unit else x + y)
        return b if x == unit else a if y == unit else self.arithmetic(op, a, b)


class CheckedSizes(Sizes):
    """Arithmetic that fails instead of overflowing."""

    def __init__(self, code: Code, value_of: Callable[[Var], Value], require: Require) -> None:
        super().__init__(code, value_of)
        self.require = require

    def operand(self, size: Size) -> Value:
        value = self(size.dim)
        narrow = scalars.convert(self.code, value, I64, size.type)
        if size.type == U64:
            self.require(self.code.compare("sge", value, 0), _overflow(U64))
        elif size.type != I64:
            again = scalars.convert(self.code, narrow, size.type, I64)
            self.require(self.code.compare("eq", again, value), _overflow(size.type))
        return narrow

    def _ordered(self, values: Iterable[Value]) -> list[Value]:
        return list(values)

    def number(self, value: int) -> Value:
        if value not in I64.range:
            self.require(FALSE, _overflow(I64))
        return super().number(value)

    def symbol(self, var: Var) -> Value:
        value = super().symbol(var)
        if var.type == U64:
            self.require(self.code.compare("sge", value, 0), _overflow(I64))
        return value

    def arithmetic(self, op: str, a: Value, b: Value) -> Value:
        code = self.code
        both = code.intrinsic(f"s{op}.with.overflow", a, b, returns="{ i64, i1 }")
        self.require(code.binary("xor", code.field(both, 1, "i1"), 1), _overflow(I64))
        return code.field(both, 0, "i64")

    def quotient(self, a: Value, b: Value) -> Value:
        code = self.code
        if (known(b) or 0) <= 0:
            self.require(code.compare("ne", b, 0), errors.SIZE_DIVIDED_BY_ZERO)
            safe = code.compare("ne", a, I64.range.start), code.compare("ne", b, -1)
            self.require(code.binary("or", *safe), _overflow(I64))
        return super().quotient(a, b)

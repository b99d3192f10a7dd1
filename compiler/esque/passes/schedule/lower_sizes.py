"""Turns the polynomials that are used as numbers back into arithmetic that cannot fail.

Before `lower-sizes`:
    i32 = mul(2, i)
After `lower-sizes`:
    %3: i32 = convert<i32>(i)
    %4: i32 = mul(2, %3)
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from esque.base.dims import Quotient
from esque.base.scalars import I64, Scalar
from esque.ir.control import Assert, Fail, Loop, Print, Until
from esque.ir.low import Store
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Broadcast, Convert, Elementwise, Stack
from esque.ir.values import Atom, Extent, Size, Var, const, size
from esque.passes.analysis.affine import may_divide_by_zero
from esque.passes.context import Context
from esque.simplify import Simplifier, prune


def lower_sizes(function: Function, context: Context) -> None:
    function.body = prune(_Arithmetic(context.effects).body(function.body), context.effects)


class _Arithmetic(Simplifier):
    """A `Size` remains where it is an address or gives a type its dimension."""

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        return [*map(self.number, super().splice(block, args))]

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        numbers = _numbers(instr.op)
        args[numbers] = map(self.number, args[numbers])
        return super().rewrite(instr, args)

    def number(self, atom: Atom) -> Atom:
        if not isinstance(atom, Size) or may_divide_by_zero(atom.dim):
            return atom
        if not any(var in self.ranges for var in atom.dim.symbols()):
            # Outside loops the back end's check for overflow costs nothing.
            return atom if atom.type == I64 else self.one(Convert(atom.type), size(atom.dim))
        return self._polynomial(atom.dim, atom.type)

    def _polynomial(self, dim: Extent, wanted: Scalar) -> Atom:
        type = wanted if dim.divisor == 1 else I64
        terms = []
        for factors, coefficient in dim.terms:
            atoms = [self._factor(factor, type) for factor in factors]
            terms.append(self._combine("mul", [*atoms, const(coefficient, type)]))
        total = self._combine("add", terms or [const(0, type)])
        return self.make(Convert(wanted), self._combine("div", [total, const(dim.divisor, type)]))

    def _factor(self, factor: Var | Quotient[Var], type: Scalar) -> Atom:
        if isinstance(factor, Quotient):
            a, b = (self._polynomial(dim, I64) for dim in (factor.numerator, factor.denominator))
            # Division truncates: step down when it leaves a remainder of the wrong sign.
            left_over = self._combine("mul", [self._combine("rem", [a, b]), b])
            short = self.make(Convert(I64), self._combine("lt", [left_over, const(0, I64)]))
            floor = self._combine("sub", [self._combine("div", [a, b]), short])
            return self.make(Convert(type), floor)
        return self.make(Convert(type), factor)

    def _combine(self, name: str, atoms: Sequence[Atom]) -> Atom:
        return reduce(lambda a, b: self.make(Elementwise(name), a, b), atoms)


def _numbers(op: Op) -> slice:
    """Which operands of an operation are only numbers."""
    if isinstance(op, Elementwise | Convert | Stack | Print | Assert | Fail | Until):
        return slice(None)
    if isinstance(op, Broadcast | Store | Loop):
        where = op.operands["initial" if isinstance(op, Loop) else "value"]
        return where if isinstance(where, slice) else slice(where, where + 1)
    return slice(0)

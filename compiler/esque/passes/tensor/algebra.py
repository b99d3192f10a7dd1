"""Identities on whole tensors, which are hard to see once the tensors have become loops.

Before `algebra`:
    %0: f32[N, M] = mat_mul(a, b)
    %1: f32[M, N] = transpose<(1, 0)>(%0)
After `algebra`:
    %0: f32[M, K] = transpose<(1, 0)>(b)
    %1: f32[K, N] = transpose<(1, 0)>(a)
    %2: f32[M, N] = mat_mul(%0, %1)
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from esque.ir.nodes import Function, Instr
from esque.ir.ops import Elementwise, MatMul, Reduce, Transpose
from esque.ir.values import Atom, Const, shape_of
from esque.ir.walk import instrs_in
from esque.passes.context import Context
from esque.passes.tensor.accumulators import read_once_in
from esque.simplify import Simplifier, prune

_POWER, _NEGATE, _SCALE = map(Elementwise, ("pow", "neg", "mul_zero"))
_SMALL_EXPONENTS = {halves / 2 for halves in range(-6, 9)} - {0}


def apply_identities(function: Function, context: Context) -> None:
    instrs = list(instrs_in(function.body.instrs))
    inner = {i.result for i in instrs if i.op in (MatMul(), _NEGATE, _SCALE)}
    outer = (i for i in instrs if isinstance(i.op, Reduce | Transpose))
    if any(inner.issuperset(i.args) for i in outer) or any(i.op == _POWER for i in instrs):
        function.body = prune(_Identities(function, context).body(function.body), context.effects)


class _Identities(Simplifier):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(context.effects)
        self.read_once = read_once_in(function)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op, better = instr.op, None
        if op == _POWER:
            better = self._small_power(*args)
        elif isinstance(op, Reduce) and op.name == "add" and self.derivative:
            better = self._factored(op, *args)
        elif isinstance(op, Transpose) and self.read_once.issuperset(instr.args):
            better = self._transposed_product(op, *args)
        return [better] if better else super().rewrite(instr, args)

    def _transposed_product(self, op: Transpose, product: Atom) -> Atom | None:
        """Transposing the factors costs nothing, unlike transposing the result."""
        made, rank = self.definition(product), len(op.axes)
        if not made or made.op != MatMul() or op.axes != (*range(rank - 2), rank - 1, rank - 2):
            return None
        if any(len(shape_of(factor.type)) != rank for factor in made.args):
            return None
        return self.make(made.op, *(self.make(op, factor) for factor in reversed(made.args)))

    def _factored(self, op: Reduce, terms: Atom) -> Atom:
        """A sum of adjoints with common factors outside, which often leaves one that is known."""
        if negated := self.operand_of(terms, _NEGATE):
            return self.make(_NEGATE, self._factored(op, negated))
        # A plain product could turn an empty sum into NaN.
        if (made := self.definition(terms)) and made.op == _SCALE:
            for factor, rest in (made.args, made.args[::-1]):
                if not shape_of(factor.type):
                    return self.make(made.op, factor, self._factored(op, rest))
        return self.make(op, terms)

    def _small_power(self, x: Atom, exponent: Atom) -> Atom | None:
        """Multiplying is many times faster than `pow`, and within a few ULP of it."""
        if (
            not isinstance(exponent, Const)
            or (power := float(exponent.value)) not in _SMALL_EXPONENTS
        ):
            return None
        factors: list[Atom] = []
        if power % 1:
            # The powers of -0 and -INF are positive, where their roots are not.
            signless = self.apply("select", self.apply("eq", x, -math.inf), math.inf, x)
            factors, x = [self.apply("abs", self.apply("sqrt", signless))], self.apply("abs", x)
        factors += [x] * int(abs(power))
        if power < 0:  # inverting first keeps the product from overflowing
            factors = [self.apply("div", 1, factor) for factor in factors]
        while len(factors) > 1:
            factors = [*factors[2:], self.apply("mul", *factors[:2])]
        return factors[0]

"""Recognises integer arithmetic as polynomials, so that the ranges of indices can be proved."""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.scalars import I32, I64, Scalar
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Extent, dim_of, scalar_of, size
from esque.passes.analysis.properties import is_arithmetic, is_signed
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

# Anything larger is more likely a hash than an index.
_MOST_TERMS, _MOST_FACTORS, _LARGEST_COEFFICIENT = 8, 3, 1 << 24


class Integers(Rewriter):
    """Replaces arithmetic that provably does not wrap by its `Size`."""

    decides = True

    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # For the rest: what its value would be if nothing wrapped.
        self.unwrapped: dict[Atom, Extent] = {}
        # Those that divide something that may have wrapped, and so may differ even if they fit.
        self.doubtful: set[Atom] = set()

    def ideal(self, atom: Atom) -> Extent:
        return self.unwrapped.get(atom) or dim_of(atom)

    def fits(self, dim: Extent, type: Scalar) -> bool:
        known = all(map(self.facts.knows, dim.symbols()))
        return known and self.facts.proves(dim - type.range[0], -dim + type.range[-1])

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        integral = is_arithmetic(instr) and instr.result.type in (I32, I64)
        if not integral or not all(is_signed(arg.type) for arg in args):
            return super().rewrite(instr, args)
        type = scalar_of(instr.result.type)
        if not isinstance(op, Elementwise):
            (x,) = args
            is_exact = scalar_of(x.type).bits <= type.bits or self.fits(dim_of(x), type)
            return [size(dim_of(x), type)] if is_exact else super().rewrite(instr, args)
        ideal = self._polynomial(op.name, args)
        doubtful = any(arg in self.doubtful for arg in args)
        doubtful |= op.name == "div" and args[0] in self.unwrapped
        if ideal is not None and not doubtful and self.fits(ideal, type):
            return [size(ideal, type)]
        (result,) = super().rewrite(instr, args)
        made = self.definition(result)
        if made and made.op == op and list(made.args) == args:
            if ideal is not None:
                self.unwrapped[result] = ideal
                self.doubtful.update([result] * doubtful)
            self.facts.assume_later(lambda: self._bounds(op.name, *map(dim_of, [result, *args])))
        return [result]

    def _polynomial(self, name: str, args: list[Atom]) -> Extent | None:
        a, b = self.ideal(args[0]), self.ideal(args[-1])
        match name:
            case "add":
                dim = a + b
            case "sub":
                dim = a - b
            case "mul":
                dim = a * b
            case "neg":
                dim = -a
            case "div" if (dim_of(args[1]).as_int or 0) > 0:
                dim = a // b
                floors = args[0] not in self.unwrapped and self.facts.proves(a)
                if dim * b != a and not floors:
                    return None
            case _:
                return None
        modest = len(dim.terms) <= _MOST_TERMS and all(
            len(factors) <= _MOST_FACTORS and abs(coefficient) <= _LARGEST_COEFFICIENT
            for factors, coefficient in dim.terms
        )
        return dim if modest else None

    def _bounds(self, name: str, result: Extent, *operands: Extent) -> list[Extent]:
        """Facts about a result that is not a polynomial."""
        proves = self.facts.proves
        match name, operands:
            case "min", [a, b]:
                return self._lesser(result, a, b)
            case "max", [a, b]:
                return [result - a, result - b, *self._common_limit(result, a, b)]
            case "rem", [a, b] if proves(b):
                return [b - 1 - result, *([result] if proves(a) else [])]
            case "div", [a, b] if proves(a, b):
                return [result, a - result]
            case "bit_and", _:
                return [bound for x in operands if proves(x) for bound in (result, x - result)]
        return []

    def _common_limit(self, result: Extent, a: Extent, b: Extent) -> list[Extent]:
        """`max(min(x, high), low)` is at most `high`, if `low` is."""
        for inner, other in ((a, b), (b, a)):
            made = self.definition(inner.as_symbol) if inner.as_symbol else None
            if made and made.op == Elementwise("min"):
                limits = map(dim_of, made.args)
                return [high - result for high in limits if self.facts.proves(high - other)]
        return []

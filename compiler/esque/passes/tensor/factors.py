"""Takes a common factor out of a sum of adjoints, which often leaves one that is known."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.nodes import Op
from esque.ir.ops import Elementwise, Reduce
from esque.ir.values import Atom, Type, shape_of
from esque.simplify import Simplifier


class Factoring(Simplifier):
    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        sums = isinstance(op, Reduce) and op.name == "add" and self.derivative
        terms = self.definition(args[0]) if sums else None
        if terms and terms.op == Elementwise("neg"):
            return self.make(terms.op, self.make(op, terms.args[0]))
        # A plain product could turn an empty sum into NaN.
        if terms and terms.op == Elementwise("mul_zero"):
            for factor, rest in (terms.args, terms.args[::-1]):
                if not shape_of(factor.type):
                    return self.make(terms.op, factor, self.make(op, rest))
        return super().fold(op, args, type)

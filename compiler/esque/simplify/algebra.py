"""Identities that replace one operation by something simpler, with the same result and errors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from esque.base.dims import product
from esque.base.scalars import Scalar
from esque.ir import ops, values
from esque.ir.builder import Copier
from esque.ir.nodes import Instr, Op
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Type, Var, const, dim_of, scalar_of, shape_of, size
from esque.simplify.constants import fold_conversion, fold_primitive

_REPEAT, _NEGATE = ops.Broadcast(), Elementwise("neg")


class Algebra(Copier):
    """A copier that remembers how each copy was defined, and can fold an operation by that."""

    def __init__(self) -> None:
        super().__init__()
        self.definitions: dict[Var, Instr] = {}
        self.ranges: dict[Var, tuple[Extent, Extent]] = {}  # of loop indices
        self.shape_params: set[Var] = set()
        self.nonnegative: set[Extent] = set()

    def add(self, instr: Instr) -> None:
        for result in instr.results:
            self.definitions[result] = instr
        super().add(instr)

    def make(self, op: Op, *args: Atom) -> Atom:
        """Emits an operation with one result, simplified."""
        return self.fold(op, args, *op.infer(args, ())) or self.one(op, *args)

    def definition(self, atom: Atom) -> Instr | None:
        return self.definitions.get(atom) if isinstance(atom, Var) else None

    def operand_of(self, atom: Atom, op: Op) -> Atom | None:
        """The first operand of `atom`'s definition, if `op` defined it."""
        instr = self.definition(atom)
        return instr.source if instr and instr.op == op else None

    def proves(self, slack: Extent) -> bool:
        """Whether it is never negative. If it is linear in a loop's index, one end tells."""
        if slack in self.nonnegative or slack.is_nonnegative(self.shape_params.__contains__):
            return True
        indices = [var for var in slack.symbols() if var in self.ranges]
        if not indices:
            return False
        index = max(indices, key=lambda var: var.order)
        start, stop = self.ranges[index]

        def at(place: Extent) -> Extent:
            return values.substitute_dim(slack, {index: size(place)})

        slope = at(dim_of(index) + 1) - slack
        ends = [(slope, start), (-slope, stop - 1)] * (index not in slope.symbols())
        return any(self.proves(rise) and self.proves(at(least)) for rise, least in ends)

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        """The result of `op`, which has type `type`, if there is a simpler way to it."""
        if isinstance(op, Elementwise):
            return self._elementwise(op, args, type)
        match op, args:
            case ops.Convert(to), [Const() as value]:
                return fold_conversion(value, to)
            case ops.Convert() | ops.Conform() | ops.Reshape(), [value, *_] if value.type == type:
                return value
            case ops.Convert(), _:
                return self._unrepeat(op, args, type)
            case ops.Broadcast() | ops.Transpose() | ops.Reverse() | ops.Reshape(), [source, *_]:
                return self._rearrange(op, source, type)
            case ops.Index((ops.Pick.AT,)), [whole, index] if not shape_of(index.type):
                return self._row(whole, index, type)
            case ops.MatMul(), _ if self._vanishes(args):
                return self._repeated(const(0, scalar_of(type)), type)
            case ops.Update(add=True), [whole, part, *_] if self.derivative:
                return whole if self._is_nothing(part) else None
        return None

    def _elementwise(self, op: Elementwise, args: Sequence[Atom], type: Type) -> Atom | None:
        if op.name in ("mul", "mul_zero") and self._vanishes(args):
            return self._repeated(const(0, scalar_of(type)), type)
        return self._unrepeat(op, args, type) or self._primitive(op.name, args, type)

    def _repeated(self, value: Atom, type: Type) -> Atom:
        shape = shape_of(type)
        new = shape[: len(shape) - len(shape_of(value.type))]
        return self.make(_REPEAT, value, *values.sizes(new)) if new else value

    def _unrepeat(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        """Element-wise operations repeat an operand by themselves."""
        if isinstance(type, Scalar):
            return None
        plain = [self.operand_of(arg, _REPEAT) or arg for arg in args]
        return None if plain == list(args) else self._repeated(self.make(op, *plain), type)

    def _rearrange(self, op: Op, source: Atom, type: Type) -> Atom | None:
        inner = self.definition(source)
        if isinstance(op, ops.Transpose) and list(op.axes) == sorted(op.axes):
            return source
        if inner is None:
            return None
        if isinstance(op, ops.Transpose) and isinstance(inner.op, ops.Transpose):
            return self.make(ops.Transpose(tuple(inner.op.axes[k] for k in op.axes)), inner.source)
        if inner.op == _REPEAT and (op == _REPEAT or not shape_of(inner.value.type)):
            fits = product(shape_of(type)) == product(shape_of(source.type))
            if fits or not isinstance(op, ops.Reshape):
                return self._repeated(inner.value, type)
        return None

    def _row(self, whole: Atom, index: Atom, type: Type) -> Atom | None:
        inner, at, length = self.definition(whole), dim_of(index), shape_of(whole.type)[0]
        if inner is None or inner.op not in (_REPEAT, ops.Stack()):
            return None
        if not (self.proves(at) and self.proves(length - 1 - at)):
            return None
        if inner.op == _REPEAT:
            return self._repeated(inner.value, type)
        return inner.args[int(index.value)] if isinstance(index, Const) else None

    def _is_nothing(self, atom: Atom) -> bool:
        """Whether adding `atom` does nothing. In a derivative, a zero's sign is of no account."""
        if not isinstance(atom.type, Scalar):
            atom = self.operand_of(atom, _REPEAT) or atom
        if not isinstance(atom, Const) or atom.value != 0:
            return False
        negative = math.copysign(1, float(atom.value)) < 0
        return atom.type.is_integer or negative or bool(self.derivative)

    def _vanishes(self, factors: Sequence[Atom]) -> bool:
        """A hand-written rule is given zeros for what is held constant, and they mask anything."""
        return bool(self.derivative) and any(map(self._is_nothing, factors))

    def _primitive(self, name: str, args: Sequence[Atom], type: Type) -> Atom | None:
        constants = [arg for arg in args if isinstance(arg, Const)]
        if len(constants) == len(args) and (folded := fold_primitive(name, constants)):
            return folded
        match name, args:
            case "select", [Const(holds), then, other]:
                return self._repeated(then if holds else other, type)
            case "neg" | "not", [operand]:
                return self.operand_of(operand, Elementwise(name))
            case "add" | "sub", [a, b]:
                return self._sum(name, a, b)
            case "mul" | "mul_zero", [a, b]:
                return self._product(name, a, b)
            case "div", [dividend, divisor] if _is_exactly(divisor, 1):
                return dividend
        return None

    def _sum(self, name: str, a: Atom, b: Atom) -> Atom | None:
        if self._is_nothing(b) if name == "add" else _is_exactly(b, 0):
            return a
        if self._is_nothing(a):
            return b if name == "add" else self.make(_NEGATE, b)
        if name == "add" and a == b:
            return self.make(Elementwise("mul"), const(2, scalar_of(a.type)), a)
        # A user's difference stays one, since only a sum may be fused with a product.
        is_free = name == "add" or self.derivative or scalar_of(a.type).is_integer
        if is_free and (negated := self.operand_of(b, _NEGATE)):
            return self.make(Elementwise("sub" if name == "add" else "add"), a, negated)
        if name == "add" and (negated := self.operand_of(a, _NEGATE)):
            return self.make(Elementwise("sub"), b, negated)
        return None

    def _product(self, name: str, a: Atom, b: Atom) -> Atom | None:
        for factor, other in ((a, b), (b, a)):
            if not isinstance(factor, Const) or factor.value == 0:
                continue
            if name == "mul_zero" and math.isfinite(float(factor.value)) and self.derivative:
                return self.make(Elementwise("mul"), a, b)
            if name == "mul" and factor.value in (1, -1):
                return other if factor.value == 1 else self.make(_NEGATE, other)
        return None


def _is_exactly(atom: Atom, value: int) -> bool:
    return isinstance(atom, Const) and atom == const(value, atom.type)

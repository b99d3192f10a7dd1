"""Makes run-time errors explicit, as an `Assert` for each one that cannot be proved away."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from esque import errors
from esque.base.dims import Dim
from esque.base.scalars import I32, I64, U64
from esque.ir.control import Assert
from esque.ir.nodes import Function, Op
from esque.ir.ops import Convert, Elementwise
from esque.ir.values import Atom, Const, Extent, Size, Var, dim_of, scalar_of, size, substitute
from esque.passes.analysis.properties import is_signed, needs_divisor_checked
from esque.passes.context import Context
from esque.passes.tensor.integers import Integers

_NOTHING: Extent = Dim.constant(0)


class Checks(Integers):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.loop_indices: list[Var] = []  # of the open loops

    def check(self, low: Extent, high: Extent, message: tuple[str, ...], *shown: Atom) -> None:
        """Fails unless `low <= high`."""
        if not self.facts.proves(high - low):
            self.emit(Assert(message), [self.apply("le", size(low), size(high)), *shown])

    def check_sizes(self, dims: Iterable[Extent]) -> None:
        for dim in dims:
            self.check(_NOTHING, dim, errors.NEGATIVE_SIZE, size(dim))

    def check_divisor(self, op: Op, args: Sequence[Atom]) -> None:
        if not needs_divisor_checked(op, args):
            return
        dividend, divisor = args
        one, type, value = Dim.constant(1), scalar_of(divisor.type), dim_of(divisor)
        # As an inequality, the check can be proved, or moved out of a loop.
        if is_signed(type) and self.facts.proves(value):
            self.check(one, value, errors.DIVISION_BY_ZERO, dividend)
        elif type == I32 and isinstance(divisor, Var):
            self.check(one, value * value, errors.DIVISION_BY_ZERO, dividend)
        else:
            self.emit(Assert(errors.DIVISION_BY_ZERO), [self.apply("ne", divisor, 0), dividend])

    def checked_index(self, length: Extent, index: Atom) -> Extent:
        place = self._place(index, length)
        if self._either_side_fits(index, length):
            return place
        for low, high in ((_NOTHING, place), (place, length - 1)):
            self.check(low, high, errors.BAD_INDEX, index, size(length))
        return place

    def checked_slice(self, length: Extent, first: Atom, count: Atom) -> Extent:
        start = self._place(first, length)
        stop = start + dim_of(count)
        self.check_sizes([dim_of(count)])
        for low, high in ((_NOTHING, start), (start, length - dim_of(count))):
            self.check(low, high, errors.BAD_SLICE, size(start), size(stop), size(length))
        return start

    def _either_side_fits(self, index: Atom, length: Extent) -> bool:
        made = self.definition(index)
        name = made.op.name if made and isinstance(made.op, Elementwise) else ""
        if not made or name not in ("select", "min", "max") or not is_signed(index.type):
            return False
        *test, first, second = made.args
        for is_first, side, other in ((True, first, second), (False, second, first)):
            with self.facts.scope():
                if test:
                    self.assume(test[0], is_first)
                else:
                    self.facts.assume((dim_of(side) - dim_of(other)) * (1 if name == "max" else -1))
                if not self.facts.in_bounds([dim_of(side)], [length]):
                    return False
        return True

    def _place(self, index: Atom, length: Extent) -> Extent:
        """An index that moves with a loop is taken at its value without wrapping."""
        if index.type == U64 and isinstance(index, Var):
            return dim_of(self.make(Convert(I64), index))
        if wrapped := self._wrapped(index):
            return wrapped
        actual, ideal = dim_of(index), self.ideal(index)
        if isinstance(index, Const) and self.loop_indices:
            # `if i == 0 { a[0] } else { a[i] }` reads `a[i]` either way.
            step = Dim.of(self.loop_indices[-1])
            return step if self.facts.proves(actual - step, step - actual) else actual
        if ideal == actual or {*self.loop_indices}.isdisjoint(ideal.symbols()):
            return actual
        if self.facts.proves(actual, length - 1 - actual):
            # A test has found it in bounds, and this near zero it cannot have wrapped into them.
            near = self.facts.proves(ideal - I32.range[0], -ideal + 2 * I32.range[-1])
            if not near or index in self.doubtful:
                return actual
            self.facts.assume(ideal, length - 1 - ideal)
        return ideal

    def _wrapped(self, index: Atom) -> Extent | None:
        """`a % n` with no division, if `a` moves with a loop and passes `n` at most once."""
        made = self.definition(index)
        if not made or made.op != Elementwise("rem") or not is_signed(index.type):
            return None
        dividend, divisor = made.args
        a, n = self.ideal(dividend), dim_of(divisor)
        if dividend in self.doubtful or {*self.loop_indices}.isdisjoint(a.symbols()):
            return None
        if not self.facts.proves(a, n * 2 - 1 - a):
            return None
        place = self.compute("select", self.compute("lt", size(a), size(n)), size(a), size(a - n))
        self.facts.assume(dim_of(place), n - 1 - dim_of(place))
        return dim_of(place)

    def atoms(self, atoms: Iterable[Atom]) -> list[Atom]:
        """Checks that each size fits its type."""
        copies = []
        for atom in atoms:
            copies.append(copy := substitute(atom, self.copies))
            if isinstance(atom, Size) and isinstance(copy, Size) and atom.type != I64:
                message = (errors.worded(errors.SIZE_OVERFLOW, atom.type),)
                self.check(Dim.constant(atom.type.range[0]), copy.dim, message)
                if atom.type != U64:
                    self.check(copy.dim, Dim.constant(atom.type.range[-1]), message)
        return copies

"""Expands each tensor operation to its own nest of loops over scalars.

Before `expand`:
    %0: f32 = reduce<add, 0>(x)
After `expand`:
    %0: f32 = loop<reassociate>(0, N, 0.0) { |i: i64, %1: f32|
        %2: f32 = load(x, i)
        %3: f32 = add(%1, %2)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from esque import errors
from esque.base.dims import Dim, product
from esque.ir import ops
from esque.ir.control import Call, Loop
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Elementwise, Pick
from esque.ir.values import (
    Atom,
    Extent,
    Shape,
    Type,
    dim_of,
    scalar_of,
    shape_of,
    size,
    sizes,
)
from esque.passes.analysis.properties import identity
from esque.passes.context import Context
from esque.passes.tensor.accumulators import accumulators_in, read_once_in
from esque.passes.tensor.checks import Checks
from esque.passes.tensor.powers import small_power
from esque.passes.tensor.runs import Run, with_runs

Element = Callable[[Shape], Atom]
Locator = Callable[[Shape], Shape]


class Expand(Checks):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.read_once = read_once_in(function)
        self.accumulators = accumulators_in(function, self.read_once)
        # The factors of those products that may as well be made transposed.
        self.products: dict[Atom, list[Atom]] = {}

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return True

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        return super().splice(with_runs(block, self.accumulators), args)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if op == Elementwise("stop_gradient"):
            return args
        if isinstance(op, Run):
            return self._run(instr.blocks[0], shape_of(self.type_of(instr.results[0])))
        if isinstance(op, Call):
            self.check_sizes(map(dim_of, args[: op.function.size_count]))
        elif isinstance(op, ops.Update):
            return [self._update(op, args[0], args[1], args[2:])]
        elif isinstance(op, ops.Index):
            return [self._index(op, args[0], args[1:], shape_of(self.type_of(instr.results[0])))]
        elif isinstance(op, ops.Transpose) and args[0] in self.products:
            a, b = self.products[args[0]]
            order = [op.axes.index(k) for k in range(len(op.axes))]
            shape = shape_of(self.type_of(instr.results[0]))
            return [
                self.tabulate(
                    shape, lambda at: self._product_element(a, b, tuple(at[k] for k in order))
                )
            ]
        elif len(instr.results) == 1 and not instr.blocks:
            shape = shape_of(self.type_of(instr.results[0]))
            if isinstance(op, ops.Broadcast | ops.Reshape | ops.Range):
                self.check_sizes(shape)
            if not shape:
                self.check_divisor(op, args)
            if summed := self._accumulate(instr, args, shape):
                return [summed]
            if element := self._element(op, args, shape):
                result = self.tabulate(shape, element)
                if isinstance(op, ops.MatMul) and instr.results[0] in self.read_once:
                    self.products[result] = args
                return [result]
        return super().rewrite(instr, args)

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        is_power = op == Elementwise("pow") and not shape_of(type)
        return super().fold(op, args, type) or (small_power(self, *args) if is_power else None)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        start, type = self.dim(dim_of(loop.start)), scalar_of(loop.start.type)
        for output in loop.outputs:
            self.check_sizes(shape_of(self.type_of(output)))

        def index(step: Extent) -> Atom:
            self.loop_indices += step.symbols()
            return size(start + step, type)

        results = self.copy_loop(loop, count, initial, index)
        self.loop_indices.pop()
        return results

    def _run(self, run: Block, shape: Shape, at: Shape = ()) -> Sequence[Atom]:
        if shape:
            return self.for_loop(
                shape[0], (), lambda i: self._run(run, shape[1:], (*at, i)), Loop()
            )
        elements: dict[Atom, Atom] = {}
        for instr in run.instrs:
            self.inherit(instr)
            args = [elements.get(a) or self._trailing(self.atoms([a])[0], at) for a in instr.args]
            is_cut = instr.op == Elementwise("stop_gradient")
            elements[instr.results[0]] = args[0] if is_cut else self.make(instr.op, *args)
        return list(elements.values())

    def _element(self, op: Op, args: list[Atom], shape: Shape) -> Element | None:
        """How to compute one element of the result, unless loop form has the operation as it is."""
        x = args[0] if args else None
        match op:
            case Elementwise() | ops.Convert() if shape:
                return lambda at: self._calculate(op, [self._trailing(arg, at) for arg in args])
            case ops.Reduce(name, axis) if x:
                return lambda at: self._reduce(
                    name, x, axis, lambda k: self.load(x, (*at[:axis], k, *at[axis:]))
                )
            case ops.MatMul():
                return lambda at: self._product_element(args[0], args[1], at)
            case ops.Broadcast(axis) if x and shape_of(x.type):
                return lambda at: self.load(x, at[:axis] + at[axis + len(args) - 1 :])
            case ops.Transpose(axes) if x:
                return lambda at: self.load(x, [at[axes.index(k)] for k in range(len(axes))])
            case ops.Reverse() if x:
                return lambda at: self.load(x, (shape[0] - 1 - at[0], *at[1:]))
            case ops.Range() if x:
                return lambda at: size(dim_of(x) + at[0], scalar_of(x.type))
            case ops.Concat():
                return lambda at: self._joined_element(args[0], args[1], at)
            case ops.Reshape() if x:
                return self._reshaped_element(x, shape)
        return None

    def _calculate(self, op: Op, args: list[Atom]) -> Atom:
        self.check_divisor(op, args)
        return self.make(op, *args)

    def _trailing(self, operand: Atom, at: Shape) -> Atom:
        return self.load(operand, at[len(at) - len(shape_of(operand.type)) :])

    def _reduce(self, name: str, over: Atom, axis: int, term: Callable[[Extent], Atom]) -> Atom:
        def step(k: Extent, total: Atom) -> list[Atom]:
            return [self.compute(name, total, term(k))]

        start = identity(name, scalar_of(over.type))
        return self.for_loop(shape_of(over.type)[axis], [start], step, Loop(reassociate=True))[0]

    def _product_element(self, a: Atom, b: Atom, at: Shape) -> Atom:
        left, right = len(shape_of(a.type)), len(shape_of(b.type))
        batch = max(left, right, 2) - 2
        row = at[batch : batch + 1] if left > 1 else ()
        column = at[-1:] if right > 1 else ()

        def term(k: Extent) -> Atom:
            x = self.load(a, (*at[: max(left - 2, 0)], *row, k))
            return self.compute("mul", x, self.load(b, (*at[: max(right - 2, 0)], k, *column)))

        return self._reduce("add", a, -1, term)

    def _joined_element(self, a: Atom, b: Atom, at: Shape) -> Atom:
        split = shape_of(a.type)[0]
        return self.choose(
            self.compute("lt", size(at[0]), size(split)),
            lambda: [self.load(a, at)],
            lambda: [self.load(b, (at[0] - split, *at[1:]))],
        )[0]

    def _reshaped_element(self, x: Atom, shape: Shape) -> Element | None:
        """Checks the sizes. The result shares `x`'s memory, unless it only moves axes of size 1."""
        old, one = shape_of(x.type), Dim.constant(1)
        had, wanted = product(old), product(shape)
        for low, high in ((had, wanted), (wanted, had)):
            self.check(low, high, errors.BAD_RESHAPE, *sizes([had, wanted]))
        if [dim for dim in old if dim != one] != [dim for dim in shape if dim != one]:
            return None

        def element(at: Shape) -> Atom:
            kept = (index for index, dim in zip(at, shape) if dim != one)
            return self.load(x, [one - 1 if dim == one else next(kept) for dim in old])

        return element

    def _accumulate(self, instr: Instr, args: list[Atom], shape: Shape) -> Atom | None:
        """`total + x` as additions in place, where this is the only use of a running total."""
        if instr.op != Elementwise("add"):
            return None
        for original, total, x in zip(instr.args, args, args[::-1]):
            if original in self.accumulators and shape_of(total.type) == shape:
                return self._add_into(total, x)
        return None

    def _add_into(self, total: Atom, x: Atom) -> Atom:
        def step(current: Atom, at: Shape) -> Atom:
            return self.store(current, self._trailing(x, at), at, add=True)

        return self.for_each(shape_of(total.type), total, step, ordered=not self.derivative)

    def _locate(self, whole: Atom, picks: Sequence[Pick], where: Sequence[Atom]) -> Locator:
        """Checks a part's bounds. Returns what takes its indices to those of the whole."""
        shape = shape_of(whole.type)
        starts: list[tuple[Extent, bool]] = []  # and whether the part has the axis
        for (pick, operands), length in zip(ops.split_picks(picks, where), shape):
            if pick is Pick.AT:
                starts.append((self.checked_index(operands[0], length), False))
            elif pick is Pick.SLICE:
                starts.append((self.checked_slice(operands[0], operands[1], length), True))
            else:
                starts.append((Dim.constant(0), True))

        def place(at: Shape) -> Shape:
            rest = iter(at)
            return (*[start + next(rest) if kept else start for start, kept in starts], *rest)

        return place

    def _index(self, op: ops.Index, whole: Atom, where: Sequence[Atom], shape: Shape) -> Atom:
        outer = shape_of(where[0].type) if where else ()  # of a gather's indices

        def part(at: Shape) -> Atom:
            place = self._locate(whole, op.picks, [self.load(atom, at) for atom in where])
            return self.tabulate(shape[len(at) :], lambda inner: self.load(whole, place(inner)))

        return self.tabulate(outer, part)

    def _update(self, op: ops.Update, whole: Atom, value: Atom, where: Sequence[Atom]) -> Atom:
        outer = shape_of(where[0].type) if where else ()

        def part(current: Atom, at: Shape) -> Atom:
            place = self._locate(whole, op.picks, [self.load(atom, at) for atom in where])

            def cell(latest: Atom, inner: Shape) -> Atom:
                return self.store(latest, self.load(value, at + inner), place(inner), op.add)

            ordered = not self.derivative
            return self.for_each(shape_of(value.type)[len(at) :], current, cell, ordered)

        return self.for_each(outer, whole, part)

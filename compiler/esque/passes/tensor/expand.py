"""Expands each tensor operation to its own nest of loops over scalars.

Before `expand`:
    %0: f32 = reduce<add, 0>(x)
After `expand`:
    %0: f32 = loop<reassociate>(0, N, 0.0) { |i: i64, %1: f32|
        %2: f32 = load(x, i)
        %3: f32 = add(%1, %2)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from esque import errors
from esque.base.dims import Dim, product
from esque.ir import ops
from esque.ir.control import Call, Loop
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Elementwise, Pick
from esque.ir.values import Atom, Extent, Shape, Var, dim_of, scalar_of, shape_of, size, sizes
from esque.passes.analysis.properties import identity, is_arithmetic
from esque.passes.analysis.summaries import consumed_by
from esque.passes.context import Context
from esque.passes.tensor.checks import Checks
from esque.passes.tensor.fusion import Fused
from esque.passes.tensor.gemm import Locator, Views, multiply
from esque.passes.tensor.products import Product

Weight = Callable[[Extent], Atom]  # of each term of a sum


class Expand(Checks):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.views: Views = {}  # `Gemm` reads these in their sources

    def concerns(self, instr: Instr) -> bool:
        return True

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if self.views:
            self._forget_views(instr)
        if isinstance(op, Call):
            self.check_sizes(map(dim_of, args[: op.function.size_count]))
        elif isinstance(op, Fused):
            shape = ops.broadcast_shape([shape_of(arg.type) for arg in args])
            return self._fused(instr.body, args, shape)
        elif len(instr.results) == 1 and (expanded := self._expanded(instr, args)):
            return [expanded]
        return super().rewrite(instr, args)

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

    def _expanded(self, instr: Instr, args: list[Atom]) -> Atom | None:
        """None if loop form has the operation as it is."""
        op, type = instr.op, self.type_of(instr.result)
        shape = shape_of(type)
        if isinstance(op, ops.Broadcast | ops.Reshape | ops.Range):
            self.check_sizes(shape)
        match op, args:
            case Elementwise("stop_gradient"), [x]:
                return x
            case _ if is_arithmetic(instr):
                if shape:
                    return self.tabulate(shape, lambda at: self._calculate(op, args, at))
                self.check_divisor(op, args)
            case ops.Index() as index, [whole, *where]:
                return self._index(index, whole, where, shape)
            case ops.Update() as update, [whole, value, *where]:
                return self._update(update, whole, value, where)
            case ops.Reduce(name, axis), [x]:
                return self.tabulate(shape, lambda at: self._reduce(name, x, axis, at))
            case ops.MatMul(), [a, b]:
                return self.tabulate(shape, lambda at: self._product_element(a, b, at))
            case Product(), _:
                return multiply(self, self.views, *args)
            case ops.Broadcast(axis), [x, *new] if shape_of(x.type):
                return self._view(x, shape, lambda at: at[:axis] + at[axis + len(new) :])
            case ops.Transpose(axes), [x]:
                return self._view(x, shape, lambda at: tuple(i for _, i in sorted(zip(axes, at))))
            case ops.Reverse(), [x]:
                return self._view(x, shape, lambda at: (shape[0] - 1 - at[0], *at[1:]))
            case ops.Reshape(), [x, *_]:
                return self._reshaped(x, shape)
            case ops.Range(), [start, _]:
                return self.tabulate(shape, lambda at: size(dim_of(start) + at[0], scalar_of(type)))
            case ops.Concat(), [a, b]:
                return self.tabulate(shape, lambda at: self._joined_element(a, b, at))
        return None

    # Arithmetic

    def _fused(self, body: Block, args: list[Atom], shape: Shape, at: Shape = ()) -> Sequence[Atom]:
        if not shape:
            return self.splice(body, [self._trailing(arg, at) for arg in args])
        count, rest = shape[0], shape[1:]
        return self.for_loop(count, (), lambda i: self._fused(body, args, rest, (*at, i)), Loop())

    def _calculate(self, op: Op, args: list[Atom], at: Shape) -> Atom:
        elements = [self._trailing(arg, at) for arg in args]
        self.check_divisor(op, elements)
        return self.make(op, *elements)

    def _trailing(self, operand: Atom, at: Shape) -> Atom:
        return self.load(operand, at[len(at) - len(shape_of(operand.type)) :])

    def _reduce(self, name: str, x: Atom, axis: int, at: Shape, by: Weight | None = None) -> Atom:
        def step(k: Extent, total: Atom) -> list[Atom]:
            term = self.load(x, (*at[:axis], k, *at[axis:]))
            return [self.compute(name, total, self.compute("mul", term, by(k)) if by else term)]

        start = identity(name, scalar_of(x.type))
        return self.for_loop(shape_of(x.type)[axis], [start], step, Loop(reassociate=True))[0]

    def _product_element(self, a: Atom, b: Atom, at: Shape) -> Atom:
        left, right = len(shape_of(a.type)), len(shape_of(b.type))
        outer, column = (at[:-1], at[-1:]) if right > 1 else (at, ())
        row, batch = outer[len(outer) - left + 1 :], at[: max(right - 2, 0)]
        return self._reduce("add", a, left - 1, row, lambda k: self.load(b, (*batch, k, *column)))

    # Rearranging

    def _view(self, x: Atom, shape: Shape, locate: Locator) -> Atom:
        view = self.tabulate(shape, lambda at: self.load(x, locate(at)))
        if len(shape) > 1:
            source, outer = self.views.get(x, (x, tuple))
            self.views[view] = source, lambda at: outer(locate(at))
        return view

    def _forget_views(self, instr: Instr) -> None:
        """Reading a source after its update would keep the old one alive, and so copy it."""
        updated = [instr.tensor] if isinstance(instr.op, ops.Update) else consumed_by(instr)
        if gone := {self.copies.get(atom) for atom in updated if isinstance(atom, Var)}:
            self.views = {view: at for view, at in self.views.items() if at[0] not in gone}

    def _joined_element(self, a: Atom, b: Atom, at: Shape) -> Atom:
        split = shape_of(a.type)[0]
        return self.choose(
            self.compute("lt", size(at[0]), size(split)),
            lambda: [self.load(a, at)],
            lambda: [self.load(b, (at[0] - split, *at[1:]))],
        )[0]

    def _reshaped(self, x: Atom, shape: Shape) -> Atom | None:
        """Checks the sizes. The result shares `x`'s memory, unless it only moves axes of size 1."""
        old, one = shape_of(x.type), Dim.constant(1)
        had, wanted = product(old), product(shape)
        for low, high in ((had, wanted), (wanted, had)):
            self.check(low, high, errors.BAD_RESHAPE, *sizes([had, wanted]))
        if [dim for dim in old if dim != one] != [dim for dim in shape if dim != one]:
            return None

        def locate(at: Shape) -> Shape:
            kept = (index for index, dim in zip(at, shape) if dim != one)
            return tuple(one - 1 if dim == one else next(kept) for dim in old)

        return self._view(x, shape, locate)

    # Indexing

    def _locate(self, whole: Atom, picks: Sequence[Pick], where: Sequence[Atom]) -> Locator:
        """Checks a part's bounds."""
        shape = shape_of(whole.type)
        starts: list[tuple[Extent, bool]] = []  # and whether the part has the axis
        for (pick, operands), length in zip(ops.split_picks(picks, where), shape):
            if pick is Pick.AT:
                starts.append((self.checked_index(length, *operands), False))
            elif pick is Pick.SLICE:
                starts.append((self.checked_slice(length, *operands), True))
            else:
                starts.append((Dim.constant(0), True))

        def place(at: Shape) -> Shape:
            rest = iter(at)
            return (*[start + next(rest) if kept else start for start, kept in starts], *rest)

        return place

    def _index(self, op: ops.Index, whole: Atom, where: Sequence[Atom], shape: Shape) -> Atom:
        outer = shape_of(where[0].type) if where else ()  # of a gather's indices

        def part(at: Shape) -> Atom:
            locate = self._locate(whole, op.picks, [self.load(atom, at) for atom in where])
            return self._view(whole, shape[len(at) :], locate)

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

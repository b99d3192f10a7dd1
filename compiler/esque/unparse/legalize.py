"""Rewrites a function into the operations that the language has a spelling for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from esque import errors
from esque.base.dims import Dim, Quotient, product
from esque.base.scalars import STRING, Scalar
from esque.ir import ops, values
from esque.ir.builder import Copier
from esque.ir.control import Call, Fail, Loop, Print, Until
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Args
from esque.ir.values import Atom, Shape, Size, Var, const, dim_of, scalar_of, shape_of, size
from esque.ir.walk import Effects, count_uses
from esque.simplify import prune


@dataclass(frozen=True, slots=True)
class Named(Op):
    """A call of the library function `name`, which stands for several instructions."""

    name: str


@dataclass(frozen=True, slots=True)
class Keep(ops.Reduce):
    """A reduction whose result is repeated along its axis."""


@dataclass(frozen=True, slots=True)
class PrintLine(Print):
    """A `Print` and the newline after it."""


@dataclass(frozen=True, slots=True)
class Scan(Loop):
    """A loop whose outputs are in the order of its steps, also in reverse."""


_STORE_ROW = ops.Update((ops.Pick.AT,))


def legalize(function: Function, effects: Effects) -> Block:
    """The body, with the same parameters. A `Loop` has states or outputs in it, never both."""
    return prune(_Legalizer(function.body, effects).body(function.body), effects)


def name_of(atom: Atom) -> str:
    return atom.name if isinstance(atom, Var) else ""


def _has_zero(atom: Atom) -> bool:
    element = values.element_of(atom.type)
    return isinstance(element, Scalar) and element != STRING


def _certain_failure(op: Op, args: Args) -> str | None:
    """Inlining can make sizes so plainly wrong that the checker would refuse them."""
    if isinstance(op, Call):
        given = (dim.as_int or 0 for dim in ops.extents(args[: op.function.size_count]))
        return next((errors.worded(errors.NEGATIVE_SIZE, n) for n in given if n < 0), None)
    if not isinstance(op, ops.Conform | ops.Reshape):
        return None
    value, *sizes = args
    new = ops.extents(sizes)
    wording, pairs = errors.WRONG_SIZE, list(zip(new, values.dims_in(value.type)))
    if isinstance(op, ops.Reshape):
        wording, pairs = errors.BAD_RESHAPE, [(product(shape_of(value.type)), product(new))]
    return next((errors.worded(wording, a, b) for a, b in pairs if (a - b).as_int), None)


def _as_value(atom: Atom) -> Atom:
    """`(N-3)/2+1` as `(N-1)/2`, since outside a size `/` truncates where it should floor.

    The quotient of the second is negative only if the whole size is.
    """
    if not isinstance(atom, Size) or atom.dim.divisor != 1:
        return atom
    for factors, coefficient in atom.dim.terms:
        if coefficient == 1 and len(factors) == 1 and isinstance(quotient := factors[0], Quotient):
            rest = atom.dim - Dim.of(quotient)
            if (rest.as_int or 0) > 0:
                whole = quotient.numerator + rest * quotient.denominator
                return Size(Dim.of(Quotient(whole, quotient.denominator)), atom.type)
    return atom


class _Legalizer(Copier):
    def __init__(self, body: Block, effects: Effects) -> None:
        super().__init__()
        self.effects = effects
        self.uses = count_uses(body)
        self.definitions: dict[Atom, Instr] = {}
        # For a reduction along an inner axis, and what is computed from it: the shape before it.
        self.reduced: dict[Atom, set[Shape]] = {}

    def add(self, instr: Instr) -> None:
        has_no_outputs = isinstance(instr.op, Loop) and not instr.outputs
        if has_no_outputs or isinstance(instr.op, ops.Elementwise | ops.Convert | ops.Stack):
            instr.args = tuple(map(_as_value, instr.args))
        self.definitions.update(dict.fromkeys(instr.results, instr))
        for result in instr.results:
            if type(instr.op) is ops.Reduce and instr.op.axis:
                self.reduced[result] = {shape_of(instr.source.type)}
            elif sources := [arg for arg in instr.args if arg in self.reduced]:
                alike = (arg for arg in sources if shape_of(arg.type) == shape_of(result.type))
                self.reduced[result] = {shape for arg in alike for shape in self.reduced[arg]}
        super().add(instr)

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        return [_as_value(result) for result in super().splice(block, args)]

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if message := _certain_failure(op, args):
            return self.copy(instr, Fail((message,)), [])
        match op:
            case Loop():
                return self.loop_with_outputs(instr, op, args)
            case Until():
                return self.counted_until(instr, args)
            case Print() if args == [const("\n", STRING)] and self.end_line():
                return []
            case ops.Elementwise("mul") if vectors := self.outer_factors(*args):
                return self.copy(instr, Named("outer"), vectors)
            case ops.Elementwise():
                return self.copy(instr, op, self.unsuspected(args))
            case ops.Broadcast(axis) if keep := self.kept_reduction(instr, axis, args):
                return self.copy(instr, *keep)
            case ops.Reduce("add") if whole := self.summed_whole(instr, *args):
                return self.copy(instr, Named("sum"), [whole])
        return self.copy(instr, op, args)

    def private(self, instr: Instr, source: Atom) -> Instr | None:
        """What defines its copied `source`, if that is close by, unnamed and has no other use."""
        is_private = self.uses[instr.source] == 1 and not name_of(source)
        inner = self.definitions.get(source)
        return inner if is_private and inner in self.instrs[-8:] else None

    def kept_reduction(self, instr: Instr, axis: int, args: Args) -> tuple[Keep, Args] | None:
        value, *sizes = args
        inner = self.private(instr, value)
        if inner is None or type(inner.op) is not ops.Reduce or inner.op.axis != axis:
            return None
        is_restored = ops.extents(sizes) == (shape_of(inner.source.type)[axis],)
        return (Keep(inner.op.name, axis), inner.args) if is_restored else None

    def summed_whole(self, instr: Instr, vector: Atom) -> Atom | None:
        """The tensor whose elements a vector's sum adds up, if it is not that vector."""
        inner, shape = self.private(instr, vector), shape_of(vector.type)
        if inner is None or len(shape) != 1:
            return None
        if inner.op == ops.Reshape() and product(shape_of(inner.source.type)) == shape[0]:
            return inner.source
        return inner.source if inner.op in (ops.Reduce("add", 0), ops.Reduce("add", 1)) else None

    def outer_factors(self, left: Atom, right: Atom) -> list[Atom] | None:
        for spread, row in ((left, right), (right, left)):
            inner = self.definitions.get(spread)
            ranks = len(shape_of(spread.type)), len(shape_of(row.type))
            if inner and inner.op == ops.Broadcast(1) and ranks == (2, 1) and not name_of(spread):
                return [inner.source, row]
        return None

    def unsuspected(self, args: Args) -> list[Atom]:
        """Spells out each broadcast that the checker would suspect of a forgotten `keep`."""
        shape = max((shape_of(arg.type) for arg in args), key=len)
        spelled = list(args)
        for k, arg in enumerate(args):
            if (rank := len(shape_of(arg.type))) == len(shape) - 1 and rank:
                is_suspect = shape in self.reduced.get(arg, ())
                spelled[k] = self.broadcast(arg, shape[:1]) if is_suspect else arg
        return spelled

    def end_line(self) -> bool:
        last = self.instrs[-1] if self.instrs else None
        if last is None or type(last.op) is not Print or last.source.type == STRING:
            return False
        self.instrs[-1] = last.with_parts(PrintLine(last.op.float_format), last.args, (), ())
        return True

    def counted_until(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        """`iterate_until` does not say how many steps it took, so a state counts them."""
        (step, done), counter = instr.blocks, scalar_of(instr.limit.type)
        taken, *_ = instr.results
        name = taken.name or "steps"
        counting = self.block(
            [*self.fresh(step.params), Var(name, counter)],
            lambda *s: [*self.splice(step, s[:-1]), self.apply("add", s[-1], 1)],
        )
        testing = self.block(
            [*self.fresh(done.params), Var(name, counter)], lambda *s: self.splice(done, s[:-1])
        )
        _, *states, steps = self.emit(Until(), [*args, const(0, counter)], [counting, testing])
        return [steps, *states]

    def loop_with_outputs(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        count, outputs = len(instr.initial), instr.outputs
        if not outputs or not (count or (op.reverse and self.effects(instr))):
            return self.copy(instr, op, args)
        if all(map(_has_zero, outputs)):
            return self.filling_loop(instr, op, args)
        results = self.emit(Scan(op.reverse, op.reassociate), args, [self.copy_block(instr.body)])
        rows = [self.one(ops.Reverse(), out) if op.reverse else out for out in results[count:]]
        return [*results[:count], *rows]

    def filling_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        """Makes each output a state that starts as zeros, and has a row stored in each step."""
        loop = instr.with_parts(op, args, instr.results, [self.copy_block(instr.body)])
        body, index = loop.body, loop.index
        place = size(dim_of(index) - dim_of(loop.start), scalar_of(index.type))
        computed = {result: inner for inner in body.instrs for result in inner.results}
        # A row is stored as soon as it is known, so that its variable is free for the next value.
        stores: dict[Instr | None, list[Instr]] = {}
        empty, before, after = [], [], []
        for row, output in zip(loop.rows, loop.outputs):
            type = values.substitute_type(output.type, self.copies)
            name = output.name or (f"all_{name_of(row)}" if name_of(row) else "rows")
            old, new = Var(name, type), Var(name, type)
            maker = computed.get(row) if isinstance(row, Var) else None
            store = (maker or instr).with_parts(_STORE_ROW, (old, row, place), [new])
            stores.setdefault(maker, []).append(store)
            empty.append(self.fill(0, type))
            before.append(old)
            after.append(new)
        steps = [step for inner in body.instrs for step in (inner, *stores.get(inner, ()))]
        params, results = (*body.params, *before), (*loop.yielded, *after)
        filling = Block(params, (*stores.get(None, ()), *steps), results)
        return self.emit(op, [*args, *empty], [filling])

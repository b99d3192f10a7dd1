"""The adjoints gathered so far in one block, and what each plain operation adds to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from esque.autodiff.analysis.activity import Activity
from esque.autodiff.partials import PARTIALS, Site, through_reduction
from esque.autodiff.spaces import Spaces
from esque.base.dims import Dim, product
from esque.base.scalars import I32
from esque.ir import ops, values
from esque.ir.builder import Builder
from esque.ir.layout import Variant
from esque.ir.nodes import Instr, Op
from esque.ir.ops import Pick
from esque.ir.values import Atom, Enum, Var, const, label_derivative, shape_of, size, sizes


class Adjoints:
    """A value with no entry has adjoint zero, which is never built unless it must be."""

    def __init__(self, b: Builder, spaces: Spaces, active: Activity, guarded: bool) -> None:
        self.b, self.spaces, self.active, self.guarded = b, spaces, active, guarded
        self._of: dict[Atom, Atom] = {}

    def nested(self) -> Adjoints:
        """None yet, for an inner block."""
        return Adjoints(self.b, self.spaces, self.active, self.guarded)

    def __contains__(self, value: Atom) -> bool:
        return value in self._of

    def add(self, value: Atom, part: Atom) -> None:
        if self.active(value):
            so_far = self._of.get(value)
            self._of[value] = self.spaces.add(self.b, so_far, part) if so_far else part
            label_derivative(value, self._of[value], "adjoint")

    def result(self, value: Atom) -> Atom:
        """Removes the adjoint."""
        adjoint = self._of.pop(value, None) or self.spaces.zeros(self.b, value)
        label_derivative(value, adjoint, "adjoint")
        return adjoint

    def take(self, value: Atom) -> Atom:
        """Removes the adjoint, and names it after its value for the code that will use it."""
        adjoint = self.result(value)
        if isinstance(adjoint, Var) and isinstance(value, Var) and not adjoint.name:
            adjoint.name = adjoint_name(value)
        return adjoint

    def is_guarded(self, value: Atom) -> bool:
        """Whether its adjoint may be infinite, or a zero that has to mask anything."""
        return self.guarded or self.active.graph.is_marked(value)

    def open(self, value: Atom, variant: Variant, contents: Sequence[Var]) -> None:
        """Hands an enum's adjoint so far to its fields, so that they add to it in place."""
        if value in self:
            fields = contents[len(variant.sizes) :]
            for field, part in zip(fields, self.b.unpack_like(variant, self.take(value), fields)):
                so_far = self._of.get(field)
                self._of[field] = self.spaces.add(self.b, part, so_far) if so_far else part

    def close(self, value: Atom, variant: Variant, contents: Sequence[Var]) -> None:
        """Makes an enum's adjoint from its fields'."""
        own = len(variant.sizes)
        if any(field in self for field in contents) and isinstance(value.type, Enum):
            fields = [self.take(field) for field in contents[own:]]
            self.add(value, self.b.construct(variant, value.type, [*contents[:own], *fields]))


def adjoint_name(value: Atom) -> str:
    return f"d_{value.name}" if isinstance(value, Var) and value.name else ""


def new_adjoint(value: Atom) -> Var:
    return Var(adjoint_name(value), value.type)


O = TypeVar("O", bound=Op)  # noqa: E741
# A rule is given the operation, its instruction, and its result's adjoint.
Rule = Callable[[Adjoints, O, Instr, Atom], None]
RULES: dict[type[Op], Rule[Any]] = {}


def _rule(kind: type[O]) -> Callable[[Rule[O]], Rule[O]]:
    return lambda rule: RULES.setdefault(kind, rule)


@_rule(ops.Elementwise)
def _elementwise(adj: Adjoints, op: ops.Elementwise, instr: Instr, d: Atom) -> None:
    (y,), singular = instr.results, instr in adj.active.graph.singular
    site = Site(adj.b, instr.args, y, d, singular, adj.is_guarded(y))
    for arg, partial in zip(instr.args, PARTIALS[op.name]):
        if partial and adj.active(arg):
            repeats = len(shape_of(y.type)) - len(shape_of(arg.type))
            adj.add(arg, adj.b.sum_axes(partial(site), repeats))


@_rule(ops.Convert)
def _convert(adj: Adjoints, op: ops.Convert, instr: Instr, d: Atom) -> None:
    adj.add(instr.source, adj.b.one(ops.Convert(values.scalar_of(instr.source.type)), d))


@_rule(ops.Reduce)
def _reduce(adj: Adjoints, op: ops.Reduce, instr: Instr, d: Atom) -> None:
    (x,), (y,) = instr.args, instr.results
    spread = adj.b.broadcast(d, [shape_of(x.type)[op.axis]], op.axis)
    adj.add(x, through_reduction(Site(adj.b, [x], y, spread, guarded=adj.is_guarded(y)), op))


@_rule(ops.Broadcast)
def _broadcast(adj: Adjoints, op: ops.Broadcast, instr: Instr, d: Atom) -> None:
    adj.add(instr.value, adj.spaces.sum_axes(adj.b, d, instr.value, len(instr.sizes), op.axis))


@_rule(ops.MatMul)
def _matmul(adj: Adjoints, op: ops.MatMul, instr: Instr, d: Atom) -> None:
    b, (left, right) = adj.b, instr.args
    left_rank, right_rank, rank = (len(shape_of(a.type)) for a in (left, right, d))
    # Only a dot product's adjoint is element-wise; the others must stay plain matrix products.
    times = "mul_zero" if rank == 0 and adj.is_guarded(instr.result) else "mul"

    def flip(matrix: Atom) -> Atom:
        *batch, rows, columns = range(len(shape_of(matrix.type)))
        return b.one(ops.Transpose((*batch, columns, rows)), matrix)

    def merge(x: Atom, kept: int) -> Atom:
        """All axes but the last `kept` as one, so that a single product sums over the batch."""
        shape = shape_of(x.type)
        split = len(shape) - kept
        return b.one(ops.Reshape(), x, *sizes([product(shape[:split]), *shape[split:]]))

    def outer(rows: Atom, vector: Atom) -> Atom:
        spread = b.broadcast(rows, shape_of(vector.type), len(shape_of(rows.type)))
        return b.apply(times, spread, vector)

    def for_left() -> Atom:
        if right_rank == 1:
            return outer(d, right)
        if left_rank == 1 and rank == 1:
            return b.one(op, right, d)
        if left_rank == 1:
            return b.one(op, merge(d, 0), merge(flip(right), 1))
        return b.sum_axes(b.one(op, d, flip(right)), rank - left_rank)

    def for_right() -> Atom:
        left, _ = instr.args
        if left in adj.active.graph.nan_rows and adj.is_guarded(instr.result):
            left = _without_unused_nans(b, left, d) if right_rank <= max(left_rank, 2) else left
        if left_rank == 1 and rank:
            return outer(left, d) if rank == 1 else flip(outer(d, left))
        if left_rank == 1:
            return outer(d, left)
        if right_rank == 1:
            return b.one(op, merge(d, 0), merge(left, 1))
        if right_rank == 2:
            return b.one(op, flip(merge(left, 1)), merge(d, 1))
        return b.one(op, flip(left), d)

    for side, part in ((left, for_left), (right, for_right)):
        if adj.active(side):
            adj.add(side, part())


def _without_unused_nans(b: Builder, left: Atom, d: Atom) -> Atom:
    """A product's left factor, cleared of NaN in the rows where the product's adjoint `d` is 0."""
    *rows, length = shape_of(left.type)
    weight = b.sum_axes(b.apply("abs", d), len(shape_of(d.type)) - len(rows), len(rows))
    unused = b.broadcast(b.apply("eq", weight, 0), [length], len(rows))
    return b.apply("select", b.apply("bit_and", unused, b.apply("ne", left, left)), 0, left)


@_rule(ops.Transpose)
def _transpose(adj: Adjoints, op: ops.Transpose, instr: Instr, d: Atom) -> None:
    back = tuple(map(op.axes.index, range(len(op.axes))))
    adj.add(instr.source, adj.b.one(ops.Transpose(back), d))


@_rule(ops.Reshape)
def _reshape(adj: Adjoints, op: ops.Reshape, instr: Instr, d: Atom) -> None:
    adj.add(instr.tensor, adj.b.one(op, d, *sizes(shape_of(instr.tensor.type))))


@_rule(ops.Conform)
def _conform(adj: Adjoints, op: ops.Conform, instr: Instr, d: Atom) -> None:
    adj.add(instr.value, adj.b.conform(d, instr.value.type))


@_rule(ops.Reverse)
def _reverse(adj: Adjoints, op: ops.Reverse, instr: Instr, d: Atom) -> None:
    adj.add(instr.source, adj.b.one(op, d))


@_rule(ops.Concat)
def _concat(adj: Adjoints, op: ops.Concat, instr: Instr, d: Atom) -> None:
    start = Dim.constant(0)
    for part in instr.args:
        length = shape_of(part.type)[0]
        if adj.active(part):
            adj.add(part, adj.b.one(ops.Index((Pick.SLICE,)), d, size(start), size(length)))
        start += length


@_rule(ops.Stack)
def _stack(adj: Adjoints, op: ops.Stack, instr: Instr, d: Atom) -> None:
    for k, item in enumerate(instr.args):
        if adj.active(item):
            adj.add(item, adj.b.at(d, const(k, I32)))


@_rule(ops.Index)
def _index(adj: Adjoints, op: ops.Index, instr: Instr, d: Atom) -> None:
    whole, *where = instr.args
    adj.add(whole, adj.spaces.add_at(adj.b, adj.take(whole), d, op.picks, where))


@_rule(ops.Update)
def _update(adj: Adjoints, op: ops.Update, instr: Instr, d: Atom) -> None:
    b, (whole, value, *where) = adj.b, instr.args
    part = b.one(ops.Index(op.picks), d, *where)
    if adj.active(whole):
        adj.add(whole, d if op.add else b.one(op, d, adj.spaces.zeros(b, part), *where))
    adj.add(value, part)


@_rule(ops.Construct)
def _construct(adj: Adjoints, op: ops.Construct, instr: Instr, d: Atom) -> None:
    fields = instr.args[len(op.variant.enum.sizes) + len(op.variant.sizes) :]
    for field, part in zip(fields, adj.b.unpack_like(op.variant, d, fields)):
        adj.add(field, part)

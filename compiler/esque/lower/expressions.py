"""Literals, variables, operators, constructors and branches."""

from __future__ import annotations

from esque.base.dims import Dim
from esque.base.primitives import INFIX
from esque.base.scalars import BOOL, Scalar
from esque.frontend.types import tree
from esque.ir.layout import leaves
from esque.ir.ops import MatMul, Reduce, Stack
from esque.ir.values import Atom, Enum, Tensor, const, shape_of, size, sizes, tensor
from esque.lower.arithmetic import convert, primitive
from esque.lower.frame import Frame, lowers
from esque.lower.loops import range_tensor
from esque.lower.places import read
from esque.lower.values import Value, each_leaf, fit, fit_all, single, unflatten

_REDUCTIONS = {"+": "add", "*": "mul", "max": "max", "min": "min"}

lowers(tree.Field, tree.Index)(read)
lowers(tree.Range)(range_tensor)


@lowers(tree.Literal)
def literal(f: Frame, node: tree.Literal) -> Value:
    return const(node.value, f.scalar(node.type))


@lowers(tree.Use, tree.MutRef)
def use(f: Frame, node: tree.Use | tree.MutRef) -> Value:
    return f.variables[node.symbol] if node.symbol in f.variables else f.values[node.symbol]


@lowers(tree.SizeValue)
def size_value(f: Frame, node: tree.SizeValue) -> Value:
    dim, type = f.extent(node.size), f.scalar(node.type)
    if type.is_integer:
        return size(dim, type)
    return convert(f, size(dim), type) if dim.as_int is None else const(dim.as_int, type)


@lowers(tree.MakeTuple)
def make_tuple(f: Frame, node: tree.MakeTuple) -> Value:
    return tuple(f.lower_all(node.items))


@lowers(tree.MakeVariant)
def make_variant(f: Frame, node: tree.MakeVariant) -> Value:
    contents = tuple(f.lower_all(node.items))
    type = f.layout(node.type)
    assert isinstance(type, Enum)
    variant, own = type.definition.variants[node.variant], sizes(map(f.extent, node.sizes))
    return f.construct(variant, type, own + fit_all(f, contents, variant.leaf_types(type, own)))


@lowers(tree.MakeTensor)
def make_tensor(f: Frame, node: tree.MakeTensor) -> Value:
    def stack(*rows: Atom) -> Atom:
        return f.one(Stack(), *(fit(f, row, rows[0].type) for row in rows))

    return each_leaf(stack, *f.lower_all(node.items)) if node.items else _empty(f, node)


def _empty(f: Frame, node: tree.MakeTensor) -> Value:
    def never() -> Value:
        raise f.fail(["an empty tensor has no elements"])

    def empty(type: Tensor) -> Atom:
        if isinstance(type.element, Scalar):
            return f.blank(type)
        # An enum has no value to repeat, so the rows come from a loop that takes no steps.
        row = tensor(type.element, type.shape[1:])
        return f.loop(Dim.constant(0), [], lambda _: f.returning([row], never))[0]

    layout = f.layout(node.type)
    return unflatten(layout, [empty(type) for type in leaves(layout) if isinstance(type, Tensor)])


@lowers(tree.Unary)
def unary(f: Frame, node: tree.Unary) -> Value:
    name = "neg" if node.op == "-" else "not"
    return primitive(f, name, [f.lower(node.operand)], [node.operand.type])


@lowers(tree.Chain)
def chain(f: Frame, node: tree.Chain) -> Value:
    value, type = f.lower(node.first), node.first.type
    for step in node.steps:
        f.origin = f.origin_of(step.span)
        if step.op in ("&&", "||"):
            value = _short_circuit(f, single(value), step)
        elif step.op == "@":
            value = f.one(MatMul(), single(value), f.atom(step.operand))
        else:
            operands = [value, f.lower(step.operand)]
            value = primitive(f, INFIX[step.op], operands, [type, step.operand.type])
        type = step.type
    return value


def _short_circuit(f: Frame, left: Atom, step: tree.Step) -> Value:
    if step.op == "&&":
        return f.choose(left, lambda: f.lower(step.operand), lambda: const(False, BOOL))
    return f.choose(left, lambda: const(True, BOOL), lambda: f.lower(step.operand))


@lowers(tree.Cast)
def cast(f: Frame, node: tree.Cast) -> Value:
    return convert(f, f.atom(node.value), f.scalar(node.type))


@lowers(tree.Resize)
def resize(f: Frame, node: tree.Resize) -> Value:
    return f.typed(f.lower(node.value), node.type)


@lowers(tree.Reduce)
def reduce(f: Frame, node: tree.Reduce) -> Value:
    value = f.atom(node.value)
    total = f.one(Reduce(_REDUCTIONS[node.op], node.axis), value)
    return f.broadcast(total, [shape_of(value.type)[node.axis]] if node.keep else [], node.axis)


@lowers(tree.If)
def if_(f: Frame, node: tree.If) -> Value:
    def from_arm(k: int) -> Value:
        if k == len(node.arms):
            return f.lower(node.otherwise)
        arm = node.arms[k]
        return f.choose(f.atom(arm.condition), lambda: f.lower(arm.body), lambda: from_arm(k + 1))

    return from_arm(0)


@lowers(tree.Return)
def return_(f: Frame, node: tree.Return) -> Value:
    raise f.leave(f.lower(node.value))

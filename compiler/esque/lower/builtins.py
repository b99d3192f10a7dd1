"""The builtins that neither loop nor differentiate."""

from __future__ import annotations

from esque.base.primitives import PRIMITIVES
from esque.errors import ASSERTION_FAILED
from esque.frontend import types
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.types import is_aggregate, tree
from esque.ir.control import Assert, Print
from esque.ir.ops import Concat, Elementwise, Pick, Reshape, Reverse, Transpose
from esque.ir.values import Atom, Const, Enum, dim_of, element_of, shape_of, sizes, tensor
from esque.lower.arithmetic import aligned, primitive, sum_all, sum_floats
from esque.lower.frame import Frame, lowers
from esque.lower.places import Axis, updated
from esque.lower.printing import show, write
from esque.lower.values import Value, each_leaf, fit, flatten, single


@lowers(*(PRIMITIVES.keys() & BUILTINS.keys()) - {"select", "stop_gradient"})
def elementwise(f: Frame, node: tree.Builtin) -> Value:
    return primitive(f, node.name, f.lower_all(node.args), [arg.type for arg in node.args])


@lowers("stop_gradient")
def stop_gradient(f: Frame, node: tree.Builtin) -> Value:
    value = f.lower(node.args[0])
    # As a tuple, what holds no floats is kept as it is.
    return primitive(f, node.name, [value], [types.Tuple((node.type,))])


@lowers("select")
def select(f: Frame, node: tree.Builtin) -> Value:
    test, *sides = f.lower_all(node.args)

    def one(a: Atom, b: Atom) -> Atom:
        if isinstance(element_of(a.type), Enum):
            return f.branch(single(test), lambda: [a], lambda: [fit(f, b, a.type)])[0]
        return f.one(Elementwise("select"), *aligned(f, [single(test), a, b]))

    return each_leaf(one, *sides)


@lowers("sum")
def sum_(f: Frame, node: tree.Builtin) -> Value:
    value = f.lower(node.args[0])
    if is_aggregate(node.args[0].type):
        return sum_floats(f, flatten(value), f.scalar(node.type))
    return sum_all(f, single(value))


@lowers("zeros", "ones")
def filled(f: Frame, node: tree.Builtin) -> Value:
    f.lower_all(node.args)
    shape = map(f.extent, types.dims_of(node.type))
    return f.fill(node.name == "ones", tensor(f.scalar(node.type), shape))


@lowers("zeros_like")
def zeros_like(f: Frame, node: tree.Builtin) -> Value:
    return each_leaf(lambda atom: f.unit.zeros_like(f, [atom]), f.lower(node.args[0]))


def _axes(args: list[tree.Expr]) -> list[int]:
    return [int(arg.value) for arg in args if isinstance(arg, tree.Literal)]


@lowers("broadcast")
def broadcast(f: Frame, node: tree.Builtin) -> Value:
    operand, at, *counts = node.args
    value, (axis,), dims = f.lower(operand), _axes([at]), [dim_of(f.atom(n)) for n in counts]
    return f.typed(each_leaf(lambda atom: f.broadcast(atom, dims, axis), value), node.type)


# In a tensor of structs, each leaf's own axes follow those of the tensor and stay as they are.


@lowers("transpose")
def transpose(f: Frame, node: tree.Builtin) -> Value:
    operand, *order = node.args
    axes = _axes(order)

    def one(atom: Atom) -> Atom:
        return f.one(Transpose((*axes, *range(len(axes), len(shape_of(atom.type))))), atom)

    return each_leaf(one, f.lower(operand))


@lowers("reshape")
def reshape(f: Frame, node: tree.Builtin) -> Value:
    operand, *counts = node.args
    value, rank = f.lower(operand), len(types.dims_of(operand.type))
    dims = [dim_of(f.atom(count)) for count in counts]

    def one(atom: Atom) -> Atom:
        return f.one(Reshape(), atom, *sizes([*dims, *shape_of(atom.type)[rank:]]))

    return f.typed(each_leaf(one, value), node.type)


@lowers("concat")
def concat(f: Frame, node: tree.Builtin) -> Value:
    joined = each_leaf(lambda a, b: f.one(Concat(), a, b), *f.lower_all(node.args))
    return f.typed(joined, node.type)


@lowers("reverse")
def reverse(f: Frame, node: tree.Builtin) -> Value:
    return each_leaf(lambda atom: f.one(Reverse(), atom), f.lower(node.args[0]))


@lowers("scatter_add")
def scatter_add(f: Frame, node: tree.Builtin) -> Value:
    base, indices, values = map(f.atom, node.args)
    return updated(f, base, [[Axis(Pick.AT, (indices,))]], values, add=True)


def _message(prefix: str, why: Atom) -> tuple[tuple[str, ...], list[Atom]]:
    if isinstance(why, Const):
        return (f"{prefix}{why.value}".removesuffix(": "),), []
    return (prefix, ""), [why]


@lowers("assert")
def assert_(f: Frame, node: tree.Builtin) -> Value:
    condition, why = map(f.atom, node.args)
    message, shown = _message(ASSERTION_FAILED, why)
    return tuple(f.emit(Assert(message), [condition, *shown]))


@lowers("fail")
def fail(f: Frame, node: tree.Builtin) -> Value:
    message, shown = _message("", f.atom(node.args[0]))
    raise f.fail(message, *shown)


@lowers("print", "print_i32", "print_f32", "print_str")
def print_(f: Frame, node: tree.Builtin) -> Value:
    value = f.lower(node.args[0])
    if node.name == "print":
        show(f, f.layout(node.type), value)
    else:
        f.emit(Print(), [single(value)])
    if node.name != "print_str":
        write(f, "\n")
    return value

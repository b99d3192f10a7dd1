"""How each operation without blocks is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.base.scalars import F32, STRING, Scalar
from esque.ir import ops
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Const, Enum, Type, Var, dim_of, element_of, shape_of
from esque.unparse import expressions as ex
from esque.unparse.document import Doc, cat, width
from esque.unparse.expressions import Expr, Power
from esque.unparse.legalize import Keep, Named
from esque.unparse.outline import Definition, shown_sizes
from esque.unparse.records import pack
from esque.unparse.types import square
from esque.unparse.variables import LONGEST_FOLD, Variables


def expression(v: Variables, instr: Instr) -> Expr:
    op, args, result = instr.op, instr.args, instr.result
    if not isinstance(op, ops.Stack | ops.Construct):
        _fit_on_a_line(v, args)
    match op:
        case ops.Elementwise(name):
            return _elementwise(v, name, args, result)
        case ops.Convert(to):
            return _conversion(v, instr.source, to)
        case ops.Reduce():
            return _reduction(v, op, instr.source)
        case ops.Broadcast(axis):
            return _broadcast(v, instr.value, axis, instr.sizes)
        case ops.MatMul():
            left, right = ex.agreed(_of_one_type(v, args))
            return ex.binary(left, "@", right)
        case ops.Transpose(axes):
            is_plain = list(axes) == [*range(len(axes) - 2), len(axes) - 1, len(axes) - 2]
            order = [] if is_plain else [Expr(str(axis)) for axis in axes]
            return _builtin(v, "transpose", v.take(instr.source), *order)
        case ops.Reshape():
            return _builtin(v, "reshape", v.take(instr.tensor), *_sizes(v, instr.sizes))
        case ops.Conform():
            return ex.cast(v.take(instr.value), v.types(result.type))
        case ops.Concat():
            return _builtin(v, "concat", *map(v.take, args))
        case ops.Reverse():
            return _builtin(v, "reverse", v.take(instr.source))
        case Named(name):
            return _builtin(v, name, *map(v.take, args))
        case ops.Range():
            return span(v, args)
        case ops.Stack():
            return ex.alike(_of_one_type(v, args, whole=True), ex.stack)
        case ops.Index(picks):
            return ex.index(v.take(instr.tensor), subscripts(v, picks, instr.indices))
        case ops.Update():
            base, values, indices = args
            return _builtin(v, "scatter_add", v.take(base), v.take(indices), v.take(values, True))
        case ops.Construct():
            return _construct(v, op, args)
    raise NotImplementedError(f"esque has no spelling for {op}")


def update(v: Variables, instr: Instr, op: ops.Update) -> None:
    (whole, value, *where), (result,) = instr.args, instr.results
    local = v.own(whole, result)
    part = ex.index(ex.variable(local), subscripts(v, op.picks, where))
    operator, new = "+" * op.add, v.take(value, typed=True, whole=True)
    if op.add and new.operator == "-" and len(new.operands) == 1:
        operator, new = "-", new.operands[0]
    dot = "." if operator and shape_of(value.type) else ""
    v.update(local, part.doc, dot + operator, new)
    v.settle(result, local)


def subscripts(v: Variables, picks: Sequence[ops.Pick], where: Sequence[Atom]) -> list[Doc]:
    docs: list[Doc] = []
    for pick, operands in ops.split_picks(picks, where):
        if pick is ops.Pick.ALL:
            docs.append("..")
        elif pick is ops.Pick.SLICE:
            start, length = map(dim_of, operands)
            docs.append(ex.span(*v.sizes([start, start + length], spaced=False)).doc)
        elif isinstance(operands[0], Var) and operands[0] not in v.shape_parameters:
            position = v.take(operands[0])
            # A range among subscripts is a slice, and not a tensor of indices.
            docs.append(position.at(Power.SUM) if position.power == Power.RANGE else position.doc)
        else:
            docs.append(_sizes(v, operands)[0].doc)
    return docs


def span(v: Variables, bounds: Sequence[Atom]) -> Expr:
    ends = [v.take(b, typed=True) if v.foldable(b) else v.read(b, spaced=False) for b in bounds]
    return ex.span(*ex.agreed(ends))


def _builtin(v: Variables, name: str, *args: Expr) -> Expr:
    return ex.call(v.library(name), args)


def _sizes(v: Variables, atoms: Sequence[Atom]) -> list[Expr]:
    return [v.sizes([dim_of(atom)])[0] for atom in atoms]


def _fit_on_a_line(v: Variables, args: Sequence[Atom]) -> None:
    """Leaves the longest operands in their `let`s until the rest are short enough."""
    folded = [(width(let.value.doc), arg) for arg in args if (let := v.foldable(arg))]
    total = sum(length for length, _ in folded)
    for length, arg in sorted(folded, key=lambda pair: -pair[0]):
        if total > LONGEST_FOLD:
            v.keep(arg)
            total -= length


def _of_one_type(v: Variables, args: Sequence[Atom], whole: bool = False) -> list[Expr]:
    """Operands that share an element type: each can show it, or can be made to."""
    is_shown = any(shows_type(v, arg) for arg in args)
    adapt = [is_shown or not (let := v.foldable(a)) or bool(let.value.pinned) for a in args]
    return [v.take(arg, typed, whole) for arg, typed in zip(args, adapt)]


def _elementwise(v: Variables, name: str, args: Sequence[Atom], result: Var) -> Expr:
    leading = [v.take(args[0])] if PRIMITIVES[name].first else []
    operands = _of_one_type(v, args[len(leading) :])
    dot, operator = "." if shape_of(result.type) else "", PRIMITIVES[name].operator

    def build(values: Sequence[Expr]) -> Expr:
        if operator and len(values) == 2:
            return ex.binary(values[0], dot + operator, values[1])
        if operator:
            return ex.prefix(operator, values[0])
        return _builtin(v, name, *leading, *values)

    return build(ex.agreed(operands)) if name in COMPARISONS else ex.alike(operands, build)


def _conversion(v: Variables, value: Atom, to: Scalar) -> Expr:
    if to.is_float and v.is_shape_parameter(value):
        return ex.cast(_sizes(v, [value])[0], to.name)
    # A cast gives its type to the float literals under it, but not to those behind a variable.
    let = v.foldable(value)
    if let and not let.value.pinned and element_of(value.type) == F32 and to.is_float:
        v.keep(value)
    operand = v.take(value)
    return ex.cast(operand.pinned or operand, to.name)


def _reduction(v: Variables, op: ops.Reduce, value: Atom) -> Expr:
    options = [f"axis={op.axis}"] * (op.axis != len(shape_of(value.type)) - 1)
    options += ["keep"] * isinstance(op, Keep)
    suffix = f"[{', '.join(options)}] " if options else ""
    if op.name in ("add", "mul"):
        # With options it reads as two words, and is clearer in brackets inside a product.
        power = Power.FOLD if options else Power.PREFIX
        return ex.prefix(f"{PRIMITIVES[op.name].operator}/{suffix}", v.take(value), power)
    return ex.prefix(f"{v.library(op.name, is_called=False)}/{suffix}", v.take(value), Power.FOLD)


def _broadcast(v: Variables, value: Atom, axis: int, counts: Sequence[Atom]) -> Expr:
    sizes = _sizes(v, counts)
    if isinstance(value, Const) and value.type != STRING:
        name = {"0": "zeros", "0.0": "zeros", "False": "zeros", "1": "ones", "1.0": "ones"}
        if repr(value.value) in name:
            filled = _builtin(v, name[repr(value.value)], *sizes)
            return replace(filled, is_loose=value.type != F32)
    return _builtin(v, "broadcast", v.take(value), Expr(str(axis)), *sizes)


def _construct(v: Variables, op: ops.Construct, args: Sequence[Atom]) -> Expr:
    variant, enum = op.variant, op.variant.enum
    shared, own = len(enum.sizes), len(enum.sizes) + len(variant.sizes)
    # Only a field that shows its own type can tell the checker anything.
    declared = variant.leaf_types(Enum(enum, tuple(map(dim_of, enum.sizes))), variant.sizes)
    telling = [type for type, arg in zip(declared, args[own:]) if shows_type(v, arg)]
    known = shown_sizes(telling)
    name: Doc = v.outline.variant_name(variant)
    if not known.issuperset(variant.sizes):
        name = cat(name, square(v.types.dims(map(dim_of, args[shared:own]))))
    is_loose = not known.issuperset(enum.sizes) or not shows_parameters(v, enum, telling)
    values = iter(args[own:])
    fields = [pack(v, layout, values) for layout in variant.fields]
    return replace(ex.call(name, fields) if fields else Expr(name), is_loose=is_loose)


def shows_type(v: Variables, atom: Atom) -> bool:
    let = v.foldable(atom)
    return not (let.value if let else v.read(atom)).is_loose


def shows_parameters(v: Variables, of: Definition | Function, types: Sequence[Type]) -> bool:
    """Whether values of these types tell the checker all the type arguments of `of`."""
    shown: set[Scalar] = set()
    for element in map(element_of, types):
        if isinstance(element, Enum):
            shown.update(v.outline.type_parameters[element.definition])
        else:
            shown.add(element)
    return shown.issuperset(v.outline.type_parameters[of])

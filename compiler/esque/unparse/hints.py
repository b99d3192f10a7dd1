"""Names for values that need a variable, though the source has none for them."""

from __future__ import annotations

from esque.base.primitives import COMPARISONS
from esque.base.scalars import Scalar
from esque.ir import ops
from esque.ir.control import Call, If, Loop, Match
from esque.ir.nodes import Instr
from esque.ir.values import shape_of
from esque.unparse.legalize import Named, name_of

_NOUNS = {
    "add": "total",
    "sub": "difference",
    "mul": "product",
    "mul_zero": "product",
    "div": "ratio",
    "rem": "remainder",
    "max": "largest",
    "min": "smallest",
    "select": "chosen",
    "sum": "total",
}
_LONGEST = 20


def hints(instr: Instr) -> list[str]:
    """One for each of the leading results, after what it is."""
    match instr.op:
        case Call(function) if not function.library_name:
            named = (name_of(result) for result in function.body.results)
            verb = function.name.removesuffix("_forward").lstrip("_")
            return [name or _applied(verb, instr) for name in named]
        case If() | Match():
            columns = zip(*(arm.results for arm in instr.blocks))
            return [next(filter(None, map(name_of, column)), "chosen") for column in columns]
        case Loop() if not instr.initial:
            return [f"{name_of(row) or 'row'}s" for row in instr.rows]
    return [_plain(instr)] if len(instr.results) == 1 else []


def _plain(instr: Instr) -> str:
    op, type, names = instr.op, instr.result.type, [name_of(arg) for arg in instr.args]
    if isinstance(op, ops.Index):
        if names[0].startswith("saved_"):
            return names[0].removeprefix("saved_")
        if set(op.picks) == {ops.Pick.AT} and all(names):
            return f"{names[0]}_{''.join(names[1:])}"
        part = "item" if not shape_of(type) else "row" if op.picks == (ops.Pick.AT,) else "part"
        return f"{names[0]}_{part}" if names[0] else part
    if isinstance(op, ops.Elementwise) and op.name in (*COMPARISONS, "not"):
        return "mask" if shape_of(type) else "holds"
    if isinstance(type, Scalar) and type.is_integer:
        return "k"
    match op:
        case ops.Transpose() if names[0]:
            return f"{names[0]}_t"
        case Call(function):
            return _applied(function.library_name or "", instr)
        case ops.Elementwise(name) if name not in _NOUNS:
            return _applied(name, instr)
        case ops.Unpack():
            return ""
    if instr.derivative:
        return instr.derivative
    if isinstance(op, ops.Elementwise | ops.Reduce | Named):
        return _NOUNS.get(op.name, "product")
    return "product" if isinstance(op, ops.MatMul) else ""


def _applied(function: str, instr: Instr) -> str:
    """`tanh_x`, after the last argument, or else `tanh_value`."""
    argument = name_of(instr.args[-1]) if instr.args else ""
    return f"{function}_{argument if 0 < len(argument) < _LONGEST - len(function) else 'value'}"

"""Constants, conversions and the element-wise primitives, on one lane or many."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from esque.base.scalars import Scalar
from esque.ir.values import Const
from esque.targets.cpu import mathlib
from esque.targets.cpu.code import FALSE, Code, Value, commas, lanes_of, literal, vector_of
from esque.targets.cpu.module import Module
from esque.targets.cpu.storage import memory_type, register_type

# A product is fused with a sum but never with a difference, where `p - p` would leave the
# product's rounding error.
_FLOAT_OPS = {"add": "fadd contract", "sub": "fsub", "mul": "fmul contract", "div": "fdiv"}
_FLOAT_TESTS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
_FLOAT_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil")},
    **{"abs": "fabs", "round": "roundeven", "min": "minimum", "max": "maximum"},
}


def number(value: float, scalar: Scalar, lanes: int = 1) -> Value:
    if scalar.is_float:
        text = "0x" + struct.pack(">d", value).hex().upper()
    elif scalar.kind == "bool":
        text = "true" if value else "false"
    else:
        half = 1 << (scalar.bits - 1)
        text = str((int(value) + half) % (2 * half) - half)
    return literal(vector_of(register_type(scalar), lanes), text)


def constant(module: Module, atom: Const) -> Value:
    value = atom.value
    return module.string(value) if isinstance(value, str) else number(value, atom.type)


def stored_constant(module: Module, atom: Const) -> Value:
    return Value("i8", str(int(atom.value))) if atom.type.kind == "bool" else constant(module, atom)


def to_memory(code: Code, value: Value, scalar: Scalar) -> Value:
    return code.cast("zext", value, memory_type(scalar))


def from_memory(code: Code, value: Value, scalar: Scalar) -> Value:
    return code.compare("ne", value, 0) if scalar.kind == "bool" else value


def load(code: Code, scalar: Scalar, address: Value) -> Value:
    return from_memory(code, code.load(memory_type(scalar), address), scalar)


def nonzero(code: Code, divisor: Value) -> Value:
    return code.select(code.compare("eq", divisor, 0), literal(divisor.type, "1"), divisor)


def convert(code: Code, value: Value, source: Scalar, to: Scalar) -> Value:
    type, signed = register_type(to), source.kind == "signed"
    if source.is_float and to.is_integer:
        name = "fptosi.sat" if to.kind == "signed" else "fptoui.sat"
        return code.intrinsic(name, value, returns=vector_of(type, lanes_of(value.type)))
    if source.is_float:
        return code.cast("fpext" if to.bits > source.bits else "fptrunc", value, type)
    if to.is_float and source.kind == "bool":
        return code.select(value, *(number(k, to, lanes_of(value.type)) for k in (1, 0)))
    if to.is_float:
        return code.cast("sitofp" if signed else "uitofp", value, type)
    return code.cast(
        "trunc" if to.bits < source.bits else "sext" if signed else "zext", value, type
    )


def apply(module: Module, code: Code, name: str, scalar: Scalar, args: Sequence[Value]) -> Value:
    """A primitive whose last operand holds `scalar`. An integer divisor is not zero."""
    if name == "select":
        return code.select(*args)
    if scalar.is_float:
        return _on_floats(module, code, name, scalar, args)
    if scalar.kind == "string":
        same = code.call("i1", "@esque_same_text", *args)
        return same if name == "eq" else code.binary("xor", same, 1)
    return _on_integers(code, name, scalar, args)


def _on_floats(
    module: Module, code: Code, name: str, scalar: Scalar, args: Sequence[Value]
) -> Value:
    x, lanes = args[0], lanes_of(args[0].type)
    zero = number(0, scalar, lanes)
    if name in _FLOAT_OPS:
        return code.binary(_FLOAT_OPS[name], *args)
    if name in _FLOAT_TESTS:
        return code.compare(_FLOAT_TESTS[name], *args)
    if name in _FLOAT_INTRINSICS:
        return code.intrinsic(_FLOAT_INTRINSICS[name], *args)
    match name:
        case "stop_gradient":
            return x
        case "neg":
            return code.pure(x.type, f"fneg {x}")
        case "sign":
            unit = code.intrinsic("copysign", number(1, scalar, lanes), x)
            return code.select(code.compare("one", x, zero), unit, code.binary("fadd", x, zero))
        case "mul_zero":
            either = code.binary("or", *(code.compare("oeq", arg, zero) for arg in args))
            return code.select(either, zero, code.binary("fmul", *args))
    return _library_call(module, code, name, scalar, args)


def _library_call(
    module: Module, code: Code, name: str, scalar: Scalar, args: Sequence[Value]
) -> Value:
    type, lanes = args[-1].type, lanes_of(args[-1].type)
    if lanes == 1 or name in mathlib.VECTOR:
        symbol = module.math(name, scalar, lanes, [arg.type for arg in args])
        return code.pure(type, f"call {type} {symbol}({commas(args)})")
    result = Value(type, "poison")
    for k in range(lanes):
        one = _library_call(module, code, name, scalar, [code.lane(arg, k) for arg in args])
        result = code.pure(type, f"insertelement {result}, {one}, i64 {k}")
    return result


def _on_integers(code: Code, name: str, scalar: Scalar, args: Sequence[Value]) -> Value:
    x, signed = args[0], scalar.kind == "signed"
    sign = "s" if signed else "u"
    match name:
        case "add" | "sub" | "mul" | "bit_and" | "bit_or" | "bit_xor":
            return code.binary(name.removeprefix("bit_"), *args)
        case "eq" | "ne":
            return code.compare(name, *args)
        case "lt" | "le" | "gt" | "ge":
            return code.compare(sign + name, *args)
        case "min" | "max":
            return code.intrinsic(sign + name, *args)
        case "not":
            return code.binary("xor", x, 1)
        case "neg":
            return code.binary("mul", x, -1)
        case "abs":
            return code.intrinsic("abs", x, FALSE) if signed else x
        case "sign":
            return code.intrinsic(f"{sign}cmp", x, literal(x.type, "0"))
        case "shift_left" | "shift_right":
            op = "shl" if name == "shift_left" else "ashr" if signed else "lshr"
            return code.binary(op, x, code.binary("and", args[1], scalar.bits - 1))
    if not signed:
        return code.binary(f"u{name}", *args)
    # The lowest integer over -1 wraps, where the machine would trap.
    flips = code.compare("eq", args[1], -1)
    dividend = code.select(flips, code.binary("mul", x, -1), x)
    return code.binary(f"s{name}", dividend, code.select(flips, literal(x.type, "1"), args[1]))

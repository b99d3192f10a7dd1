"""Calls and effects, and binding several results at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from esque.base.scalars import F32, STRING, Scalar
from esque.errors import ASSERTION_FAILED
from esque.ir.control import Assert, Fail, Print
from esque.ir.layout import Layout, Records, Struct, Tuple, Variant
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Const, Var, dim_of, element_of
from esque.unparse import expressions as ex
from esque.unparse.document import Doc, Local, Mark, bracketed, cat
from esque.unparse.expressions import Expr
from esque.unparse.legalize import PrintLine, name_of
from esque.unparse.operations import shows_parameters, shows_type
from esque.unparse.outline import shown_sizes
from esque.unparse.records import Pattern, pack, pack_argument
from esque.unparse.types import square
from esque.unparse.variables import Variables


def flat(variables: Sequence[Var]) -> Layout:
    """The layout of values that travel together: one alone, or a tuple."""
    types = tuple(var.type for var in variables)
    return types[0] if len(types) == 1 else Tuple(types)


def bind(
    v: Variables,
    results: Sequence[Var],
    value: Expr,
    layout: Layout | None = None,
    is_fixed: bool = False,
    changed: Mapping[Var, Local] = {},
) -> None:
    """Gives the results of the current instruction their places.

    Those in `changed` are not part of `value`, which leaves them in mutable variables.
    """
    layout = layout or flat(results)
    v.busy = set(changed.values())
    pinned = value.pinned and replace(value.pinned, doc=cat(Mark(v.origin), value.pinned.doc))
    value = replace(value, doc=cat(Mark(v.origin), value.doc), pinned=pinned)
    if layout == Tuple(()):
        v.evaluate(value)
    elif not isinstance(layout, Tuple | Struct | Records) and v.def_use.is_used(results[0]):
        v.define(results[0], value, is_fixed)
    elif layout == flat(results) and _assigns_all(v, results, value):
        pass
    else:
        pattern = Pattern(v, results)
        annotation = cat(": ", v.types(layout)) if value.is_loose else ""
        parts = results if layout == flat(results) else ()
        v.destructure(parts, cat(pattern(layout), annotation), value, pattern.declaration())
        pattern.finish()
    v.busy = set()
    for var, local in changed.items():
        v.settle(var, local)


def _assigns_all(v: Variables, results: Sequence[Var], value: Expr) -> bool:
    locals_ = [local for var in results if (local := v.free_target(var))]
    if len(set(locals_)) < len(results):
        return False
    v.assign_tuple(locals_, value)
    for var, local in zip(results, locals_):
        v.settle(var, local)
    return True


def variant_pattern(pattern: Pattern, variant: Variant) -> Doc:
    sizes = square([pattern.size() for _ in variant.sizes])
    fields = bracketed("(", map(pattern, variant.fields), ")") if variant.fields else ""
    return cat(pattern.v.outline.variant_name(variant), sizes, fields)


def unpack(v: Variables, instr: Instr, variant: Variant) -> None:
    value, pattern = v.take(instr.source), Pattern(v, instr.results)
    v.state("let ", variant_pattern(pattern, variant), " = ", value.doc, pattern.declaration())
    pattern.finish()


def call(v: Variables, instr: Instr, function: Function) -> None:
    has_effects = v.outline.effects.directly(instr)
    if v.outline.is_printed(function):
        _call_declared(v, instr, function, has_effects)
        return
    args = instr.args[function.size_count :]
    shown = {element_of(arg.type) for arg in args if shows_type(v, arg)}
    operands = [v.take(arg, typed=element_of(arg.type) in shown) for arg in args]
    value = ex.call(v.library(function.library_name or ""), operands)
    # Like `eye`, it may take its element type from its use.
    given = {F32, *(element_of(arg.type) for arg in args)}
    made = [element_of(result.type) for result in instr.results]
    is_loose = any(isinstance(t, Scalar) and t.is_float and t not in given for t in made)
    if has_effects:
        v.effect()
    bind(v, instr.results, replace(value, is_loose=is_loose), is_fixed=has_effects)


def _call_declared(v: Variables, instr: Instr, function: Function, has_effects: bool) -> None:
    outline, count = v.outline, function.size_count
    signature, carried = outline.signature(function), outline.carried.get(function, {})
    borrowed = {}
    for result, param in carried.items():
        is_shared = instr.args.count(instr.args[param]) > 1
        borrowed[param] = v.own(instr.args[param], instr.results[result], is_shared)
        v.touch(borrowed[param])  # so that no other argument mentions it

    telling = [p.type for p, arg in zip(function.params, instr.args) if shows_type(v, arg)]
    name: Doc = outline.names[function]
    is_inferred = shown_sizes(telling).issuperset(function.params[:count])
    if not is_inferred or not shows_parameters(v, function, telling):
        name = cat(name, v.types.arguments(function, map(dim_of, instr.args[:count])))

    values, operands = iter(instr.args[count:]), []
    for position, (_, layout) in enumerate(signature.params, count):
        if position in borrowed:
            next(values)
            operands.append(Expr(cat("&mut ", borrowed[position])))
        elif function in outline.declared:
            operands.append(pack_argument(v, layout, values))
        else:
            operands.append(pack(v, layout, values))
    if has_effects:
        v.effect()
    for local in borrowed.values():
        v.touch(local)
    results = [var for k, var in enumerate(instr.results) if k not in carried]
    returned = signature.result if outline.keeps_signature(function) else None
    changed = {instr.results[result]: borrowed[param] for result, param in carried.items()}
    bind(v, results, ex.call(name, operands), returned, has_effects or bool(changed), changed)


def failure(v: Variables, instr: Instr, op: Fail) -> Expr:
    message = _message(v, op.message, instr.shown)
    return replace(ex.call(v.library("fail"), [message]), is_loose=True)


def effect(v: Variables, instr: Instr, op: Assert | Fail | Print) -> None:
    if isinstance(op, Print):
        (value,) = instr.args
        has_six_decimals = value.type == F32 and op == PrintLine()
        name = "print_str" if value.type == STRING else "print_f32" if has_six_decimals else "print"
        v.state(ex.call(v.library(name), [v.take(value)]).doc, ";")
    else:
        condition = v.take(instr.condition) if isinstance(op, Assert) else Expr("false")
        parts = (op.message[0].removeprefix(ASSERTION_FAILED), *op.message[1:])
        message = _message(v, parts, instr.shown)
        v.state(ex.call(v.library("assert"), [condition, message]).doc)
    v.effect()


def _message(v: Variables, parts: Sequence[str], values: Sequence[Atom]) -> Expr:
    """The language cannot put a value in a string, so its name stands in for it."""
    if len(values) == 1 and values[0].type == STRING and not any(parts):
        return v.take(values[0])
    shown = [str(x.value) if isinstance(x, Const) else name_of(x) or "…" for x in values]
    return ex.string("".join(part + value for part, value in zip(parts, [*shown, ""])))

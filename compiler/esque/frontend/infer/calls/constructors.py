"""Making structs and enum variants."""

from __future__ import annotations

from esque.base.dims import Dim
from esque.base.wording import listed
from esque.frontend import types
from esque.frontend.context import Context, Invocation, Operand
from esque.frontend.infer.calls.instantiation import Instance
from esque.frontend.infer.calls.invocation import abandon, miscounted
from esque.frontend.infer.core.definitions import definition, positions
from esque.frontend.infer.core.sizes import after
from esque.frontend.messages.unknown_names import misspelt
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Member
from esque.frontend.types import ERROR, Enum, Generic, Named, Ref, Struct, Type, show, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Note


def make_struct(
    cx: Context, call: Invocation, ref: Ref, given: ast.Index | None, labels: list[ast.Name | None]
) -> tree.Expr:
    struct = definition(cx.db, ref)
    assert isinstance(struct, Struct)
    if any(labels):
        if (args := _in_order(cx, call, struct, labels)) is None:
            return abandon(cx, call)
        call = call._replace(args=args)
    if len(call.args) != len(struct.fields):
        fields = ", ".join(f"{name}: {show(t)}" for name, t in zip(struct.names, struct.fields))
        return miscounted(cx, call, len(struct.fields), f"{ref.name}({fields})")
    instance = Instance(cx, call, struct.generics)
    instance.give(given, struct.generics)
    notes = [f"the field `{name}` is `{show(t)}`" for name, t in zip(struct.names, struct.fields)]
    type, items = _fill(instance, ref, struct.generics, struct.fields, notes)
    return after(instance.lets, tree.MakeTuple(call.span, type, items))


def _in_order(
    cx: Context, call: Invocation, struct: Struct, labels: list[ast.Name | None]
) -> list[Operand] | None:
    placed: dict[str, Operand] = {}
    unlabelled = min(len(struct.names), next(k for k, label in enumerate(labels) if label))
    for position, (label, arg) in enumerate(zip(labels, call.args)):
        if label is None and position >= unlabelled:
            cx.report("E0305", "this needs its field's name, like those before it", arg.span)
            return None
        name = label.text if label else struct.names[position]
        if label and name not in positions(cx.db, struct.ref):
            message, help = f"`{call.name}` has no field `{name}`", f"it has {listed(struct.names)}"
            misspelt(cx, "E0208", message, label, struct.names, help)
            return None
        if name in placed:
            cx.report("E0305", f"the field `{name}` is given twice", (label or arg).span)
            return None
        if label:
            cx.results.references[label.span] = Member("field", struct.ref, name)
        placed[name] = arg
    if missing := [name for name in struct.names if name not in placed]:
        cx.report("E0305", f"this `{call.name}` lacks {listed(missing)}", call.span)
        return None
    return [placed[name] for name in struct.names]


def make_variant(
    cx: Context, call: Invocation, member: Member, given: ast.Index | None, path: ast.Expr
) -> tree.Expr:
    owner = member.owner
    if isinstance(path, ast.Name):  # several enums may have a variant of this name
        owners = names.enums_with(cx.db, owner.module, member.name)
        if isinstance(expected := call.expected, Named) and expected.ref in owners:
            owner = expected.ref
            cx.results.references[path.span] = member._replace(owner=owner)
        elif len(owners) > 1:
            help = f"write {listed((f'{ref.name}.{member.name}' for ref in owners), 'or')}"
            message = f"more than one enum has a variant `{member.name}`"
            cx.report("E0208", message, path.span, help=help)
            return abandon(cx, call)
    enum = definition(cx.db, owner)
    assert isinstance(enum, Enum)
    position = positions(cx.db, owner)[member.name]
    variant = enum.variants[position]
    if len(call.args) != len(variant.fields):
        fields = f"({', '.join(map(show, variant.fields))})" if variant.fields else ""
        return miscounted(cx, call, len(variant.fields), variant.name + fields)
    instance = Instance(cx, call, (*enum.generics, *variant.sizes))
    instance.give(given, variant.sizes or enum.generics)
    notes = [f"`{variant.name}` holds `{show(field)}` here" for field in variant.fields]
    type, items = _fill(instance, owner, enum.generics, variant.fields, notes)
    sizes = tuple(s for s in map(instance.arguments.get, variant.sizes) if isinstance(s, Dim))
    return after(instance.lets, tree.MakeVariant(call.span, type, position, sizes, items))


def _fill(
    instance: Instance,
    ref: Ref,
    generics: tuple[Generic, ...],
    fields: tuple[Type, ...],
    notes: list[str],
) -> tuple[Type, list[tree.Expr]]:
    cx, call = instance.cx, instance.call
    expected = call.expected and cx.solver.resolve(call.expected)
    hints = dict(instance.arguments)
    if isinstance(expected, Named) and expected.ref == ref:
        hints.update(zip(generics, expected.args))
    items = []
    for arg, field, note in zip(call.args, fields, notes):
        items.append(cx.infer(arg, cx.solver.resolve(types.substitute(field, hints))))
        instance.pass_argument(items[-1], field, [Note(note)])
    arguments = instance.finish(fields, signed=isinstance(definition(cx.db, ref), Enum))
    items = instance.conformed(items, fields)
    return ERROR if instance.is_invalid else cx.limit(Named(ref, arguments[: len(generics)])), items

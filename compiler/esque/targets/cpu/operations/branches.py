"""The rules for enums, branches, failures and printing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from esque import errors
from esque.base.scalars import I64, STRING
from esque.ir.control import Assert, Fail, If, Match, Print
from esque.ir.layout import Variant
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Construct, Unpack
from esque.ir.values import Atom, Enum, Var, scalar_of
from esque.targets.cpu.code import Value, i64
from esque.targets.cpu.emitter import Emitter, rule
from esque.targets.cpu.storage import TAG_OFFSET, box_of
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT, as_text
from esque.targets.cpu.values.heap import Ref, flatten, regroup


@rule(Construct)
def _construct(e: Emitter, op: Construct, instr: Instr) -> None:
    variant, result, code = op.variant, instr.result, e.code
    box, contents = box_of(variant), instr.args[len(variant.enum.sizes) :]
    if result.place == "static":
        header = e.module.uncounted_block(tag=variant.tag)
        e.refs[result] = Ref(header, header)
        return
    header = e.heap.block(i64(box.size), i64(box.references)).owner
    code.store(Value("i32", str(variant.tag)), code.offset(header, TAG_OFFSET))
    for k, (field, atom) in enumerate(zip(box.fields, contents)):
        address = code.offset(header, field.at)
        if k < len(variant.sizes):
            code.store(scalars.convert(code, e.scalar(atom), scalar_of(atom.type), I64), address)
        elif field.owner_at is None:
            e.put(atom, address)
        else:
            code.store(e.ref(atom).data, address)
            code.store(e.ref(atom).owner, code.offset(header, field.owner_at))
    e.refs[result] = Ref(header, header)


def _tag(e: Emitter, enum: Atom) -> Value:
    return e.code.load("i32", e.code.offset(e.ref(enum).data, TAG_OFFSET))


def _open(e: Emitter, enum: Atom, variant: Variant, contents: Sequence[Var]) -> None:
    code, header = e.code, e.ref(enum).data
    for var, field in zip(contents, box_of(variant).fields):
        address, owner = code.offset(header, field.at), e.heap.local
        if field.owner_at is not None:
            owner = code.load("ptr", code.offset(header, field.owner_at))
            address = code.load("ptr", address)
        e.bind([var], [e.load(var.type, address, owner)])


@rule(Unpack)
def _unpack(e: Emitter, op: Unpack, instr: Instr) -> None:
    enum, variants, code = instr.value, op.variant.enum.variants, e.code
    if len(variants) > 1:
        tag = _tag(e, enum)
        with code.when(code.compare("ne", tag, op.variant.tag)):
            names = e.module.variant_names(op.variant.enum)
            found = code.load("ptr", code.offset(names, tag, "ptr"))
            expected = e.module.string(op.variant.name)
            e.failures.fail(errors.WRONG_VARIANT, [(expected, STRING), (found, STRING)])
    _open(e, enum, op.variant, instr.results)


@rule(If, Match)
def _choose(e: Emitter, op: If | Match, instr: Instr) -> None:
    (subject,) = instr.args

    def arm(tag: int, block: Block) -> list[Value]:
        if isinstance(subject.type, Enum):
            _open(e, subject, subject.type.definition.variants[tag], block.params)
        return flatten(e.block(block))

    selector = e.scalar(subject) if isinstance(op, If) else _tag(e, subject)
    parts = e.code.choose(selector, [partial(arm, *each) for each in enumerate(instr.blocks)])
    e.bind(instr.results, regroup([e.stand_in(var.type) for var in instr.results], parts))


@rule(Fail, Assert)
def _fail(e: Emitter, op: Fail | Assert, instr: Instr) -> None:
    shown = ((e.scalar(arg), scalar_of(arg.type)) for arg in instr.shown)
    if isinstance(op, Assert):
        e.failures.require(e.scalar(instr.condition), op.message, shown)
    else:
        e.failures.fail(op.message, shown)
        e.bind(instr.results, [e.stand_in(result.type) for result in instr.results])


@rule(Print)
def _print(e: Emitter, op: Print, instr: Instr) -> None:
    (arg,) = instr.args
    value, scalar = as_text(e.module, e.code, (e.scalar(arg), scalar_of(arg.type)))
    if scalar == STRING:
        e.code.call("void", "@esque_print_text", CONTEXT, value, e.place())
        return
    form = {"signed": "%lld", "unsigned": "%llu", "float": op.float_format}[scalar.kind]
    routine = "@esque_print_float" if scalar.is_float else "@esque_print_integer"
    e.code.call("void", routine, CONTEXT, e.module.c_string(form), value, e.place())

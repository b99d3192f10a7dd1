"""The rules for enums, branches, failures and printing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from esque import errors
from esque.base.scalars import I64, STRING, Scalar
from esque.ir.control import Assert, Fail, If, Match, Print
from esque.ir.layout import Variant
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Construct, Unpack
from esque.ir.values import Enum, Var, scalar_of
from esque.targets.cpu.code import Value, i64
from esque.targets.cpu.emitter import Emitter, flatten, regroup, rule, stand_in, variable
from esque.targets.cpu.storage import TAG_OFFSET, box_of
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT, as_text
from esque.targets.cpu.values.heap import Ref


@rule(Construct)
def _construct(e: Emitter, op: Construct, instr: Instr) -> None:
    variant, (result,), code = op.variant, instr.results, e.code
    box, contents = box_of(variant), list(instr.args[len(variant.enum.sizes) :])
    if not box.fields:
        header = e.module.uncounted_block(tag=variant.tag)
        e.owners.borrow(result, Ref(header, header))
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
            ref = e.owners.take_to_keep(variable(atom))
            code.store(ref.data, address)
            code.store(ref.owner, code.offset(header, field.owner_at))
    e.owners.hold(result, Ref(header, header))


def _tag(e: Emitter, enum: Var) -> Value:
    return e.code.load("i32", e.code.offset(e.ref(enum).data, TAG_OFFSET))


def _open(e: Emitter, enum: Var, variant: Variant, contents: Sequence[Var]) -> None:
    code, header = e.code, e.ref(enum).data
    # A field is updated in place only once the enum has let go of it, so nothing may borrow then.
    detach = not e.owners.usage.changed.isdisjoint(contents)
    for var, field in zip(contents, box_of(variant).fields):
        address = code.offset(header, field.at)
        if isinstance(var.type, Scalar):
            e.define(var, scalars.load(code, var.type, address))
            continue
        if isinstance(var.type, Enum):
            box = code.load("ptr", address)
            ref = Ref(box, box)
        elif field.owner_at is None:
            ref = Ref(address, e.heap.fleeting)
        else:
            owner = code.load("ptr", code.offset(header, field.owner_at))
            ref = Ref(code.load("ptr", address), owner)
        e.owners.view(var, ref, enum, detach)


@rule(Unpack)
def _unpack(e: Emitter, op: Unpack, instr: Instr) -> None:
    enum, variants, code = variable(instr.args[0]), op.variant.enum.variants, e.code
    if len(variants) > 1:
        tag = _tag(e, enum)
        with code.when(code.compare("ne", tag, op.variant.tag)):
            names = e.module.variant_names(op.variant.enum)
            found = code.load("ptr", code.offset(names, tag, "ptr"))
            expected = e.module.string(op.variant.name)
            e.failures.fail(errors.WRONG_VARIANT, (expected, STRING), (found, STRING))
    _open(e, enum, op.variant, instr.results)


@rule(If)
def _if(e: Emitter, op: If, instr: Instr) -> None:
    _choose(e, instr, e.scalar(instr.args[0]), [lambda: None] * 2)


@rule(Match)
def _match(e: Emitter, op: Match, instr: Instr) -> None:
    enum = variable(instr.args[0])
    assert isinstance(enum.type, Enum)
    arms = zip(enum.type.definition.variants, instr.blocks)
    binders = [partial(_open, e, enum, variant, arm.params) for variant, arm in arms]
    _choose(e, instr, _tag(e, enum), binders)


def _choose(
    e: Emitter, instr: Instr, selector: Value, binders: Sequence[Callable[[], None]]
) -> None:
    inherited = e.owners.hand_over()
    outcomes: list[list[Value | Ref]] = []

    def arm(block: Block, bind: Callable[[], None]) -> list[Value]:
        with e.block(block, bind, inherited):
            outcomes.append([e.take(result) for result in block.results])
        return flatten(outcomes[-1])

    arms = [partial(arm, block, bind) for block, bind in zip(instr.blocks, binders)]
    parts = e.code.choose(selector, arms)
    results = regroup(outcomes[0], parts)
    for k, result in enumerate(results):
        if isinstance(result, Ref):
            refs = [ref for outcome in outcomes if isinstance(ref := outcome[k], Ref)]
            result.unique = all(ref.unique for ref in refs)
            result.fleeting = any(ref.fleeting for ref in refs)
    e.hold(instr.results, results)


@rule(Fail)
def _fail(e: Emitter, op: Fail, instr: Instr) -> None:
    e.failures.fail(op.message, *((e.scalar(arg), scalar_of(arg.type)) for arg in instr.args))
    e.hold(instr.results, [stand_in(e, result.type) for result in instr.results])


@rule(Assert)
def _assert(e: Emitter, op: Assert, instr: Instr) -> None:
    test, *values = instr.args
    with e.code.when(e.code.binary("xor", e.scalar(test), 1)):
        e.failures.fail(op.message, *((e.scalar(arg), scalar_of(arg.type)) for arg in values))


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

"""Functions and calls, which agree on how each value is passed.

A tensor or enum parameter is borrowed unless the function goes on to store into it. A small
tensor result is written to a buffer of the caller's; other results are returned, counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from esque import errors
from esque.base.scalars import I64, Scalar
from esque.ir.control import Call
from esque.ir.nodes import Function, Instr
from esque.ir.values import Enum, Tensor, Type, Var, dim_of, shape_of
from esque.targets.cpu.code import Value, commas, i64, ptr
from esque.targets.cpu.emitter import CALLER, Emitter, is_users, rule, variable
from esque.targets.cpu.storage import holds_enums, is_small, register_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT
from esque.targets.cpu.values.heap import Ref

if TYPE_CHECKING:
    from esque.targets.cpu.program import Program

A = TypeVar("A")

CONTEXT_PARAMETER = f"ptr noalias {CONTEXT.name}"
_STEPS_IN_A_CALL = i64(32)


def _part_types(type: Type) -> list[str]:
    return ["ptr", "ptr"] if isinstance(type, Tensor) else [register_type(type)]


def _parts(value: Value | Ref, type: Type) -> list[Value]:
    if isinstance(value, Ref):
        return [value.data] if isinstance(type, Enum) else [value.data, value.owner]
    return [value]


def _whole(parts: Sequence[Value], type: Type) -> Value | Ref:
    return parts[0] if isinstance(type, Scalar) else Ref(parts[0], parts[-1])


def _struct(types: Sequence[str]) -> str:
    return f"{{ {commas(types)} }}" if types else "void"


def _is_given_away(e: Emitter, param: Var) -> bool:
    return param in e.owners.usage.changed and not is_small(param.type)


def _lasting(e: Emitter, value: Value | Ref, type: Type) -> Value | Ref:
    return e.heap.keep(value, type) if isinstance(value, Ref) else value


def start_function(program: Program, function: Function) -> Emitter:
    return Emitter(program, function.name, function.origin, not is_users(function.origin))


def define_function(e: Emitter, function: Function, recursive: bool) -> None:
    code, body = e.code, function.body
    if recursive:  # it runs often, and its frames must be small
        e.depth, e.heap.spare_slots = 2, 4
    params = [CONTEXT_PARAMETER, *([str(CALLER)] if e.has_caller else [])]

    def parameter(type: str) -> Value:
        value = Value(type, f"%{code.name('p')}")
        params.append(str(value))
        return value

    args = [_whole([parameter(t) for t in _part_types(p.type)], p.type) for p in body.params]
    outputs = [(result, parameter("ptr")) for result, _ in _split(body.results, function, True)]

    def bind() -> None:
        for param, arg in zip(body.params, args):
            if isinstance(arg, Ref) and not _is_given_away(e, param):
                e.owners.borrow(param, arg)
            else:
                e.hold([param], [arg])
        if recursive:
            code.call("void", "@esque.check_stack", CONTEXT, e.place())
            e.spend(_STEPS_IN_A_CALL)

    with e.block(body, bind, outputs=outputs):
        returned = [
            part
            for result, type in _split(body.results, function, False)
            for part in _parts(_lasting(e, e.take(result), type), type)
        ]
    whole = Value(_struct([part.type for part in returned]), "poison")
    for k, part in enumerate(returned):
        whole = code.let(whole.type, f"insertvalue {whole}, {part}, {k}")
    code.do(f"ret {whole}" if returned else "ret void")
    e.finish(whole.type, params, noinline=function.inline is False)


@rule(Call)
def _call(e: Emitter, op: Call, instr: Instr) -> None:
    function, code = op.function, e.code
    for atom in instr.args[: function.size_count]:
        _require_size(e, e.checked(dim_of(atom)))
    callee = e.program.emitters[function]
    args = [CONTEXT, *([e.place()] if callee.has_caller else [])]
    may_keep = not all(isinstance(t, Scalar) or is_small(t) for t in function.result_types)
    for atom, param in zip(instr.args, function.params):
        if isinstance(param.type, Scalar):
            args.append(e.scalar(atom))
        elif _is_given_away(e, param):
            args += _parts(e.owners.take_to_keep(variable(atom)), param.type)
        else:
            args += _parts(e.ref(atom), param.type)
            if may_keep:
                e.owners.may_be_shared(variable(atom))
    for result, _ in _split(instr.results, function, True):
        e.owners.hold(result, e.allocate(result))
        args.append(e.ref(result).data)
    returned = _split(instr.results, function, False)
    types = [part for _, type in returned for part in _part_types(type)]
    whole = code.call(_struct(types), callee.symbol, *args)
    parts = iter([code.field(whole, k, type) for k, type in enumerate(types)])
    for result, type in returned:
        value = _whole([next(parts) for _ in _part_types(type)], type)
        if isinstance(value, Ref) and is_small(result.type):
            counted, value = value, e.heap.clone(value, result.type, e.destination(result))
            e.heap.release(counted)
        e.hold([result], [value])


def _split(results: Sequence[A], function: Function, small: bool) -> list[tuple[A, Type]]:
    """The results that are declared as small tensors, or the others, with their declared types."""
    return [(r, type) for r, type in zip(results, function.result_types) if is_small(type) == small]


def _require_size(e: Emitter, size: Value) -> None:
    e.failures.require(e.code.compare("sge", size, 0), errors.NEGATIVE_SIZE, (size, I64))


def define_entry(program: Program, function: Function) -> str:
    """Defines `void (context, frame)`, and returns its name.

    The frame has eight bytes for each parameter: a scalar, an enum, or a tensor's elements. Then
    come sixteen for each result. There the caller gives the buffer for a tensor of scalars, and
    finds any other result, followed by its owner if it has one.
    """
    e = Emitter(program, function.name, function.origin, has_caller=False)
    code, body, frame = e.code, function.body, ptr("%frame")
    e.last_of_call = body.instrs[-1] if body.instrs else None
    slots = [code.offset(frame, 8 * len(body.params) + 16 * k) for k in range(len(body.results))]
    outputs = [
        (result, code.load("ptr", slot))
        for result, slot in zip(body.results, slots)
        if has_buffer(result.type)
    ]

    def bind() -> None:
        for k, param in enumerate(body.params):
            slot = code.offset(frame, 8 * k)
            if isinstance(param.type, Scalar):
                e.define(param, scalars.load(code, param.type, slot))
            else:
                data = code.load("ptr", slot)
                owner = data if isinstance(param.type, Enum) else e.heap.lasting
                e.owners.borrow(param, Ref(data, owner))
        shapes = (dim for param in body.params for dim in shape_of(param.type))
        for dim in dict.fromkeys([*map(dim_of, body.params[: function.size_count]), *shapes]):
            _require_size(e, e.checked(dim))

    with e.block(body, bind, outputs=outputs):
        for result, slot in zip(body.results, slots):
            if isinstance(result.type, Scalar):
                e.put(result, slot)
            elif not has_buffer(result.type):
                ref = e.owners.take(variable(result))
                code.store(ref.data, slot)
                code.store(ref.owner, code.offset(slot, 8))
    code.do("ret void")
    e.finish("void", [CONTEXT_PARAMETER, f"ptr noalias {frame.name}"])
    return e.symbol


def has_buffer(type: Type) -> bool:
    return isinstance(type, Tensor) and not holds_enums(type)

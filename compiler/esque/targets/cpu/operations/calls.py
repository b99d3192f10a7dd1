"""Functions and calls. Both sides follow the callee's `Convention`, and a caller needs no more.

A function takes the context, its caller's place if it wants it, its parameters, and the buffers
for its results. It returns the other results in a struct. A tensor is two pointers: see `Ref`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from esque.base.scalars import Scalar
from esque.ir.control import Call
from esque.ir.nodes import Function, Instr
from esque.ir.values import Enum, Tensor, Type, dim_of, shape_of
from esque.targets.cpu.code import Value, commas, i64, ptr
from esque.targets.cpu.emitter import CALLER, Emitter, rule
from esque.targets.cpu.module import Module
from esque.targets.cpu.storage import Frame, register_type
from esque.targets.cpu.values.failures import CONTEXT
from esque.targets.cpu.values.heap import Ref, State, flatten

CONTEXT_PARAMETER = f"ptr noalias {CONTEXT.name}"
_STEPS_IN_A_CALL = i64(32)


def _part_types(types: Iterable[Type]) -> list[str]:
    parts = (["ptr", "ptr"] if isinstance(t, Tensor) else [register_type(t)] for t in types)
    return [part for each in parts for part in each]


def _parts(value: State, type: Type) -> list[Value]:
    return flatten([value])[: 2 if isinstance(type, Tensor) else 1]


def _whole(parts: Iterator[Value], type: Type) -> State:
    first = next(parts)
    if isinstance(type, Scalar):
        return first
    return Ref(first, first if isinstance(type, Enum) else next(parts))


def _results(function: Function, passed: str) -> dict[int, Type]:
    """The declared types of the results that are passed so, by their numbers."""
    results = zip(function.result_types, function.planned.results)
    return {k: type for k, (type, how) in enumerate(results) if how == passed}


def _return_type(function: Function) -> str:
    types = _part_types(_results(function, "returned").values())
    return f"{{ {commas(types)} }}" if types else "void"


def declaration(function: Function, symbol: str) -> str:
    """Lets a module call a function that another one defines. It needs no body."""
    params = ["ptr"] * (1 + function.planned.takes_caller)
    params += _part_types(param.type for param in function.params)
    params += ["ptr"] * len(_results(function, "buffer"))
    return f"declare {_return_type(function)} {symbol}({commas(params)}) nounwind\n"


def define_function(
    module: Module, symbols: Mapping[Function, str], function: Function, linkage: str = "internal"
) -> None:
    """`symbols` names the function and its callees."""
    module.is_recursive |= function.planned.recursive
    e = Emitter(module, symbols, function.name, symbols[function], function.origin)
    e.has_caller = function.planned.takes_caller
    if function.is_entry:
        _define_entry(e, function, linkage)
        return
    code, types = e.code, _part_types(param.type for param in function.params)
    params = [Value(type, f"%{code.name('p')}") for type in types]
    buffers = {k: ptr(f"%{code.name('p')}") for k in _results(function, "buffer")}
    parts = iter(params)
    e.bind(function.params, [_whole(parts, param.type) for param in function.params])
    if function.planned.recursive:
        code.call("void", "@esque.check_stack", CONTEXT, e.place())
        e.spend(_STEPS_IN_A_CALL)
    results, returned = e.block(function.body, buffers), _results(function, "returned")
    whole = Value(_return_type(function), "poison")
    for at, part in enumerate(p for k, type in returned.items() for p in _parts(results[k], type)):
        whole = code.let(whole.type, f"insertvalue {whole}, {part}, {at}")
    code.do(f"ret {whole}" if returned else "ret void")
    all_params = [CONTEXT_PARAMETER, *[CALLER] * e.has_caller, *params, *buffers.values()]
    e.finish(whole.type, map(str, all_params), function.inline is False, linkage)


@rule(Call)
def _call(e: Emitter, op: Call, instr: Instr) -> None:
    function, code = op.function, e.code
    for atom in instr.args[: function.size_count]:
        e.require_size(e.checked(dim_of(atom)))
    args = [CONTEXT, *([e.place()] if function.planned.takes_caller else [])]
    args += (part for atom in instr.args for part in _parts(e.value(atom), atom.type))
    args += (e.allocate(instr.results[k]).data for k in _results(function, "buffer"))
    whole = code.call(_return_type(function), e.symbols[function], *args)
    returned = _results(function, "returned")
    parts = (code.field(whole, k, type) for k, type in enumerate(_part_types(returned.values())))
    e.bind([instr.results[k] for k in returned], [_whole(parts, t) for t in returned.values()])


def _define_entry(e: Emitter, function: Function, linkage: str) -> None:
    """An entry is `void (context, frame)`. The frame holds each argument, and the buffer for each
    tensor of scalars among the results. Other results are written there, each before its owner.
    """
    code, params, body, frame = e.code, function.params, function.body, ptr("%frame")
    layout = Frame(function)
    slots = [code.offset(frame, field.at) for field in layout.results]
    buffers = {k: code.load("ptr", slots[k]) for k in _results(function, "buffer")}
    for param, field in zip(params, layout.params):
        slot = code.offset(frame, field.at)
        address = code.load("ptr", slot) if isinstance(param.type, Tensor) else slot
        e.bind([param], [e.load(param.type, address, e.heap.static)])
    shapes = (dim for param in params for dim in shape_of(param.type))
    for dim in dict.fromkeys([*map(dim_of, params[: function.size_count]), *shapes]):
        e.require_size(e.checked(dim))
    results = e.block(body, buffers)
    for k in _results(function, "returned"):
        if isinstance(result := results[k], Ref):
            code.store(result.data, slots[k])
            code.store(result.owner, code.offset(slots[k], 8))
        else:
            e.put(body.results[k], slots[k])
    code.do("ret void")
    e.finish("void", [CONTEXT_PARAMETER, f"ptr noalias {frame.name}"], linkage=linkage)

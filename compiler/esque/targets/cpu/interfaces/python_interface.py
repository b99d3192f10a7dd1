"""What a module needs for its entry to be called from Python.

It exports `call`, the run-time library's `Call`. It also exports a `METH_FASTCALL | METH_KEYWORDS`
function for each of `direct_signatures`. When the arguments need any converting, or are wrong, such
a function passes them on to a slower one.
"""

from __future__ import annotations

from esque.ir.layout import Layout, Tuple
from esque.ir.nodes import Function, Signature
from esque.ir.values import shape_of
from esque.targets.cpu import runtime
from esque.targets.cpu.code import Code, Value, commas, ptr
from esque.targets.cpu.interfaces import python_arguments as arguments
from esque.targets.cpu.module import Module
from esque.targets.cpu.storage import Frame, is_plain

_CALL = ptr("@call")


def define_python_entry(module: Module, entry: Function, symbol: str) -> list[str]:
    """Returns the names that it exports. The loader sets the call's `stack_reserve`."""
    call = runtime.CALL.constant(entry=ptr(symbol), place=module.place(entry.origin))
    module.definitions.append(f"{_CALL.name} = dso_local global {call}\n")
    if signatures := direct_signatures(entry):
        _define_direct(module, entry, signatures)
    return ["call", *signatures]


def direct_signatures(entry: Function) -> dict[str, Signature]:
    """`direct` is the entry's own. If that has records, `flat` takes and returns their leaves."""
    sizes, params = entry.params[: entry.size_count], entry.params[entry.size_count :]
    axes = [dim for param in params for dim in shape_of(param.type)]
    if not entry.signature or not all(any(arguments.linear(dim, n) for dim in axes) for n in sizes):
        return {}
    signatures = {"direct": entry.signature}
    if not all(map(is_plain, _layouts(entry.signature))):
        leaves = tuple(("", param.type) for param in params)
        signatures["flat"] = Signature(leaves, Tuple(entry.result_types))
    return {
        name: signature
        for name, signature in signatures.items()
        if arguments.is_readable(signature.result, enums=False)
        and arguments.is_readable(Tuple(tuple(_layouts(signature))), enums=name == "direct")
    }


def records_of(signature: Signature) -> list[arguments.Record]:
    """Those whose classes follow the slower function in a direct function's `self`."""
    return arguments.records_in(_layouts(signature))


def _layouts(signature: Signature) -> list[Layout]:
    return [*(layout for _, layout in signature.params), signature.result]


def _define_direct(module: Module, entry: Function, signatures: dict[str, Signature]) -> None:
    frame = Frame(entry)
    given = frame.params[entry.size_count :]
    lengths = arguments.Lengths([field.type for field in given], entry.result_types)
    solve = lengths.solver(module, entry.params, unknown=entry.params[: entry.size_count])
    for name, signature in signatures.items():
        tables = arguments.Tables(module, records_of(signature))
        nesting = tables.nesting(Tuple(tuple(layout for _, layout in signature.params)))
        leaves = [tables.leaf(field, lengths) for field in given]
        direct = runtime.DIRECT.constant(
            call=_CALL,
            frame_bytes=frame.size,
            parameters=tables.form(nesting, leaves, lengths, solve),
            result_nesting=tables.nesting(signature.result),
            result_count=len(frame.results),
            results=module.table([tables.leaf(field, lengths) for field in frame.results]),
        )
        code, params = Code(), (ptr("%self"), ptr("%args"), Value("i64", "%count"), ptr("%names"))
        code.do(f"ret {code.call('ptr', '@esque_python_direct', *params, module.constant(direct))}")
        module.definitions.append(code.define(f"ptr @{name}({commas(params)}) noinline optnone"))
    module.definitions.append("declare ptr @esque_python_direct(ptr, ptr, i64, ptr, ptr)\n")

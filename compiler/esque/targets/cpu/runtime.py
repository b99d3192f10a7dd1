"""The run-time library as generated code sees it: its structs, its functions, and what is inlined.

The library itself is in `esque/runtime/c`. Building it checks every struct here against the C, and
writes `runtime.ll`, which declares its functions.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from esque.base.scalars import Scalar
from esque.targets.cpu.code import NULL, Code, Value, commas, i64, ptr
from esque.targets.cpu.storage import HEADER_BYTES

DECLARATIONS = Path(__file__).with_suffix(".ll")

_FORMATS = {"i32": "i", "i64": "q", "ptr": "Q"}


class CStruct:
    """A struct of the library, with no padding. Each group of fields starts with its LLVM type."""

    def __init__(self, name: str, groups: str) -> None:
        listed = map(str.split, groups.split(","))
        fields = {field: type for type, *names in listed for field in names}
        self.name, self.fields = name, fields
        self.type = f"{{ {commas(fields.values())} }}"
        self.format = "<" + "".join(_FORMATS[type] for type in fields.values())  # for `struct`
        self.size = struct.calcsize(self.format)
        self.offsets = {f: struct.calcsize(self.format[: k + 1]) for k, f in enumerate(fields)}

    def constant(self, **given: Value | int) -> Value:
        """The fields that are not given are zero."""
        values = {f: NULL if type == "ptr" else Value(type, "0") for f, type in self.fields.items()}
        for field, value in given.items():
            type = self.fields[field]
            values[field] = Value(type, str(value)) if isinstance(value, int) else value
        return Value(self.type, f"{{ {commas(values.values())} }}")

    def on_stack(self, code: Code, leading: Sequence[Value]) -> Value:
        """Its address. The fields after these are not filled."""
        address = code.slot(self.size)
        for value, (field, type) in zip(leading, self.fields.items()):
            assert value.type == type, field
            code.store(value, code.offset(address, self.offsets[field]))
        return address


PLACE = CStruct("Place", "i32 line column, ptr file")
BLOCK = CStruct("Block", "i64 count bytes references, i32 size_class tag")
CALL = CStruct("Call", "ptr entry, i64 stack_reserve, ptr place")
# Only its first fields.
CONTEXT = CStruct(
    "Context", "i64 steps_left, ptr stack_limit, i64 allocations bytes_in_use peak_bytes"
)
PRODUCT = CStruct(
    "Product",
    """ptr kernel, i64 m n k, ptr a, i64 a_row a_column, ptr b, i64 b_row b_column,
    ptr c, i64 c_row accumulate, ptr place, i64 parts""",
)
# The tables for calls from Python.
NESTING = CStruct("Nesting", "i64 parts record")
LEAF = CStruct(
    "Leaf", "i64 dtype rank, ptr extents, i64 at owner_at inline_bytes variant_count, ptr variants"
)
FORM = CStruct("Form", "ptr nesting, i64 leaf_count, ptr leaves, i64 length_count, ptr solve")
VARIANT = CStruct("Variant", "i64 tag payload_bytes, ptr fields")
DIRECT = CStruct(
    "Direct",
    "ptr call, i64 frame_bytes, ptr parameters result_nesting, i64 result_count, ptr results",
)

# The count of a block that is not counted, but that nothing else refers to.
LOCAL_COUNT = -2


def kernel(scalar: Scalar) -> Value:
    """The matrix product, which `gemm` generates. Only the library calls it."""
    return ptr(f"@esque_gemm_{scalar}")


@cache
def declarations() -> str:
    return DECLARATIONS.read_text("utf-8")


def functions() -> list[str]:
    return re.findall(r"^declare .*@(\w+)\(", declarations(), re.MULTILINE)


def names() -> list[str]:
    """Every global name that the library defines or uses, on any system."""
    return re.findall(r"@(\w+)", declarations())


# The functions that are worth inlining, so that every module has its own copy.

_CONTEXT, _PLACE, _DATA, _OWNER = map(ptr, ("%context", "%place", "%data", "%owner"))
_BYTES, _REFERENCES = Value("i64", "%bytes"), Value("i64", "%references")
_TENSOR_PARAMETERS = _CONTEXT, _DATA, _OWNER, _BYTES, _REFERENCES, _PLACE


@cache
def inline_functions() -> str:
    return _retain() + _spend() + _check_stack() + _share() + _unshare()


def _inline(code: Code, name: str, *params: Value, gives: list[Value] | None = None) -> str:
    result = Value("{ ptr, ptr }", "poison") if gives else Value("void", "")
    for k, part in enumerate(gives or ()):
        result = code.let(result.type, f"insertvalue {result}, {part}, {k}")
    code.do(f"ret {result}")
    header = f"internal {result.type} @esque.{name}({commas(params)})"
    return code.define(f"{header} alwaysinline nounwind")


def _retain() -> str:
    code = Code()
    count = code.load("i64", _OWNER)  # the first field of a block
    with code.when(code.compare("sgt", count, 0)):
        code.store(code.binary("add", count, 1), _OWNER)
    return _inline(code, "retain", _OWNER)


def _spend() -> str:
    code, steps = Code(), Value("i64", "%steps")
    address = code.offset(_CONTEXT, CONTEXT.offsets["steps_left"])
    left = code.binary("sub", code.load("i64", address), steps)
    code.store(left, address)
    with code.when(code.compare("slt", left, i64(0))):
        code.call("void", "@esque_pause", _CONTEXT)
    return _inline(code, "spend", _CONTEXT, steps)


def _check_stack() -> str:
    code = Code()
    here = code.call("ptr", "@llvm.stacksave")
    limit = code.load("ptr", code.offset(_CONTEXT, CONTEXT.offsets["stack_limit"]))
    with code.when(code.compare("ult", here, limit)):
        code.call("void", "@esque_deeper", _CONTEXT, _PLACE)
    return _inline(code, "check_stack", _CONTEXT, _PLACE)


def _share() -> str:
    """Another reference to a tensor, as its elements and their owner."""
    code = Code()
    owner = code.call("ptr", "@esque_retain_or_copy", *_TENSOR_PARAMETERS)
    data = code.select(code.compare("eq", owner, _OWNER), _DATA, code.offset(owner, HEADER_BYTES))
    return _inline(code, "share", *_TENSOR_PARAMETERS, gives=[data, owner])


def _unshare() -> str:
    """Trades a reference to a tensor for one that nothing shares."""
    code = Code()

    def copy() -> list[Value]:
        args = commas([_CONTEXT, _DATA, _BYTES, _REFERENCES, _PLACE])
        block = code.let("ptr", f"call ptr @esque_copy({args}) cold")
        code.call("void", "@esque_release", _CONTEXT, _OWNER)
        return [code.offset(block, HEADER_BYTES), block]

    count = code.load("i64", _OWNER)
    is_only, is_local = code.compare("eq", count, 1), code.compare("eq", count, LOCAL_COUNT)
    gives = code.choose(code.binary("or", is_only, is_local), [lambda: [_DATA, _OWNER], copy])
    return _inline(code, "unshare", *_TENSOR_PARAMETERS, gives=gives)

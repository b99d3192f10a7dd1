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
    """The fields of a struct in the library, with their LLVM types. None is padded."""

    def __init__(self, name: str, **fields: str) -> None:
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


def _words(names: str) -> dict[str, str]:
    """Fields of eight bytes, of which the pointers are starred."""
    return {name.lstrip("*"): "ptr" if name[0] == "*" else "i64" for name in names.split()}


PLACE = CStruct("Place", line="i32", column="i32", file="ptr")
BLOCK = CStruct("Block", **_words("count bytes references"), size_class="i32", tag="i32")
CALL = CStruct("Call", **_words("*entry stack_reserve *place"))
# Only its first fields.
CONTEXT = CStruct(
    "Context", **_words("steps_left *stack_limit allocations bytes_in_use peak_bytes")
)
PRODUCT = CStruct(
    "Product",
    **_words("*kernel m n k *a a_row a_column *b b_row b_column *c c_row accumulate"),
    **_words("*place parts"),
)
# The tables for calls from Python.
NESTING = CStruct("Nesting", **_words("parts record"))
LEAF = CStruct(
    "Leaf", **_words("dtype rank *extents at owner_at inline_bytes variant_count *variants")
)
FORM = CStruct("Form", **_words("*nesting leaf_count *leaves length_count *solve"))
VARIANT = CStruct("Variant", **_words("tag payload_bytes *fields"))
DIRECT = CStruct(
    "Direct", **_words("*call frame_bytes *parameters *result_nesting result_count *results")
)

# The count of a block that is not counted, but that nothing else refers to.
FLEETING = -2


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
    return code.define(
        f"internal {result.type} @esque.{name}({commas(params)}) alwaysinline nounwind"
    )


def _count(code: Code) -> Value:
    return code.offset(_OWNER, BLOCK.offsets["count"])


def _retain() -> str:
    code = Code()
    count = code.load("i64", _count(code))
    with code.when(code.compare("sgt", count, 0)):
        code.store(code.binary("add", count, 1), _count(code))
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

    count = code.load("i64", _count(code))
    is_alone = code.binary("or", code.compare("eq", count, 1), code.compare("eq", count, FLEETING))
    gives = code.choose(is_alone, [lambda: [_DATA, _OWNER], copy])
    return _inline(code, "unshare", *_TENSOR_PARAMETERS, gives=gives)

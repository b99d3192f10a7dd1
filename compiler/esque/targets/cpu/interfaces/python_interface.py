"""The module for one entry that is called from Python.

It exports `call`, which holds what `esque_run` needs: the entry, its margin and its place. It also
exports a `METH_FASTCALL | METH_KEYWORDS` function for each of `direct_signatures`. When the
arguments need any converting, or are wrong, such a function passes them on to a slower one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.base.scalars import I32, SCALARS, STRING, Scalar
from esque.ir.layout import Layout, Struct, Tuple
from esque.ir.nodes import Function, Signature
from esque.ir.values import Enum, Extent, Tensor, Var, scalar_of, shape_of
from esque.targets.cpu import runtime
from esque.targets.cpu.code import NULL, TRUE, Value, i64, ptr
from esque.targets.cpu.interfaces.python_arguments import (
    NODES,
    SELF,
    Reader,
    Record,
    dtype,
    is_readable,
    parts_of,
    records_in,
)
from esque.targets.cpu.module import Module
from esque.targets.cpu.program import Program
from esque.targets.cpu.storage import is_plain
from esque.targets.cpu.values import scalars
from esque.targets.target import Target

NUMERIC = [scalar for scalar in SCALARS.values() if scalar != STRING]

_DECLARATIONS = """\
declare ptr @PyArray_Scalar(ptr, ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare ptr @Py_BuildValue(ptr, ...)
declare void @Py_DecRef(ptr)
""" + "".join(f"{dtype(scalar).name} = external global i8\n" for scalar in NUMERIC)


def python_module(entry: Function, target: Target) -> tuple[str, Module]:
    module = Module(target, interruptible=True)
    program = Program(module, [entry])
    call = ptr(program.symbols[0]), i64(program.stack_margin), module.place(entry.origin)
    module.definitions.append(
        "@call = constant {{ ptr, i64, ptr }} {{ {}, {}, {} }}\n".format(*call)
    )
    for name, signature in direct_signatures(entry).items():
        _Direct(module, entry, signature).define(name, *call)
    return module.text(runtime.declarations(target), _DECLARATIONS), module


def direct_signatures(entry: Function) -> dict[str, Signature]:
    """`direct` is the entry's own. If that has records, `flat` takes and returns their leaves."""
    sizes, params = entry.params[: entry.size_count], entry.params[entry.size_count :]
    axes = [dim for param in params for dim in shape_of(param.type)]
    if not entry.signature or not all(any(_line(dim, n) for dim in axes) for n in sizes):
        return {}
    signatures = {"direct": entry.signature}
    if not all(map(is_plain, _layouts(entry.signature))):
        signatures["flat"] = Signature(
            tuple(("", p.type) for p in params), Tuple(entry.result_types)
        )
    return {
        name: signature
        for name, signature in signatures.items()
        if is_readable(signature.result, enums=False)
        and all(is_readable(layout, enums=name == "direct") for layout in _layouts(signature))
    }


def records_of(signature: Signature) -> list[Record]:
    """Those whose classes follow the slower function in a direct function's `self`."""
    return records_in(_layouts(signature))


def _layouts(signature: Signature) -> list[Layout]:
    return [*(layout for _, layout in signature.params), signature.result]


def _line(dim: Extent, size: Var) -> tuple[int, int] | None:
    """`(a, b)` if the dimension is `a * size + b`, for modest numbers with `a` positive."""
    terms = dict(dim.terms)
    a, b = terms.pop((size,), 0), terms.pop((), 0)
    is_modest = a > 0 and max(a, abs(b)) in I32.range
    return (a, b) if is_modest and not terms and dim.divisor == 1 else None


class _Direct(Reader):
    def __init__(self, module: Module, entry: Function, signature: Signature) -> None:
        super().__init__(module, records_of(signature), {})
        self.entry, self.signature = entry, signature
        self.frame = self.code.slot(8 * len(entry.params) + 16 * len(entry.result_types))
        self.has_enums = any(isinstance(param.type, Enum) for param in entry.params)

    def define(self, name: str, symbol: Value, margin: Value, place: Value) -> None:
        code, passed = self.code, (ptr("%args"), Value("i64", "%count"), ptr("%keywords"))
        if self.has_enums:
            code.do(f"{NODES.name} = alloca %Nodes")
            code.store(Value("%Nodes", "zeroinitializer"), NODES)
        self.read(*passed)
        arrays = self.new_arrays()
        finished = code.call("i1", "@esque_python_call", symbol, self.frame, margin, place)
        self.free_nodes()
        code.branch(finished, "finished", "failed")
        code.begin("failed")
        self.drop(arrays)
        code.do("ret ptr null")
        code.begin("finished")
        code.do(f"ret {self.result(self.signature.result, self.result_leaves(arrays))}")
        code.begin("slow")
        self.free_nodes()
        fallback = code.call("ptr", "@PyTuple_GetItem", SELF, i64(0))
        code.do(f"ret {code.call('ptr', '@PyObject_Vectorcall', fallback, *passed)}")
        header = "ptr @{}({}, {}, {}, {}) noinline optnone".format(name, SELF, *passed)
        self.module.definitions.append(code.define(header))

    def read(self, args: Value, count: Value, keywords: Value) -> None:
        code, entry = self.code, self.entry
        self.need(code.compare("eq", keywords, NULL))
        self.need(code.compare("eq", count, len(self.signature.params)))
        items = [
            leaf
            for k, (_, layout) in enumerate(self.signature.params)
            for leaf in self.leaves(code.load("ptr", code.offset(args, 8 * k)), layout)
        ]
        slots = {param: code.offset(self.frame, 8 * k) for k, param in enumerate(entry.params)}
        given = list(zip(entry.params[entry.size_count :], items))
        axes: list[tuple[Extent, Value]] = []
        for param, item in given:
            if not isinstance(param.type, Enum):
                axes += self.numbers(item, param.type, slots[param])
            if isinstance(param.type, Scalar) and param.type.is_integer:
                self.values[param] = scalars.load(code, param.type, slots[param])
        for param in entry.params[: entry.size_count]:
            self.values[param] = self.solve(param, axes)
            code.store(self.values[param], slots[param])
        self.check(axes)
        for param, item in given:
            if isinstance(param.type, Enum):
                self.enum(item, param.type, slots[param], i64(0))

    def solve(self, size: Var, axes: Sequence[tuple[Extent, Value]]) -> Value:
        (a, b), length = next((ab, length) for dim, length in axes if (ab := _line(dim, size)))
        if b:
            length = self.code.binary("sub", length, b)
            self.need(self.code.compare("sge", length, 0))
        return self.code.divide(length, i64(a))

    def free_nodes(self) -> None:
        if self.has_enums:
            self.code.call("void", "@esque_free_nodes", NODES)

    def slot_of(self, result: int) -> Value:
        return self.code.offset(self.frame, 8 * len(self.entry.params) + 16 * result)

    def new_arrays(self) -> dict[int, Value]:
        code, types = self.code, dict(enumerate(self.entry.result_types))
        shapes = {k: [*map(self.sizes, t.shape)] for k, t in types.items() if isinstance(t, Tensor)}
        arrays, made = {}, TRUE
        for k, lengths in shapes.items():
            shape, rank = code.slot(8 * len(lengths)), Value("i32", str(len(lengths)))
            for axis, length in enumerate(lengths):
                code.store(length, code.offset(shape, 8 * axis))
            element = dtype(scalar_of(types[k]))
            arrays[k] = code.call("ptr", "@esque_new_array", element, rank, shape, self.slot_of(k))
            made = code.binary("and", made, code.compare("ne", arrays[k], NULL))
        code.branch(made, "made", "refused")
        code.begin("refused")
        self.drop(arrays)
        code.jump("slow")
        code.begin("made")
        return arrays

    def drop(self, arrays: dict[int, Value]) -> None:
        for array in arrays.values():
            self.code.call("void", "@Py_DecRef", array)

    def result_leaves(self, arrays: dict[int, Value]) -> Iterator[Value]:
        for k, type in enumerate(self.entry.result_types):
            scalar = self.slot_of(k), dtype(scalar_of(type)), NULL
            yield arrays.get(k) or self.code.call("ptr", "@PyArray_Scalar", *scalar)

    def result(self, layout: Layout, leaves: Iterator[Value]) -> Value:
        """A new reference, or null with an exception set."""
        code, parts = self.code, parts_of(layout)
        if parts is None:
            return next(leaves)
        items = [self.result(part, leaves) for part in parts]
        form = "" if layout == Tuple(()) else f"({'N' * len(items)})"
        made = code.call("ptr (ptr, ...)", "@Py_BuildValue", self.module.c_string(form), *items)
        if isinstance(layout, Struct):
            return code.call("ptr", "@esque_new_record", self.class_of(layout.definition), made)
        return made

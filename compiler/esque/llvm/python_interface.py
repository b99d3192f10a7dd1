"""The module for one entry that is called from Python.

It exports `call`, which holds what `esque_run` needs: the entry, its margin and its place.
If the signature holds only numbers, tensors of them and tuples, it also exports
`direct`: a `METH_FASTCALL | METH_KEYWORDS` function whose `self` is a tuple. When the arguments
need any converting, or are wrong, that passes them on to the tuple's first item.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.ceir.layout import Layout, Tuple
from esque.ceir.nodes import Function, Signature
from esque.ceir.values import Extent, Tensor, Var, scalar_of, shape_of
from esque.llvm import runtime, scalars
from esque.llvm.code import NULL, Code, Value, i64, ptr
from esque.llvm.module import Module
from esque.llvm.program import Program
from esque.llvm.sizes import CheckedSizes
from esque.llvm.storage import element_bytes, is_plain
from esque.llvm.target import Target
from esque.scalars import I32, SCALARS, STRING, Scalar

NUMERIC = [scalar for scalar in SCALARS.values() if scalar != STRING]

_DECLARATIONS = """\
@PyTuple_Type = external global i8
@_Py_NoneStruct = external global i8
declare ptr @PyArray_Scalar(ptr, ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i64 @PyTuple_Size(ptr)
declare ptr @Py_BuildValue(ptr, ...)
declare void @Py_DecRef(ptr)
""" + "".join(f"@python.{scalar} = external global i8\n" for scalar in NUMERIC)


def python_module(entry: Function, target: Target) -> tuple[str, Module]:
    module = Module(target, interruptible=True)
    program = Program(module, [entry])
    place, margin = module.place(entry.origin), i64(program.stack_margin)
    module.definitions.append(
        f"@call = constant {{ ptr, i64, ptr }} {{ ptr {program.symbols[0]}, {margin}, {place} }}\n"
    )
    if entry.signature and is_direct(entry):
        _Direct(module, entry).define(entry.signature, ptr(program.symbols[0]), margin, place)
    return module.text(runtime.declarations(target), _DECLARATIONS), module


def is_direct(entry: Function) -> bool:
    """Whether the values are plain, and some argument's axis gives each shape parameter away."""
    if entry.signature is None:
        return False
    layouts = [*(layout for _, layout in entry.signature.params), entry.signature.result]
    axes = [dim for param in entry.params for dim in shape_of(param.type)]
    sizes = entry.params[: entry.size_count]
    return all(map(is_plain, layouts)) and all(any(_line(dim, n) for dim in axes) for n in sizes)


def _line(dim: Extent, size: Var) -> tuple[int, int] | None:
    """`(a, b)` if the dimension is `a * size + b`, for modest numbers with `a` positive."""
    terms = dict(dim.terms)
    a, b = terms.pop((size,), 0), terms.pop((), 0)
    is_modest = a > 0 and max(a, abs(b)) in I32.range
    return (a, b) if is_modest and not terms and dim.divisor == 1 else None


def _dtype(scalar: Scalar) -> Value:
    return ptr(f"@python.{scalar}")


class _Direct:
    def __init__(self, module: Module, entry: Function) -> None:
        self.module = module
        self.entry = entry
        self.code = Code()
        self.frame = self.code.slot(8 * len(entry.params) + 16 * len(entry.result_types))
        self.values: dict[Var, Value] = {}
        self.axes: list[tuple[Extent, Value]] = []  # each one's declared and actual size
        self.sizes = CheckedSizes(self.code, self.values.__getitem__, lambda ok, _: self.need(ok))

    def define(self, signature: Signature, symbol: Value, margin: Value, place: Value) -> None:
        code, entry = self.code, self.entry
        self.need(code.compare("eq", ptr("%keywords"), NULL))
        self.need(code.compare("eq", Value("i64", "%count"), len(signature.params)))
        params = iter(list(enumerate(entry.params))[entry.size_count :])
        for k, (_, layout) in enumerate(signature.params):
            self.read(code.load("ptr", code.offset(ptr("%args"), 8 * k)), layout, params)
        self.infer_sizes()
        arrays = self.new_arrays()
        finished = code.call("i1", "@esque_python_call", symbol, self.frame, margin, place)
        code.branch(finished, "finished", "failed")
        code.begin("failed")
        self.drop(arrays)
        code.do("ret ptr null")
        code.begin("finished")
        code.do(f"ret {self.result(signature.result, arrays)}")
        code.begin("slow")
        fallback = code.call("ptr", "@PyTuple_GetItem", ptr("%self"), i64(0))
        passed = ptr("%args"), Value("i64", "%count"), ptr("%keywords")
        code.do(f"ret {code.call('ptr', '@PyObject_Vectorcall', fallback, *passed)}")
        header = "ptr @direct(ptr %self, ptr %args, i64 %count, ptr %keywords) noinline optnone"
        self.module.definitions.append(code.define(header))

    def need(self, test: Value) -> None:
        fine = self.code.name("fine")
        self.code.branch(test, fine, "slow")
        self.code.begin(fine)

    def read(self, item: Value, layout: Layout, params: Iterator[tuple[int, Var]]) -> None:
        code = self.code
        if isinstance(layout, Tuple):
            type = code.call("ptr", "@esque_type_of", item)
            self.need(code.compare("eq", type, ptr("@PyTuple_Type")))
            self.need(
                code.compare("eq", code.call("i64", "@PyTuple_Size", item), len(layout.items))
            )
            for k, inner in enumerate(layout.items):
                self.read(code.call("ptr", "@PyTuple_GetItem", item, i64(k)), inner, params)
            return
        k, param = next(params)
        slot, scalar, dims = (
            code.offset(self.frame, 8 * k),
            scalar_of(param.type),
            shape_of(param.type),
        )
        if dims:
            rank = Value("i32", str(len(dims)))
            shape = code.call("ptr", "@esque_read_array", item, _dtype(scalar), rank, slot)
            self.need(code.compare("ne", shape, NULL))
            for axis, dim in enumerate(dims):
                self.axes.append((dim, code.load("i64", code.offset(shape, 8 * axis))))
        else:
            size = i64(element_bytes(scalar))
            self.need(code.call("i1", "@esque_read_scalar", item, _dtype(scalar), size, slot))
            if scalar.is_integer:
                self.values[param] = scalars.load(code, scalar, slot)

    def infer_sizes(self) -> None:
        for k, param in enumerate(self.entry.params[: self.entry.size_count]):
            (a, b), size = next((ab, size) for dim, size in self.axes if (ab := _line(dim, param)))
            if b:
                size = self.code.binary("sub", size, b)
                self.need(self.code.compare("sge", size, 0))
            self.values[param] = self.code.divide(size, i64(a))
            self.code.store(self.values[param], self.code.offset(self.frame, 8 * k))
        for dim, size in self.axes:
            if (expected := self.sizes(dim)) != size:
                self.need(self.code.compare("eq", expected, size))

    def slot_of(self, result: int) -> Value:
        return self.code.offset(self.frame, 8 * len(self.entry.params) + 16 * result)

    def new_arrays(self) -> dict[int, Value]:
        code, types = self.code, dict(enumerate(self.entry.result_types))
        shapes = {k: [*map(self.sizes, t.shape)] for k, t in types.items() if isinstance(t, Tensor)}
        arrays, made = {}, Value("i1", "true")
        for k, lengths in shapes.items():
            shape, rank = code.slot(8 * len(lengths)), Value("i32", str(len(lengths)))
            for axis, length in enumerate(lengths):
                code.store(length, code.offset(shape, 8 * axis))
            dtype = _dtype(scalar_of(types[k]))
            arrays[k] = code.call("ptr", "@esque_new_array", dtype, rank, shape, self.slot_of(k))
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

    def result(self, layout: Layout, arrays: dict[int, Value]) -> Value:
        code = self.code
        items = [
            arrays.get(k)
            or code.call("ptr", "@PyArray_Scalar", self.slot_of(k), _dtype(scalar_of(type)), NULL)
            for k, type in enumerate(self.entry.result_types)
        ]
        if not isinstance(layout, Tuple):
            return items[0]
        form, args = _build_form(layout, iter(items))
        return code.call("ptr (ptr, ...)", "@Py_BuildValue", self.module.c_string(form), *args)


def _build_form(layout: Layout, items: Iterator[Value]) -> tuple[str, Sequence[Value]]:
    """A format for `Py_BuildValue`, and its arguments."""
    if not isinstance(layout, Tuple):
        return "N", [next(items)]
    if not layout.items:
        return "O", [ptr("@_Py_NoneStruct")]
    parts = [_build_form(item, items) for item in layout.items]
    return f"({''.join(form for form, _ in parts)})", [arg for _, args in parts for arg in args]

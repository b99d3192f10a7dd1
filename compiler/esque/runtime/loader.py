"""Linking object code into this process, with the run-time library that all of it shares."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from esque.ceir.data import dtype_of
from esque.errors import RunError
from esque.llvm import gemm, runtime
from esque.llvm.module import Effort, Module
from esque.llvm.python_interface import NUMERIC
from esque.runtime import machine
from esque.runtime.cache import cached
from esque.scalars import Scalar

# Places in the table of NumPy's C API, which never change.
_NUMPY_FUNCTIONS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94}

_library_numbers = itertools.count()


def load(text: str, exports: Iterable[str], module: Module) -> Any:
    """Compiles a module. The result maps `exports` to addresses, and unloads them when dropped."""
    with machine.LOCK:
        needs = [core(), *map(_product, module.products)]
        needs += [heap()] if runtime.uses_heap("".join(module.definitions)) else []
        return _link(text, exports, needs, module.effort)


@cache
def core() -> Any:
    text = runtime.core_module(machine.host())
    return _link(text, runtime.exports(text), [], "none")


@cache
def heap() -> Any:
    text = runtime.heap_module(machine.host())
    with machine.LOCK:
        return _link(text, runtime.exports(text), [core()], "by hand")


@cache
def _product(scalar: Scalar) -> Any:
    target = machine.host()
    text = gemm.module(scalar, gemm.Registers.of(target.triple, target.features))
    return _link(text, [gemm.symbol(scalar)[1:]], [], effort="by hand")


def _link(text: str, exports: Iterable[str], needs: Iterable[Any], effort: Effort) -> Any:
    target = machine.host()
    key = f"{_compiler()} {target} {effort}\n{text}"
    builder = llvm.JITLibraryBuilder()
    builder.add_object_img(cached(key, lambda: machine.compile_object(text, target, effort)))
    for library in needs:
        builder.add_jit_library(library.name)
    builder.add_current_process()
    for name, address in _python_symbols().items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_engine(), f"esque{next(_library_numbers)}")


@cache
def _compiler() -> str:
    """What turns a module's text into code, besides the target."""
    return f"{llvmlite.__version__} {llvm.llvm_version_info} {Path(machine.__file__).read_text()}"


@cache
def _engine() -> Any:
    machine.host()
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def _raise(message: bytes, file: bytes, line: int, column: int) -> NoReturn:
    raise RunError(
        message.decode(errors="replace"), file.decode(errors="surrogateescape"), line, column
    )


@cache
def _python_symbols() -> Mapping[str, int]:
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.cast(open_capsule(capsule, None), ctypes.POINTER(ctypes.c_size_t))
    objects = {"ndarray": np.ndarray, "raise": _raise, **{s.name: dtype_of(s) for s in NUMERIC}}
    return {
        **{f"python.{name}": id(item) for name, item in objects.items()},
        **{name: table[place] for name, place in _NUMPY_FUNCTIONS.items()},
    }

"""Linking object code into this process, with the run-time library that all of it shares."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from esque.base.forking import hold_across_forks
from esque.base.scalars import Scalar
from esque.errors import RunError
from esque.ir.data import dtype_of
from esque.runtime import machine
from esque.runtime.cache import cached, read, write
from esque.targets.cpu import gemm, runtime
from esque.targets.cpu.interfaces.python_interface import NUMERIC
from esque.targets.cpu.module import Effort, Module

# Places in the table of NumPy's C API, which never change.
_NUMPY_FUNCTIONS = {"PyArray_Scalar": 60, "PyArray_NewFromDescr": 94}

_library_numbers = itertools.count()

# Any thread that drops a function takes llvmlite's own lock, to unload its code.
hold_across_forks(machine.LOCK, llvm.ffi.lib._lock._lock)


@dataclass(frozen=True, slots=True)
class Unit:
    """Object code, and which of the shared libraries it needs besides the core."""

    code: bytes
    exports: tuple[str, ...]
    products: tuple[Scalar, ...]
    uses_heap: bool


class _Support:
    """A module of the run-time library. Unless it is cached, it compiles on another core."""

    def __init__(self, text: str, effort: Effort, exports: Iterable[str]) -> None:
        self._key, self._exports = _key(text, effort), exports
        self._code = read(self._key) or machine.Job(text, machine.host(), effort)

    def link(self, *needs: Any) -> Any:
        if isinstance(self._code, machine.Job):
            self._code = write(self._key, self._code.result())
        return _link(self._code, self._exports, needs)


def start_core() -> None:
    """For a caller that has other work to do before it loads anything."""
    with machine.LOCK:
        _core()


def compile_unit(text: str, exports: Iterable[str], module: Module) -> Unit:
    uses_heap = runtime.uses_heap("".join(module.definitions))
    with machine.LOCK:
        for scalar in module.products:
            _product(scalar)
        if uses_heap:
            _heap()
    effort = module.effort
    code = cached(_key(text, effort), lambda: machine.compile_object(text, machine.host(), effort))
    return Unit(code, tuple(exports), tuple(module.products), uses_heap)


def load(unit: Unit) -> Any:
    """The result maps the exports to their addresses, and unloads them when it is dropped."""
    with machine.LOCK:
        needs = [core(), *([heap()] if unit.uses_heap else []), *map(product, unit.products)]
        return _link(unit.code, unit.exports, needs)


@cache
def core() -> Any:
    return _core().link()


@cache
def heap() -> Any:
    return _heap().link(core())


@cache
def product(scalar: Scalar) -> Any:
    return _product(scalar).link()


@cache
def _core() -> _Support:
    text = runtime.core_module(machine.host())
    return _Support(text, "none", runtime.exports(text))


@cache
def _heap() -> _Support:
    text = runtime.heap_module(machine.host())
    return _Support(text, "by hand", runtime.exports(text))


@cache
def _product(scalar: Scalar) -> _Support:
    target = machine.host()
    text = gemm.module(scalar, gemm.Registers.of(target.triple, target.features))
    return _Support(text, "by hand", [gemm.symbol(scalar)[1:]])


def _key(text: str, effort: Effort) -> str:
    return f"{toolchain()} {effort} {Path(machine.__file__).read_text('utf-8')} {text}"


def toolchain() -> str:
    return f"{llvmlite.__version__} {llvm.llvm_version_info} {machine.host()}"


def _link(code: bytes, exports: Iterable[str], needs: Iterable[Any]) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    for library in needs:
        builder.add_jit_library(library.name)
    builder.add_current_process()
    for name, address in _python_symbols().items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    with machine.LOCK:
        return builder.link(_engine(), f"esque{next(_library_numbers)}")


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

"""Linking object code into this process, with the run-time library that all of it shares."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import llvmlite
import llvmlite.binding as llvm

from esque.base.forking import hold_across_forks
from esque.base.scalars import Scalar
from esque.errors import RunError
from esque.ir.data import dtype_of
from esque.runtime import c, machine
from esque.runtime.cache import cached
from esque.targets.cpu.interfaces.python_arguments import NUMERIC
from esque.targets.cpu.module import Effort, Module

_library_numbers = itertools.count()

# Any thread that drops a function takes llvmlite's own lock, to unload its code.
hold_across_forks(machine.LOCK, llvm.ffi.lib._lock._lock)


@dataclass(frozen=True, slots=True)
class Unit:
    """Object code, and the matrix kernels that it needs."""

    code: bytes
    exports: tuple[str, ...]
    products: tuple[Scalar, ...]


def compile_unit(text: str, exports: Iterable[str], module: Module) -> Unit:
    effort = module.effort
    code = cached(_key(text, effort), lambda: machine.compile_object(text, machine.host(), effort))
    return Unit(code, tuple(exports), tuple(module.products))


def load(unit: Unit) -> Any:
    """The result maps the exports to their addresses, and unloads them when it is dropped."""
    with machine.LOCK:
        needs = [core(), *([kernels()] if unit.products else [])]
        return _link(unit.code, unit.exports, needs)


@cache
def core() -> Any:
    """The run-time library."""
    exports = ["esque_python_start", "esque_python_run", "esque_open", "esque_close", "esque_audit"]
    library = _link(c.object_file(machine.host()), [*exports, "esque_release"], [])
    start = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.py_object] * 3)
    dtypes, numpy = tuple(map(dtype_of, NUMERIC)), import_module("numpy._core._multiarray_umath")
    headers = object.__basicsize__, tuple.__basicsize__
    start(library["esque_python_start"])(*headers, _raise, dtypes, numpy._ARRAY_API)
    return library


@cache
def kernels() -> Any:
    """The matrix products."""
    return _link(c.kernels_file(machine.host()), [], [])


def _key(text: str, effort: Effort) -> str:
    return f"{toolchain()} {effort} {Path(machine.__file__).read_text('utf-8')} {text}"


def toolchain() -> str:
    return f"{llvmlite.__version__} {llvm.llvm_version_info} {machine.host()}"


def _link(code: bytes, exports: Iterable[str], needs: Iterable[Any]) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    for library in needs:
        builder.add_jit_library(library.name)
    builder.add_current_process()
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

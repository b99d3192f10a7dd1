"""Linking object code into this process, with the run-time library that all of it shares."""

from __future__ import annotations

import ctypes
import itertools
import struct
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, NoReturn

import llvmlite
import llvmlite.binding as llvm

from esque.errors import RunError
from esque.ir.data import dtype_of
from esque.ir.fingerprint import SourcePlace
from esque.runtime import c, machine
from esque.runtime.cache import compiler
from esque.targets.cpu.interfaces.python_arguments import NUMERIC
from esque.targets.cpu.module import encode, file_name, stack_reserve
from esque.targets.cpu.runtime import CALL, PLACE

_library_numbers = itertools.count()


@dataclass(frozen=True, slots=True)
class Object:
    """The machine code of one call group."""

    code: bytes
    exports: list[str]
    has_products: bool
    frame_bytes: int
    is_recursive: bool


class Link(NamedTuple):
    """One use of an object."""

    object: str
    places: tuple[int, ...]  # for its table, by their numbers in the program's
    callees: tuple[tuple[int, int], ...]  # an earlier link, and a function in its group


class Image(NamedTuple):
    """All the code of a program, which holds no place in its source. The entry is linked last."""

    objects: dict[str, Object]
    links: list[Link]


def key(kind: str, name: str) -> str:
    """For the cache, which other compilers and other machines may share."""
    return f"{compiler()} {llvmlite.__version__} {machine.host()} {kind} {name}"


class Loaded:
    """An image in this process, until this is dropped. It maps the entry's exports to addresses."""

    def __init__(self, image: Image, places: Sequence[SourcePlace]) -> None:
        self._libraries: list[Any] = []
        self._files = {file: ctypes.c_char_p(encode(file)) for file in map(file_name, places)}
        weakref.finalize(self, _unload, self._libraries).atexit = False
        records = [self._record(place) for place in places]
        used = [image.objects[use.object] for use in image.links]
        for use, made in zip(image.links, used):
            callees = (self._libraries[home][f"function.{k}"] for home, k in use.callees)
            imports = {f"callee.{k}": address for k, address in enumerate(callees)}
            with machine.LOCK:
                needs = [core(), *([kernels()] if made.has_products else [])]
                self._libraries.append(link(made.code, made.exports, needs, imports))
            _write(self["places"], b"".join(records[k] for k in use.places))
        frames, recurses = sum(o.frame_bytes for o in used), any(o.is_recursive for o in used)
        reserve = struct.pack("q", stack_reserve(frames, recurses))
        _write(self["call"] + CALL.offsets["stack_reserve"], reserve)

    def __getitem__(self, name: str) -> int:
        return int(self._libraries[-1][name])

    def _record(self, place: SourcePlace) -> bytes:
        file = ctypes.cast(self._files[file_name(place)], ctypes.c_void_p).value
        return struct.pack(PLACE.format, place.line, place.column, file)


def _write(address: int, data: bytes) -> None:
    ctypes.memmove(address, data, len(data))


def _unload(libraries: list[Any]) -> None:
    with machine.LOCK:  # any thread may drop a function, and a fork must not find it half done
        libraries.clear()


@cache
def core() -> Any:
    """The run-time library."""
    exports = ["esque_python_start", "esque_python_run", "esque_open", "esque_close", "esque_audit"]
    library = link(c.object_file(machine.host()), [*exports, "esque_release"])
    start = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 2, *[ctypes.py_object] * 3)
    dtypes, numpy = tuple(map(dtype_of, NUMERIC)), import_module("numpy._core._multiarray_umath")
    headers = object.__basicsize__, tuple.__basicsize__
    start(library["esque_python_start"])(*headers, _raise, dtypes, numpy._ARRAY_API)
    return library


@cache
def kernels() -> Any:
    """The matrix products."""
    return link(c.kernels_file(machine.host()), [])


def link(
    code: bytes, exports: Iterable[str], needs: Iterable[Any] = (), imports: Mapping[str, int] = {}
) -> Any:
    """The result maps the exports to their addresses, and unloads them when it is dropped."""
    builder = llvm.JITLibraryBuilder().add_object_img(code)
    for library in needs:
        builder.add_jit_library(library.name)
    builder.add_current_process()
    for name, address in imports.items():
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

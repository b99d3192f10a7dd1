"""Calling an entry whose machine code is in this process."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p, py_object
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from esque import errors
from esque.base.scalars import STRING
from esque.base.stack import with_big_stack
from esque.ir.data import Value, dtype_of
from esque.ir.fingerprint import Fingerprint, SourcePlace
from esque.ir.nodes import Function
from esque.ir.storage import fits_buffer, holds_enums
from esque.ir.values import Tensor
from esque.ir.walk import reachable
from esque.passes import Options
from esque.runtime import loader
from esque.runtime.marshal import Reader, Sizes, Writer, lengths
from esque.targets.cpu.interfaces.python_arguments import Record
from esque.targets.cpu.interfaces.python_interface import (
    direct_signatures,
    records_of,
)
from esque.targets.cpu.runtime import CONTEXT

_Callable = Callable[..., Any]
_ClassOf = Callable[[Record], type]

_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02
_COUNTERS = [CONTEXT.offsets[field] for field in ("allocations", "bytes_in_use", "peak_bytes")]


@dataclass(frozen=True, slots=True)
class Usage:
    """What one call took from the heap. Results in buffers and small tensors take nothing."""

    allocations: int
    leaked: int  # bytes that were never released, and that only the end of the call freed
    peak_bytes: int


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p))


def load(entry: Function) -> Native:
    """Machine code for an entry in loop form."""
    from esque.runtime.separate import compile_separately

    places = with_big_stack(Fingerprint, reachable(entry)).places
    return Native(entry, with_big_stack(compile_separately, entry, Options(), places), list(places))


class Native:
    def __init__(self, entry: Function, image: loader.Image, places: Sequence[SourcePlace]) -> None:
        """Only the entry's header is read."""
        self.entry = entry
        self._library = loader.Loaded(image, places)
        self._call = self._library["call"]

    def call(self, args: Sequence[Value]) -> list[Value]:
        """The flat results. The arguments, shape parameters first, must have the right shapes."""
        return self._run(args, audit=False)[0]

    def usage(self, args: Sequence[Value]) -> Usage:
        return self._run(args, audit=True)[1]

    def fast_call(self, fallback: _Callable, class_of: _ClassOf | None = None) -> _Callable | None:
        """A function of the signature's own arguments, unless their types are too intricate.

        It runs no Python for plain numbers, contiguous arrays of the right types and shapes, and
        tuples and records of those. Any other call goes to `fallback`. `class_of` gives the class
        of each record; see `esque.targets.cpu.interfaces.python_arguments`.
        """
        return self._function("direct", fallback, class_of)

    def flat_call(self, fallback: _Callable) -> _Callable | None:
        """The same for a signature with records, as a function from leaves to a tuple of leaves."""
        return self._function("flat", fallback, None)

    def _function(
        self, name: str, fallback: _Callable, class_of: _ClassOf | None
    ) -> _Callable | None:
        signature = direct_signatures(self.entry).get(name)
        records = records_of(signature) if signature else []
        if not signature or (records and not class_of):
            return None
        classes = map(class_of, records) if class_of else ()
        method = _MethodDef(self.entry.name.encode(), self._library[name], _FASTCALL_WITH_KEYWORDS)
        held = (fallback, *classes, method, self)
        function: _Callable = _routines().new_function(ctypes.addressof(method), held, None)
        return function

    def _run(self, args: Sequence[Value], audit: bool) -> tuple[list[Value], Usage]:
        entry, writer, routines = self.entry, Writer(), _routines()
        sizes = dict(zip(entry.params, args, strict=True))
        with np.errstate(over="ignore"):
            slots = [writer.slot(arg, param.type) for param, arg in sizes.items()]
            writer.finish()
        buffers = {
            k: self._buffer(type, sizes)
            for k, type in enumerate(entry.result_types)
            if isinstance(type, Tensor) and fits_buffer(type)
        }
        frame = (ctypes.c_uint64 * (len(slots) + 2 * len(entry.result_types)))()
        ctypes.memmove(frame, b"".join(slots), 8 * len(slots))
        for k, buffer in buffers.items():
            frame[len(slots) + 2 * k] = buffer.ctypes.data
        context = routines.open()
        if not context:
            raise MemoryError
        try:
            if audit:
                routines.audit(context)
            routines.run(context, self._call, frame)
            results = self._results(ctypes.addressof(frame) + 8 * len(slots), buffers, sizes)
            for k, type in enumerate(entry.result_types):
                if audit and holds_enums(type):
                    routines.release(context, frame[len(slots) + 2 * k + 1])
            return results, Usage(*(c_int64.from_address(context + at).value for at in _COUNTERS))
        finally:
            routines.close(context)

    def _buffer(self, type: Tensor, sizes: Sizes) -> Value:
        """Room for a result. If its shape is impossible, the call fails before it writes there."""
        try:
            shape = lengths(type.shape, sizes)
        except ZeroDivisionError:
            shape = (-1,)
        if not all(0 <= length < 1 << 63 for length in shape):
            shape = (0,)
        try:
            return np.empty(shape, dtype_of(type) if type.element != STRING else np.uint64)
        except (MemoryError, ValueError):
            at, message = self.entry.origin, errors.worded(errors.OUT_OF_MEMORY)
            raise errors.RunError(message, at.file, at.line, at.column) from None

    def _results(self, slots: int, buffers: dict[int, Value], sizes: Sizes) -> list[Value]:
        reader = Reader()
        results = [
            buffers[k]
            if k in buffers and not dtype_of(type).hasobject
            else reader.reader(type, sizes)(slots + 16 * k)
            for k, type in enumerate(self.entry.result_types)
        ]
        reader.finish()
        return results


@cache
def _routines() -> SimpleNamespace:
    """These keep the GIL, and raise the exception that native code has set."""
    library, function = loader.core(), ctypes.PYFUNCTYPE
    run = function(c_bool, c_void_p, c_void_p, c_void_p)
    new_function = function(py_object, c_void_p, py_object, c_void_p)
    return SimpleNamespace(
        open=function(c_void_p)(library["esque_open"]),
        close=function(None, c_void_p)(library["esque_close"]),
        audit=function(None, c_void_p)(library["esque_audit"]),
        release=function(None, c_void_p, c_void_p)(library["esque_release"]),
        run=run(library["esque_python_run"]),
        new_function=new_function(("PyCFunction_NewEx", ctypes.pythonapi)),
    )

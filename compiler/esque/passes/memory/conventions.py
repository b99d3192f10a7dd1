"""Borrow inference: a parameter is borrowed unless the function goes on to store into it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.scalars import Scalar
from esque.ir.nodes import Function
from esque.ir.storage import Convention, Passing, fits_buffer, is_small
from esque.ir.values import Var
from esque.ir.walk import instrs_in, is_recursive
from esque.passes.analysis.properties import is_thread_safe
from esque.passes.memory.escape import Escapes


def infer_conventions(group: Sequence[Function]) -> None:
    """Gives a convention to each of some mutually recursive functions."""
    recursive = is_recursive(group)
    for function in group:
        function.convention = _borrowing(function, recursive)
    # An entry's arguments are its caller's arrays, which are never counted and never written.
    pending = [function for function in group if not function.is_entry]
    while pending:
        function = pending.pop()
        escapes = Escapes(function)
        params = tuple(_passing(param, escapes) for param in function.params)
        if params != function.planned.params:
            function.convention = replace(function.planned, params=params)
            pending = list(group) if recursive else []


def _borrowing(function: Function, recursive: bool) -> Convention:
    has_buffer = fits_buffer if function.is_entry else is_small
    instrs = list(instrs_in(function.body.instrs))
    return Convention(
        tuple("value" if isinstance(p.type, Scalar) else "borrowed" for p in function.params),
        tuple("buffer" if has_buffer(type) else "returned" for type in function.result_types),
        not (function.is_entry or function.origin.is_users),
        recursive,
        not (function.is_entry or recursive) and is_thread_safe(instrs, function.params),
    )


def _passing(param: Var, escapes: Escapes) -> Passing:
    if isinstance(param.type, Scalar):
        return "value"
    if param in escapes.mutated and not is_small(param.type):
        return "owned"
    return "escaping" if param in escapes.escaping else "borrowed"

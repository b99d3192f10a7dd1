"""How functions pass values: borrow inference for parameters, and buffers for results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from esque.base.scalars import Scalar
from esque.ir.nodes import Function
from esque.ir.storage import Convention, Passing, fits_buffer, is_small
from esque.ir.values import Atom, Type, Var, shape_of
from esque.ir.walk import instrs_in, is_recursive
from esque.passes.analysis.properties import is_thread_safe
from esque.passes.memory.escape import Escapes
from esque.passes.memory.ownership import Reference


def infer_conventions(group: Sequence[Function]) -> None:
    """A parameter is borrowed unless one of the group goes on to store into it."""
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


def ask_for_buffers(function: Function, known: Mapping[Atom, Reference]) -> None:
    """Has each result that a planned function builds afresh built where its caller wants it."""
    made = {v for instr in function.body.instrs for v in instr.results if v.place == "heap"}
    results = list(function.planned.results)
    for k, (result, type) in enumerate(zip(function.body.results, function.result_types)):
        first = known[result].buffer if fits_buffer(type) and known[result].unique else None
        if isinstance(first, Var) and first in made and _is_safe_to_allocate(type, function):
            first.place, results[k] = k, "buffer"
    function.convention = replace(function.planned, results=tuple(results))


def _is_safe_to_allocate(type: Type, function: Function) -> bool:
    """No axis may be negative, since it is for the callee to report that."""
    sizes = set(function.params[: function.size_count])
    axes = set(shape_of(type)).difference(*(shape_of(param.type) for param in function.params))
    return all(n > 0 and sizes.issuperset(factors) for dim in axes for factors, n in dim.terms)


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

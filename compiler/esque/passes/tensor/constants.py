"""Finds the shape parameters that have one constant value in every call."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.control import Call
from esque.ir.nodes import Function
from esque.ir.values import Atom, Const, Var, substitute
from esque.ir.walk import instrs_in, reachable


def constant_sizes(entries: Sequence[Function]) -> dict[Var, Atom]:
    """A parameter starts with the first value seen, and stands for itself once calls disagree."""
    values: dict[Var, Atom] = {param: param for entry in entries for param in entry.params}
    calls = {
        function: [i for i in instrs_in(function.body.instrs) if isinstance(i.op, Call)]
        for function in reachable(*entries)
    }
    pending, seen = list(entries), set(entries)
    while pending:
        for call in calls[pending.pop()]:
            assert isinstance(call.op, Call)
            callee = call.op.function
            changed = callee not in seen
            for param, arg in zip(callee.params[: callee.size_count], call.args):
                value = substitute(arg, values)
                fixed = isinstance(value, Const) and int(value.value) >= 0
                agreed = value if fixed and values.get(param, value) == value else param
                changed |= values.get(param) != agreed
                values[param] = agreed
            seen.add(callee)
            pending += [callee] * changed
    return {param: value for param, value in values.items() if isinstance(value, Const)}

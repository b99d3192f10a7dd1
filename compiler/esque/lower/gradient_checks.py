"""`check_grad(f, x)`, as a call that `esque test` answers itself. Anywhere else it fails."""

from __future__ import annotations

from dataclasses import dataclass

from esque.base.scalars import BOOL
from esque.frontend import types
from esque.frontend.types import tree
from esque.ir.builder import Copier
from esque.ir.control import Call, Fail
from esque.ir.layout import Layout
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import const, substitute
from esque.lower.calls import closure
from esque.lower.frame import Frame, lowers
from esque.lower.values import Value, arguments, flatten

_ONLY_IN_TESTS = "`check_grad` runs only in `esque test`; in Python, call `esque.check_grad`"


@dataclass(eq=False, repr=False, kw_only=True)
class GradientCheck(Function):
    """Has the parameters of `subject`, and tells whether that is differentiated rightly there."""

    subject: Function
    # What the last parameters hold, which vary. None if `subject` is a declared derivative.
    point: tuple[str, Layout] | None
    result: Layout


@lowers("check_grad")
def check_grad(f: Frame, node: tree.Builtin) -> Value:
    function, x = node.args
    subject, captured = closure(f, function, f"{f.ref.name}_check_grad")
    args = arguments(f, subject, [*captured, *flatten(f.lower(x))])
    point: tuple[str, Layout] | None = _name(function, x), f.layout(x.type)
    match subject.body.instrs:
        case [Instr(Call(callee), given)] if _names_a_derivative(f, function):
            by = dict(zip(subject.params, args))
            subject, args, point = callee, [substitute(arg, by) for arg in given], None
    assert isinstance(function.type, types.Fn)
    params, result = Copier().fresh(subject.params), f.layout(function.type.result)
    check = GradientCheck(
        node.name, params, (BOOL,), subject.size_count, subject=subject, point=point, result=result
    )
    check.origin = f.origin
    failure = Instr(Fail((_ONLY_IN_TESTS,)), (), (), origin=f.origin)
    check.body = Block(params, (failure,), (const(False, BOOL),))
    return f.call(check, args)[0]


def _is_written(function: tree.Lambda) -> bool:
    """The checker makes a lambda of a function's name, all in one place."""
    return function.body.span != function.span


def _name(function: tree.Expr, x: tree.Expr) -> str:
    match function:
        case tree.Lambda(params=[tree.Bind(symbol=symbol)]) if _is_written(function):
            return symbol.name
    return x.symbol.name if isinstance(x, tree.Use) else "x"


def _names_a_derivative(f: Frame, function: tree.Expr) -> bool:
    match function:
        case tree.Lambda(body=tree.Call(function=callee)) if not _is_written(function):
            return f.unit.db.signature(callee).derivation is not None
    return False

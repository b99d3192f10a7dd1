"""A CEIR function's vector-Jacobian and Jacobian-vector products, as functions of their own."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.builder import Copier
from esque.ir.control import Derivative, Vjp
from esque.ir.nodes import Block, Function
from esque.ir.values import Type, Var, is_differentiable


def differentiable(types: Sequence[Type]) -> tuple[int, ...]:
    return tuple(k for k, type in enumerate(types) if is_differentiable(type))


def as_function(op: Derivative) -> Function:
    """(*arguments, *seeds) -> the derivatives that `op` gives, without the function's results."""
    function, build = op.function, Copier(op.function.origin)
    params = build.fresh(function.params)
    results = function.result_types_for(params)
    types = [results[k] for k in op.of] if isinstance(op, Vjp) else [params[k].type for k in op.wrt]
    seeds = tuple(Var("seed", type) for type in types)
    derivatives = tuple(build.emit(op, params + seeds)[len(results) :])
    name = f"{function.name}_{type(op).__name__.lower()}"
    returned = tuple(value.type for value in derivatives)
    whole = Function(name, params + seeds, returned, function.size_count, function.origin)
    whole.body = Block(whole.params, tuple(build.instrs), derivatives)
    return whole

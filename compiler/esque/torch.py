"""esque functions as PyTorch operations. This module needs PyTorch, and nothing else imports it.

layer = esque.torch.wrap(model.dense)
layer(w, b, x).sum().backward()
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import torch

from esque import pipeline
from esque.api import jacobian_products, pack
from esque.api.definitions import Definitions
from esque.api.function import Function
from esque.api.instance import Instance
from esque.api.program import Program
from esque.api.records import Record, Struct, Variant
from esque.base.scalars import Scalar
from esque.frontend import types
from esque.ir import nodes
from esque.ir.control import Vjp
from esque.ir.data import EnumValue
from esque.ir.values import element_of


def wrap(function: Function) -> Wrapped:
    """`function` on CPU tensors, with its derivatives of every order known to autograd."""
    if not isinstance(function, Function):
        raise TypeError(f"`wrap` takes an esque function, not a {type(function).__name__}")
    return Wrapped(function)


class Wrapped:
    """Gradients reach tensors that are arguments, or are in lists, tuples and structs."""

    def __init__(self, function: Function) -> None:
        self.__wrapped__ = function
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self._operation: Callable[[Instance], _Operation] = cache(_operation_of)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        values, given = function._bind(args, kwargs)
        instance, flat = function._prepare([_detached(value) for value in values], given)
        definitions, first = function._session.definitions, len(instance.shape_params)
        originals = _leaves(definitions, types.Tuple(tuple(instance.types)), values)
        for k, original in enumerate(map(_stacked, originals), first):
            if _is_float_tensor(original):
                flat[k] = original.to(getattr(torch, flat[k].dtype.name))
        if torch.is_grad_enabled() and any(map(_has_history, flat)):
            flat = _snapshot(flat)
        return instance.unpack(_Call.apply(self._operation(instance), *flat))

    def __reduce__(self) -> tuple[Any, ...]:
        return Wrapped, (self.__wrapped__,)


class _Operation:
    """A function of flat values."""

    def __init__(self, program: Program, function: nodes.Function) -> None:
        self.program, self.function = program, function
        results = function.result_types
        self.outputs = jacobian_products.differentiable(results)
        if not all(isinstance(element_of(results[k]), Scalar) for k in self.outputs):
            why = "which autograd cannot follow"
            raise TypeError(f"`{function.name}` returns floats in an enum, {why}")
        self.native, self.backward = cache(lambda: program.native(function)), cache(self._backward)

    def _backward(self, wrt: tuple[int, ...]) -> _Operation:
        vjp = Vjp(self.function, wrt, self.outputs)
        return _Operation(self.program, jacobian_products.as_function(vjp))


def _operation_of(instance: Instance) -> _Operation:
    (function,) = instance.program.ask(pipeline.lowered, instance.entry)
    return _Operation(instance.program, function)


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, operation: _Operation, *flat: Any) -> tuple[Any, ...]:
        ctx.operation = operation
        ctx.others = [None if isinstance(value, torch.Tensor) else value for value in flat]
        ctx.save_for_backward(*(value for value in flat if isinstance(value, torch.Tensor)))
        results = operation.native().call([_dense(value) for value in flat])
        return tuple(_as_tensor(value) for value in results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        saved = iter(ctx.saved_tensors)
        flat = [next(saved) if value is None else value for value in ctx.others]
        wrt = tuple(k for k, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        seeds = [cotangents[k] for k in ctx.operation.outputs]
        gradients = dict(zip(wrt, _Call.apply(ctx.operation.backward(wrt), *flat, *seeds)))
        return None, *map(gradients.get, range(len(flat)))


def _has_history(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.requires_grad)


def _snapshot(flat: list[Any]) -> list[Any]:
    """Copies the data, which the caller may change before `backward` without autograd noticing."""
    pending: list[EnumValue] = []
    seen: set[EnumValue] = set()

    def copy(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value if value.requires_grad else value.clone()
        if isinstance(value, np.ndarray):
            for item in value.flat if value.dtype.hasobject else ():
                copy(item)
            return value.copy()
        if isinstance(value, EnumValue) and value not in seen:  # made for this call, so ours
            seen.add(value)
            pending.append(value)
        return value

    flat = list(map(copy, flat))
    while pending:
        node = pending.pop()
        node.contents = tuple(map(copy, node.contents))
    return flat


def _dense(value: Any) -> Any:
    return value.contiguous().numpy(force=True)[()] if isinstance(value, torch.Tensor) else value


def _as_tensor(value: Any) -> Any:
    is_numeric = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fiub"
    return torch.from_numpy(np.asarray(value)) if is_numeric else value


def _detached(value: Any) -> Any:
    """The value as the plain function takes it."""
    if isinstance(value, Struct):
        return value._of(tuple(map(_detached, value)))
    if isinstance(value, Variant):
        _refuse_history(value)
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_detached, value))
    if isinstance(value, dict):
        return {key: _detached(item) for key, item in value.items()}
    if isinstance(value, torch.Tensor):
        return value.detach().float() if value.dtype == torch.bfloat16 else value.detach()
    return value


def _refuse_history(variant: Any) -> None:
    pending = [variant]
    while pending:
        value = pending.pop()
        if isinstance(value, Record | tuple | list | dict):
            pending += value.values() if isinstance(value, dict) else value
        elif _has_history(value):
            raise TypeError(
                "autograd cannot follow a tensor inside an enum: detach it, or use `esque.grad`"
            )


def _leaves(definitions: Definitions, type: types.Type, value: Any) -> list[Any]:
    """What the caller gave for each flat value: a tensor, or nested lists that may hold some."""
    parts: Iterable[tuple[types.Type, Any]]
    if isinstance(type, types.Tuple):
        parts = zip(type.items, value or ())
    elif isinstance(type, types.Named):
        if not isinstance(struct := definitions[type.ref], types.Struct):
            _refuse_history(value)
            return [None]
        fields = pack.struct_fields(value, definitions.struct_class(type.ref), "")
        parts = zip(struct.fields_of(type), fields)
    elif isinstance(type, types.Tensor) and isinstance(type.element, types.Named):
        row = types.tensor(type.element, type.dims[1:])
        rows = [_leaves(definitions, row, item) for item in value]
        return list(zip(*rows)) if rows else [None] * len(definitions.leaves(type))
    else:
        return [value]
    return [leaf for part, item in parts for leaf in _leaves(definitions, part, item)]


def _is_float_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and bool(value.is_floating_point())


def _stacked(value: Any) -> Any:
    """Nested lists that hold tensors, as one tensor that keeps their history."""
    items = list(map(_stacked, value)) if isinstance(value, tuple | list) else []
    if not any(map(_is_float_tensor, items)):
        return value
    return torch.stack([torch.as_tensor(item, dtype=torch.float64) for item in items])

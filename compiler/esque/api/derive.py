"""Derivatives that the file does not declare."""

from __future__ import annotations

from esque.api.function import Function
from esque.api.interface import derivative_warnings
from esque.frontend.types import Derivation, Tuple, show
from esque.semantics.functions import is_float, takes_function


def grad(function: Function, *parameters: str) -> Function:
    """The gradient of a scalar function in the named parameters, as `@grad` would declare it.

    It warns as that would, too, and lists the warnings in its `__warnings__`.
    """
    return _derive("grad", function, parameters)


def value_and_grad(function: Function, *parameters: str) -> Function:
    """Returns `(value, *gradients)`, as `@value_and_grad` would declare it."""
    return _derive("value_and_grad", function, parameters)


def _derive(kind: str, function: Function, parameters: tuple[str, ...]) -> Function:
    if not isinstance(function, Function):
        raise TypeError(f"`{kind}` takes an esque function, not a {type(function).__name__}")
    signature, session = function._signature, function._session
    name, names = function.__name__, [param.name for param in signature.params]
    if function._derivation:
        raise TypeError(f"`{name}` is derived already: declare it in the file to derive it again")
    if "io" in signature.attributes:
        raise TypeError(f"`{name}` is @io, and only a pure function has a gradient")
    if takes_function(signature) or any(param.by_ref for param in signature.params):
        raise TypeError(f"`{name}` has a function or `&mut` parameter, so it cannot be derived")
    loss = signature.result
    if kind == "value_and_grad" and isinstance(loss, Tuple) and len(loss.items) == 2:
        loss = loss.items[0]
    if not is_float(loss):
        raise TypeError(f"a gradient needs a float scalar, but `{name}` returns {show(loss)}")
    if not parameters:
        raise TypeError(f"name the parameters to differentiate `{name}` in: {', '.join(names)}")
    for parameter in parameters:
        if parameter not in names:
            raise ValueError(f"`{name}` has no parameter {parameter!r}, only {', '.join(names)}")
        if parameters.count(parameter) > 1:
            raise ValueError(f"`{parameter}` is named twice")
    wrt = tuple(map(names.index, parameters))
    for param in (signature.params[k] for k in wrt):
        if not session.program.ask(lambda db, type: db.is_differentiable(type), param.type):
            raise TypeError(f"`{param.name}` is {show(param.type)}, which is not differentiable")
    derivation = Derivation(kind, wrt)
    derived = session.function(function._ref, derivation)
    if "__warnings__" not in (known := vars(derived)):
        known["__warnings__"] = derivative_warnings(session.program, function._ref, derivation)
    session.warn(known["__warnings__"])
    return derived

"""A compiled function as Python sees it, and the derivatives that its file does not declare."""

from __future__ import annotations

import inspect
import operator
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from esque import pipeline
from esque.api import generics
from esque.api.instance import Instance, at_any_depth
from esque.api.interface import derivative_warnings
from esque.api.records import class_of, python_name
from esque.base.forking import delaying_forks
from esque.frontend import types
from esque.frontend.types import (
    Derivation,
    Ref,
    Signature,
    Symbol,
    Tensor,
    Tuple,
    Type,
    TypeParam,
    show,
)
from esque.semantics.functions import is_float, takes_function

if TYPE_CHECKING:
    from esque.api.module import Session


class Function:
    """Call it with arrays, lists or numbers. It is compiled when it is first called."""

    # `__call__` is a slot, so that each function can put its own native entry point there: a call
    # whose arguments need no conversion then runs no Python at all.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]

    def __init__(self, session: Session, ref: Ref, derivation: Derivation | None = None) -> None:
        self._session, self._ref, self._derivation = session, ref, derivation
        declared, doc = session.interface.functions[ref]
        self._signature = _as_called(declared, derivation)
        self._type_params = [g for g in declared.generics if isinstance(g, TypeParam)]
        self._instances: dict[tuple[Type, ...], Instance] = {}
        self._fast: set[Instance] = set()
        self._lock = threading.Lock()
        self.__call__ = self._convert_and_call
        self.__name__ = self.__qualname__ = self._signature.ref.name
        self.__doc__ = f"{types.show_signature(self._signature)}\n\n{doc}".rstrip()
        self.__signature__ = _python_signature(self._signature)
        self._names = list(self.__signature__.parameters)

    @property
    def source(self) -> str:
        """A derivative as a self-contained esque file, or any other function as it is written."""
        program = self._session.program
        if self._derivation or self._signature.derivation:
            return program.gradient_text(pipeline.Entry(self._ref, (), self._derivation))
        span = program.ask(lambda db: db.declaration(self._ref).span)
        return span.of(program.texts()[self._ref.module]).strip() + "\n"

    def __repr__(self) -> str:
        return f"<esque {types.show_signature(self._signature)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._session, self._ref, self._derivation)

    def _convert_and_call(self, /, *args: Any, **kwargs: Any) -> Any:
        values, given = self._bind(args, kwargs)
        if values is not args and not given:
            return self.__call__(*values)
        instance, flat = self._prepare(values, given)
        if self._session.debug_nans:
            return instance.call_watching_nans(flat)
        if instance not in self._fast:
            self._install_fast_path(instance)
        return instance.call(flat)

    def _bind(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """The parameters' values in order, and the generics that are given by name."""
        signature, rest = self._signature, self._names[len(args) :]
        if len(args) + len(kwargs) == len(self._names) and all(map(kwargs.__contains__, rest)):
            return (*args, *map(kwargs.get, rest)) if kwargs else args, {}
        given = {g.name: kwargs.pop(g.name) for g in signature.generics if g.name in kwargs}
        kwargs = {python_name(name): value for name, value in kwargs.items()}
        try:
            self.__signature__.bind_partial(*args, **kwargs)  # a misspelt name before a missing one
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{error}, for {types.show_signature(signature)}") from None
        return bound.args, given

    def _prepare(self, values: Sequence[Any], given: dict[str, Any]) -> tuple[Instance, list[Any]]:
        """The instance that the arguments ask for, and the arguments flattened for it."""
        chosen = at_any_depth(self._choose_types, values, given) if self._type_params else ()
        instance = self._instances.get(chosen) or self._instantiate(chosen)
        sizes = {s: _size(s, given[s.name]) for s in instance.shape_params if s.name in given}
        return instance, instance.pack(values, sizes)

    def _choose_types(self, values: Sequence[Any], given: dict[str, Any]) -> tuple[Type, ...]:
        inference = generics.Inference(self._session.definitions)
        for param, value in zip(self._signature.params, values):
            inference.look(param.type, value, param.name)
        return tuple(
            generics.named_type(p, given[p.name]) if p.name in given else inference.solved(p)
            for p in self._type_params
        )

    def _instantiate(self, chosen: tuple[Type, ...]) -> Instance:
        if takes_function(self._signature):
            how = "call it from an esque function that passes one"
            raise TypeError(f"`{self.__name__}` takes a function, so Python cannot call it: {how}")
        session, entry = self._session, pipeline.Entry(self._ref, chosen, self._derivation)
        instance = Instance(session.program, session.definitions, entry, self._signature)
        return self._instances.setdefault(chosen, instance)

    def _install_fast_path(self, instance: Instance) -> None:
        """Each instance's entry point passes the calls that it cannot take to the one before."""
        # Native code takes any Python number for a scalar, so only arrays can tell instances apart.
        params = self._signature.params
        in_arrays = {p.type.element for p in params if isinstance(p.type, Tensor)}
        told_apart = all(p in in_arrays and p.bound != "Any" for p in self._type_params)
        with delaying_forks(), self._lock:
            if instance not in self._fast and told_apart:
                self.__call__ = instance.native.fast_call(self.__call__, class_of) or self.__call__
            self._fast.add(instance)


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


def _restore(session: Session, ref: Ref, derivation: Derivation | None) -> Function:
    return session.function(ref, derivation)


def _size(symbol: Symbol, value: Any) -> int:
    try:
        size = operator.index(value)
    except TypeError:
        raise TypeError(f"the size `{symbol.name}` must be an integer, not {value!r}") from None
    if not 0 <= size < 1 << 63:
        raise ValueError(f"`{symbol.name}` is a size, so it cannot be {size}")
    return size


def _as_called(declared: Signature, derivation: Derivation | None) -> Signature:
    """The signature with the result that a caller from outside gets."""
    params = declared.params
    if derivation:
        names, parts = zip(*((params[k].name, params[k].type) for k in derivation.wrt))
        parts = parts if derivation.kind == "grad" else (declared.result, *parts)
        name = "_".join([derivation.kind, declared.ref.name, *names])
        result = Tuple(parts) if len(parts) > 1 else parts[0]
        return declared._replace(ref=declared.ref._replace(name=name), result=result)
    changed = [param.type for param in params if param.by_ref]
    return declared._replace(result=Tuple((declared.result, *changed))) if changed else declared


def _python_signature(signature: Signature) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names: list[str] = []
    for param in signature.params:
        name = python_name(param.name) if param.name.isidentifier() else "_"
        while name in names:
            name += "_"
        names.append(name)
    parameters = [
        inspect.Parameter(name, kind, annotation=show(param.type))
        for name, param in zip(names, signature.params)
    ]
    return inspect.Signature(parameters, return_annotation=show(signature.result))

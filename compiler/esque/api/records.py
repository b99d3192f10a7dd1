"""The Python classes of structs and enum variants.

A class is known by its names alone, so a value outlives its module: it can be passed to a reloaded
one, and is pickled without any source. Trees may be very deep, so nothing here recurses over them.
"""

from __future__ import annotations

import copyreg
import inspect
import keyword
from collections.abc import Iterator
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from esque.ir import layout

R = TypeVar("R")
_REPR_DEPTH = 12


class Record:
    """An immutable struct or variant. It unpacks and indexes like a tuple of its fields."""

    __slots__ = ("_values",)
    _values: tuple[Any, ...]
    _recipe: ClassVar[tuple[Any, ...]]  # the function that makes this class, then its arguments
    __hash__: ClassVar[None]  # type: ignore[assignment]

    @classmethod
    def _of(cls, values: tuple[Any, ...]) -> Any:
        record = object.__new__(cls)
        record._values = values
        return record

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __getitem__(self, index: int) -> Any:
        return self._values[index]

    def __eq__(self, other: object) -> bool:
        if type(_as_value(other)) is not type(self):
            return NotImplemented
        ours, theirs = _flatten(self), _flatten(other)
        return len(ours) == len(theirs) and all(
            a_recipe == b_recipe and np.array_equal(a, b)
            for (a_recipe, a), (b_recipe, b) in zip(ours, theirs)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _assemble, (_flatten(self),)

    def __repr__(self) -> str:
        return _show(self, _REPR_DEPTH)


class Struct(Record):
    """A struct's value. Its fields are attributes."""

    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]

    def __init__(self, /, *values: Any, **named: Any) -> None:
        name, fields = type(self).__name__, self._fields
        given = dict(zip(fields, values))
        count = len(values) + len(named)
        given.update((f, named[python_name(f)]) for f in fields if python_name(f) in named)
        if not count == len(given) == len(fields):
            raise TypeError(f"{name} takes one value for each of its fields: {', '.join(fields)}")
        self._values = tuple(given[field] for field in fields)

    def _replace(self, /, **changes: Any) -> Any:
        """A copy with some fields changed."""
        return type(self)(**dict(zip(map(python_name, self._fields), self._values)) | changes)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no field {name!r}")


class Variant(Record):
    """An enum's value. Its class is its variant, which is a subclass of its enum."""

    __slots__ = ()
    _tag: ClassVar[int]
    _arity: ClassVar[int]
    _variants: ClassVar[tuple[type[Variant], ...]]

    def __init__(self, /, *values: Any) -> None:
        cls = type(self)
        if not hasattr(cls, "_tag"):
            names = ", ".join(variant.__name__ for variant in cls._variants)
            raise TypeError(f"{cls.__name__} is an enum: call one of its variants, {names}")
        if len(values) != cls._arity:
            raise TypeError(f"{cls.__name__} has {cls._arity} field(s), but got {len(values)}")
        self._values = values


def python_name(name: str) -> str:
    """`lambda` is a fine name in esque. In Python it is `lambda_`."""
    return f"{name}_" if keyword.iskeyword(name) else name


@cache
def struct_class(name: str, fields: tuple[str, ...]) -> type[Struct]:
    names = [python_name(field) for field in fields]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    recipe, signature = (struct_class, name, fields), inspect.Signature(parameters)
    return _new_class(name, Struct, names, _fields=fields, _recipe=recipe, __signature__=signature)


@cache
def enum_class(name: str, variants: tuple[tuple[str, int], ...]) -> type[Variant]:
    """`variants` gives each one's name and how many fields it has."""
    enum = _new_class(name, Variant, [], _recipe=(enum_class, name, variants))

    def variant(tag: int, called: str, arity: int) -> type[Variant]:
        fields, recipe = [f"_{k}" for k in range(arity)], (_variant_class, name, variants, tag)
        return _new_class(called, enum, fields, _tag=tag, _arity=arity, _recipe=recipe)

    enum._variants = tuple(variant(tag, *each) for tag, each in enumerate(variants))
    for member in enum._variants:
        setattr(enum, member.__name__, member)
    return enum


def class_of(record: layout.StructDef | layout.Variant) -> type[Record]:
    """For native code, which reads and makes records by their one slot."""
    if isinstance(record, layout.StructDef):
        return struct_class(record.name, tuple(name for name, _ in record.fields))
    variants = tuple((variant.name, len(variant.fields)) for variant in record.enum.variants)
    return _variant_class(record.enum.name, variants, record.tag)


def _variant_class(name: str, variants: tuple[tuple[str, int], ...], tag: int) -> type[Variant]:
    return enum_class(name, variants)._variants[tag]


class _MadeClass(type):
    """Pickle cannot find a class made at run time by its name, so it is given the recipe."""


copyreg.pickle(_MadeClass, lambda cls: (cls._recipe[0], cls._recipe[1:]))  # type: ignore[attr-defined]


def _new_class(name: str, base: type[R], fields: list[str], /, **members: object) -> type[R]:
    def getter(index: int) -> property:
        return property(lambda record: record._values[index])

    # A field named like the machinery is still there by position.
    getters = {n: getter(k) for k, n in enumerate(fields) if not hasattr(base, n)}
    header = {"__slots__": (), "__module__": "esque", "__match_args__": tuple(fields)}
    return cast("type[R]", _MadeClass(name, (base,), getters | header | members))


def _as_value(value: object) -> object:
    """`Nil` is written without brackets in esque, so its class stands for `Nil()`."""
    return value() if isinstance(value, _MadeClass) and vars(value).get("_arity") == 0 else value


def _flatten(root: object) -> list[tuple[Any, Any]]:
    """Parents first: `(how to make it, how many parts follow)`, or `(None, a leaf)`."""
    steps: list[tuple[Any, Any]] = []
    pending = [root]
    while pending:
        value = _as_value(pending.pop())
        if isinstance(value, Record):
            steps.append((value._recipe, len(value._values)))
            pending += value._values
        elif isinstance(value, list | tuple) and not _is_numbers(value):
            steps.append((list if isinstance(value, list) else tuple, len(value)))
            pending += value
        else:
            steps.append((None, value))
    return steps


def _is_numbers(value: object) -> bool:
    """Whether nested lists spell a tensor of numbers, which is equal to the same array."""
    if not isinstance(value, list):
        return False
    while isinstance(value, list) and value:
        value = value[0]
    return isinstance(value, int | float | np.generic | list)


def _assemble(steps: list[tuple[Any, Any]]) -> Any:
    done: list[Any] = []
    for recipe, item in reversed(steps):
        if recipe is None:
            done.append(item)
            continue
        parts = tuple(done[len(done) - item :])
        del done[len(done) - item :]
        make = recipe if isinstance(recipe, type) else recipe[0](*recipe[1:])._of
        done.append(make(parts))
    return done[0]


def _show(value: object, depth: int) -> str:
    value = _as_value(value)
    if not isinstance(value, Record | list):
        return repr(value)
    parts = [_show(part, depth - 1) for part in value] if depth else ["..."]
    if isinstance(value, list):
        return f"[{', '.join(parts)}]"
    if isinstance(value, Struct) and depth:
        parts = [f"{field}={part}" for field, part in zip(value._fields, parts)]
    return f"{type(value).__name__}({', '.join(parts)})"

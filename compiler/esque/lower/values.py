"""What an expression lowers to: a tree of operands, shaped like its tuples and structs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from esque.ir.builder import Builder
from esque.ir.labels import Label, Variable
from esque.ir.layout import Layout, Tuple, Variant, fields
from esque.ir.nodes import Function
from esque.ir.values import Atom, Type, Var, shape_of, substitute_type

# A tensor of structs is shaped like the struct, with a tensor for each leaf.
Value: TypeAlias = "Atom | tuple[Value, ...]"
# The field positions that lead from a value to a part of it.
Route: TypeAlias = tuple[int, ...]


class Closure(NamedTuple):
    """A function value. `captured` are the arguments for the function's first parameters."""

    function: Function
    captured: tuple[Var, ...]


def flatten(value: Value) -> list[Atom]:
    if not isinstance(value, tuple):
        return [value]
    return [leaf for item in value for leaf in flatten(item)]


def unflatten(layout: Layout, leaves: Iterable[Atom]) -> Value:
    rest = iter(leaves)
    parts = fields(layout)
    return next(rest) if parts is None else tuple([unflatten(part, rest) for _, part in parts])


def shaped_like(value: Value, leaves: Iterable[Atom]) -> Value:
    rest = iter(leaves)
    return each_leaf(lambda _: next(rest), value)


def each_leaf(change: Callable[..., Atom], *values: Value) -> Value:
    """Applies `change` to the leaves in each position. A lone operand goes with all of them."""
    width = next((len(value) for value in values if isinstance(value, tuple)), None)
    if width is None:
        return change(*values)
    columns = [value if isinstance(value, tuple) else (value,) * width for value in values]
    return tuple([each_leaf(change, *parts) for parts in zip(*columns)])


def label(atom: Atom, variable: Variable) -> None:
    """Notes that `atom` is a value of `variable`, whose name it takes if it has none."""
    if isinstance(atom, Var):
        atom.name = atom.name or variable.name
        if variable.binding:
            atom.labels |= {Label(variable)}


def routes(value: Value, start: Route = ()) -> Iterator[Route]:
    """The route to each leaf."""
    if not isinstance(value, tuple):
        yield start
        return
    for k, item in enumerate(value):
        yield from routes(item, (*start, k))


def part_at(value: Value, route: Route) -> Value:
    for k in route:
        value = items(value)[k]
    return value


def with_part(value: Value, route: Route, part: Value) -> Value:
    if not route:
        return part
    old, k = items(value), route[0]
    return (*old[:k], with_part(old[k], route[1:], part), *old[k + 1 :])


def items(value: Value) -> tuple[Value, ...]:
    assert isinstance(value, tuple)
    return value


def single(value: Value) -> Atom:
    assert not isinstance(value, tuple)
    return value


def fit(b: Builder, atom: Atom, type: Type) -> Atom:
    """`atom` as a `type`: repeated along any leading axes it lacks, and with sizes checked.

    Sizes that the checker found equal can still be spelt differently here, as when a lambda and
    the function that calls it each have a parameter for one size.
    """
    if atom.type == type:
        return atom
    missing = len(shape_of(type)) - len(shape_of(atom.type))
    return b.conform(b.broadcast(atom, shape_of(type)[:missing]), type)


def fit_all(b: Builder, value: Value, types: Iterable[Type]) -> list[Atom]:
    return [fit(b, atom, type) for atom, type in zip(flatten(value), types, strict=True)]


def arguments(b: Builder, function: Function, args: Sequence[Atom]) -> list[Atom]:
    """`args` with the types that `function` wants."""
    by = dict(zip(function.params, args, strict=True))
    return fit_all(b, tuple(args), (substitute_type(param.type, by) for param in function.params))


def variant_fields(variant: Variant, contents: Sequence[Var]) -> tuple[Value, ...]:
    return items(unflatten(Tuple(variant.fields), contents[len(variant.sizes) :]))

"""Arguments for a function: random ones from its parameters' types, and special ones from those.

Which inputs a function accepts is found by trying them, so successive attempts use different
styles: small indices, positive floats, positive definite matrices, larger sizes and so on.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from esque.base.scalars import BOOL, I64, STRING, Scalar
from esque.ir.data import EnumValue, Value, dtype_of, flatten
from esque.ir.layout import Tuple, Variant, leaves
from esque.ir.nodes import Function
from esque.ir.values import Enum, Type, Var, const, dims_in, element_of, shape_of, vars_in_type
from esque.testing.vectors import is_float, ravel, unravel

Shape: TypeAlias = tuple[int, ...]
Floats: TypeAlias = Callable[[Generator, Shape], Any]

_MOST_ELEMENTS = 4_000_000
_TREE_DEPTH = 3
# A smaller one guards a series or a division, which zeros reach. A larger one stands for infinity.
_LEAST_THRESHOLD, _GREATEST_THRESHOLD = 0.01, 1e8
_ROUND_NUMBERS = (1.0, 10.0, 100.0, 300.0)  # past the last, exp(-2 * x) underflows in f64


class Unsuitable(Exception):
    """This input cannot be made, or nothing can be checked at it. Another may do."""


def _definite(rng: Generator, shape: Shape) -> Any:
    values = rng.uniform(0.2, 1.0, shape)
    if len(shape) < 2 or shape[-1] != shape[-2]:
        return values
    return (values + np.swapaxes(values, -1, -2)) / 2 + shape[-1] * np.eye(shape[-1])


def _increasing(rng: Generator, shape: Shape) -> Any:
    values = rng.uniform(0.1, 0.5, shape)
    return np.cumsum(values, -1) if shape else values


_FLOATS: tuple[Floats, ...] = (
    lambda rng, shape: rng.normal(0, 1, shape),
    lambda rng, shape: rng.uniform(0.1, 0.9, shape),
    lambda rng, shape: rng.normal(0, 4, shape),
    lambda rng, shape: rng.uniform(1.1, 3, shape),
    _definite,
    lambda rng, shape: rng.normal(0, 0.1, shape),
    lambda rng, shape: -rng.uniform(0.1, 3, shape),
    _increasing,
    lambda rng, shape: rng.uniform(0.001, 0.05, shape),
    lambda rng, shape: rng.uniform(5, 50, shape),
    lambda rng, shape: rng.choice([-1, 1], shape) * 10 ** rng.uniform(-1, 3, shape),
)


def _identity(value: Any) -> Any:
    return np.zeros_like(value) + np.eye(*value.shape[-2:]) if value.ndim > 1 else value


def _tied(value: Any) -> Any:
    """The largest and the smallest element each occur twice."""
    if value.size < 4:
        return value
    ordered = np.sort(value, axis=None)
    return np.clip(value, ordered[1], ordered[-2])


# The points where models start, which random draws never hit.
_SPECIAL: dict[str, Callable[[Any], Any]] = {
    "zeros": np.zeros_like,
    "the identity": _identity,
    "ones": np.ones_like,
    "constant rows": lambda value: np.zeros_like(value) + value[..., :1] if value.ndim else value,
    "ties": _tied,
}


def special(arguments: list[Value]) -> Iterator[tuple[str, list[Value]]]:
    return _variations(arguments, list(_SPECIAL.items()))


def around(
    thresholds: Iterable[float], arguments: list[Value], rng: Generator
) -> Iterator[list[Value]]:
    """Floats of either sign in each range between the thresholds and some round numbers."""
    sizes = {abs(t) for t in thresholds if _LEAST_THRESHOLD <= abs(t) <= _GREATEST_THRESHOLD}
    edges = {*_ROUND_NUMBERS, *sizes, min(sizes, default=2) / 2, 2 * max(sizes, default=5)}

    def between(low: float, high: float, value: Any) -> Any:
        return low + (high - low) * rng.random(value.shape)

    ranges = list(itertools.pairwise(sorted(edges)))[::-1]
    changes = [("", partial(between, s * low, s * high)) for low, high in ranges for s in (1, -1)]
    return (made for _, made in _variations(arguments, changes))


def _variations(
    arguments: list[Value], changes: Sequence[tuple[str, Callable[[Any], Any]]]
) -> Iterator[tuple[str, list[Value]]]:
    """Valid arguments with all their floats changed, then those of one parameter at a time."""
    holders = [k for k, argument in enumerate(arguments) if ravel([argument]).size]
    seen = {ravel(arguments).tobytes()}
    for chosen in (holders, *([k] for k in holders)):
        for name, change in changes:
            made = [_changed(v, change) if k in chosen else v for k, v in enumerate(arguments)]
            if (floats := ravel(made).tobytes()) not in seen:
                seen.add(floats)
                yield name, made


def _changed(value: Value, change: Callable[[Any], Any]) -> Value:
    floats = [change(np.asarray(leaf)) for leaf in flatten([value]) if is_float(leaf)]
    return unravel(ravel(floats), [value])[0]


class Attempt:
    """The first few use one style for all parameters, and later ones mix them."""

    def __init__(self, function: Function, rng: Generator, number: int) -> None:
        self.function, self.rng, self.number = function, rng, number
        self.types = [param.type for param in function.params]
        self.sizes = self._choose_sizes()
        lengths = [dim.evaluate(self.sizes) for type in self.types for dim in shape_of(type)]
        self.shortest = min(lengths, default=4)
        self.floats = _FLOATS[0]
        self.forms = rng  # decides the variants of trees, and the sizes that they bind

    def arguments(self) -> list[Value]:
        rng, values = self.rng, []
        form_seed = rng.integers(1 << 32)
        for param in self.function.params:
            style = self.number if self.number < len(_FLOATS) else rng.integers(len(_FLOATS))
            self.floats = _FLOATS[style]
            # Trees that are walked side by side must have one form.
            self.forms = np.random.default_rng(form_seed) if self.number % 2 else rng
            values.append(self.sizes[param] if param in self.sizes else self._value(param.type, 0))
        return values

    def _choose_sizes(self) -> dict[Var, int]:
        """Sizes that leave no tensor empty, as small as that allows, and mostly all different."""
        function, rng = self.function, self.rng
        types = [*self.types, *function.result_types]
        used = {var for type in types for var in vars_in_type(type)}
        free = [p for k, p in enumerate(function.params) if k < function.size_count or p in used]
        # A body may need sizes that its signature does not show, so later attempts range wider.
        is_early = self.number < 2 * len(_FLOATS)
        least, reach = (2, 3 + len(free)) if is_early else (1, int(rng.choice([2, 4, 8, 16, 64])))
        for trial in range(600):
            choices = np.arange(least, least + reach * 2 ** (trial // 50))
            picked = rng.choice(choices, len(free), replace=len(free) > len(choices) or trial > 20)
            if self.number % 5 == 4 and trial < 20:
                picked[:] = picked[:1]
            sizes = dict(zip(free, picked.tolist()))
            if _suits(types, sizes, smallest=int(trial % 50 < 45 or trial < 500)):
                return sizes
        raise Unsuitable("no sizes make every dimension valid")

    def _value(self, type: Type, depth: int) -> Value:
        shape = tuple(dim.evaluate(self.sizes) for dim in shape_of(type))
        if min(shape, default=0) < 0:
            raise Unsuitable("a variant's tensor would have a negative size")
        element = element_of(type)
        if isinstance(element, Enum):
            nodes = [self._node(element, depth) for _ in range(math.prod(shape))]
            return np.fromiter(nodes, object, len(nodes)).reshape(shape)[()]
        return np.asarray(self._scalars(element, shape), dtype_of(element))[()]

    def _scalars(self, scalar: Scalar, shape: Shape) -> Any:
        rng = self.rng
        if scalar.is_float:
            return self.floats(rng, shape)
        if scalar in (BOOL, STRING):
            return rng.random(shape) < 0.5 if scalar == BOOL else np.full(shape, "text", object)
        # An integer may be an index, a class, a count or a divisor.
        ranges = [(0, max(1, self.shortest)), (1, 6), (0, 2), (1, 2), (0, 1), (2, 13)]
        low, high = ranges[self.number % 3 if self.number < 9 else rng.integers(len(ranges))]
        return rng.integers(low, min(high, scalar.range.stop), shape)

    def _node(self, enum: Enum, depth: int) -> EnumValue:
        if depth > _TREE_DEPTH + 20:
            raise Unsuitable(f"no small value of {enum.definition.name} was found")
        variants = enum.definition.variants
        fewest = min(map(_branches, variants), default=0)
        if depth >= _TREE_DEPTH:
            variants = [variant for variant in variants if _branches(variant) == fewest]
        elif depth == 0 and self.number % 4 != 3 and any(map(_branches, variants)):
            variants = [variant for variant in variants if _branches(variant)]
        for k in self.forms.permutation(len(variants)):
            variant = variants[k]
            ends = depth >= _TREE_DEPTH and _branches(variant)
            own = [0 if ends else int(self.forms.integers(1, 4)) for _ in variant.sizes]
            types = variant.leaf_types(enum, [const(n, I64) for n in own])
            if _suits(types, self.sizes, smallest=0):
                return EnumValue(variant.tag, [*own, *(self._value(t, depth + 1) for t in types)])
        raise Unsuitable(f"no variant of {enum.definition.name} has valid sizes")


def _branches(variant: Variant) -> int:
    return sum(isinstance(element_of(leaf), Enum) for leaf in leaves(Tuple(variant.fields)))


def _suits(types: list[Type], sizes: dict[Var, int], smallest: int) -> bool:
    try:
        shapes = [[dim.evaluate(sizes) for dim in shape_of(type)] for type in types]
        lengths = [dim.evaluate(sizes) for type in types for dim in dims_in(type) if dim.symbols()]
    except ZeroDivisionError:
        return False
    fits = all(isinstance(var.type, Scalar) and n in var.type.range for var, n in sizes.items())
    is_small = not lengths or sum(map(math.prod, shapes)) <= _MOST_ELEMENTS
    return fits and is_small and min(lengths, default=smallest) >= smallest

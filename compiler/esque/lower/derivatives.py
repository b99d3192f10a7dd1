"""Every form of differentiation, as a `Vjp` or a `Jvp` of a closed function."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from esque.frontend.types import Derivation, tree
from esque.ir.builder import Builder, Copier, enclose
from esque.ir.control import Jvp, Vjp
from esque.ir.layout import Tuple, leaves
from esque.ir.nodes import Function, Signature
from esque.ir.ops import Pick, Update
from esque.ir.values import Atom, Type, const, is_differentiable, scalar_of, shape_of
from esque.ir.walk import copy_header
from esque.lower.arithmetic import convert
from esque.lower.calls import closure
from esque.lower.frame import Frame, lowers
from esque.lower.loops import tabulate
from esque.lower.unit import Unit
from esque.lower.values import Value, arguments, fit, flatten


class Point(NamedTuple):
    """A function at its arguments, of which those numbered `wrt` vary."""

    unit: Unit
    function: Function
    args: Sequence[Atom]
    wrt: Sequence[int]  # in any order, and integer leaves too

    def pullback(self, b: Builder, seeds: Sequence[Atom] | None = None) -> tuple[Value, Value]:
        """The results, and the cotangents of `wrt`. Without seeds, the first result's gradient."""
        types = self.function.result_types_for(self.args)
        if seeds is None:
            seeds = [const(1, scalar_of(types[0]))]
        of = tuple(k for k in range(len(seeds)) if is_differentiable(types[k]))
        op = Vjp(self.function, self._varying(), of)
        results = b.emit(op, [*self.args, *(fit(b, seeds[k], types[k]) for k in of)])
        found = dict(zip(op.wrt, results[len(types) :]))
        cotangents = (found.get(k) or self.unit.zeros_like(b, [self.args[k]]) for k in self.wrt)
        return tuple(results[: len(types)]), tuple(cotangents)

    def pushforward(self, b: Builder, seeds: Sequence[Atom]) -> tuple[Value, Value]:
        """The results and their tangents, given a tangent for each of `wrt`."""
        types, given = self.function.result_types, dict(zip(self.wrt, seeds, strict=True))
        of = tuple(k for k, type in enumerate(types) if is_differentiable(type))
        op = Jvp(self.function, self._varying(), of)
        results = b.emit(op, [*self.args, *(fit(b, given[k], self.args[k].type) for k in op.wrt)])
        values, found = results[: len(types)], dict(zip(of, results[len(types) :]))
        tangents = (found.get(k) or self.unit.zeros_like(b, [y]) for k, y in enumerate(values))
        return tuple(values), tuple(tangents)

    def _varying(self) -> tuple[int, ...]:
        return tuple(sorted(k for k in self.wrt if is_differentiable(self.args[k].type)))


def _positions(function: Function, counts: Sequence[int], chosen: Sequence[int]) -> list[int]:
    """Where the leaves of the `chosen` parameters are, given how many each parameter has."""
    starts = list(accumulate(counts, initial=len(function.params) - sum(counts)))
    return [k for position in chosen for k in range(starts[position], starts[position + 1])]


def declared_derivative(
    f: Frame, function: Function, args: Sequence[Value], body: tree.Expr, derivation: Derivation
) -> Value:
    """The body of a `@grad`, `@value_and_grad` or `@jvp` function."""
    types = leaves(f.layout(body.type))
    block = f.block((), lambda: f.returning(types, lambda: f.lower(body)))
    inner = enclose(f"{function.name}_body", block, function.params)
    inner.size_count, inner.inline = function.size_count, True
    inner.in_library = function.in_library
    inner.origin = f.origin = f.origin_of(body.span)
    wrt = _positions(function, [len(flatten(arg)) for arg in args], derivation.wrt)
    point = Point(f.unit, inner, function.params, wrt)
    if derivation.kind == "jvp":
        return point.pushforward(f, flatten(tuple(args[k] for k in derivation.tangents)))[1]
    return point.pullback(f) if derivation.kind == "value_and_grad" else point.pullback(f)[1]


def derived(unit: Unit, function: Function, derivation: Derivation) -> Function:
    """A gradient of an entry that no declaration asks for."""
    header = copy_header(function, Copier())
    assert header.signature
    params, layouts = header.params, [layout for _, layout in header.signature.params]
    wrt = _positions(header, [len(leaves(layout)) for layout in layouts], derivation.wrt)
    point, b = Point(unit, function, params, wrt), Builder(function.origin)
    with_value = derivation.kind == "value_and_grad"
    parts = [header.signature.result] * with_value + [layouts[k] for k in derivation.wrt]
    result = parts[0] if len(parts) == 1 else Tuple(tuple(parts))
    name = f"{function.name}_{derivation.kind}"
    gradient = Function(name, params, tuple(leaves(result)), header.size_count, header.origin)
    gradient.signature = Signature(header.signature.params, result)
    gradient.body = b.block(params, lambda *_: flatten(point.pullback(b)[not with_value :]))
    return gradient


def _point(f: Frame, node: tree.Builtin) -> Point:
    """A transform's function, at its second argument."""
    subject, x, *_ = node.args
    function, captured = closure(f, subject, f"{f.ref.name}_{node.name}")
    if isinstance(subject, tree.Lambda):
        function.inline = True
    args = arguments(f, function, [*captured, *flatten(f.lower(x))])
    return Point(f.unit, function, args, range(len(captured), len(args)))


@lowers("grad", "value_and_grad")
def grad(f: Frame, node: tree.Builtin) -> Value:
    value, gradient = _point(f, node).pullback(f)
    return f.typed(gradient if node.name == "grad" else (value, gradient), node.type)


@lowers("jvp", "vjp")
def directional(f: Frame, node: tree.Builtin) -> Value:
    *_, direction = node.args
    point = _point(f, node)
    along = point.pushforward if node.name == "jvp" else point.pullback
    return f.typed(along(f, flatten(f.lower(direction))), node.type)


@lowers("jacobian")
def jacobian(f: Frame, node: tree.Builtin) -> Value:
    """A reverse sweep for each element of the result."""
    point = _point(f, node)
    (result,) = point.function.result_types_for(point.args)

    def row(indices: Sequence[Atom]) -> Value:
        (cotangent,) = flatten(point.pullback(f, [_basis(f, result, indices)])[1])
        return convert(f, cotangent, f.scalar(node.type))

    return f.typed(tabulate(f, shape_of(result), row), node.type)


@lowers("hessian")
def hessian(f: Frame, node: tree.Builtin) -> Value:
    """Forward mode over the gradient for each element of the argument."""
    point = _point(f, node)
    inner = point.function
    *_, x = params = Copier().fresh(inner.params)
    gradient = Function(f"{inner.name}_grad", params, (x.type,), inner.size_count, f.origin)
    gradient.inline = True
    gradient.body = f.block(params, lambda *_: flatten(point._replace(args=params).pullback(f)[1]))
    slope, type = point._replace(function=gradient), point.args[-1].type
    rows = tabulate(
        f, shape_of(type), lambda indices: slope.pushforward(f, [_basis(f, type, indices)])[1]
    )
    return f.typed(rows, node.type)


def _basis(b: Builder, type: Type, indices: Sequence[Atom]) -> Atom:
    """A `type` that is 1 at `indices` and 0 elsewhere."""
    one = const(1, scalar_of(type))
    if not indices:
        return one
    return b.one(Update((Pick.AT,) * len(indices)), b.fill(0, type), one, *indices)

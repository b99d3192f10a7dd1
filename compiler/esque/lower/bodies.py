"""Filling in a declared function: its body, and its custom derivative rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from esque.frontend.types import Ref
from esque.ir.control import Call
from esque.ir.layout import leaf_names, leaves
from esque.ir.nodes import Block, Function
from esque.ir.values import Atom, Var, is_differentiable, shape_of
from esque.lower.derivatives import declared_derivative
from esque.lower.instances import Instance
from esque.lower.loops import tabulate
from esque.lower.unit import Lifting
from esque.lower.values import Value, fit, fit_all, flatten


def define(instance: Instance, function: Function) -> None:
    f, lifting = instance.frame, instance.request.lifting
    body = f.unit.db.body(f.ref)

    def build() -> Value:
        if lifting and not lifting.elementwise:
            return _mapped(instance, lifting)
        if body.derivation:
            return declared_derivative(f, function, instance.args, body.value, body.derivation)
        return f.lower(body.value)

    written = [param.symbol for param in instance.declared if param.by_ref]
    results = leaves(instance.result)
    function.body = f.block(function.params, lambda *_: f.returning(results, build, written))
    _attach_rules(instance, function)
    if f.origin.in_library and not function.library_name and (twin := _forwarded_to(function)):
        function.library_name = twin.library_name


def _forwarded_to(function: Function) -> Function | None:
    """The function that it only calls, as a private one does that has other derivative rules."""
    match function.body:
        case Block(params, (call,), results) if call.results == results:
            if isinstance(call.op, Call):
                callee = call.op.function
                is_same = call.args[callee.size_count :] == params[function.size_count :]
                return callee if is_same else None
    return None


def _mapped(instance: Instance, lifting: Lifting) -> Value:
    """A `@batched` function over its extra axes."""
    f, plain = instance.frame, instance.request._replace(lifting=None, shape=())

    def row(indices: Sequence[Atom]) -> Value:
        args = zip(map(flatten, instance.args), lifting.ranks)
        rows = [f.at(leaf, *indices) if rank else leaf for arg, rank in args for leaf in arg]
        return tuple(f.unit.call(f, plain, rows))

    return tabulate(f, instance.request.shape, row)


def _attach_rules(instance: Instance, function: Function) -> None:
    unit = instance.frame.unit
    rules = unit.db.rules(instance.request.ref)
    if not any(map(is_differentiable, function.result_types)):
        return
    if rules.jvp:
        function.jvp_rule = _jvp_rule(Instance(unit, instance.asked), rules.jvp)
    if rules.vjp and not _shares_floats(instance):
        function.vjp_rule = _vjp_rule(Instance(unit, instance.asked), rules.vjp)


def _shares_floats(instance: Instance) -> bool:
    """Whether a batch's rows share an argument. Its cotangent is best added up by the loop."""
    lifting = instance.request.lifting
    if not lifting or lifting.elementwise:
        return False
    shared = tuple(arg for arg, rank in zip(instance.args, lifting.ranks) if not rank)
    return any(is_differentiable(leaf.type) for leaf in flatten(shared))


def _active(instance: Instance, rule: Ref) -> list[bool]:
    """Which parameters have a tangent or a cotangent in a rule."""
    db = instance.frame.unit.db
    return [db.is_differentiable(p.type) for p in db.signature(rule).params[: len(instance.args)]]


def _vjp_rule(instance: Instance, rule: Ref) -> Function:
    f, full = instance.frame, len(instance.request.shape)
    results = list(map(Var, leaf_names(instance.result, "y"), leaves(instance.result)))
    seeds = _seeds(results)

    def build() -> list[Atom]:
        extra = [*results, *_with_zeros(instance, results, seeds)]
        found = iter(_call_rule(instance, rule, extra, (full, full)))
        cotangents = []
        for arg, active in zip(instance.args, _active(instance, rule)):
            for leaf in flatten(arg):
                cotangent = next(found) if active else f.unit.zeros_like(f, [leaf])
                if is_differentiable(leaf.type):
                    repeated = len(shape_of(cotangent.type)) - len(shape_of(leaf.type))
                    cotangents.append(fit(f, f.sum_axes(cotangent, repeated), leaf.type))
        return cotangents

    return _adapter(instance, rule, [*results, *seeds.values()], build)


def _jvp_rule(instance: Instance, rule: Ref) -> Function:
    active, lifting = _active(instance, rule), instance.request.lifting
    seeds = _seeds(instance.params)

    def build() -> list[Atom]:
        moving = [leaf for arg, on in zip(instance.args, active) if on for leaf in flatten(arg)]
        ranks = tuple(rank for rank, on in zip(lifting.ranks, active) if on) if lifting else ()
        found = _call_rule(instance, rule, _with_zeros(instance, moving, seeds), ranks)
        tangents = fit_all(instance.frame, tuple(found), leaves(instance.result))
        return [tangent for tangent in tangents if is_differentiable(tangent.type)]

    return _adapter(instance, rule, list(seeds.values()), build)


def _seeds(primals: Sequence[Var]) -> dict[Atom, Var]:
    return {var: Var(f"d{var.name}", var.type) for var in primals if is_differentiable(var.type)}


def _with_zeros(instance: Instance, primals: Sequence[Atom], seeds: dict[Atom, Var]) -> list[Atom]:
    f = instance.frame
    return [seeds.get(atom) or f.unit.zeros_like(f, [atom]) for atom in primals]


def _call_rule(
    instance: Instance, rule: Ref, extra: Sequence[Atom], ranks: tuple[int, ...]
) -> list[Var]:
    f, lifting = instance.frame, instance.request.lifting
    lifting = lifting and Lifting(lifting.elementwise, lifting.ranks + ranks)
    request = instance.request._replace(ref=rule, lifting=lifting)
    return f.unit.call(f, request, [*flatten(tuple(instance.args)), *extra])


def _adapter(
    instance: Instance, rule: Ref, extra: Sequence[Var], build: Callable[[], list[Atom]]
) -> Function:
    """A function with a rule's flat signature. Often the rule as it is written already has it."""
    body = instance.frame.block([*instance.params, *extra], lambda *_: build())
    match body:
        case Block(params, (call,), results) if (call.args, call.results) == (params, results):
            if isinstance(call.op, Call):
                return call.op.function
    types = tuple(result.type for result in body.results)
    adapter = Function(rule.name, body.params, types, instance.size_count, instance.frame.origin)
    adapter.in_library = instance.frame.origin.in_library
    adapter.inline, adapter.body = True, body
    return adapter

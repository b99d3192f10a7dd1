"""Hand-written derivatives: which function has which, and whether they fit it."""

from __future__ import annotations

from collections.abc import Iterator

from esque.base.dims import Dim
from esque.base.query import query
from esque.frontend import types
from esque.frontend.infer.core.definitions import float_leaves, is_differentiable
from esque.frontend.infer.declarations import signature
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import Sources, heads
from esque.frontend.messages.typos import nearest
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Item
from esque.frontend.types import ERROR, Size, Type
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix, Note


@query
def rules_in(db: Sources, path: str) -> dict[str, types.Rules]:
    """By the name of the function that they are for. The first of each mode counts."""
    found: dict[str, types.Rules] = {}
    for ref, head in reversed(heads(db, path)):
        for mode, name in head.rules if head else ():
            found[name] = found.get(name, types.Rules())._replace(**{mode: ref})
    return found


@query
def rules(db: Sources, ref: types.Ref) -> types.Rules:
    return rules_in(db, ref.module).get(ref.name, types.Rules())


def rule_problems(db: Sources, ref: types.Ref, node: ast.Function) -> Iterator[Diagnostic]:
    for attribute in node.attributes:
        if (kind := attribute.name.text) not in RULES:
            continue
        if not attribute.args or len(attribute.args) > 1 or attribute.args[0].value:
            help = f"write `@{kind}(f)`"
            yield Diagnostic("E0409", f"`@{kind}` names one function", attribute.span, help=help)
        elif found := _problem(db, ref, node, RULES[kind], attribute.args[0].name):
            yield found


def _problem(
    db: Sources, ref: types.Ref, node: ast.Function, mode: str, name: ast.Name
) -> Diagnostic | None:
    target = names.resolve_dotted(db, ref.module, name.text)
    if target is None:
        near = nearest(name.text, names.declared(db, ref.module))
        fixes = (Fix.replace(f"Change to `{near}`", name.span, near),) if near else ()
        help = f"did you mean `{near}`?" if near else ""
        message = f"unknown function `{name.text}`"
        return Diagnostic("E0201", message, name.span, help=help, fixes=fixes)
    if not isinstance(target, Item) or target != Item("function", types.Ref(ref.module, name.text)):
        message = f"`{name.text}` is not a function of this file, so its rule cannot be here"
        help = "wrap it in a function of your own, and give that the rule"
        return Diagnostic("E0409", message, name.span, help=help)
    if (first := getattr(rules(db, target.ref), mode)) != ref:
        note = Note("its first rule is here", names.name_span(db, first), first)
        message = f"`{name.text}` has two `@custom_{mode}` rules"
        return Diagnostic("E0409", message, name.span, notes=(note,))
    function, rule = signature(db, target.ref), signature(db, ref)
    if _is_invalid(function) or _is_invalid(rule):
        return None
    if why := why_no_rule(db, function, rule):
        return Diagnostic("E0409", f"`{name.text}` cannot have this rule: {why}", name.span)
    wanted = wanted_signature(db, function, ref, mode)
    if _fits(rule, wanted):
        return None
    text = types.show_signature(wanted._replace(is_kernel=rule.is_kernel))
    takes = {
        "vjp": "the parameters, result and cotangent, and returns the parameters' cotangents",
        "jvp": "the parameters and their tangents, and returns the result's tangent",
    }
    message = f"this rule does not fit `{types.show_signature(function)}`"
    help = f"declare it as `{text}`"
    note = Note(f"a `@custom_{mode}` rule takes {takes[mode]}")
    fix = Fix.replace("Correct the signature", node.signature, text)
    return Diagnostic("E0408", message, node.signature, help=help, notes=(note,), fixes=(fix,))


def _types(found: types.Signature) -> types.Tuple:
    return types.Tuple((found.result, *(param.type for param in found.params)))


def _as_floats(found: types.Signature) -> dict[types.Generic, types.TypeParam]:
    numeric = (g for g in found.generics if isinstance(g, types.TypeParam) and g.bound == "Numeric")
    return {generic: types.TypeParam(generic.name, "Float") for generic in numeric}


def _on_floats(found: types.Signature) -> types.Signature:
    """A function of any `Numeric` is differentiated only where that is a `Float`."""
    floats = _as_floats(found)
    return found._replace(
        generics=tuple(floats.get(generic, generic) for generic in found.generics),
        params=tuple(p._replace(type=types.substitute(p.type, floats)) for p in found.params),
        result=types.substitute(found.result, floats),
    )


def _is_invalid(found: types.Signature) -> bool:
    return found.is_broken or any(part is ERROR for part in types.parts(_types(found)))


def why_no_rule(db: Sources, function: types.Signature, rule: types.Signature) -> str:
    if any(param.by_ref or isinstance(param.type, types.Fn) for param in function.params):
        return "it has a function or `&mut` parameter"
    if "io" in function.attributes | rule.attributes:
        return "`@io` cannot be differentiated"
    numeric, function = _as_floats(function).values(), _on_floats(function)
    for generic in numeric:  # with integers the result must have no derivative, and need no rule
        if float_leaves(db, function.result) != {generic}:
            return f"`{generic.name}` may or may not be a float; bound it by `Float` or `Integer`"
    if not any(is_differentiable(db, param.type) for param in function.params):
        return "none of its parameters holds floats"
    return "" if is_differentiable(db, function.result) else "its result holds no floats"


def wanted_signature(
    db: Sources, function: types.Signature, ref: types.Ref, mode: str
) -> types.Signature:
    function = _on_floats(function)
    params = list(function.params)
    active = [param for param in params if is_differentiable(db, param.type)]

    def add(name: str, type: Type) -> None:
        while any(param.name == name for param in params):
            name += "_"
        params.append(types.Param(types.Symbol(name, -len(params)), type))

    if mode == "jvp":
        for param in active:
            add(f"d{param.name}", param.type)
        return types.Signature(ref, function.generics, tuple(params), function.result)
    add("y", function.result)
    add("dy", function.result)
    result = types.Tuple(tuple(param.type for param in active)) if active[1:] else active[0].type
    return types.Signature(ref, function.generics, tuple(params), result)


def _fits(rule: types.Signature, wanted: types.Signature) -> bool:
    """Whether two signatures differ only in their names."""
    if (len(rule.generics), len(rule.params)) != (len(wanted.generics), len(wanted.params)):
        return False
    renamed: dict[types.Generic, Type | Size] = {}
    for own, other in zip(rule.generics, wanted.generics):
        if isinstance(own, types.Symbol) and isinstance(other, types.Symbol):
            renamed[own] = Dim.of(other)
        elif isinstance(own, types.TypeParam) and isinstance(other, types.TypeParam):
            if own.bound != other.bound:
                return False
            renamed[own] = other
        else:
            return False
    renamed |= {own.symbol: Dim.of(other.symbol) for own, other in zip(rule.params, wanted.params)}
    is_lent = any(param.by_ref for param in rule.params)
    return not is_lent and types.substitute(_types(rule), renamed) == _types(wanted)

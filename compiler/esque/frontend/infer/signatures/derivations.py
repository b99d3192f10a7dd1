"""`@grad`, `@value_and_grad` and `@jvp`: what they ask for, and whether the header agrees."""

from __future__ import annotations

from esque.base.dims import Dim
from esque.base.numbering import Numbering
from esque.base.scalars import F32, Scalar
from esque.base.wording import listed
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.infer.core.definitions import is_differentiable
from esque.frontend.infer.signatures.attributes import DERIVATIVES
from esque.frontend.inputs.declarations import stacked_gradients
from esque.frontend.inputs.sources import heads
from esque.frontend.messages.typos import likeliest_first
from esque.frontend.types import ERROR, Derivation, Fn, Ref, Signature, Tuple, Type, parts, show
from esque.frontend.types.solver import FLOAT, sorts
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, Fix, Note
from esque_syntax.source import Span

_MOST_FIXES = 8


def derive(cx: Context, node: ast.Function, written: Signature) -> dict[str, Signature]:
    """The functions that a declaration makes. One in error has a derivation of nothing."""
    attributes = [a for a in node.attributes if a.name.text in DERIVATIVES]
    if not attributes:
        return {cx.ref.name: written}
    kind, stacked = attributes[0].name.text, stacked_gradients(node)
    before = len(cx.results.diagnostics)
    found = None if written.is_broken else _derivation(cx, node, written, attributes)
    if found is None or len(cx.results.diagnostics) > before:
        broken = written._replace(derivation=Derivation(kind, ()))
        separate = {n: broken._replace(ref=Ref(cx.ref.module, n), result=ERROR) for n in stacked}
        return {cx.ref.name: broken, **separate}
    signatures = {cx.ref.name: written._replace(derivation=found)}
    names = [param.name for param in written.params]
    for name, args in stacked.items():
        own = Derivation(kind, tuple(names.index(arg.name.text) for arg in args))
        ref, result = Ref(cx.ref.module, name), _gradient_type(written, own)
        signatures[name] = written._replace(ref=ref, result=result, derivation=own)
    head = cx.source.head
    is_shared = bool(stacked) and head is not None and not head.is_callable
    if is_shared and all(signatures[name].result == written.result for name in stacked):
        return signatures
    _check_declared(cx, node, signatures[cx.ref.name], attributes)
    return signatures


def _derivation(
    cx: Context, node: ast.Function, written: Signature, attributes: list[ast.Attribute]
) -> Derivation:
    kind = attributes[0].name.text
    if len(attributes) > 1 and any(a.name.text != "grad" for a in attributes):
        help = "only `@grad` stacks; for a higher order, differentiate a call to this derivative"
        cx.report("E0403", "these derivatives cannot be combined", attributes[1].span, help=help)
        return Derivation(kind, ())
    for param, given in zip(node.params, written.params):
        if given.by_ref or isinstance(given.type, Fn):
            what = "a `&mut`" if given.by_ref else "a function"
            help = "inside an ordinary function, use `grad(f, x)` as an expression"
            cx.report("E0403", f"a derivative cannot take {what} parameter", param.span, help=help)
    wrt: dict[int, ast.Name] = {}
    tangents = []
    named = {arg.name.text for attribute in attributes for arg in attribute.args or []}
    for attribute in attributes:
        if not attribute.args:
            _no_parameter(cx, attribute, written)
        for arg in attribute.args or []:
            if (position := _parameter(cx, arg.name, written, named)) is None:
                continue
            if position in wrt:
                note = Note("it is first named here", wrt[position].span)
                cx.report("E0403", f"`{arg.name.text}` is named twice", arg.name.span, notes=[note])
            wrt[position] = arg.name
            if kind == "jvp":
                tangents.append(_tangent(cx, node, written, arg, position))
            elif arg.value is not None:
                cx.report("E0403", "only `@jvp` names a tangent with `=`", arg.span)
    return Derivation(kind, tuple(wrt), tuple(tangents))


def _candidates(cx: Context, written: Signature) -> list[str]:
    return [param.name for param in written.params if is_differentiable(cx.db, param.type)]


def _no_parameter(cx: Context, attribute: ast.Attribute, written: Signature) -> None:
    kind, names = attribute.name.text, _candidates(cx, written)
    offered = names[:_MOST_FIXES]
    fixes = [Fix.replace(f"Use `{n}`", attribute.span, f"@{kind}({n})") for n in offered]
    help = f"write `@{kind}({names[0]})`" if names else "no parameter here holds floats"
    message = f"`@{kind}` needs the parameter to differentiate with respect to"
    cx.report("E0403", message, attribute.span, help=help, fixes=fixes)


def _parameter(cx: Context, name: ast.Name, written: Signature, named: set[str]) -> int | None:
    if (binding := cx.scope.get(name.text)) is None:
        _unknown_parameter(cx, name, written, named)
        return None
    cx.use(binding, name.span)
    candidates = _candidates(cx, written)
    help = f"you can differentiate with respect to {listed(candidates, 'or')}" if candidates else ""
    if binding.kind != "parameter":
        message = f"`{name.text}` is a {binding.kind} parameter, which has no gradient"
    elif not is_differentiable(cx.db, binding.type):
        message = f"`{name.text}` is not differentiable: `{show(binding.type)}` holds no floats"
        if "float" in sorts(binding.type):
            help = "bound its type by `Float` or `Differentiable`"
    else:
        return [param.symbol for param in written.params].index(binding.symbol)
    cx.report("E0402", message, name.span, help=help, notes=[Note("declared here", binding.span)])
    return None


def _unknown_parameter(cx: Context, name: ast.Name, written: Signature, named: set[str]) -> None:
    if not name.text:
        return
    names = [param.name for param in written.params]
    message = f"`{written.ref.name}` has no parameter `{name.text}`"
    if not names:
        cx.report("E0401", message, name.span, "unknown parameter", "it has no parameters")
        return
    likely = likeliest_first(name.text, _candidates(cx, written) or names)
    likely.sort(key=lambda each: each in named)
    # A function called `dloss_dw` says which is meant.
    likely = [n for n in likely if written.ref.name.endswith(f"_d{n}") and n not in named] or likely
    fixes = [Fix.replace(f"Change to `{n}`", name.span, n) for n in likely[:_MOST_FIXES]]
    message += f"; its parameters are {listed(names)}" if names[1:] else f", only `{names[0]}`"
    help = f"did you mean `{likely[0]}`?"
    cx.report("E0401", message, name.span, "unknown parameter", help, fixes=fixes)


def _tangent(
    cx: Context, node: ast.Function, written: Signature, arg: ast.AttributeArg, position: int
) -> int:
    name, type = arg.value.text if arg.value else f"d{arg.name.text}", written.params[position].type
    found = next((i for i, param in enumerate(written.params) if param.name == name), None)
    spelt = node.params[position].type.span.of(cx.source.text)
    if found is None:
        end, text = node.params[-1].span.end, f"{name}: {spelt}"
        fix = Fix.replace(f"Add `{text}`", Span(end, end), f", {text}")
        help = f"add `{text}`, or name another parameter with `@jvp({arg.name.text} = v)`"
        message = f"`@jvp` needs a tangent parameter `{name}` for `{arg.name.text}`"
        cx.report("E0406", message, (arg.value or arg.name).span, help=help, fixes=[fix])
        return position
    binding = cx.scope.bindings[written.params[found].symbol]
    binding.used = True
    if arg.value:
        cx.use(binding, arg.value.span)
    if binding.type != type and ERROR not in (binding.type, type):
        message = f"the tangent `{name}` must have the type of `{arg.name.text}`, `{show(type)}`"
        span = node.params[found].type.span
        fix = Fix.replace(f"Change to `{show(type)}`", span, spelt)
        cx.report("E0406", message, span, fixes=[fix])
    return found


def _gradient_type(written: Signature, derivation: Derivation) -> Type:
    types = tuple(written.params[position].type for position in derivation.wrt)
    return types[0] if len(types) == 1 else Tuple(types)


def body_type(signature: Signature) -> Type | None:
    """What a derivative's declared type says of its body's."""
    derivation, result = signature.derivation, signature.result
    assert derivation is not None
    if derivation.kind == "value_and_grad":
        fits = isinstance(result, Tuple) and len(result.items) == len(derivation.wrt) + 1 > 1
        return result.items[0] if isinstance(result, Tuple) and fits else None
    return result if derivation.kind == "jvp" and derivation.wrt else None


def _check_declared(
    cx: Context, node: ast.Function, written: Signature, attributes: list[ast.Attribute]
) -> None:
    derivation, declared = written.derivation, written.result
    assert derivation is not None
    wanted = _gradient_type(written, derivation)
    if derivation.kind == "jvp" or any(p is ERROR for p in parts(Tuple((declared, wanted)))):
        return
    is_scalar = sorts(declared) == FLOAT
    if derivation.kind == "value_and_grad":
        gradients = tuple(written.params[position].type for position in derivation.wrt)
        value = body_type(written) or (declared if is_scalar else None)
        wanted = Tuple((value or _likely_value(declared), *gradients))
    if declared == wanted:
        return
    names = listed(written.params[position].name for position in derivation.wrt)
    span = node.result.span if node.result else Span(node.signature.end, node.signature.end)
    text = _spelt_result(cx, node, written, wanted)
    new = text if node.result else f" -> {text}"
    fixes = [Fix.replace(f"Declare the type `{text}`", span, new)]
    help = f"a gradient has the type of its parameter, so declare `-> {show(wanted)}`"
    if is_scalar:
        fixes.insert(0, _split(cx, node, written, text, attributes))
        help = "keep this function as the loss, and put the attribute on another that calls it"
    what = "the value with the gradient" if derivation.kind != "grad" else "the gradient"
    message = f"{what} for {names} is `{show(wanted)}`, but the declared type is `{show(declared)}`"
    notes = [Note("this asks for the gradient", attributes[0].span)]
    cx.report("E0405", message, span if node.result else node.signature, "", help, notes, fixes)


def _spelt_result(cx: Context, node: ast.Function, written: Signature, wanted: Type) -> str:
    """With the header's own spellings, since `show` leaves out a type's module."""
    assert written.derivation is not None
    types = [node.params[k].type.span.of(cx.source.text) for k in written.derivation.wrt]
    if written.derivation.kind == "value_and_grad" and isinstance(wanted, Tuple):
        is_kept = isinstance(node.result, ast.Tuple) and body_type(written) is not None
        items = node.result.items if isinstance(node.result, ast.Tuple) else []
        types.insert(0, items[0].span.of(cx.source.text) if is_kept else show(wanted.items[0]))
    return types[0] if len(types) == 1 else f"({', '.join(types)})"


def _likely_value(declared: Type) -> Type:
    return next((p for p in parts(declared) if isinstance(p, Scalar) and p.is_float), F32)


def forwarding_call(signature: Signature, callee: str) -> str:
    """A call that passes on each parameter, and the generics if those do not give them away."""
    generics, params = signature.generics, signature.params
    given = set(parts(Tuple(tuple(param.type for param in params))))
    is_inferred = all((Dim.of(g) if isinstance(g, types.Symbol) else g) in given for g in generics)
    explicit = "" if is_inferred else f"[{', '.join(generic.name for generic in generics)}]"
    return f"{callee}{explicit}({', '.join(param.name for param in params)})"


def _split(
    cx: Context, node: ast.Function, wanted: Signature, result: str, attributes: list[ast.Attribute]
) -> Fix:
    """Keep the loss, and declare its gradient after it."""
    assert wanted.derivation is not None and node.result is not None
    loss = node.name.text
    suffix = "_".join(f"d{wanted.params[position].name}" for position in wanted.derivation.wrt)
    taken = {ref.name for ref, _ in heads(cx.db, cx.ref.module)}
    name = Numbering().distinct(f"d{loss}_{suffix}", taken)
    params = cx.source.text[node.name.span.end : node.result.span.start]
    head = f"fn {name}{params}{result}"
    call = forwarding_call(wanted, loss)
    written = " ".join(attribute.span.of(cx.source.text) for attribute in attributes)
    edits = []
    for attribute in attributes:
        rest = cx.source.text[attribute.span.end :]
        end = len(cx.source.text) - len(rest.lstrip())
        edits.append(Edit(Span(attribute.span.start, end), ""))
    end = len(cx.source.text.rstrip())
    edits.append(Edit(Span(end, end), f"\n\n{written}\n{head} = {call}"))
    return Fix(f"Split into `{loss}` and its gradient `{name}`", tuple(edits))

"""Refactorings that write derivative declarations, so that nobody retypes a signature."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from esque.base.numbering import Numbering
from esque.frontend.infer.signatures.derivations import forwarding_call
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import Declaration
from esque.frontend.resolve.targets import Item, Module
from esque.frontend.types import ERROR, Fn, Ref, Signature, Tuple, parts
from esque.semantics.cursor import contains, cursor_at, taken_names
from esque.semantics.database import Semantics
from esque.semantics.functions import derivative_attributes, functions_of, is_derivative, is_float
from esque.semantics.references import incoming_calls
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, Fix, apply_edits
from esque_syntax.source import Span

_MOST_OFFERS = 6
_LINE_WIDTH = 100


class _Header(NamedTuple):
    """A function's signature as written, since that spells its types as its file knows them."""

    signature: Signature
    generics: str
    params: dict[str, str]  # each one's type, by name
    result: str
    differentiable: list[str]

    @property
    def param_list(self) -> list[str]:
        return [f"{name}: {type}" for name, type in self.params.items()]

    def types(self, names: list[str], *first: str) -> str:
        types = [*first, *(self.params[name] for name in names)]
        return types[0] if len(types) == 1 else f"({', '.join(types)})"


def offers(db: Semantics, path: str, offset: int) -> list[Fix]:
    cursor = cursor_at(db, path, offset)
    if cursor is None or not isinstance(node := cursor.node, ast.Function):
        return []
    declaration = cursor.declaration
    if derivative_attributes(node):
        return list(_update(db, declaration))
    header = _header(db, declaration)
    if header is None or cursor.offset > node.signature.end:
        return []
    callers = map(db.declaration, incoming_calls(db, cursor.ref, [path]))
    found = [fix for caller in callers for fix in _update(db, caller)]
    if header.differentiable and is_float(header.signature.result):
        pointed = [param.name.text for param in node.params if param.span.touches(cursor.offset)]
        chosen = [name for name in pointed if name in header.differentiable]
        offers = [[name] for name in chosen or header.differentiable][:_MOST_OFFERS]
        offers += [header.differentiable] * (len(header.differentiable) > 1)
        found += [_gradient(db, declaration, header, wrt) for wrt in offers]
    is_rule = any(attribute.name.text in RULES for attribute in node.attributes)
    has_rule = is_rule or db.rules(cursor.ref).vjp
    if header.differentiable and db.is_differentiable(header.signature.result) and not has_rule:
        found.append(_rule(db, declaration, header))
    return found


def _header(db: Semantics, declaration: Declaration, module: str = "") -> _Header | None:
    """None unless the function can be differentiated. `module` qualifies the names in its types."""
    node, text = declaration.parsed.node, declaration.parsed.text
    if not isinstance(node, ast.Function) or node.result is None or not node.name.text:
        return None
    signature = db.signature(declaration.ref)
    types = Tuple((signature.result, *(param.type for param in signature.params)))
    if signature.is_broken or "io" in signature.attributes:
        return None
    is_unusable = any(t is ERROR or isinstance(t, Fn) for t in parts(types))
    if is_unusable or any(param.by_ref for param in signature.params):
        return None
    references = db.checked(declaration.ref).references.items()
    own = [s for s, t in references if isinstance(t, Item | Module) and text[s.start - 1] != "."]

    def written(part: ast.Node) -> str:
        inside = (s.start - part.span.start for s in own if contains(part.span, s))
        return apply_edits(part.span.of(text), (Edit(Span(at, at), module) for at in inside))

    generics = ", ".join(map(written, node.generics))
    return _Header(
        signature,
        f"[{generics}]" if generics else "",
        {param.name.text: written(param.type) for param in node.params},
        written(node.result),
        [param.name for param in signature.params if db.is_differentiable(param.type)],
    )


def _head(db: Semantics, header: _Header, name: str) -> str:
    """A name that is free beside the function, with the same generics."""
    taken = taken_names(db, header.signature.ref.module)
    return Numbering().distinct(name, taken) + header.generics


def _function(attribute: str, head: str, params: list[str], result: str, body: str) -> str:
    line = f"fn {head}({', '.join(params)}) -> {result} ="
    if len(line) > _LINE_WIDTH:
        line = "".join([f"fn {head}(\n", *(f"    {p},\n" for p in params), f") -> {result} ="])
    fits = len(line.rpartition("\n")[2]) + len(body) < _LINE_WIDTH
    return attribute + "\n" + line + (" " if fits else "\n    ") + body


def _after(db: Semantics, declaration: Declaration, title: str, text: str) -> Fix:
    """Past any comment that ends the declaration's last line."""
    end, file = declaration.span.end, db.text(declaration.ref.module)
    rest = file[end : end + 1000].replace("\r", "\n").partition("\n")[0]
    end += len(rest) if rest.lstrip().startswith("#") else 0
    return Fix.replace(title, Span(end, end), f"\n\n{text}")


def _gradient(db: Semantics, declaration: Declaration, header: _Header, wrt: list[str]) -> Fix:
    loss, names = declaration.ref.name, ", ".join(wrt)
    name = "_".join(f"d{each}" for each in [loss, *wrt]) if len(wrt) < 3 else f"d{loss}"
    head, call = _head(db, header, name), forwarding_call(header.signature, loss)
    text = _function(f"@grad({names})", head, header.param_list, header.types(wrt), call)
    return _after(db, declaration, f"Write the gradient of `{loss}` for `{names}`", text)


def _rule(db: Semantics, declaration: Declaration, header: _Header) -> Fix:
    name = declaration.ref.name
    result = Numbering().distinct("y" if "y" not in header.params else "result", header.params)
    seed = Numbering().distinct(f"d{result}", header.params)
    params = [*header.param_list, f"{result}: {header.result}", f"{seed}: {header.result}"]
    head, returns = _head(db, header, f"{name}_back"), header.types(header.differentiable)
    body = f'fail("the rule for {name} is not written yet")'
    text = _function(f"@custom_vjp({name})", head, params, returns, body)
    return _after(db, declaration, f"Write a `@custom_vjp` skeleton for `{name}`", text)


def _update(db: Semantics, declaration: Declaration) -> Iterator[Fix]:
    """Brings a gradient that only calls its loss back into line with the loss's signature."""
    node, text = declaration.parsed.node, declaration.parsed.text
    attributes = derivative_attributes(node)
    if not isinstance(node, ast.Function) or not attributes or attributes[0].name.text == "jvp":
        return
    if not db.errors(declaration.ref) or not (forwarded := _forwarded(db, declaration.ref, node)):
        return
    call, callee, loss = forwarded
    module = callee.removesuffix(loss.name)
    if (header := _header(db, db.declaration(loss), module)) is None or not header.differentiable:
        return
    passed = [arg.value.span.of(text) for arg in call.args]
    renamed = dict(zip(passed, header.params)) if len(passed) == len(header.params) else {}
    args = [arg.name for attribute in attributes for arg in attribute.args or []]
    wrt = [arg.text if arg.text in header.params else renamed.get(arg.text, "") for arg in args]
    if len(attributes) == 1:  # drop what the loss has lost; stacked, that would drop a function
        wrt = [name for name in wrt if name in header.differentiable]
    if not wrt or not set(wrt) <= set(header.differentiable):
        return
    shares = declaration.ref not in functions_of(declaration)  # stacked, under one type
    if shares and len({header.params[name] for name in wrt}) == 1:
        result = header.params[wrt[0]]
    else:
        result = header.types(wrt, *[header.result] * (attributes[0].name.text != "grad"))
    signature = f"{header.generics}({', '.join(header.param_list)}) -> {result}"
    edits = [Edit(arg.span, name) for arg, name in zip(args, wrt)]
    if len(wrt) < len(args):
        edits = [Edit(args[0].span.to(args[-1].span), ", ".join(wrt))]
    edits.append(Edit(Span(node.name.span.end, node.signature.end), signature))
    edits.append(Edit(call.span, forwarding_call(header.signature, callee)))
    changes = tuple(Edit(declaration.place(s), new) for s, new in edits if s.of(text) != new)
    if changes:
        yield Fix(f"Update `{node.name.text}` to match `{callee}`", changes)


def _forwarded(db: Semantics, ref: Ref, node: ast.Function) -> tuple[ast.Call, str, Ref] | None:
    """The body, if it is a call that passes on nothing but names; the callee's name; the callee."""
    call: ast.Expr | None = node.body
    if isinstance(call, ast.Block) and not call.statements:
        call = call.value
    if not isinstance(call, ast.Call) or not all(isinstance(a.value, ast.Name) for a in call.args):
        return None
    text = db.declaration(ref).parsed.text
    callee = (call.callee.base if isinstance(call.callee, ast.Index) else call.callee).span.of(text)
    found = db.resolve(ref.module, callee)
    if not isinstance(found, Item) or found.kind != "function" or is_derivative(db, found.ref):
        return None
    return call, callee, found.ref

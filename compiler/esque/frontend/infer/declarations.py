"""Checks one declaration. Its callers depend only on its signature."""

from __future__ import annotations

from functools import partial

from esque.base.query import query
from esque.base.scalars import I32, I64, U64
from esque.frontend.context import Context, Operand
from esque.frontend.context.results import Checked, Site
from esque.frontend.context.state import Enclosing
from esque.frontend.infer.calls.higher_order import require_differentiable, require_loss
from esque.frontend.infer.core.annotations import value_type, written_size
from esque.frontend.infer.core.definitions import check_definition
from esque.frontend.infer.core.expectations import check, expect
from esque.frontend.infer.core.sizes import contained
from esque.frontend.infer.expressions import dispatch
from esque.frontend.infer.signatures.attributes import check_attributes
from esque.frontend.infer.signatures.derivations import body_type
from esque.frontend.infer.signatures.headers import header
from esque.frontend.infer.zonk import solve_deferred, zonk
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import Sources, parsed
from esque.frontend.resolve import constants, names
from esque.frontend.resolve.targets import Item, Module
from esque.frontend.types import ERROR, UNIT, Fn, Ref, Signature, Type, Unknown, tree
from esque.frontend.types.limits import LimitExceeded
from esque.frontend.types.solver import ANY, prefer
from esque.frontend.types.tree import tail
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span


class _Checker(Context):
    def infer(self, node: Operand, expected: Type | None = None) -> tree.Expr:
        return dispatch.infer(self, node, expected)

    def signature(self, ref: Ref) -> Signature:
        return signature(self.db, ref)


@query
def signature(db: Sources, ref: Ref) -> Signature:
    """Of a function or a constant."""
    owner = names.origin(db, ref)
    node = parsed(db, owner).node
    try:
        if isinstance(node, ast.Function):
            return header(Context(db, owner), node)[ref.name]
        if isinstance(node, ast.Const) and ref not in constants.circular(db, ref.module):
            if node.type is not None:
                return Signature(ref, (), (), value_type(Context(db, ref), node.type))
            return Signature(ref, (), (), checked(db, ref).bodies[ref.name].value.type)
    except LimitExceeded:
        pass
    return Signature(ref, (), (), ERROR, is_broken=True)


@query
def checked(db: Sources, ref: Ref) -> Checked:
    cx, node = _Checker(db, ref), parsed(db, ref).node
    if node is None:
        return cx.results
    if (head := parsed(db, ref).head) is not None:
        cx.results.references[node.name.span] = (
            Module(names.import_path(ref.module, head.members))
            if head.kind == "import"
            else Item(head.kind, ref)
        )
    try:
        _declaration(cx, node)
    except LimitExceeded as excess:
        help = "break it into smaller parts"
        cx.results = Checked()
        cx.report("E0506", str(excess), excess.span or node.name.span, help=help)
        invalid = tree.Invalid(node.span, ERROR)
        cx.results.bodies = {ref.name: tree.Body(node.span, invalid, None, ())}
    cx.results.diagnostics = list(dict.fromkeys(cx.results.diagnostics))
    return cx.results


def _declaration(cx: Context, node: ast.Decl) -> None:
    value = None
    if isinstance(node, ast.Function):
        value = _function(cx, node)
    else:
        check_attributes(cx, node)
    if isinstance(node, ast.Struct | ast.Enum):
        check_definition(cx, node)
    elif isinstance(node, ast.Const | ast.DimDecl):
        value = _constant(cx, node)
    solve_deferred(cx)
    zonk(cx, value)
    cx.results.sites = list(dict.fromkeys(cx.calls.sites))


def _function(cx: Context, node: ast.Function) -> tree.Expr:
    signatures = header(cx, node)
    written = signatures[cx.ref.name]
    for position, param in enumerate(written.params):
        if isinstance(param.type, Fn):
            cx.functions.on_use[param.symbol] = partial(_use_parameter, cx, position, written)
    for attribute in node.attributes:
        for arg in attribute.args or [] if attribute.name.text in RULES else []:
            if found := names.resolve_dotted(cx.db, cx.ref.module, arg.name.text):
                cx.results.references[arg.name.span] = found
    if written.is_broken:  # parameters may be missing, so little of the body can be judged
        value = cx.infer(ast.Error(node.body.span, [node.body]))
    elif written.derivation is not None:
        value = _differentiated(cx, node, written)
    elif cx.source.diagnostics:  # the value may have been cut short, so its type proves nothing
        cx.enclosing = Enclosing(written.result)
        value = cx.infer(node.body, written.result)
        cx.solver.require(value.type, written.result, lambda: None)
    elif node.result is None:
        value = _without_result(cx, node)
    else:
        cx.enclosing = Enclosing(written.result)
        note = Note("the result's type is set here", node.result.span)
        value = check(cx, node.body, written.result, lambda: [note])
    bodies = {name: tree.Body(node.span, value, s.derivation, ()) for name, s in signatures.items()}
    cx.results.bodies = bodies
    return value


def _use_parameter(
    cx: Context, position: int, written: Signature, span: Span, _: object
) -> tree.Expr:
    cx.calls.sites.append(Site(position, span))
    cx.calls.effects += "io" in written.attributes
    return tree.Use(span, written.params[position].type, written.params[position].symbol)


def _without_result(cx: Context, node: ast.Function) -> tree.Expr:
    cx.enclosing = Enclosing(UNIT)
    value = check(cx, node.body, UNIT)
    problems, type = cx.results.diagnostics, cx.show(value.type)
    if problems and problems[-1].span == tail(value).span and problems[-1].code == "E0301":
        end = node.signature.end
        fix = Fix.replace(f"Add `-> {type}`", Span(end, end), f" -> {type}")
        help = f"a function with no `->` returns `unit`; write `-> {type}`"
        problems[-1] = problems[-1]._replace(help=help, fixes=(fix,))
    return value


def _differentiated(cx: Context, node: ast.Function, written: Signature) -> tree.Expr:
    """The body of a derivative is what is differentiated, so it is not of the declared type."""
    assert written.derivation is not None
    kind, declared = written.derivation.kind, body_type(written)
    cx.enclosing = Enclosing(Unknown(ANY))
    value = expect(cx, cx.infer(node.body, declared), cx.enclosing.result)
    errors = len(cx.results.diagnostics)
    if kind != "jvp":
        require_loss(cx, tail(value), value.type, kind)
    if declared is not None and errors == len(cx.results.diagnostics):
        note = Note("the declared type says so", (node.result or node.name).span)
        expect(cx, value, declared, lambda: [note])
    if kind == "jvp":
        require_differentiable(cx, tail(value), value.type)
    cx.calls.mark(0, kind)
    return value


def _constant(cx: Context, node: ast.Const | ast.DimDecl) -> tree.Expr | None:
    name = node.name
    if cx.ref in constants.circular(cx.db, cx.ref.module):
        cx.report("E0210", f"`{name.text}` is defined in terms of itself", name.span)
        value: tree.Expr = tree.Invalid(node.span, ERROR)
    elif isinstance(node, ast.DimDecl):
        size = written_size(cx, node.value)
        if size is not None and constants.named_size(cx.db, cx.ref) is None:
            message = "a named size must be a constant integer, 0 or more"
            cx.report("E0210", message, node.value.span)
        return None
    else:
        cx.enclosing = Enclosing(value_type(cx, node.type) if node.type else Unknown(ANY))
        number = constants.number(cx.db, cx.ref)
        if number and not number.is_float and number.value not in I32.range:
            prefer(cx.enclosing.result, I64 if number.value in I64.range else U64)
        value = check(cx, node.value, cx.enclosing.result)
        if contained(cx, value, 0, "constant") is ERROR:
            value = tree.Invalid(node.span, ERROR)
    cx.results.bodies = {cx.ref.name: tree.Body(node.span, value, None, ())}
    return value

"""Builds the tree as the parser reduces: one function for each named rule in grammar.lark."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from esque_syntax import ast, operators, problems
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.problems import dangling_attribute
from esque_syntax.source import Span
from esque_syntax.tokens import Token

BUILDERS: dict[str, Callable[[list[Any]], Any]] = {}


class _Part(NamedTuple):
    """A list or a node, with the span of the punctuation around it."""

    span: Span
    value: Any


def _raw(build: Callable[[list[Any]], Any]) -> None:
    """Register a builder that reads its rule's tokens."""
    BUILDERS[build.__name__] = build


def _rule(build: Callable[..., Any], name: str = "") -> None:
    """Register a builder that takes its rule's span, then each child that is not a token."""

    def reduce(children: list[Any]) -> Any:
        last = children[-1] or next(filter(None, reversed(children)))  # skips absent options
        span = Span(children[0].span.start, last.span.end)
        parts = [c.value if type(c) is _Part else c for c in children if type(c) is not Token]
        return build(span, *parts)

    BUILDERS[name or build.__name__] = reduce


_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "wrapped": _Part,
    "items": lambda span, *items: _Part(span, list(items)),
    "inner": lambda span, node: node,
    "error": lambda span: ast.Error(span, []),
    "broken": lambda span, node: ast.Error(span, [node]),
    "attribute": ast.Attribute,
    "generic": ast.GenericParam,
    "param": lambda span, name, type: ast.Param(span, name, False, type),
    "ref_param": lambda span, name, type: ast.Param(span, name, True, type),
    "field_decl": ast.FieldDecl,
    "struct": lambda span, name, sizes, *rest: ast.Struct(span, [], name, sizes or [], [*rest]),
    "enum": lambda span, name, sizes, *rest: ast.Enum(span, [], name, sizes or [], [*rest]),
    "variant": lambda span, name, sizes, types: ast.Variant(span, name, sizes or [], types or []),
    "const": lambda span, name, type, value: ast.Const(span, [], name, type, value),
    "dim": lambda span, name, value: ast.DimDecl(span, [], name, value),
    "import_": lambda span, path: ast.Import(span, [], path[-1], path),
    "fn_type": ast.FnType,
    "let": lambda span, mut, *rest: ast.Let(span, mut and mut.span, *rest),
    "assign": ast.Assign,
    "for_": ast.For,
    "cast": ast.Cast,
    "unary": ast.Unary,
    "reduce": ast.Reduce,
    "lambda_": lambda span, params, body: ast.Lambda(span, params, None, body),
    "typed_lambda": ast.Lambda,
    "lambda_param": ast.LambdaParam,
    "return_": ast.Return,
    "call": ast.Call,
    "argument": lambda span, *parts: ast.Arg(span, parts[0] if parts[1:] else None, parts[-1]),
    "mut_ref": ast.MutRef,
    "index": ast.Index,
    "range_to": lambda span, op, end: ast.Range(span, None, op, end),
    "field": ast.Field,
    "project": ast.Project,
    "paren": ast.Paren,
    "tuple_": lambda span, *items: ast.Tuple(span, list(items)),
    "tensor": lambda span, *items: ast.TensorLit(span, list(items)),
    "if_arm": ast.IfArm,
    "match": lambda span, subject, *arms: ast.Match(span, subject, list(arms)),
    "tuple_pattern": lambda span, *items: ast.TuplePattern(span, list(items)),
}
for _name, _constructor in _CONSTRUCTORS.items():
    _rule(_constructor, _name)


@_raw
def name(children: list[Token]) -> ast.Name:
    return ast.Name(children[0].span, children[0].text)


@_raw
def literal(children: list[Token]) -> object:
    token = children[0]
    return token.value or ast.BoolLit(token.span, token.kind == "true")


@_raw
def op(children: list[Any]) -> ast.Op:
    token, options = children[0], children[-1] if children[1:] else None
    return ast.Op(token.span, token.text, options)


@_raw
def expr(children: list[Any]) -> ast.Expr:
    return operators.group(children[::2], children[1::2])


@_raw
def start(children: list[Any]) -> ast.Decl | None:
    nodes = [child for child in children if type(child) is not Token]
    if not nodes:
        return None
    last: ast.Decl | ast.Attribute = nodes.pop()
    if isinstance(last, ast.Attribute):
        found = problems.current.get()
        if not found.diagnostics:
            found.report(dangling_attribute(last.span))
        return None
    last.attributes = nodes
    last.span = children[0].span.to(last.span)
    return last


@_raw
def function(children: list[Any]) -> ast.Function:
    word, name, generics, params, result, *_, body = children
    signature = word.span.to((result or params).span)
    sizes, type = generics.value if generics else [], result and result.value
    span, is_kernel = word.span.to(body.span), word.text == "kernel"
    cut = _is_cut_short(signature, type)
    return ast.Function(span, [], name, is_kernel, sizes, params.value, type, body, signature, cut)


def _is_cut_short(signature: Span, result: ast.Type | None) -> bool:
    # A missing body alone leaves a finished signature as good as it was.
    inside = signature if result is None else Span(signature.start, signature.end - 1)
    return problems.current.get().repaired(inside) or isinstance(result, ast.Error)


@_rule
def attribute_arg(span: Span, path: list[ast.Name], value: ast.Name | None) -> ast.AttributeArg:
    dotted = ast.Name(path[0].span.to(path[-1].span), ".".join(part.text for part in path))
    return ast.AttributeArg(span, dotted, value)


@_rule
def block(span: Span, *parts: Any) -> ast.Block:
    statements: list[ast.Statement] = []
    for part, following in zip(parts, [*parts[1:], None]):
        if isinstance(part, ast.Let | ast.Assign | ast.For):
            statements.append(part)
        elif isinstance(part, ast.Op):
            continue
        elif following is None:
            return ast.Block(span, statements, part)
        else:
            end = following.span if following.text else part.span
            statements.append(ast.ExprStatement(part.span.to(end), part, bool(following.text)))
    if problems.current.get().repaired(span):
        return ast.Block(span, statements, ast.Error(Span(span.end, span.end), []))
    return ast.Block(span, statements, None)


@_rule
def let_in(span: Span, binding: ast.Let, body: ast.Expr) -> ast.Block:
    match body:
        case ast.Block(statements=[first, *_]) if first.span.start == body.span.start:
            body.statements.insert(0, binding)  # another `let ... in`, as it has no brace
            return ast.Block(span, body.statements, body.value)
    return ast.Block(span, [binding], body)


@_rule
def options(span: Span, *given: list[Any]) -> ast.FoldOptions:
    axis, keep = None, False
    for key, *value in given:
        if key.text == "axis" and value and axis is None:
            axis = value[0]
        elif key.text == "keep" and not value and not keep:
            keep = True
        else:
            message = f"a reduction does not take `{key.text}` here"
            help = "write `[axis=0]`, `[keep]` or `[axis=0, keep]`"
            problems.current.get().report_if_new(Diagnostic("E0110", message, key.span, help=help))
    return ast.FoldOptions(span, axis, keep)


@_rule
def range_from(span: Span, *run: Any) -> ast.Range:
    return ast.Range(span, operators.group([*run[:-1:2]], [*run[1:-1:2]]), run[-1], None)


@_rule
def if_(span: Span, *parts: Any) -> ast.If:
    if isinstance(parts[-1], ast.Block):
        return ast.If(span, list(parts[:-1]), parts[-1])
    return ast.If(span, list(parts), None)


@_rule
def match_arm(span: Span, pattern: ast.Pattern, guard: ast.Expr | None, body: Any) -> ast.MatchArm:
    if isinstance(body, ast.Assign | ast.For):
        body = ast.Block(body.span, [body], None)
    return ast.MatchArm(span, pattern, guard, body)


@_rule
def negative(span: Span, number: ast.IntLit | ast.FloatLit) -> ast.Pattern:
    if isinstance(number, ast.IntLit):
        return ast.IntLit(span, -number.value, number.suffix)
    return ast.FloatLit(span, -number.value, f"-{number.digits}", number.suffix)


@_rule
def named_pattern(
    span: Span, path: list[ast.Name], sizes: list[ast.Name] | None, fields: list[ast.Pattern] | None
) -> ast.Pattern:
    if len(path) > 1 or sizes is not None or fields is not None:
        return ast.VariantPattern(span, path, sizes or [], fields)
    return ast.Wildcard(span) if path[0].text == "_" else path[0]

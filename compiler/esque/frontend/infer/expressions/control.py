"""Blocks and their statements, branches, and `return`."""

from __future__ import annotations

from esque.base.scalars import STRING
from esque.frontend.context import Context
from esque.frontend.context.paths import names_function
from esque.frontend.infer.core.annotations import parameter_type, stored_function
from esque.frontend.infer.core.expectations import check, discard, evaluate, expect
from esque.frontend.infer.core.kernels import require_kernel
from esque.frontend.infer.core.patterns import pattern
from esque.frontend.infer.core.sizes import contained, is_integral_arithmetic
from esque.frontend.infer.expressions.closures import Closure
from esque.frontend.infer.expressions.exhaustiveness import check_exhaustive
from esque.frontend.infer.expressions.mutation import assign, loop_header
from esque.frontend.infer.expressions.operators import condition
from esque.frontend.types import ERROR, UNIT, Fn, Type, Unknown, tree
from esque.frontend.types.solver import ANY
from esque.frontend.types.tree import tail
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span


def unit(span: Span) -> tree.Expr:
    return tree.MakeTuple(span, UNIT, [])


def diverges(expr: tree.Expr) -> bool:
    """Whether an expression never gives a value."""
    expr = tail(expr)
    if isinstance(expr, tree.If):
        return diverges(expr.otherwise) and all(diverges(arm.body) for arm in expr.arms)
    if isinstance(expr, tree.Match):
        return all(diverges(arm.body) for arm in expr.arms)
    return isinstance(expr, tree.Return) or (isinstance(expr, tree.Builtin) and expr.name == "fail")


def block(cx: Context, node: ast.Block, expected: Type | None) -> tree.Expr:
    statements: list[tree.Statement] = []
    with cx.scope.block(node.span):
        for statement in node.statements:
            _statement(cx, statement, statements)
        if node.value is not None:
            value = cx.infer(node.value, expected)
        elif any(isinstance(each, tree.Let) and diverges(each.value) for each in statements):
            why = tree.Literal(node.span, STRING, "unreachable")
            value = tree.Builtin(node.span, Unknown(ANY), "fail", [why])
        else:
            value = unit(Span(node.span.end - 1, node.span.end))
    return tree.Block(node.span, value.type, statements, value)


def _statement(cx: Context, node: ast.Statement, block: list[tree.Statement]) -> None:
    if isinstance(node, ast.Let):
        _let(cx, node, block)
    elif isinstance(node, ast.Assign):
        block += assign(cx, node)
    elif isinstance(node, ast.For):
        block.append(_for(cx, node))
    else:
        value = cx.infer(node.value, UNIT) if node.semicolon else _dropped(cx, node.value)
        block.append(evaluate(value))


def _dropped(cx: Context, node: ast.Expr) -> tree.Expr:
    """Something whose value is not used, and that has no `;` to say that this is meant."""
    effects = cx.calls.effects
    value = cx.infer(node, UNIT)
    if cx.calls.effects == effects or diverges(value):
        cx.solver.require(value.type, UNIT, lambda: _report_dropped(cx, tail(value)))
    return discard(cx, value)


def _report_dropped(cx: Context, value: tree.Expr) -> None:
    if cx.source.diagnostics:
        return
    help = "bind it with `let`, or end it with `;` to drop it"
    if (following := cx.source.text[value.span.end :].lstrip()[:1]) in ("-", "(", "["):
        help = f"the next line starts with `{following}`, so it does not continue this one"
    elif cx.source.text[value.span.start] == "-":
        help = "a `-` that touches its operand starts a new expression; to subtract, write `- x`"
    message = f"this `{cx.show(value.type)}` is computed and then dropped"
    fix = Fix.wrap("Drop it with `;`", value.span, "", ";")
    cx.report("E0313", message, value.span, help=help, fixes=[fix])


def _let(cx: Context, node: ast.Let, block: list[tree.Statement]) -> None:
    if node.mutable:
        require_kernel(cx, "`let mut`", node.span._replace(end=node.mutable.end))
    declared = node.type and parameter_type(cx, node.type)
    if isinstance(declared, Fn) or (declared is None and names_function(cx, node.value)):
        if isinstance(node.pattern, ast.Name) and not node.mutable:
            Closure(cx, node, node.pattern, declared, block)
            return
        value, declared = stored_function(cx, node.value.span), ERROR
    elif declared and (written := node.type):
        note = Note("the type is set here", written.span)
        value = check(cx, node.value, declared, lambda: [note])
    else:
        value = cx.infer(node.value)
    bound = pattern(
        cx, node.pattern, declared or value.type, "let", cx.scope.clock,
        annotated=declared is not None, mutable=node.mutable is not None, visible=node.span.end,
    )  # fmt: skip
    if not node.mutable:
        _remember(cx, bound, value)
    block.append(tree.Let(node.span, bound, value, node.mutable is not None))


def _remember(cx: Context, bound: tree.Pattern, value: tree.Expr) -> None:
    if isinstance(bound, tree.Bind):
        cx.values.definitions[bound.symbol] = value
        if is_integral_arithmetic(cx, value):
            cx.values.integral.add(bound.symbol)
    elif isinstance(bound, tree.TuplePattern) and isinstance(value, tree.MakeTuple):
        for item, part in zip(bound.items, value.items):
            _remember(cx, item, part)


def _for(cx: Context, node: ast.For) -> tree.For:
    require_kernel(cx, "`for`", node.span._replace(end=node.span.start + len("for")))
    start, stop, is_reversed, is_inclusive = loop_header(cx, node)
    with cx.scope.region(node.span) as since:
        bound = pattern(cx, node.pattern, start.type, "for", since, visible=node.body.span.start)
        if not isinstance(bound, tree.Bind):
            bound = tree.Bind(bound.span, start.type, cx.scope.symbol("i"))
        body = _dropped(cx, node.body)
    return tree.For(node.span, bound, start, stop, is_reversed, body, is_inclusive)


def branch(cx: Context, node: ast.If, expected: Type | None) -> tree.Expr:
    arms, effects = [], cx.calls.effects
    for arm in node.arms:
        test = condition(cx, arm.condition, "if")
        with cx.scope.region(arm.body.span) as start:
            body = cx.infer(arm.body, expected if node.otherwise else UNIT)
        arms.append(tree.IfArm(arm.span, test, _contained(cx, body, start, "branch")))
    if node.otherwise is None:
        return _without_else(cx, node, arms, cx.calls.effects > effects)
    with cx.scope.region(node.otherwise.span) as start:
        otherwise = cx.infer(node.otherwise, expected)
    bodies = [*(arm.body for arm in arms), _contained(cx, otherwise, start, "branch")]
    type = _join(cx, bodies, expected, cx.calls.effects > effects)
    for arm_, body in zip(arms, bodies):
        arm_.body = body
    return tree.If(node.span, type, arms, bodies[-1])


def _without_else(cx: Context, node: ast.If, arms: list[tree.IfArm], has_effect: bool) -> tree.Expr:
    for arm in arms:
        if has_effect and not diverges(arm.body):
            arm.body = discard(cx, arm.body)
        if not cx.solver.require(arm.body.type, UNIT, lambda: None):
            message = f"this `if` gives `{cx.show(arm.body.type)}`, but it has no `else`"
            help = "add an `else` with the value for the other case"
            return cx.report("E0301", message, node.span.to(arms[0].condition.span), help=help)
    return tree.If(node.span, UNIT, arms, unit(node.span))


def _contained(cx: Context, body: tree.Expr, start: int, place: str) -> tree.Expr:
    return tree.Invalid(body.span, ERROR) if contained(cx, body, start, place) is ERROR else body


def _join(cx: Context, bodies: list[tree.Expr], expected: Type | None, has_effect: bool) -> Type:
    """The type that all the arms have. Where only their effects matter, they become `unit`."""
    if has_effect and expected == UNIT:
        bodies[:] = [body if diverges(body) else discard(cx, body) for body in bodies]
    usable = [body for body in bodies if body.type is not ERROR]
    if not usable:
        return ERROR
    usable.sort(key=diverges)
    # If some arm is as expected, the others are the ones to blame.
    first = next((b for b in usable if expected and cx.type_of(b) == expected), usable[0])
    for body in usable:
        expect(cx, body, first.type, lambda: [Note("another arm has that type", tail(first).span)])
    return first.type


def match(cx: Context, node: ast.Match, expected: Type | None) -> tree.Expr:
    subject, arms = cx.infer(node.subject), []
    effects = cx.calls.effects
    is_sound = subject.type is not ERROR
    for arm in node.arms:
        errors = len(cx.results.diagnostics)
        with cx.scope.region(arm.span) as start:
            bound = pattern(cx, arm.pattern, subject.type, "pattern", start)
            is_sound = is_sound and errors == len(cx.results.diagnostics)
            guard = condition(cx, arm.guard, "if") if arm.guard else None
            body = cx.infer(arm.body, expected)
        arms.append(tree.MatchArm(arm.span, bound, guard, _contained(cx, body, start, "arm")))
    bodies = [arm.body for arm in arms]
    type = _join(cx, bodies, expected, cx.calls.effects > effects) if arms else Unknown(ANY)
    for arm_, body in zip(arms, bodies):
        arm_.body = body
    found = tree.Match(node.span, type, subject, arms)
    if is_sound and not cx.source.diagnostics:
        cx.solver.deferred.append(lambda: check_exhaustive(cx, found))
    return found


def leave(cx: Context, node: ast.Return, _: Type | None) -> tree.Expr:
    value = check(cx, node.value or unit(node.span), cx.enclosing.result)
    return tree.Return(node.span, Unknown(ANY), value)

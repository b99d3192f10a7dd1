"""Formulas that overflow, underflow or lose a derivative, and have a spelling that does not."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from esque.check import tree
from esque.check.lints import writing
from esque.check.lints.bounds import is_guarded, may_overflow
from esque.check.lints.dataflow import Dataflow
from esque.check.lints.makers import maker
from esque.check.rules import rules
from esque.check.types import dims_of
from esque_syntax.diagnostics import Diagnostic, Fix, Note
from esque_syntax.rewriting import Part
from esque_syntax.source import Span


class _Trap(NamedTuple):
    message: str
    help: str


_SIGMOID = _Trap(
    "the logarithm of a `sigmoid` is infinite, with the wrong slope, once that rounds to 0 or 1",
    "`log(sigmoid(a))` is `-softplus(-a)`, and `log(1 - sigmoid(a))` is `-softplus(a)`",
)
_SOFTMAX = _Trap(
    "the logarithm of a `softmax` is infinite, with the wrong slope, once that underflows",
    "`log(softmax(v))` is `log_softmax(v)`",
)
_OVERFLOW = "`exp` can overflow or underflow here, where the result would not"
_SOFTPLUS = _Trap(_OVERFLOW, "`log(1 + exp(a))` is `softplus(a)`")
_LOGADDEXP = _Trap(_OVERFLOW, "`log(exp(a) + exp(b))` is `logaddexp(a, b)`")
_LOGSUMEXP = _Trap(_OVERFLOW, "`log(+/exp(v))` is `logsumexp(v)`")
_RATIO = _Trap(_OVERFLOW, "`exp(v) ./ +/exp(v)` is `softmax(v)`")
_LOGISTIC = _Trap(_OVERFLOW, "`exp(a) / (1 + exp(a))` is `sigmoid(a)`")
_SQUARE = _Trap(
    "the square of a length has the wrong derivatives at the origin",
    "the squared length of `v` is `dot(v, v)`",
)
_LOGARITHMS = {"sigmoid": _SIGMOID, "softmax": _SOFTMAX}


class _Found(NamedTuple):
    trap: _Trap
    inner: tree.Expr  # the part that loses the digits
    function: str = ""  # the stable spelling, if there is one: `function(args)`, and then `after`
    args: tuple[tree.Expr, ...] = ()
    is_negated: bool = False
    negates_argument: bool = False
    after: tuple[Part, ...] = ()


def unstable_formulas(flow: Dataflow) -> Iterator[Diagnostic]:
    for node, span, found in _candidates(flow):
        # A function with a rule of its own has had its derivative thought about.
        if not any(rules(flow.db, flow.ref)) and not is_guarded(flow, node, found.inner):
            is_apart = not span.touches(found.inner.span.start)
            notes = (Note("it is computed here", found.inner.span),) * is_apart
            fixes = _fixes(flow, node, span, found)
            yield Diagnostic("W0605", found.trap.message, span, "", found.trap.help, notes, fixes)


def _candidates(flow: Dataflow) -> Iterator[tuple[tree.Expr, Span, _Found]]:
    for call in flow.all(tree.Builtin):
        found = None
        if call.name == "log":
            found = _logarithm(flow, call.args[0])
        elif call.name == "log1p":
            found = _logarithm_of_one_plus(flow, call.args[0])
        elif call.name == "pow" and flow.number(call.args[1]) == 2:
            found = _square(flow, call, call.args[:1])
        if found:
            yield call, call.span, found
    for chain in flow.all(tree.Chain):
        left, is_factor = chain.first, True
        for step in chain.steps:
            found = None
            if step.op == "*" and is_factor:
                found = _square(flow, chain, [left, step.operand])
            elif step.op == "/" and is_factor:
                found = _ratio(flow, left, step.operand)
            if found:
                yield chain, chain.span if len(chain.steps) == 1 else left.span.to(step.span), found
            left, is_factor = step.operand, step.op == "*"


def _logarithm(flow: Dataflow, x: tree.Expr) -> _Found | None:
    x = flow.value(x)
    if args := flow.call(x, "sigmoid"):
        return _Found(_SIGMOID, x, "softplus", (*args,), is_negated=True, negates_argument=True)
    if args := flow.call(x, "softmax"):
        return _Found(_SOFTMAX, x, "log_softmax", (*args,))
    if (sides := flow.operands(x, "-")) and flow.number(sides[0]) == 1:
        return _logarithm_of_complement(flow, sides[1])
    if (sides := flow.operands(x, "/")) and flow.number(sides[0]) == 1:
        found = _logarithm(flow, sides[1]) if flow.operands(sides[1], "+") else None
        return found and found._replace(is_negated=True)
    if sides and isinstance(sides[1], tree.SizeValue):  # as `mean` is
        found = _logarithm(flow, sides[0])
        return found and found._replace(function="")
    if sides := flow.operands(x, "+"):
        for one, other in (sides, sides[::-1]):
            if flow.number(one) == 1:
                return _logarithm_of_one_plus(flow, other)
        a, b = (flow.call(side, "exp") for side in sides)
        if a and b and may_overflow(flow, a[0]) and may_overflow(flow, b[0]):
            first, second = (flow.operands(power, "-") for power in (*a, *b))
            is_shifted = first and second and flow.are_same(first[1], second[1])
            return None if is_shifted else _Found(_LOGADDEXP, x, "logaddexp", (*a, *b))
    if (terms := _summed(flow, x)) and (args := flow.call(terms, "exp")):
        if not may_overflow(flow, args[0]):
            return None
        is_last = _is_last_axis(x, keep=False)
        return _Found(_LOGSUMEXP, x, "logsumexp" * is_last, (*args,))
    if isinstance(x, tree.Index) and (args := flow.call(x.value, "softmax")):
        brackets = "[", *writing.commas(axis.span for axis in x.axes), "]"
        return _Found(_SOFTMAX, x, "log_softmax", (*args,), after=brackets)
    trap = _LOGARITHMS.get(maker(flow, x) or "")
    return trap and _Found(trap, x)


def _logarithm_of_complement(flow: Dataflow, p: tree.Expr) -> _Found | None:
    if args := flow.call(p, "sigmoid"):
        return _Found(_SIGMOID, flow.value(p), "softplus", (*args,), is_negated=True)
    return _Found(_SIGMOID, flow.value(p)) if maker(flow, p) == "sigmoid" else None


def _logarithm_of_one_plus(flow: Dataflow, x: tree.Expr) -> _Found | None:
    x = flow.value(x)
    if isinstance(x, tree.Unary):
        return _logarithm_of_complement(flow, x.operand)
    if (args := flow.call(x, "exp")) and may_overflow(flow, args[0]):
        return _Found(_SOFTPLUS, x, "softplus", (*args,))
    return None


def _ratio(flow: Dataflow, top: tree.Expr, bottom: tree.Expr) -> _Found | None:
    if not (args := flow.call(top, "exp")):
        return None
    for one, other in permutations(flow.operands(bottom, "+") or (), 2):
        if flow.number(one) == 1 and flow.are_same(top, other) and may_overflow(flow, args[0]):
            return _Found(_LOGISTIC, flow.value(top), "sigmoid", (*args,))
    if not (terms := _summed(flow, bottom)):
        return None
    is_last = len(dims_of(top.type)) == 1 or _is_last_axis(flow.value(bottom), keep=True)
    if flow.are_same(top, terms) and may_overflow(flow, args[0]):
        return _Found(_RATIO, flow.value(top), "softmax" * is_last, (*args,))
    return None


def _square(flow: Dataflow, node: tree.Expr, factors: list[tree.Expr]) -> _Found | None:
    length = flow.value(factors[0])
    args, root = flow.call(length, "norm"), flow.call(length, "sqrt")
    if root and (pair := _multiplied(flow, root[0])) and flow.are_same(*pair):
        args = [pair[0]]
    is_length = args or (isinstance(length, tree.Call) and maker(flow, length) == "norm")
    if not is_length or not flow.are_same(factors[0], factors[-1]):
        return None
    # Whatever also uses the length itself, or divides by it, is not smooth at the origin anyway.
    uses: list[tree.Expr] = []
    uses += (use for f in factors if isinstance(f, tree.Use) for use in flow.uses[f.symbol])
    if isinstance(node, tree.Chain):
        operands = (node.first, *(step.operand for step in node.steps))
        uses += [operand for operand in operands if flow.are_same(operand, length)]
    parent = flow.parents[node]
    if {*uses} - {*factors} or (isinstance(parent, tree.Step) and parent.op == "/"):
        return None
    return _Found(_SQUARE, length, "dot" * bool(args), (*args, *args))


def _multiplied(flow: Dataflow, x: tree.Expr) -> tuple[tree.Expr, tree.Expr] | None:
    """The two vectors of an inner product."""
    if args := flow.call(x, "dot"):
        return args[0], args[1]
    terms = _summed(flow, x)
    pair = terms and flow.operands(terms, "*")
    return pair if pair and len(dims_of(pair[0].type)) == 1 else None


def _summed(flow: Dataflow, x: tree.Expr) -> tree.Expr | None:
    x = flow.value(x)
    if isinstance(x, tree.Reduce) and x.op == "+":
        return x.value
    return next((terms for terms in flow.call(x, "sum") if dims_of(terms.type)), None)


def _is_last_axis(x: tree.Expr, keep: bool) -> bool:
    if isinstance(x, tree.Builtin):
        return len(dims_of(x.args[0].type)) == 1
    return isinstance(x, tree.Reduce) and (x.axis, x.keep) == (len(dims_of(x.value.type)) - 1, keep)


def _fixes(flow: Dataflow, node: tree.Expr, span: Span, found: _Found) -> tuple[Fix, ...]:
    args, negates, is_negated = found.args, found.negates_argument, found.is_negated
    if negates and isinstance(args[0], tree.Unary):
        args, negates = (args[0].operand,), False
    moved = (*args, found.inner) if found.after else args
    if not found.function or not all(writing.can_move(flow, part, node) for part in moved):
        return ()
    if is_negated and isinstance(outer := flow.parents[node], tree.Unary):
        span, is_negated = outer.span, False
    start = f"{'-' * is_negated}{writing.library(flow, found.function)}({'-' * negates}"
    inside = writing.commas(arg.span for arg in args)
    return writing.replacing(flow, span, start, *inside, ")", *found.after)

"""Formulas that overflow, underflow or lose a derivative, and have a spelling that does not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from esque.base.query import query
from esque.frontend.inputs.sources import Sources, is_prelude
from esque.frontend.interprocedural.rules import rules
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import REARRANGING, Dataflow, can_enter, dataflow
from esque.frontend.lints.intervals import is_guarded, may_overflow, may_round_to
from esque.frontend.types import Ref, Symbol, dims_of, tree
from esque_syntax.diagnostics import Diagnostic, Fix, Note
from esque_syntax.rewriting import Part, commas
from esque_syntax.source import Span

_SIGMOID = (
    "the logarithm of a `sigmoid` is infinite, with the wrong slope, once that rounds to 0 or 1"
)
_SOFTMAX = "the logarithm of a `softmax` is infinite, with the wrong slope, once that underflows"
_OVERFLOW = "`exp` can overflow or underflow here, where the result would not"
_SQUARE = "the square of a length has the wrong derivatives at the origin"


class _Found(NamedTuple):
    """An identity, which is both the help and the fix. `$a` in it stands for `args["a"]`."""

    message: str
    inner: tree.Expr  # the part that loses the digits
    written: str  # for a logarithm, its argument
    stable: str
    args: dict[str, tree.Expr] | None = None  # none if there is no fix
    remark: str = ""


def unstable_formulas(flow: Dataflow) -> Iterator[Diagnostic]:
    for node, span, found in _candidates(flow):
        # A function with a rule of its own has had its derivative thought about.
        if not any(rules(flow.db, flow.ref)) and not is_guarded(flow, node, found.inner):
            is_apart = not span.touches(found.inner.span.start)
            notes = (Note("it is computed here", found.inner.span),) * is_apart
            help = f"`{found.written}` is `{found.stable}`{found.remark}".replace("$", "")
            fixes = _fixes(flow, node, span, found)
            yield Diagnostic("W0605", found.message, span, "", help, notes, fixes)


def _candidates(flow: Dataflow) -> Iterator[tuple[tree.Expr, Span, _Found]]:
    for call in flow.all(tree.Builtin):
        if call.name in ("log", "log1p"):
            find = _logarithm if call.name == "log" else _logarithm_of_one_plus
            if found := find(flow, call.args[0]):
                yield call, call.span, found._replace(written=f"log({found.written})")
        is_square = call.name == "pow" and flow.number(call.args[1]) == 2
        if is_square and (found := _square(flow, call, call.args[:1])):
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
    if (sides := flow.operands(x, "-")) and flow.number(sides[0]) == 1:
        return _logarithm_of_complement(flow, sides[1])
    if sides := flow.operands(x, "/"):
        return _logarithm_of_quotient(flow, x, *sides)
    if sides := flow.operands(x, "+"):
        for one, other in (sides, sides[::-1]):
            if flow.number(one) == 1:
                return _logarithm_of_one_plus(flow, other)
        if args := _exponents(flow, *sides):
            return _Found(_OVERFLOW, x, "exp(a) + exp(b)", "logaddexp($a, $b)", args)
    if (terms := _summed(flow, x)) and (power := flow.call(terms, "exp")):
        return _logarithm_of_sum(x, power[0]) if may_overflow(flow, power[0]) else None
    return _logarithm_of_probability(flow, x)


def _logarithm_of_probability(flow: Dataflow, p: tree.Expr) -> _Found | None:
    if not may_round_to(flow, p, 0):
        return None
    if (name := _producer(flow, p)) == "sigmoid":
        if not (args := flow.call(p, name)):
            return _Found(_SIGMOID, p, "sigmoid(a)", "-softplus(-a)")
        if isinstance(a := args[0], tree.Unary):
            return _Found(_SIGMOID, p, "sigmoid(-a)", "-softplus($a)", {"a": a.operand})
        return _Found(_SIGMOID, p, "sigmoid(a)", "-softplus(-$a)", {"a": a})
    if name != "softmax":
        return None
    if not (args := flow.call(p.value if isinstance(p, tree.Index) else p, name)):
        return _Found(_SOFTMAX, p, "softmax(v)", "log_softmax(v)")
    index = "[$i]" * isinstance(p, tree.Index)
    return _Found(_SOFTMAX, p, f"softmax(v){index}", f"log_softmax($v){index}", {"v": args[0]})


def _logarithm_of_complement(flow: Dataflow, p: tree.Expr) -> _Found | None:
    args = flow.call(p, "sigmoid")
    if _producer(flow, p) != "sigmoid" or not may_round_to(flow, p, 1):
        return None
    return _Found(_SIGMOID, flow.value(p), "1 - sigmoid(a)", "-softplus($a)", dict(zip("a", args)))


def _logarithm_of_one_plus(flow: Dataflow, x: tree.Expr) -> _Found | None:
    x = flow.value(x)
    if isinstance(x, tree.Unary):
        return _logarithm_of_complement(flow, x.operand)
    if not (args := flow.call(x, "exp")) or not may_overflow(flow, a := args[0]):
        return None
    sign, a = ("-", a.operand) if isinstance(a, tree.Unary) else ("", a)
    return _Found(_OVERFLOW, x, f"1 + exp({sign}a)", f"softplus({sign}$a)", {"a": a})


def _logarithm_of_quotient(
    flow: Dataflow, x: tree.Expr, top: tree.Expr, bottom: tree.Expr
) -> _Found | None:
    if flow.number(top) == 1 and flow.operands(bottom, "+") and (found := _logarithm(flow, bottom)):
        negated = f"-{found.stable}".removeprefix("--")
        return found._replace(written=f"1 / ({found.written})", stable=negated)
    if not isinstance(bottom, tree.SizeValue) or not (found := _logarithm(flow, top)):
        return None
    if bottom.span == x.span:  # the checker has written a `mean` as a sum over a size
        written = found.written.replace("sum", "mean")
    else:
        size = str(bottom.size) if str(bottom.size).isalnum() else f"({bottom.size})"
        written = f"({found.written}) {_dotted('/', x)} {size}"
    stable = f"{found.stable} {_dotted('-', x)} log({bottom.size})"
    return found._replace(written=written, stable=stable, args=None)


def _logarithm_of_sum(total: tree.Expr, v: tree.Expr) -> _Found:
    rank = len(dims_of(v.type))
    if not isinstance(total, tree.Reduce):
        stable = "logsumexp(" * rank + "$v" + ")" * rank
        return _Found(_OVERFLOW, total, "sum(exp(v))", stable, {"v": v})
    order = [*range(total.axis), *range(total.axis + 1, rank), total.axis]
    stable = f"logsumexp({_transposed('$v', order)})"
    found = _Found(_OVERFLOW, total, _sum_of_powers(total), stable, {"v": v})
    return found._replace(args=None, remark=", repeated along that axis") if total.keep else found


def _ratio(flow: Dataflow, top: tree.Expr, bottom: tree.Expr) -> _Found | None:
    top, total = flow.value(top), flow.value(bottom)
    if not (power := flow.call(top, "exp")) or not may_overflow(flow, v := power[0]):
        return None
    for other, same in permutations(flow.operands(total, "+") or (), 2):
        if flow.number(other) == 1 and flow.are_same(top, same):
            return _Found(_OVERFLOW, top, "exp(a) / (1 + exp(a))", "sigmoid($a)", {"a": v})
        if (args := _exponents(flow, top, other)) and flow.are_same(top, same):
            stable = f"sigmoid($a {_dotted('-', total)} $b)"
            return _Found(_OVERFLOW, top, "exp(a) / (exp(a) + exp(b))", stable, args)
    if not (terms := _summed(flow, total)) or not flow.are_same(top, terms):
        return None
    order = [*range(len(dims_of(v.type)))]
    if not isinstance(total, tree.Reduce):
        found = _Found(_OVERFLOW, top, "exp(v) ./ sum(exp(v))", "softmax($v)", {"v": v})
        remark = " once `v` is reshaped to one axis; reshape the result back"
        return found._replace(args=None, remark=remark) if len(order) > 1 else found
    if total.axis and not total.keep:  # the sums are broadcast along another axis
        return None
    order[total.axis], order[-1] = order[-1], total.axis
    stable = _transposed(f"softmax({_transposed('$v', order)})", order)
    return _Found(_OVERFLOW, top, f"exp(v) ./ {_sum_of_powers(total)}", stable, {"v": v})


def _exponents(flow: Dataflow, x: tree.Expr, y: tree.Expr) -> dict[str, tree.Expr] | None:
    """Of `exp(a)` and `exp(b)`, unless they are bounded or both have been shifted."""
    a, b = flow.call(x, "exp"), flow.call(y, "exp")
    if not (a and b and may_overflow(flow, a[0]) and may_overflow(flow, b[0])):
        return None
    first, second = flow.operands(a[0], "-"), flow.operands(b[0], "-")
    is_shifted = first and second and flow.are_same(first[1], second[1])
    return None if is_shifted else {"a": a[0], "b": b[0]}


def _square(flow: Dataflow, node: tree.Expr, factors: list[tree.Expr]) -> _Found | None:
    length = flow.value(factors[0])
    args, root = flow.call(length, "norm"), flow.call(length, "sqrt")
    if root and (pair := _multiplied(flow, root[0])) and flow.are_same(*pair):
        args = [pair[0]]
    is_length = args or (isinstance(length, tree.Call) and _producer(flow, length) == "norm")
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
    return _Found(_SQUARE, length, "pow(norm(v), 2)", "dot($v, $v)", dict(zip("v", args)))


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


def _sum_of_powers(total: tree.Reduce) -> str:
    is_last = total.axis == len(dims_of(total.value.type)) - 1
    options = ", ".join([f"axis={total.axis}"] * (not is_last) + ["keep"] * total.keep)
    return f"+/[{options}] exp(v)" if options else "+/exp(v)"


def _transposed(text: str, order: list[int]) -> str:
    axes = "".join(f", {axis}" for axis in order) * (len(order) > 2)
    return text if order == sorted(order) else f"transpose({text}{axes})"


def _dotted(op: str, result: tree.Expr) -> str:
    return f".{op}" if dims_of(result.type) else op


def _fixes(flow: Dataflow, node: tree.Expr, span: Span, found: _Found) -> tuple[Fix, ...]:
    if not found.args:
        return ()
    stable, moved = found.stable, [*found.args.values()]
    holes: dict[str, list[Part]] = {f"${name}": [arg.span] for name, arg in found.args.items()}
    if isinstance(found.inner, tree.Index):
        holes["$i"] = commas(axis.span for axis in found.inner.axes)
        moved.append(found.inner)
    if not all(writing.can_move(flow, part, node) for part in moved):
        return ()
    if stable.startswith("-") and isinstance(outer := flow.parents[node], tree.Unary):
        span, stable = outer.span, stable[1:]
    stable = re.sub(r"\w+(?=\()", lambda name: writing.library(flow, name[0]), stable)
    parts = (part for text in re.split(r"(\$\w)", stable) for part in holes.get(text, [text]))
    return writing.replacing(flow, span, *parts)


def _last_call(flow: Dataflow, x: tree.Expr) -> Ref | None:
    """The function that computes the elements of a value, however they are arranged after."""
    rows: dict[Symbol, tree.Expr] = {}
    while True:
        x = flow.value(x)
        if (args := flow.call(x, "map")) and isinstance(step := flow.value(args[-1]), tree.Lambda):
            params = zip(step.params, args)
            rows |= {p.symbol: arg for p, arg in params if isinstance(p, tree.Bind)}
        if isinstance(x, tree.Use) and x.symbol in rows:
            x = rows.pop(x.symbol)
        elif isinstance(x, tree.Index | tree.Cast):
            x = x.value
        elif isinstance(x, tree.Lambda | tree.Apply):
            x = x.body if isinstance(x, tree.Lambda) else x.function
        elif isinstance(x, tree.Builtin) and x.name in ("map", "tabulate", *REARRANGING):
            x = x.args[0 if x.name in REARRANGING else -1]
        elif not (may_round_to(flow, x, 0) or may_round_to(flow, x, 1)):
            return None  # a probability that is kept from both ends is harmless wherever it goes
        else:
            return x.function if isinstance(x, tree.Call) else None


@query
def _returned_call(db: Sources, ref: Ref) -> Ref | None:
    flow = dataflow(db, ref)
    return None if flow.body.derivation else _last_call(flow, flow.body.value)


def _producer(flow: Dataflow, x: tree.Expr) -> str | None:
    """The library function behind a value, past the program's own functions."""
    ref, seen = _last_call(flow, x), set()
    while ref and ref not in seen and can_enter(flow.db, ref):
        seen.add(ref)
        ref = _returned_call(flow.db, ref)
    return ref.name if ref and is_prelude(ref.module) else None

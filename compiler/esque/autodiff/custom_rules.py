"""Applying a hand-written derivative rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, Derivative
from esque.ir.labels import DerivativeKind
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, is_differentiable
from esque.ir.walk import instrs_in, reads
from esque.simplify import prune

_TIMES, _OVER = Elementwise("mul"), Elementwise("div")
_LARGEST_HELPER = 400  # in instructions


def apply_rule(
    b: Builder,
    rule: Function,
    args: Sequence[Atom],
    seeds: Sequence[Atom],
    wanted: Sequence[int],
    guarded: bool,
) -> list[Atom]:
    """The `wanted` results of `rule(*args, *seeds)`.

    Where the seeds may be masked or infinite, the rule's products with them become `mul_zero`.
    """
    if differentiates(rule) or not (rule.inline or guarded):
        results = b.call(rule, [*args, *seeds])
        return [results[k] for k in wanted]
    seeded = rule.params[len(args) :] if guarded else ()
    return _inline(b, rule, [*args, *seeds], wanted, seeded)


def _inline(
    b: Builder, rule: Function, args: Sequence[Atom], wanted: Iterable[int], seeded: Sequence[Atom]
) -> list[Atom]:
    body = Block((), rule.body.instrs, tuple(rule.body.results[k] for k in wanted))
    copier = _RuleCopier(b.derivative, seeded).inherit(b)
    copier.copies.update(zip(rule.params, args))
    values = copier.inline_call(prune(body), ())
    for instr in copier.instrs:
        b.add(instr)
    return values


def differentiates(function: Function) -> bool:
    return any(isinstance(i.op, Derivative) for i in instrs_in(function.body.instrs))


def _hides_products(callee: Function) -> bool:
    """Whether a rule's helper, or its batched row, multiplies and is fit to be inlined."""
    if callee.vjp_rule or callee.jvp_rule or callee.inline is False or differentiates(callee):
        return False
    ops = [i.op for i in islice(_inlined(callee), _LARGEST_HELPER + 1)]
    return len(ops) <= _LARGEST_HELPER and (_TIMES in ops or _OVER in ops)


def _inlined(function: Function) -> Iterator[Instr]:
    """Its instructions and those of each call, which never end if it is recursive."""
    pending = [function]
    while pending:
        for instr in instrs_in(pending.pop().body.instrs):
            yield instr
            if isinstance(instr.op, Call):
                pending.append(instr.op.function)


class _RuleCopier(Copier):
    def __init__(self, kind: DerivativeKind | None, seeds: Sequence[Atom]) -> None:
        super().__init__()
        self.kind, self.seeded = kind, set(seeds)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op, self.derivative = instr.op, self.kind
        if self.seeded.isdisjoint(reads(instr)):
            return self.copy(instr, op, args)
        self.seeded.update(var for var in instr.results if is_differentiable(var.type))
        if isinstance(op, Call) and _hides_products(op.function):
            seeded = [p for p, arg in zip(op.function.params, instr.args) if arg in self.seeded]
            return _inline(self, op.function, args, range(len(instr.results)), seeded)
        if op == _TIMES and instr.result in self.seeded:
            op = Elementwise("mul_zero")
        elif op == _OVER and instr.result in self.seeded:
            dividend, divisor = args
            op, args = Elementwise("mul_zero"), [dividend, self.apply("div", 1, divisor)]
        return self.copy(instr, op, args)

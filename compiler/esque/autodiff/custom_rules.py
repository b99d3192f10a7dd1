"""Applying a hand-written derivative rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, Derivative
from esque.ir.nodes import Attributes, Block, Function, Instr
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
    return _inline(b, rule, [*args, *seeds], wanted, seeded, b.attributes)


def _inline(
    b: Builder,
    function: Function,
    args: Sequence[Atom],
    wanted: Iterable[int],
    seeded: Sequence[Atom],
    attributes: Attributes,
) -> list[Atom]:
    body = Block((), function.body.instrs, tuple(function.body.results[k] for k in wanted))
    # A user's rule may fail where the call that it is for did not.
    stamp = attributes if function.in_library else Attributes(attributes.derivative)
    copier = _RuleCopier(stamp, seeded).inherit(b)
    copier.copies.update(zip(function.params, args))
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
    def __init__(self, stamp: Attributes, seeds: Sequence[Atom]) -> None:
        super().__init__()
        self.stamp = stamp
        self.seeded = set(seeds)

    def add(self, instr: Instr) -> None:
        instr.attributes = self.stamp
        super().add(instr)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if self.seeded.isdisjoint(reads(instr)):
            return self.copy(instr, op, args)
        self.seeded.update(var for var in instr.results if is_differentiable(var.type))
        if isinstance(op, Call) and _hides_products(op.function):
            seeded = [p for p, arg in zip(op.function.params, instr.args) if arg in self.seeded]
            wanted = range(len(instr.results))
            return _inline(self, op.function, args, wanted, seeded, self.stamp)
        if op == _TIMES and instr.result in self.seeded:
            op = Elementwise("mul_zero")
        elif op == _OVER and instr.result in self.seeded:
            op, args = Elementwise("mul_zero"), [args[0], self.apply("div", 1, args[1])]
        return self.copy(instr, op, args)

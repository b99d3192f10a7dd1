"""Applying a hand-written derivative rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.ceir.builder import Builder, Copier
from esque.ceir.control import Derivative
from esque.ceir.nodes import Block, Function, Instr, Origin
from esque.ceir.ops import Elementwise
from esque.ceir.values import Atom, is_differentiable
from esque.ceir.walk import instrs_in, reads
from esque.simplify import prune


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
    differentiates = any(isinstance(i.op, Derivative) for i in instrs_in(rule.body.instrs))
    if differentiates or not (rule.inline or guarded):
        results = b.call(rule, [*args, *seeds])
        return [results[k] for k in wanted]
    body = Block((), rule.body.instrs, tuple(rule.body.results[k] for k in wanted))
    copier = _RuleCopier(b.origin, rule.params[len(args) :] if guarded else ())
    copier.copies.update(zip(rule.params, [*args, *seeds]))
    values = copier.splice(prune(body), ())
    for instr in copier.instrs:
        b.add(instr)
    return values


class _RuleCopier(Copier):
    def __init__(self, site: Origin, seeds: Sequence[Atom]) -> None:
        super().__init__()
        self.site = site
        self.seeded = set(seeds)

    def add(self, instr: Instr) -> None:
        own = self.site if instr.origin.in_library else instr.origin
        instr.origin = replace(own, derivative=self.site.derivative)
        super().add(instr)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if self.seeded.isdisjoint(reads(instr)):
            return self.copy(instr, op, args)
        self.seeded.update(var for var in instr.results if is_differentiable(var.type))
        if op == Elementwise("mul") and instr.results[0] in self.seeded:
            op = Elementwise("mul_zero")
        elif op == Elementwise("div") and instr.results[0] in self.seeded:
            op, args = Elementwise("mul_zero"), [args[0], self.apply("div", 1, args[1])]
        return self.copy(instr, op, args)

"""Moves work that every step of a loop would repeat to before the loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.dims import product
from esque.ir.builder import Copier
from esque.ir.control import If
from esque.ir.low import Allocate
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Broadcast, Reshape, Stack
from esque.ir.values import (
    Atom,
    Extent,
    Var,
    const,
    scalar_of,
    shape_of,
    sizes,
    vars_in,
    vars_in_type,
)
from esque.passes.analysis.properties import (
    element_is_number,
    is_plain,
    is_safe,
    is_scalar_load,
    trip_count,
)
from esque.passes.rewriting.rewriter import ZERO, Rewriter


class Hoist(Rewriter):
    def rewrite_loop(self, instr: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        results = super().rewrite_loop(instr, count, initial)
        loop = self.instrs.pop()
        (body,) = loop.blocks
        free, guarded = self._invariants(loop)
        for moved in free:
            self.add(moved)
        gone = {*free, *guarded}
        body = replace(body, instrs=tuple(i for i in body.instrs if i not in gone))
        if guarded:
            self._if_it_runs(loop, guarded, body)
        self.add(replace(loop, blocks=(body,)))
        return results

    def _invariants(self, loop: Instr) -> tuple[list[Instr], list[Instr]]:
        """Those that may run in any case, and those that may run only if the loop does."""
        (body,) = loop.blocks
        varying = set(body.params)
        conditional: set[Var] = set()
        free, guarded, checked = [], [], False
        for instr in body.instrs:
            summary = self.summaries[instr]
            # What follows a check may rely on it.
            checked |= summary.fails
            if not varying.isdisjoint(summary.reads):
                varying.update(instr.results)
            elif conditional.isdisjoint(summary.reads) and self._is_harmless(instr):
                free.append(instr)
            elif not checked and all(self._has_stand_in(r) for r in instr.results):
                guarded.append(instr)
                conditional.update(instr.results)
            else:
                varying.update(instr.results)
        return free, self._worth_guarding(guarded)

    def _is_harmless(self, instr: Instr) -> bool:
        if is_scalar_load(instr):
            return self.facts.in_bounds(instr.subscripts, shape_of(instr.args[0].type))
        if isinstance(instr.op, Reshape):
            old, new = shape_of(instr.args[0].type), shape_of(instr.results[0].type)
            return product(old) == product(new) and self.facts.proves(*new)
        if isinstance(instr.op, Stack):
            return all(map(is_plain, instr.args))
        return is_safe(instr)

    def _has_stand_in(self, result: Var) -> bool:
        return element_is_number(result.type) and self.facts.proves(*shape_of(result.type))

    def _worth_guarding(self, guarded: list[Instr]) -> list[Instr]:
        """Leaves the fills that the rest of the body would only have to copy."""
        needed: set[Var] = set()
        kept = []
        for instr in reversed(guarded):
            if not isinstance(instr.op, Allocate | Broadcast) or instr.results[0] in needed:
                kept.append(instr)
                needed.update(self.summaries[instr].reads)
        in_types = {
            v for instr in kept for result in instr.results for v in vars_in_type(result.type)
        }
        if any(result in in_types for instr in kept for result in instr.results):
            return []
        return kept[::-1]

    def _if_it_runs(self, loop: Instr, instrs: list[Instr], rest: Block) -> None:
        if self.facts.proves(trip_count(loop) - 1):
            for instr in instrs:
                self.add(instr)
            return
        used = {var for instr in rest.instrs for var in self.summaries[instr].reads}
        used.update(var for result in rest.results for var in vars_in(result))
        results = tuple(var for instr in instrs for var in instr.results if var in used)
        runs = self.compute("lt", ZERO, loop.args[1])
        arms = (
            Copier().copy_block(Block((), tuple(instrs), results)),
            self.block((), lambda: map(self._stand_in, results)),
        )
        self.add(loop.with_parts(If(), (runs,), results, arms))

    def _stand_in(self, var: Var) -> Atom:
        zero, shape = const(0, scalar_of(var.type)), shape_of(var.type)
        return self.one(Allocate(), zero, *sizes(shape)) if shape else zero

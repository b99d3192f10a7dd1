"""Loop-invariant code motion: moves work that every step would repeat to before the loop.

Before `licm`:
    ... = loop(0, N) { ... loop(0, M) { ... exp(...) ... } ... }
After `licm`:
    %3: f32[M] = if(%1) { ... loop(0, M) { ... exp(...) ... } ... }
    ... = loop(0, N) { ... loop(0, M) { ... load(%3, ...) ... } ... }

Expensive work that only an inner loop's index affects is first split off, to make a table.
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import product
from esque.ir.builder import Copier
from esque.ir.control import If, Loop
from esque.ir.low import Allocate
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Broadcast, Reshape, Stack
from esque.ir.values import Atom, Extent, Var, const, scalar_of, shape_of, vars_in_type
from esque.ir.walk import free_vars
from esque.passes.analysis import properties
from esque.passes.analysis.properties import inner_loops, is_expensive, is_scalar_load
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.rewriting.fission import Fission
from esque.passes.rewriting.rewriter import ZERO, Rewriter


class HoistInvariants(Rewriter):
    def concerns(self, instr: Instr) -> bool:
        if not isinstance(instr.op, Loop):
            return False
        outside = self.summaries[instr].reads.keys()
        has_invariants = any(outside >= self.summaries[i].reads.keys() for i in instr.body.instrs)
        return has_invariants or any(self._tabulated(instr, inner) for inner in inner_loops(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        results = super().rewrite_loop(loop, count, initial)
        loop = self.instrs.pop()
        instrs = [part for inner in loop.body.instrs for part in self._split(loop, inner)]
        free, guarded = self._invariants(loop, instrs)
        for moved in free:
            self.add(moved)
        if gone := {*free, *guarded}:
            loop = loop.with_body(instr for instr in instrs if instr not in gone)
        if guarded:
            self._if_it_runs(loop, guarded)
        self.add(loop)
        return results

    def _split(self, outer: Instr, inner: Instr) -> Sequence[Instr]:
        wanted = self._tabulated(outer, inner) if isinstance(inner.op, Loop) else []
        if wanted and self.facts.proves(inner.trip_count):
            fission = Fission(inner, wanted, self.summaries, stacked=wanted)
            if fission.is_possible():
                return fission.split()
        return [inner]

    def _tabulated(self, outer: Instr, inner: Instr) -> list[Var]:
        """The values of `inner` that are the same at each step of `outer`, and worth a table."""
        same = {inner.index, *self.summaries[outer].reads}
        if self.summaries[outer].fails or not same.issuperset(inner.trip_count.symbols()):
            return []
        found: list[Var] = []
        for instr in inner.body.instrs:
            # A fill is left alone: whatever updates it would have to copy it from the table.
            if not isinstance(instr.op, Broadcast) and same.issuperset(self.summaries[instr].reads):
                same.update(instr.results)
                if self.is_worth_a_table(instr, outer, inner):
                    found += instr.results
        return found if not same.issuperset(self.summaries[inner].reads) else []

    def is_worth_a_table(self, instr: Instr, outer: Instr, inner: Instr) -> bool:
        return is_expensive(instr)

    def _invariants(self, loop: Instr, instrs: list[Instr]) -> tuple[list[Instr], list[Instr]]:
        """Those that may run in any case, and those that may run only if the loop does."""
        varying = set(loop.body.params)
        conditional: set[Var] = set()
        free, guarded, checked = [], [], False
        for instr in instrs:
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
            return self.facts.in_bounds(instr.subscripts, shape_of(instr.tensor.type))
        if isinstance(instr.op, Reshape):
            old, new = shape_of(instr.tensor.type), shape_of(instr.result.type)
            return product(old) == product(new) and self.facts.proves(*new)
        if isinstance(instr.op, Stack):
            return all(map(properties.is_plain, instr.args))
        return properties.is_safe(instr)

    def _has_stand_in(self, result: Var) -> bool:
        return properties.element_is_number(result.type) and self.facts.proves(
            *shape_of(result.type)
        )

    def _worth_guarding(self, guarded: list[Instr]) -> list[Instr]:
        """Leaves the fills that the rest of the body would only have to copy."""
        needed: set[Var] = set()
        kept = []
        for instr in reversed(guarded):
            if not isinstance(instr.op, Allocate | Broadcast) or instr.result in needed:
                kept.append(instr)
                needed.update(self.summaries[instr].reads)
        made = properties.definitions_in(kept)
        gives_a_size = any(var in made for result in made for var in vars_in_type(result.type))
        return [] if gives_a_size else kept[::-1]

    def _if_it_runs(self, loop: Instr, instrs: list[Instr]) -> None:
        if self.facts.proves(loop.trip_count - 1):
            for instr in instrs:
                self.add(instr)
            return
        used = free_vars(loop.body)
        results = tuple(var for instr in instrs for var in instr.results if var in used)
        runs = self.compute("lt", ZERO, loop.stop)
        arms = (
            Copier().copy_block(Block((), tuple(instrs), results)),
            self.block((), lambda: map(self._stand_in, results)),
        )
        self.add(loop.with_parts(If(), (runs,), results, arms))

    def _stand_in(self, var: Var) -> Atom:
        return self.allocate(var.type) if shape_of(var.type) else const(0, scalar_of(var.type))


class HoistColumns(HoistInvariants):
    """Also copies out a column that every row of a matrix meets, so that both lie along memory.

    It waits for matrix products to be found, since those read a column where it is.
    """

    def is_worth_a_table(self, instr: Instr, outer: Instr, inner: Instr) -> bool:
        return is_expensive(instr) or (
            is_scalar_load(instr)
            and not inner_loops(inner)
            and strided_loads([instr], inner.index) > 0
            and strided_loads([inner], inner.index) <= strided_loads([inner], outer.index)
        )

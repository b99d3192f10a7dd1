"""Swaps two loops so that the inner one runs along memory.

Before `interchange`:
    ... = loop(0, M) { ... loop<reassociate>(0, N, 0.0) { ... load(a, i%1, i) ... } ... }
After `interchange`:
    %0: f32[M] = broadcast<0>(0.0, M)
    ... (0, N, %0) { ... (0, M, ...) { ... load(a, i, i%1) ... store<add>(..., i%1) ... } ... }
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.ir.control import Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Const, Extent, Var, const, scalar_of, size, vars_in
from esque.passes.analysis.dependence import roles_of
from esque.passes.analysis.properties import definitions_in, inner_loops, is_number
from esque.passes.analysis.uniformity import strided_loads
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.slicing import backward_slice, is_formula

_LONGEST_PROLOGUE = 6


class Interchange(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # For each fold that has been done for all steps of the loop around it: that loop's index,
        # and the vectors of last states.
        self.done: dict[Instr, tuple[Var, Sequence[Atom]]] = {}

    def concerns(self, instr: Instr) -> bool:
        return any(_goes_across(instr, inner) for inner in inner_loops(instr))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr not in self.done:
            return super().rewrite(instr, args)
        index, vectors = self.done.pop(instr)
        return [self.load(vector, [self.dim(Dim.of(index))]) for vector in vectors]

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        summary = self.summaries[loop]
        if summary.has_loops and not summary.fails and self.facts.proves(count):
            for inner in inner_loops(loop):
                if (prologue := self._prologue(loop, inner)) is not None:
                    self.done[inner] = loop.index, self._swap(loop, inner, prologue, count)
        rewrite = self.copy_loop if self.done else super().rewrite_loop
        return rewrite(loop, count, initial)

    def _prologue(self, outer: Instr, inner: Instr) -> Block | None:
        """If `inner` is a fold that should go outside: the code for what it reads from `outer`."""
        if not _goes_across(outer, inner):
            return None
        instrs, outside = inner.body.instrs, self.summaries[outer].reads
        if not all(map(is_formula, instrs)) or not outside.keys() >= {*vars_in(inner.stop)}:
            return None
        formula = backward_slice(
            self.summaries[inner].reads,
            definitions_in(outer.body.instrs),
            lambda var: var in outside or var is outer.index,
            self.summaries,
            _LONGEST_PROLOGUE,
        )
        return None if formula is None else Block((outer.index,), tuple(formula), inner.initial)

    def _swap(self, outer: Instr, inner: Instr, prologue: Block, width: Extent) -> Sequence[Atom]:
        sums = [role == "add" for role in roles_of(inner, self.summaries)]

        def cell(k: Extent, j: Extent, *vectors: Atom) -> list[Atom]:
            self.splice(prologue, [size(j)])
            # A step that starts a sum from nothing ends with its term.
            states = [
                const(-0.0, scalar_of(vector.type)) if is_sum else self.load(vector, [j])
                for vector, is_sum in zip(vectors, sums)
            ]
            after, _ = self.step(inner, k, states)
            return [self.store(v, new, [j], add) for v, new, add in zip(vectors, after, sums)]

        def row(k: Extent, *vectors: Atom) -> Sequence[Atom]:
            return self.for_loop(
                width, vectors, lambda j, *v: cell(k, j, *v), Loop(reassociate=True)
            )

        if all(isinstance(start, Const) for start in prologue.results):
            starts = [self.broadcast(start, [width]) for start in prologue.results]
        else:
            starts = list(
                self.for_loop(width, (), lambda j: self.splice(prologue, [size(j)]), Loop())
            )
        return self.for_loop(self.dim(inner.trip_count), starts, row, inner.op)


def _goes_across(outer: Instr, inner: Instr) -> bool:
    """Whether `inner` folds scalars, and jumps through memory more than `outer` would."""
    if inner_loops(inner) or not all(is_number(result.type) for result in inner.results):
        return False
    instrs = inner.body.instrs
    return strided_loads(instrs, inner.index) > strided_loads(instrs, outer.index)

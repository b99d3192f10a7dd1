"""The base of the passes that take additions to tensors out of a loop, to make them afterwards."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Generic, TypeVar

from esque.ir.control import If
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Const, const, scalar_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import chains_of
from esque.passes.analysis.properties import may_reassociate
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

Target = TypeVar("Target", bound=Hashable)


def is_flat_sum(instr: Instr) -> bool:
    """Whether this is a loop that may add in any order, and holds no blocks but branches."""
    return may_reassociate(instr) and all(
        not i.blocks or isinstance(i.op, If) for i in instrs_in(instr.body.instrs)
    )


class AdditionLifter(Rewriter, Generic[Target]):
    """Leaves out the stores in `targets`, and totals what they would have added to each target."""

    rewrites_inside = False

    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.targets: dict[Instr, Target] = {}
        self.totals: dict[Target, Atom] = {}

    def additions(self, loop: Instr) -> dict[int, list[Instr]]:
        """The stores of each state that a loop only adds to."""
        chains = enumerate(chains_of(loop, self.summaries))
        return {slot: chain.accesses for slot, chain in chains if chain.only_adds_to_cells}

    def zeros(self, instr: Instr) -> dict[Target, Const]:
        """For each target that an instruction adds to."""
        stores = (inner for inner in instrs_in([instr]) if inner in self.targets)
        return {self.targets[store]: const(0, scalar_of(store.value.type)) for store in stores}

    def splice_terms(
        self, block: Block, args: Sequence[Atom], zeros: dict[Target, Const]
    ) -> tuple[list[Atom], list[Atom]]:
        """A block's results, and what it adds to each target."""
        outer, self.totals = self.totals, {}
        results = self.splice(block, args)
        totals, self.totals = self.totals, outer
        return results, [totals.get(target, zero) for target, zero in zeros.items()]

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr in self.targets:
            whole, term, *_ = args
            self._count(self.targets[instr], term)
            return [whole]
        if not isinstance(instr.op, If) or not self.targets or not (zeros := self.zeros(instr)):
            return super().rewrite(instr, args)

        def arm(block: Block) -> list[Atom]:
            results, terms = self.splice_terms(block, (), zeros)
            return results + terms

        (test,), (then, other) = args, instr.blocks
        results = self.choose(test, lambda: arm(then), lambda: arm(other))
        for target, term in zip(zeros, results[len(instr.results) :]):
            self._count(target, term)
        return results[: len(instr.results)]

    def _count(self, target: Target, term: Atom) -> None:
        earlier = self.totals.get(target)
        self.totals[target] = self.compute("add", earlier, term) if earlier else term

"""Fuses sibling loops whose steps repeat an inner loop, which then runs once.

Before `fuse-repeats`:
    ... = loop(0, N) { ... loop<reassociate>(0, M, 0.0) { ... } ... sin(%2) ... }
    ... = loop(0, N) { ... loop<reassociate>(0, M, 0.0) { ... } ... cos(%12) ... }
After `fuse-repeats`:
    ... = loop(0, N) { ... loop<reassociate>(0, M, 0.0) { ... } ... sin(%3) ... cos(%3) ... }

The usual case is `value_and_grad` of a `map`, whose adjoint replays each step. It goes before loops
are split for matrix products, after which the two would look nothing alike.
"""

from __future__ import annotations

from collections import Counter
from itertools import combinations

from esque.ir.control import Loop
from esque.ir.nodes import Block, Instr
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import fails_itself, inner_loops
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.value_numbering import Number, ValueNumbers
from esque.passes.loops.fusion import Fuse, Plan
from esque.passes.loops.merge import Member


class FuseRepeats(Fuse):
    def concerns(self, instr: Instr) -> bool:
        return bool(inner_loops(instr))

    def plan(self, block: Block) -> Plan | None:
        nests = [*filter(inner_loops, block.instrs)]
        counts = Counter(nest.trip_count for nest in nests)
        nests = [nest for nest in nests if counts[nest.trip_count] > 1]
        numbers = ValueNumbers(nests)
        work = {nest: _inner_values(nest, numbers) for nest in nests}
        pairs = {
            (first, second)
            for first, second in combinations(nests, 2)
            if work[first] & work[second] and _repeats_checks(first, second, numbers)
        }
        return _PairPlan(block, self.summaries, pairs) if pairs else None


def _inner_values(nest: Instr, numbers: ValueNumbers) -> set[Number]:
    found = (numbers.of(result) for inner in inner_loops(nest) for result in inner.results)
    return {number for number in found if not number.states}


def _repeats_checks(first: Instr, second: Instr, numbers: ValueNumbers) -> bool:
    """Whether a step of `second` can fail only if that step of `first` has."""
    passed = [numbers.checks.get(instr) for instr in instrs_in([first])]
    checks = (numbers.checks.get(instr) for instr in instrs_in([second]) if fails_itself(instr))
    return all(check and not check.states and check in passed for check in checks)


class _PairPlan(Plan):
    def __init__(self, block: Block, summaries: Summaries, pairs: set[tuple[Instr, Instr]]) -> None:
        self.pairs, self.paired = pairs, {loop for pair in pairs for loop in pair}
        super().__init__(block, summaries)

    def sinks(self, instr: Instr) -> bool:
        is_other_loop = isinstance(instr.op, Loop) and instr not in self.paired
        return super().sinks(instr) or (is_other_loop and not self.summaries[instr].fails)

    def pays(self, members: list[Member], new: Member, feeds: bool) -> bool:
        return all((new.loop, member.loop) in self.pairs for member in members)

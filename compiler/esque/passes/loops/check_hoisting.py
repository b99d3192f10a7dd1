"""Moves checks out of their loops, which can then fuse, and run in vectors and threads.

Before `hoist-checks`:
    ... = loop(0, N) { ... le(i, M-1) ... assert<...>(...) ... load(y, i) ... }
After `hoist-checks`:
    %1: bool = le(0, M-N)
    if(%1) { yield } { loop(0, N) { ... assert<...>(...) ... } yield }
    ... = loop(0, N) { ... load(y, i%1) ... }

The test is of the corners of the index space, and the copy behind it reports the loop's own error.
Checks on indices that are read from memory run in such a copy always, if the loop does much else.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.builder import Copier
from esque.ir.control import Assert, If, Loop
from esque.ir.low import Load
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Extent, Var, scalar_of, size
from esque.ir.walk import Effects, instrs_in
from esque.passes.analysis.affine import may_divide_by_zero
from esque.passes.analysis.costs import TYPICAL_TRIP_COUNT
from esque.passes.analysis.properties import contains, cost, fails_itself, is_arithmetic
from esque.passes.analysis.summaries import Summaries
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import TRUE, ZERO, Rewriter
from esque.simplify import prune

_MOST_CORNERS = 8
_SUMS = (Elementwise("add"), Elementwise("sub"))


@dataclass
class _Level:
    """A loop that is being rewritten."""

    loop: Instr
    count: Extent
    may_hoist: bool
    branches: int  # how many were open when it began
    constraints: dict[Extent, None] = field(default_factory=dict)
    takes_all: bool = False  # whether to move the checks that no test can stand for
    took_any: bool = False


class _Failures(Effects):
    def directly(self, instr: Instr) -> bool:
        return fails_itself(instr)


class HoistChecks(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.levels: list[_Level] = []
        self.branches = 0

    def concerns(self, instr: Instr) -> bool:
        return isinstance(instr.op, Assert)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Assert) and self.levels:
            condition, *_ = args
            if self._hoist(condition) or self._take():
                self.assume(condition, True)
                return ()
        is_branch = bool(instr.blocks) and not isinstance(instr.op, Loop)
        self.branches += is_branch
        results = super().rewrite(instr, args)
        self.branches -= is_branch
        return results

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        checks = self._only_checks(loop)
        level = _Level(loop, count, bool(checks), self.branches)
        level.takes_all = bool(checks and 4 * _work(checks.instrs) <= _work([loop]))
        self.levels.append(level)
        results = super().rewrite_loop(loop, count, initial)
        self.levels.pop()
        if checks and (level.constraints or level.took_any):
            unchecked = self.instrs.pop()
            self._guard(None if level.took_any else list(level.constraints), checks)
            self.instrs.append(unchecked)
        return results

    def _only_checks(self, loop: Instr) -> Block | None:
        """What of the loop may fail, if that is cheap enough to run twice."""
        if not self.summaries[loop].fails:
            return None
        checks = prune(Block((), (loop,), ()), _Failures())
        plain = all(
            is_arithmetic(instr) or isinstance(instr.op, Assert | If | Loop | Load)
            for instr in instrs_in(checks.instrs)
        )
        # A float sum may be rounded otherwise in the copy, which would then check other indices.
        sums = (i for i in instrs_in(checks.instrs) if i.op in _SUMS)
        exact = not any(scalar_of(instr.result.type).is_float for instr in sums)
        return checks if plain and exact else None

    def _take(self) -> bool:
        level = next((level for level in self.levels if level.takes_all), None)
        if level:
            level.took_any = True
        return level is not None

    def _hoist(self, condition: Atom) -> bool:
        made = self.definition(condition)
        constraints = self.constraints(condition, True)
        if not made or made.op != Elementwise("le") or not constraints:
            return False
        best = None
        for level in reversed(self.levels):
            corners = self._corners(constraints, level)
            if corners is None:
                break
            constraints = corners
            if level.may_hoist:
                best = level, constraints
        if best:
            best[0].constraints.update(dict.fromkeys(best[1]))
        return best is not None

    def _corners(self, constraints: list[Extent], level: _Level) -> list[Extent] | None:
        """Constraints known before a loop, which imply the given ones in each of its steps."""
        corners: list[Extent] = []
        index = self._index(level)
        for constraint in constraints:
            if not all(self.facts.dominates(var, index) for var in constraint.symbols()):
                return None
            ends = self.facts.least(constraint, index, Dim.constant(0), level.count - 1)
            if ends is None or any(map(may_divide_by_zero, ends)):
                return None
            corners += ends
        # A branch may be there to keep a vast number out of the arithmetic.
        if self.branches > level.branches and any(map(self._may_overflow, corners)):
            return None
        return corners if len(corners) <= _MOST_CORNERS else None

    def _index(self, level: _Level) -> Var:
        (index,) = self.dim(Dim.of(level.loop.index)).symbols()
        return index

    def _may_overflow(self, dim: Extent) -> bool:
        modest = {*self.function.params[: self.function.size_count], *map(self._index, self.levels)}
        return any(var.type == I64 and var not in modest for var in dim.symbols())

    def _guard(self, constraints: list[Extent] | None, checks: Block) -> None:
        slow = _FirstSteps(self.summaries)
        slow.copies = self.copies
        slow.splice(checks, ())
        if constraints and any(contains(instr, Loop) for instr in slow.instrs):
            tests = (self.compute("le", ZERO, size(constraint)) for constraint in constraints)
            passes = self.all_hold(tests)
            if passes != TRUE:
                self.emit(If(), [passes], [Block((), (), ()), Block((), tuple(slow.instrs), ())])
        else:
            self.instrs += slow.instrs


def _work(instrs: Sequence[Instr]) -> int:
    """A rough count of operations."""
    return sum(
        (TYPICAL_TRIP_COUNT if isinstance(i.op, Loop) else 1)
        * sum(_work(b.instrs) for b in i.blocks)
        + cost(i)
        for i in instrs
    )


class _FirstSteps(Copier):
    """Of a loop whose steps all make the same checks, only one step need run."""

    def __init__(self, summaries: Summaries) -> None:
        super().__init__()
        self.summaries = summaries

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Loop) and not instr.results:
            (_, stop), body = args, instr.body
            if all(instr.index not in self.summaries[inner].reads for inner in body.instrs):
                runs = self.apply("lt", ZERO, stop)
                return self.branch(runs, lambda: self.splice(body, [ZERO]), lambda: ())
        return super().rewrite(instr, args)

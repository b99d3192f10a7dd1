"""Functions that iterate towards a solution.

The rule of one gives the derivative of the exact solution. Its body stops near that solution, where
the slopes can still be far off. So a rule that differs is tried again on a copy that runs on.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from esque.base.scalars import BOOL, F64
from esque.ir.builder import Copier
from esque.ir.control import Loop, Until
from esque.ir.nodes import Block, Function, Instr, Origin
from esque.ir.ops import Elementwise, Index
from esque.ir.values import Atom, Const, Enum, element_of, is_differentiable, scalar_of
from esque.ir.walk import (
    call_groups,
    count_uses,
    instrs_in,
    is_recursive,
    map_functions,
    reachable,
)

_TIGHTER, _LONGER = 1e-14, 4
_MOST_STEPS = 10_000  # the new tolerance may be out of reach
_ORDERINGS = {Elementwise(name) for name in ("lt", "le", "gt", "ge")}


def iterates(function: Function) -> bool:
    """Whether it improves floats again and again, as opposed to walking over its data."""
    for group in call_groups([function]):
        own = [member for member in group if not member.in_library]
        walks_trees = any(isinstance(element_of(p.type), Enum) for f in own for p in f.params)
        if own and is_recursive(group) and not walks_trees:
            return True
        if any(_repeats(instr) for member in own for instr in instrs_in(member.body.instrs)):
            return True
    return False


def _repeats(instr: Instr) -> bool:
    if not isinstance(instr.op, Loop | Until):
        return False
    if not any(is_differentiable(state.type) for state in instr.carried):
        return False
    if isinstance(instr.op, Loop):
        return not count_uses(instr.body)[instr.index]
    # A kernel's loop that can end early has its index as the first state.
    index, *_ = instr.carried
    reads = (inner for inner in instrs_in(instr.body.instrs) if isinstance(inner.op, Index))
    return not any(index in read.indices for read in reads)


def run_longer(entry: Function, solvers: Container[Origin]) -> Function:
    """A copy of a widened program in which the solvers have tighter tolerances and more steps.

    Which number is a tolerance is a guess, so the copy is of use only if its result is the same.
    """
    roots = (function for function in reachable(entry, rules=True) if function.origin in solvers)
    inside = {function.origin for function in reachable(*roots, rules=True)}

    def change(function: Function) -> Block:
        if function.origin not in inside or function.in_library:
            return function.body
        return _Lengthener(function).body(function.body)

    return map_functions([entry], change, rules=True)[0]


class _Lengthener(Copier):
    def __init__(self, function: Function) -> None:
        super().__init__()
        instrs = list(instrs_in(function.body.instrs))
        # Where a test for convergence may be. Kernels have it in the step.
        places = [i.blocks[-1] if i.blocks[-1].instrs else i.body for i in instrs if _repeats(i)]
        if function.result_types == (BOOL,) or is_recursive([function]):
            places = [function.body]
        self.tests = {i for block in places for i in instrs_in(block.instrs) if i.op in _ORDERINGS}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr in self.tests and all(arg.type == F64 for arg in args):
            left, right = args
            if isinstance(left, Const):
                args = [self.apply("mul", left, _TIGHTER), right]
            else:
                args = [left, self.apply("mul", right, _TIGHTER)]
        elif _repeats(instr) and not instr.rows:
            *start, end = self.atoms(instr.bounds)
            most = min(_MOST_STEPS, scalar_of(end.type).range[-1]) // _LONGER
            end = self.apply("mul", self.apply("min", end, most), _LONGER)
            args = [*start, end, *self.atoms(instr.initial)]
        return self.copy(instr, instr.op, args)

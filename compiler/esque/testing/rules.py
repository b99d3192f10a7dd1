"""The hand-written rules that a function's derivative goes through.

The rule of a solver gives the derivative of the exact solution. Its body stops near that solution,
where the slopes can still be far off. So a rule that differs is tried again on a copy that runs on.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from esque.base.scalars import BOOL, F64, Scalar
from esque.ir.builder import Copier
from esque.ir.control import Derivative, Jvp, Loop, Until, Vjp
from esque.ir.nodes import Block, Function, Instr, Origin
from esque.ir.ops import Elementwise, Index
from esque.ir.values import Atom, Const, Enum, Tensor, element_of, is_differentiable, scalar_of
from esque.ir.walk import call_groups, count_uses, instrs_in, is_recursive, map_functions, reachable
from esque.semantics import Semantics
from esque.semantics.cursor import name_span
from esque.semantics.diagnostics import shown_path
from esque.semantics.stages import declaration_of

INEXACT = "inexact_gradient"

_TIGHTER, _LONGER = 1e-14, 4
_MOST_STEPS = 10_000  # the new tolerance may be out of reach
_ORDERINGS = {Elementwise(name) for name in ("lt", "le", "gt", "ge")}


class Rule(NamedTuple):
    name: str
    mode: type[Derivative]
    of: str  # the function that it is for
    origin: Origin  # of that function
    place: str
    is_inexact: bool
    # A solver's rule is right only where the iteration converges, and often only for some kinds
    # of matrix. If the solver takes indices too, then random ones are hardly ever of that kind.
    is_for_solver: bool
    takes_indices: bool

    def __str__(self) -> str:
        attribute = f"@custom_{self.mode.__name__.lower()}"
        return f"`{self.name}`, the {attribute} of `{self.of}` at {self.place}"


def rules_under(db: Semantics, entry: Function) -> dict[Function, Rule]:
    """The program's own rules, by each of their instances."""
    found = {}
    for function in reachable(entry, rules=True):
        instances = function.vjp_rule, function.jvp_rule
        if function.in_library or not any(instances):
            continue
        owner = declaration_of(db, function.origin)
        assert owner
        kinds = _iterates(function), _takes_indices(function)
        for mode, instance, ref in zip((Vjp, Jvp), instances, db.rules(owner)):
            if instance and ref:
                line, _ = db.position(ref.module, name_span(db.declaration(ref)).start)
                place = f"{shown_path(ref.module)}:{line}"
                is_inexact = any(INEXACT in db.signature(r).allows for r in (owner, ref))
                found[instance] = Rule(
                    ref.name, mode, owner.name, function.origin, place, is_inexact, *kinds
                )
    return found


def _takes_indices(function: Function) -> bool:
    elements = (p.type.element for p in function.params if isinstance(p.type, Tensor))
    return any(isinstance(element, Scalar) and element.is_integer for element in elements)


def _iterates(function: Function) -> bool:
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

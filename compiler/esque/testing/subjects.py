"""What a gradient check is about: a function, what varies, and the modes to check."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from numpy.linalg import norm

from esque import pipeline
from esque.api import jacobian_products
from esque.api.program import Program
from esque.base.scalars import F64
from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.frontend.types import Ref
from esque.ir.control import Derivative, Invoke, Jvp, Vjp
from esque.ir.data import Value
from esque.ir.nodes import Function, Instr, Origin
from esque.ir.ops import Elementwise
from esque.ir.values import Const
from esque.ir.walk import instrs_in, reachable
from esque.semantics import Semantics
from esque.semantics.diagnostics import shown_path
from esque.semantics.functions import with_helpers
from esque.semantics.stages import declaration_of, entry_at
from esque.testing.rules import INEXACT, Rule, rules_under, run_longer
from esque.testing.vectors import Leaf, parameter_leaves, ravel, result_leaves
from esque.testing.widen import widen
from esque_syntax.caching import cached_property

Call: TypeAlias = Callable[[Sequence[Value]], list[Value]]
Mode: TypeAlias = type[Derivative]

MODE_NAMES: dict[Mode, str] = {Vjp: "reverse", Jvp: "forward"}

_CONVERGED = 0.01
_CHOICES = {Elementwise(name) for name in ("lt", "le", "gt", "ge", "min", "max")}


@dataclass(frozen=True)
class Subject:
    program: Program
    function: Function
    wrt: tuple[int, ...]
    of: tuple[int, ...]
    params: list[Leaf]
    results: list[Leaf]
    asked: Mode | None = None  # None for both
    solvers: frozenset[Origin] = frozenset()  # those that run on longer than they are written to

    @cached_property
    def _rules(self) -> dict[Function, Rule]:
        return self.program.ask(rules_under, self.function)

    @cached_property
    def _exact_rules(self) -> list[Rule]:
        return [rule for rule in dict.fromkeys(self._rules.values()) if not rule.is_inexact]

    @property
    def inexact_rules(self) -> list[Rule]:
        return [rule for rule in dict.fromkeys(self._rules.values()) if rule.is_inexact]

    @property
    def modes(self) -> list[Mode]:
        """Rules are written where the body's own derivative will not do, so a mode that has none
        of them is not held against the function."""
        ruled = [mode for mode in MODE_NAMES if any(r.mode is mode for r in self._exact_rules)]
        return [self.asked] if self.asked else ruled or list(MODE_NAMES)

    def rules(self, mode: Mode) -> list[Rule]:
        """Those that a derivative in this mode may use."""
        nested = {type(instr.op) for instr in self._instrs()}
        return [rule for rule in self._exact_rules if rule.mode in {mode, *nested}]

    def removed(self) -> list[str]:
        """What makes the derivative that is checked differ from the one that the program gives."""
        cuts = (i.origin for i in self._instrs() if i.op == Elementwise("stop_gradient"))
        places = dict.fromkeys(f"{shown_path(o.file)}:{o.line}" for o in cuts if not o.in_library)
        return [
            *(f"`stop_gradient` at {place}: checked as if it were not there" for place in places),
            *(f"{rule}, which has @allow({INEXACT})" for rule in self.inexact_rules),
        ]

    def left_out(self) -> list[str]:
        skipped = (MODE_NAMES[m] for m in MODE_NAMES if not self.asked and m not in self.modes)
        notes = [f"{name} mode, which the custom rules are not for" for name in skipped]
        return self.removed() + notes

    def thresholds(self) -> set[float]:
        """The floats that its own code and rules compare with, or hand to a function that may."""
        own = (f for f in reachable(self.function, rules=True) if not f.in_library)
        instrs = (instr for function in own for instr in instrs_in(function.body.instrs))
        args = (a for i in instrs if i.op in _CHOICES or isinstance(i.op, Invoke) for a in i.args)
        return {a.value for a in args if isinstance(a, Const) and isinstance(a.value, float)}

    def _instrs(self) -> Iterator[Instr]:
        return (i for f in reachable(self.function) for i in instrs_in(f.body.instrs))

    # Machine code, in f64 unless it is as written. A derivative takes the arguments, then seeds.

    def value(self) -> Call:
        return _widened(self.program, self.function, self._dropped(()), self.solvers)

    def derivative(self, mode: Mode, without: Collection[Rule] = ()) -> Call:
        op = mode(self.function, self.wrt, self.of)
        return _widened(self.program, op, self._dropped(without), self.solvers)

    def derivative_as_written(self, mode: Mode) -> Call:
        return _as_written(self.program, mode(self.function, self.wrt, self.of))

    def derivative_in_f64(self, mode: Mode) -> Call:
        """As written, but for the precision."""
        if not self.removed():
            return self.derivative(mode)
        op = mode(self.function, self.wrt, self.of)
        return _widened(self.program, op, frozenset(), self.solvers, keeps_stops=True)

    def converged_at(self, arguments: Sequence[Value]) -> Subject | None:
        """With its solvers run on longer, if it has any and that leaves the result as it is."""
        solvers = frozenset(rule.origin for rule in self._exact_rules if rule.is_for_solver)
        if solvers == self.solvers:
            return None
        longer = replace(self, solvers=solvers)
        try:
            before, after = (ravel(subject.value()(arguments)) for subject in (self, longer))
        except RunError:
            return None
        is_near = before.size == after.size and norm(after - before) <= _CONVERGED * norm(before)
        return longer if is_near else None

    def _dropped(self, without: Collection[Rule]) -> frozenset[Function]:
        return frozenset(f for f, rule in self._rules.items() if rule.is_inexact or rule in without)


@lru_cache(32)
def _widened(
    program: Program,
    what: Function | Derivative,
    dropped: frozenset[Function],
    solvers: frozenset[Origin],
    keeps_stops: bool = False,
) -> Call:
    def make() -> Function:
        written = jacobian_products.as_function(what) if isinstance(what, Derivative) else what
        function = widen(written, dropped, keeps_stops)
        return run_longer(function, solvers) if solvers else function

    return program.native(with_big_stack(make)).call


@lru_cache(8)
def _as_written(program: Program, op: Derivative) -> Call:
    return program.native(jacobian_products.as_function(op)).call


def of_function(program: Program, function: Function) -> Subject:
    """In all of its floats."""
    wrt = jacobian_products.differentiable([param.type for param in function.params])
    of = jacobian_products.differentiable(function.result_types)
    return Subject(program, function, wrt, of, parameter_leaves(function), result_leaves(function))


def of_declared(program: Program, derivative: Function) -> Subject:
    """What a `@grad` or the like differentiates, which has the same parameters."""
    (op,) = (instr.op for instr in derivative.body.instrs if isinstance(instr.op, Derivative))
    return replace(_of_operation(program, op), params=parameter_leaves(derivative))


def of_rule(program: Program, ref: Ref, rule: Ref) -> Subject:
    """A function in the mode of one of its rules."""
    mode = Vjp if program.ask(Semantics.rules, ref).vjp == rule else Jvp
    return replace(of_function(program, program.ask(_lowered, ref)), asked=mode)


def derivatives_in(program: Program, ref: Ref) -> list[tuple[Subject, int]]:
    """The one that a function declares and those in its expressions, each with its line."""

    def find(db: Semantics) -> list[tuple[Subject, int]]:
        owners, entry = with_helpers(db, ref), _lowered(db, ref)
        found = {
            i.op: (_of_operation(program, i.op), i.origin.line)
            for function in reachable(entry)
            for i in instrs_in(function.body.instrs)
            if isinstance(i.op, Derivative) and declaration_of(db, i.origin) in owners
        }
        for op, (_, line) in found.items():
            if db.signature(ref).derivation and any(i.op == op for i in entry.body.instrs):
                found[op] = of_declared(program, entry), line
        return list(found.values())

    return program.ask(find)


def _of_operation(program: Program, op: Derivative) -> Subject:
    return replace(of_function(program, op.function), wrt=op.wrt, of=op.of, asked=type(op))


def _lowered(db: Semantics, ref: Ref) -> Function:
    (function,) = pipeline.lowered(db, entry_at(db.signature(ref), F64))
    return function

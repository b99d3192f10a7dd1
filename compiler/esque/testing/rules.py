"""The hand-written rules that a function's derivative goes through."""

from __future__ import annotations

from typing import NamedTuple

from esque.base.scalars import Scalar
from esque.ir.control import Derivative, Jvp, Vjp
from esque.ir.nodes import Function, Origin
from esque.ir.values import Tensor
from esque.ir.walk import reachable
from esque.semantics import Semantics
from esque.semantics.cursor import name_span
from esque.semantics.diagnostics import shown_path
from esque.semantics.stages import declaration_of
from esque.testing.solvers import iterates

INEXACT = "inexact_gradient"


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
        kinds = iterates(function), _takes_indices(function)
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

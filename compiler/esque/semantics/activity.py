"""Which variables carry a gradient, as differentiation finds it, and why the others do not.

A *derivative* here is a function that an attribute declares as one, or that uses `grad(...)` or the
like. Only those in the given `paths` count.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from esque.base.query import query
from esque.base.wording import listed
from esque.frontend.inputs.sources import heads, parsed
from esque.frontend.interprocedural.zero_gradients import GradientFlow, may_hold_floats
from esque.frontend.resolve.targets import Binding
from esque.frontend.types import Ref, Symbol, show
from esque.semantics import functions
from esque.semantics.database import Semantics

if TYPE_CHECKING:
    from esque.ir.labels import Status


@query
def derivatives_reaching(db: Semantics, paths: tuple[str, ...]) -> dict[Ref, list[Ref]]:
    """For each declaration, the derivatives that use it. This lowers nothing."""
    found: dict[Ref, list[Ref]] = {}
    for ref, _ in (head for path in paths for head in heads(db, path)):
        for derivative in _derivatives(db, ref):
            for used in functions.needed(db, derivative):
                found.setdefault(used, []).append(derivative)
    return found


@query
def _derivatives(db: Semantics, ref: Ref) -> list[Ref]:
    source = parsed(db, ref)
    made = functions.made_by(ref, source.head)
    is_declared = functions.derivative_attributes(source.node)
    return made if made and (is_declared or functions.applies_transform(db, ref)) else []


@query
def _statuses(db: Semantics, derivative: Ref) -> dict[Ref, dict[Symbol, set[Status]]] | None:
    """By declaration and variable, those of its fields. None if it has an `obstacle`."""
    if functions.obstacle(db, derivative):
        return None
    from esque import pipeline
    from esque.semantics.stages import binding_of

    # Lowering notes lines and columns, so any edit makes it stale. Only these matter here.
    for ref in functions.needed(db, derivative):
        db.checked(ref)
    with db.untracked():
        activity = pipeline.activity(db, pipeline.Entry(derivative))
    found: dict[Ref, dict[Symbol, set[Status]]] = {}
    for variable, status in activity.items():
        ref, symbol = binding_of(db, variable)
        found.setdefault(ref, {}).setdefault(symbol, set()).add(status)
    return found


def derivatives_through(db: Semantics, paths: tuple[str, ...], ref: Ref) -> Iterator[Ref]:
    """Those that differentiate a declaration, or that may once their errors are gone."""
    for derivative in derivatives_reaching(db, paths).get(ref, []):
        statuses = _statuses(db, derivative)
        if statuses is None or ref in statuses or ref == db.declaration(derivative).ref:
            yield derivative


def active(db: Semantics, derivative: Ref, ref: Ref) -> set[Symbol] | None:
    """The variables of a declaration that carry a gradient. None while errors hide that."""
    if (statuses := _statuses(db, derivative)) is None:
        return None
    return {symbol for symbol, fields in statuses.get(ref, {}).items() if "active" in fields}


def why_inactive(db: Semantics, derivatives: list[Ref], ref: Ref, binding: Binding) -> str:
    """Differentiation knows whether the variable varies, and the checker what cuts the flow."""
    if not may_hold_floats(db, binding.type):
        return f"`{show(binding.type)}` holds no floats"
    statuses = ((_statuses(db, each) or {}).get(ref, {}).items() for each in derivatives)
    varied = {s for each in statuses for s, fields in each if fields & {"active", "unused"}}
    name, body = next(iter(db.checked(ref).bodies.items()))
    signature, flow = db.signature(Ref(ref.module, name)), GradientFlow(db, ref, body.value)
    if binding.symbol in varied:
        cut = flow.reaching([body.value]).get(binding.symbol)
        return cut.why if cut else "the result does not depend on it"
    params, derivation = signature.params, signature.derivation
    if derivation and any(params[k].symbol == binding.symbol for k in derivation.tangents):
        return "it is itself a tangent"
    wrt = [param for param in params if param.symbol in varied]
    names = listed((param.name for param in wrt), "or") or "what is differentiated"
    if binding.kind == "parameter":
        return f"only {names} is differentiated here" if wrt else "it is not differentiated"
    flow.returned, flow.tests = [], []
    reached = flow.reaching(flow.sources.get(binding.symbol, []))
    cut = next(filter(None, (reached.get(param.symbol) for param in wrt)), None)
    return cut.why if cut else f"it does not depend on {names}"

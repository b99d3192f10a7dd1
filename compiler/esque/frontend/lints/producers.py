"""Which function of the library a value comes from, through loops and the program's functions."""

from __future__ import annotations

from esque.base.query import query
from esque.frontend.inputs.sources import Sources, is_prelude
from esque.frontend.lints.dataflow import REARRANGING, Dataflow, can_enter, dataflow
from esque.frontend.lints.intervals import may_round_to
from esque.frontend.types import Ref, Symbol, tree


def _last_call(flow: Dataflow, x: tree.Expr) -> Ref | None:
    """The function that computes the elements of a value, however they are arranged after."""
    rows: dict[Symbol, tree.Expr] = {}
    while True:
        x = flow.value(x)
        if (args := flow.call(x, "map")) and isinstance(step := flow.value(args[-1]), tree.Lambda):
            params = zip(step.params, args)
            rows |= {p.symbol: arg for p, arg in params if isinstance(p, tree.Bind)}
        if isinstance(x, tree.Use) and x.symbol in rows:
            x = rows.pop(x.symbol)
        elif isinstance(x, tree.Index | tree.Cast):
            x = x.value
        elif isinstance(x, tree.Lambda | tree.Apply):
            x = x.body if isinstance(x, tree.Lambda) else x.function
        elif isinstance(x, tree.Builtin) and x.name in ("map", "tabulate", *REARRANGING):
            x = x.args[0 if x.name in REARRANGING else -1]
        elif not (may_round_to(flow, x, 0) or may_round_to(flow, x, 1)):
            return None  # a probability that is kept from both ends is harmless wherever it goes
        else:
            return x.function if isinstance(x, tree.Call) else None


@query
def _returned_call(db: Sources, ref: Ref) -> Ref | None:
    flow = dataflow(db, ref)
    return None if flow.body.derivation else _last_call(flow, flow.body.value)


def producer(flow: Dataflow, x: tree.Expr) -> str | None:
    """The library function behind a value, past the program's own functions."""
    ref, seen = _last_call(flow, x), set()
    while ref and ref not in seen and can_enter(flow.db, ref):
        seen.add(ref)
        ref = _returned_call(flow.db, ref)
    return ref.name if ref and is_prelude(ref.module) else None

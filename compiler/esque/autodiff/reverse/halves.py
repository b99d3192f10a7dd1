"""Reverse mode, function by function. Each derivative that is asked for is made once."""

from __future__ import annotations

from collections.abc import Sequence

from esque.autodiff.analysis.activity import Dependences
from esque.autodiff.analysis.coverage import is_expensive
from esque.autodiff.context import Context
from esque.autodiff.reverse.adjoints import Adjoints, new_adjoint
from esque.autodiff.reverse.residuals import Plan, mentions
from esque.autodiff.reverse.sweep import Request, Split, Sweep
from esque.ir.builder import Builder
from esque.ir.layout import Variant
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Var, vars_in_type

# A forward half returns up to this many residuals as they are. Boxing more keeps signatures from
# growing exponentially down a chain of calls.
_MOST_LOOSE = 6


class ReverseMode:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.dependences = Dependences("vjp_rule")
        self.primals: dict[Function, Function] = {}  # of each forward half
        self._splits: dict[Request, Split] = {}

    def vjp(self, function: Function, wrt: tuple[int, ...], of: tuple[int, ...]) -> Block:
        """(*parameters, *cotangents) -> (*results, *gradients), both sweeps in one block."""
        forward, backward = self._sweep(self._start(Request(function, wrt, of)))
        results = function.body.results + backward.results
        return Block(function.params + backward.params, (*forward, *backward.instrs), results)

    def _start(self, request: Request) -> Sweep:
        return Sweep(self.cx, self.dependences, request, self._split)

    def _sweep(self, sweep: Sweep) -> tuple[list[Instr], Block]:
        """The forward instructions, and (*cotangents, *accumulators) -> gradients."""
        request, body = sweep.request, sweep.function.body
        adj = Adjoints(sweep.b, self.cx.spaces, sweep.active, request.guarded)
        seeds, totals = _seeds(request)
        for k, total in zip(request.accumulated, totals):
            adj.add(body.params[k], total)
        for k, seed in zip(request.of, seeds):
            adj.add(body.results[k], seed)
        forward = sweep.block(body, adj)
        finish = adj.take if len(request.wrt) > 1 else adj.result
        results = tuple(finish(body.params[k]) for k in request.wrt)
        return forward, Block((*seeds, *totals), tuple(sweep.b.instrs), results)

    def _split(self, request: Request) -> Split:
        if request not in self._splits:
            if request.function.checkpoint:
                self._split_checkpointed(request)
            elif self.cx.groups[request.function]:
                self._split_recursive(request)
            else:
                self._split_plain(request)
        return self._splits[request]

    def _declare(
        self,
        request: Request,
        params: Sequence[int],
        outputs: Sequence[int],
        residuals: Sequence[Var],
    ) -> Split:
        """Records both halves' signatures, so that their bodies can call them."""
        function = forward = request.function
        if residuals:
            types = function.result_types + tuple(var.type for var in residuals)
            forward = function.variant("_forward", function.params, types)
            self.cx.derived.append(forward)
            self.primals[forward] = function
        returned = [*map(_like, function.body.results), *map(_like, residuals)]
        inputs = [*(function.params[k] for k in params), *(returned[k] for k in outputs)]
        seeds, totals = _seeds(request)
        gradients = tuple(function.params[k].type for k in request.wrt)
        backward = function.variant("_backward", (*inputs, *seeds, *totals), gradients)
        self.cx.derived.append(backward)
        backward.derivative = "adjoint"
        split = Split(forward, backward, params, outputs, [var.name for var in residuals])
        return self._splits.setdefault(request, split)

    def _split_checkpointed(self, request: Request) -> None:
        """Nothing is saved: the reverse half runs the function again."""
        params = request.function.params
        half = self._declare(request, range(len(params)), (), ()).backward
        half.inline = False  # or the second run would be merged into the first
        forward, backward = self._sweep(self._start(request))
        half.body = Block(params + backward.params, (*forward, *backward.instrs), backward.results)

    def _split_recursive(self, request: Request) -> None:
        """The residual is one box, since the body needs the signatures before it is swept."""
        function, sweep = request.function, self._start(request)
        kept = [param for param in function.params if sweep.is_overwritten(param)]
        params = [k for k, param in enumerate(function.params) if param not in kept]
        box = Var("saved", sweep.boxes.type)
        split = self._declare(request, params, [len(function.result_types)], [box])
        plan = sweep.plan(kept, *self._sweep(sweep))
        boxed = [var.type for var in plan.saved] != [box.type]
        self._define(sweep, split, plan, [], plan.saved, boxed)

    def _split_plain(self, request: Request) -> None:
        function, sweep = request.function, self._start(request)
        kept = [param for param in function.params if sweep.is_overwritten(param)]
        plan = sweep.plan(kept, *self._sweep(sweep), is_expensive)
        results = function.body.results
        returned = [var for var in plan.saved if var in results]
        saved = [var for var in plan.saved if var not in results]
        local = {var for instr in plan.forward for var in instr.results}
        boxed = len(saved) > _MOST_LOOSE or mentions(saved, local)
        residuals = [Var("saved", sweep.boxes.type)] if boxed else saved

        types = [*function.result_types, *(param.type for param in function.params)]
        needed = plan.needed.union(*map(vars_in_type, types))
        passed = needed.difference(kept).union(function.shape_params)
        params = [k for k, param in enumerate(function.params) if param in passed]
        outputs = [results.index(var) for var in returned]
        outputs += range(len(results), len(results) + len(residuals))
        split = self._declare(request, params, outputs, residuals)
        if any(i.blocks and not set(saved).isdisjoint(i.results) for i in plan.forward):
            # Checkpoints can replace a loop's saved states only if both halves share a caller.
            split.forward.inline = split.backward.inline = True
        self._define(sweep, split, plan, returned, saved, boxed)

    def _define(
        self,
        sweep: Sweep,
        split: Split,
        plan: Plan,
        returned: Sequence[Var],
        saved: Sequence[Var],
        boxed: bool,
    ) -> None:
        """Gives both halves their bodies. `returned` and `saved` together are what `plan` saves."""
        function, ahead = sweep.function, Builder(sweep.function.origin)
        variant: Variant | None = None
        residuals = saved
        if boxed:
            variant, box = sweep.boxes.pack(ahead, "AtReturn", saved)
            residuals = [box]
        if residuals:
            instrs, results = (*plan.forward, *ahead.instrs), (*function.body.results, *residuals)
            split.forward.body = Block(function.params, instrs, results)

        half, back = split.backward, Builder().inherit(sweep.b)
        first, last = len(split.params), len(split.params) + len(split.outputs)
        values = list(half.params[first:last])
        if variant:
            values[-1:] = back.unpack(variant, values[-1])
        adjoints = plan.emit_backward(back, dict(zip([*returned, *saved], values)))
        half.body = Block(half.params[:last] + plan.backward.params, tuple(back.instrs), adjoints)


def _like(value: Atom) -> Var:
    return Var(value.name if isinstance(value, Var) and value.name else "result", value.type)


def _seeds(request: Request) -> tuple[list[Var], list[Var]]:
    body = request.function.body
    seeds = [new_adjoint(_like(body.results[k])) for k in request.of]
    return seeds, [new_adjoint(body.params[k]) for k in request.accumulated]

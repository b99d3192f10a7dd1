"""The reverse of a loop: a loop over the same steps backwards, fed by what each step saved."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from esque.autodiff.analysis.coverage import is_expensive
from esque.autodiff.reverse.adjoints import Adjoints, new_adjoint
from esque.autodiff.reverse.residuals import Plan, mentions
from esque.base.scalars import Scalar
from esque.ir import values
from esque.ir.builder import Builder
from esque.ir.control import Loop, Until
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Elementwise, Index, Pick
from esque.ir.values import Atom, Enum, Var, dim_of, element_of, label_derivative, shape_of
from esque.ir.walk import free_vars, reads

if TYPE_CHECKING:
    from esque.autodiff.reverse.sweep import Sweep

_CANNOT_FAIL = ("add", "sub", "mul", "min", "max")


def reverse_loop(sweep: Sweep, instr: Instr, adj: Adjoints) -> list[Instr]:
    """Emits the adjoint of a `Loop` or `Until`, and returns what replaces it going forward."""
    outer = sweep.affordable
    sweep.affordable = outer | set(_traversed(instr, {})).intersection(free_vars(instr.body))
    forward = _LoopSweep(sweep, instr).run(adj)
    sweep.affordable = outer
    return forward


def _traversed(instr: Instr, counts: Mapping[Var, values.Extent]) -> Iterator[Atom]:
    """The tensors that a loop nest indexes with a loop for each axis, of about its length."""
    if isinstance(instr.op, Loop):
        for inner in instr.body.instrs:
            yield from _traversed(inner, {**counts, instr.index: instr.trip_count})
    elif isinstance(instr.op, Index) and set(instr.op.picks) == {Pick.AT}:
        whole, *indices = instr.args
        loops = [counts.get(index) if isinstance(index, Var) else None for index in indices]
        gaps = [steps and (steps - dim).as_int for steps, dim in zip(loops, shape_of(whole.type))]
        if len(set(indices)) == len(indices) and None not in gaps:
            yield whole


class _LoopSweep:
    def __init__(self, sweep: Sweep, instr: Instr) -> None:
        self.sweep, self.instr, self.b = sweep, instr, sweep.b
        self.step = instr.body
        self.ahead = Builder().inherit(instr)  # gathers the forward instructions
        if isinstance(instr.op, Loop):
            self.op, self.index = instr.op, instr.index
            self.start, self.stop = instr.bounds
        else:
            steps, *_ = instr.results
            steps.name, counter = steps.name or "steps", values.scalar_of(steps.type)
            self.op, self.index = Loop(), Var("step", counter)
            self.start, self.stop = values.const(0, counter), steps
        # Pairs of a step's output and the tensor of them all.
        self.outputs = list(zip(instr.rows, instr.outputs))

    def run(self, adj: Adjoints) -> list[Instr]:
        sweep = self.sweep
        active = [state for state in self.instr.states if sweep.active(state.carried)]
        outer = sweep.active_reads(replace(self.instr, blocks=(self.step,)))
        seeds = [(out, adj.take(stack)) for out, stack in self.outputs if stack in adj]
        initial = [adj.take(state.final) for state in active]

        inner = adj.nested()
        totals = [new_adjoint(value) for value in outer]
        d_states = [new_adjoint(state.carried) for state in active]
        with self.b.scope() as instrs:
            for value, total in zip(outer, totals):
                inner.add(value, total)
            for state, first, d_yielded in zip(active, initial, d_states):
                label_derivative(state.carried, first, "adjoint")
                label_derivative(state.carried, d_yielded, "adjoint")  # as the next step finds it
                inner.add(state.yielded, d_yielded)
            for out, seed in seeds:
                inner.add(out, self.b.at(seed, self._row(self.index)))
            forward = self._hoist_sizes(sweep.block(self.step, inner))
            results = [inner.result(state.carried) for state in active]
            results += map(inner.result, outer)
        initial += map(adj.take, outer)

        backward = Block((*d_states, *totals), tuple(instrs), tuple(results))
        plan = self._plan(forward, backward)
        # Steps that neither pass an adjoint on nor replay a state can run in any order.
        changes = any(before is not after for before, after in zip(d_states, results))
        in_order = changes or any(state in plan.saved for state in self.instr.carried)
        if self._needs_list(plan):
            finals = self._through_list(plan, initial)
        else:
            finals = self._through_tensors(plan, initial, in_order)
        for state, final in zip(active, finals):
            label_derivative(state.carried, final, "adjoint")
            adj.add(state.initial, final)
        for value, total in zip(outer, finals[len(active) :]):
            adj.add(value, total)
        return self.ahead.instrs

    def _hoist_sizes(self, forward: list[Instr]) -> list[Instr]:
        """Moves out sizes that are the same at each step, so that tensors of them can stack."""
        local, rest = set(self.step.params), []
        for instr in forward:
            exact = isinstance(instr.op, Elementwise) and instr.op.name in _CANNOT_FAIL
            type = instr.result.type if exact else None
            if isinstance(type, Scalar) and type.is_integer and local.isdisjoint(reads(instr)):
                self.ahead.add(instr)
            else:
                local.update(instr.results)
                rest.append(instr)
        return rest

    def _row(self, index: Var) -> Atom:
        return values.size(dim_of(index) - dim_of(self.start), values.scalar_of(index.type))

    def _plan(self, forward: list[Instr], backward: Block) -> Plan:
        """A step is replayed from its state; once that is saved, what is expensive is saved too."""
        states, outputs = self.instr.carried, set(self.instr.rows)
        local = {self.index, *states, *(var for instr in forward for var in instr.results)}

        def is_output(instr: Instr) -> bool:
            return is_expensive(instr) and outputs.issuperset(instr.results)

        def is_worth_saving(instr: Instr) -> bool:
            expensive = self.sweep.is_expensive_step(instr) or self._is_expensive_recurrence(instr)
            return (expensive and _can_stack(instr.results, local)) or is_output(instr)

        plan = self.sweep.plan(states, forward, backward, is_output)
        if set(plan.saved).isdisjoint(states):
            return plan
        return self.sweep.plan(states, forward, backward, is_worth_saving)

    def _is_expensive_recurrence(self, instr: Instr) -> bool:
        """An inner loop that its functions make slow, and whose length the sizes decide."""
        if not isinstance(instr.op, Loop) or not instr.initial:
            return False
        function, steps = self.sweep.function, instr.body.instrs
        return (
            set(instr.trip_count.symbols()).issubset(function.shape_params)
            and not any(inner.blocks for inner in steps)
            and any(isinstance(inner.op, Elementwise) and is_expensive(inner) for inner in steps)
            and not any(map(self.sweep.is_overwritten, instr.carried))
        )

    def _needs_list(self, plan: Plan) -> bool:
        """Tensors need regular shapes and a known count, for which `Until` has to run twice."""
        local = {self.index, *self.step.params, *(v for i in plan.forward for v in i.results)}
        if not _can_stack(plan.saved, local):
            return True
        if not plan.saved or isinstance(self.instr.op, Loop):
            return False
        in_place = any(map(self.sweep.is_overwritten, self.instr.carried))
        return in_place or self.sweep.recurses(self.instr)

    def _through_tensors(self, plan: Plan, initial: list[Atom], in_order: bool) -> list[Var]:
        stacks = self._stack(plan)

        def step(*_: Var) -> Sequence[Atom]:
            row = self._row(self.index)
            return plan.emit_backward(self.b, {v: self.b.at(stacks[v], row) for v in plan.saved})

        body = self.b.block([self.index, *plan.backward.params], step)
        op = Loop(reverse=in_order and not self.op.reverse, reassociate=True)
        return self.b.emit(op, [self.start, self.stop, *initial], [body])

    def _stack(self, plan: Plan) -> dict[Atom, Var]:
        """Emits the forward loop. Returns, for each saved value, the tensor of it by step."""
        step = Block(self.step.params, tuple(plan.forward), self.step.results)
        instr = replace(self.instr, blocks=(step, *self.instr.blocks[1:]))
        stacks = dict(self.outputs)
        new = [var for var in plan.saved if var not in stacks]
        if not new:
            self.ahead.add(instr)
            return stacks
        results, is_size = instr.results, self.sweep.function.shape_params.__contains__
        if isinstance(instr.op, Until):
            self.ahead.add(instr)
            results = tuple(Var("", final.type) for final in instr.finals)
        elif not self.outputs and not instr.trip_count.is_nonnegative(is_size):
            self.stop = self.ahead.apply("max", self.start, self.stop)
            self.stop.name = "stop"
        count = dim_of(self.stop) - dim_of(self.start)
        for var in new:
            stacks[var] = Var(f"saved_{var.name}".rstrip("_"), values.tensor(var.type, [count]))
        body = Block((self.index, *instr.carried), step.instrs, (*step.results, *new))
        args = (self.start, self.stop, *instr.initial)
        results += tuple(stacks[var] for var in new)
        self.ahead.add(instr.with_parts(self.op, args, results, (body,)))
        return stacks

    def _through_list(self, plan: Plan, initial: list[Atom]) -> list[Var]:
        """Each step links a box to those before it, and the reverse loop unlinks them."""
        instr, boxes = self.instr, self.sweep.boxes
        earlier, trail = Var("saved", boxes.type), Var("saved", boxes.type)
        linking = Builder().inherit(instr)
        variant, box = boxes.pack(linking, "Step", [*plan.saved, earlier])
        results = (*instr.yielded, box, *instr.rows)
        blocks = [Block((*self.step.params, earlier), (*plan.forward, *linking.instrs), results)]
        for done in instr.blocks[1:]:
            blocks.append(replace(done, params=(*done.params, Var("", boxes.type))))
        args = (*instr.args, boxes.pack(self.ahead, "", [])[1])
        split = len(instr.results) - len(self.outputs)
        results = (*instr.results[:split], trail, *instr.results[split:])
        self.ahead.add(instr.with_parts(instr.op, args, results, tuple(blocks)))

        def step(*_: Var) -> Sequence[Atom]:
            *values, rest = self.b.unpack(variant, earlier)
            rest.name = "earlier"
            return [*plan.emit_backward(self.b, dict(zip(plan.saved, values))), rest]

        body = self.b.block([self.index, *plan.backward.params, earlier], step)
        op = Loop(reverse=not self.op.reverse, reassociate=True)
        return self.b.emit(op, [self.start, self.stop, *initial, trail], [body])[:-1]


def _can_stack(values: Sequence[Var], local: set[Var]) -> bool:
    boxed = any(isinstance(element_of(var.type), Enum) for var in values)
    return not boxed and not mentions(values, local)

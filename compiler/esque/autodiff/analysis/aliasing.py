"""Which tensors share storage, and so which will be overwritten in place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from esque.autodiff.analysis.dataflow import Analysis, Graph, Link, in_order, passed_on
from esque.base.scalars import Scalar
from esque.ir import ops
from esque.ir.control import Call, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Tensor, Var
from esque.ir.walk import instrs_in


class Aliases(Analysis):
    """Links a tensor to those that may take over its storage. Marked as sinks: overwritten ones.

    Keeping one of those would cost more than the work done on it. It is about to be updated in
    place, or counts as such because a loop hands it from step to step and only reads parts of it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._dense: dict[Function, set[int]] = {}

    def is_dense(self, function: Function, position: int) -> bool:
        """Whether every call works on all of the parameter, and so can afford a copy of it."""
        if function not in self._dense:
            self._dense[function] = set()  # what a recursive call sees
            whole = self._used_whole(function.body)
            self._dense[function] = {k for k, param in enumerate(function.params) if param in whole}
        return position in self._dense[function]

    def _used_whole(self, block: Block) -> set[Atom]:
        whole: set[Atom] = set()
        for instr in reversed(block.instrs):
            is_view = isinstance(instr.op, ops.Conform | ops.Reshape | ops.Transpose)
            if is_view and instr.result in whole:
                whole.add(instr.source)
            elif isinstance(instr.op, Loop | Until):
                inner = self._used_whole(instr.body)
                whole.update(state.initial for state in instr.states if state.carried in inner)
            elif isinstance(instr.op, Call) and not (callee := instr.op.function).vjp_rule:
                whole.update(arg for k, arg in enumerate(instr.args) if self.is_dense(callee, k))
            elif isinstance(instr.op, Call | ops.Elementwise | ops.Reduce | ops.MatMul):
                whole.update(instr.args)
        return whole

    def build(self, function: Function) -> Graph:
        graph, sizes = Graph(function), set(function.shape_params)
        for instr, entering in in_order(function.body.instrs):
            links: list[Link] = []
            if instr.blocks:
                links = list(passed_on(instr, entering))
                if isinstance(instr.op, Loop) and not sizes.issuperset(instr.trip_count.symbols()):
                    # It may often have no steps.
                    links += zip(instr.initial, instr.finals)
                if isinstance(instr.op, Match):
                    links += _shared(instr.value, [p for arm in instr.blocks for p in arm.params])
            elif isinstance(instr.op, ops.Unpack):
                links = _shared(instr.source, instr.results)
            elif isinstance(instr.op, ops.Construct):
                links = [(arg, instr.result) for arg in instr.args]
            elif isinstance(instr.op, Call):
                links += self.through_call(instr, instr.op.function, graph)
            elif isinstance(instr.op, ops.Update | ops.Conform | ops.Reshape):
                links = [(instr.source, instr.result)]
                graph.mark_sinks([instr.tensor] if isinstance(instr.op, ops.Update) else ())
            graph.link(links, lambda type: not isinstance(type, Scalar))
        takers: defaultdict[Var, list[Var]] = defaultdict(list)
        for source, target in graph.links:
            takers[source].append(target)
        for instr in instrs_in(function.body.instrs):
            if isinstance(instr.op, Loop | Until):
                whole = self._used_whole(instr.body)
                graph.mark_sinks(state for state in _handed_on(instr, takers) if state not in whole)
        return graph


def _shared(box: Atom, contents: Sequence[Var]) -> list[Link]:
    """Keeping an enum keeps its fields, and keeping a field stops an update through the enum."""
    assert isinstance(box, Var)
    return [link for field in contents for link in ((box, field), (field, box))]


def _handed_on(loop: Instr, takers: defaultdict[Var, list[Var]]) -> Iterator[Var]:
    yielded = set(loop.yielded)
    for state in loop.carried:
        pending, seen = [state], {state, *loop.finals}
        while pending and pending[-1] not in yielded:
            new = [taker for taker in takers[pending.pop()] if taker not in seen]
            seen.update(new)
            pending += new
        if pending and isinstance(state.type, Tensor):
            yield state

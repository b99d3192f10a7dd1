"""Activity analysis: which values need a derivative, and which of those may be infinite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from esque.autodiff.analysis.dataflow import MARK, Analysis, Graph, Link, in_order, mask, passed_on
from esque.base import graphs
from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.ir import ops
from esque.ir.control import Call, If, Invoke, Jvp, Loop, Match, Until, Vjp
from esque.ir.labels import Status, Variable
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.values import Atom, Const, Size, Tensor, Var, is_differentiable, scalar_of
from esque.ir.walk import defined_in, free_vars, instrs_in, reachable, reads


class Dependences(Analysis):
    """Links a value to each value that its derivative reaches.

    Marked as sources: results with a singular slope, whose tangents may be infinite. Marked as
    sinks: operands whose adjoints may be infinite or masked to zero.
    """

    def __init__(self, rule: str) -> None:
        super().__init__()
        self._rule = rule  # the field of a Function whose rule stands in for its body

    def has_rule(self, op: Invoke) -> bool:
        return isinstance(op, Call) and bool(getattr(op.function, self._rule))

    def build(self, function: Function) -> Graph:
        graph = Graph(function)
        sizes = set(function.shape_params)
        counts: set[Atom] = set()
        for instr, entering in in_order(function.body.instrs):
            converted = instr.source if isinstance(instr.op, ops.Convert) else None
            if isinstance(converted, Size | Const) or converted in sizes:
                counts.add(instr.result)
            compares = isinstance(instr.op, ops.Elementwise) and instr.op.name in COMPARISONS
            if compares and scalar_of(instr.source.type).is_integer:
                graph.integer_tests.update(instr.results)
            if _is_singular(instr, counts):
                graph.singular.add(instr)
                graph.sources[instr.result] |= MARK
                graph.mark_sinks(instr.args)
            graph.link(self._links(instr, entering, graph), is_differentiable)
        inner = (block for instr in instrs_in(function.body.instrs) for block in instr.blocks)
        for block in (function.body, *inner):
            _mark_unused_nans(block, graph)
        return graph

    def _links(self, instr: Instr, entering: bool, graph: Graph) -> Iterator[Link]:
        op = instr.op
        if instr.blocks:
            yield from passed_on(instr, entering)
            if isinstance(op, Loop | Until) and not entering:  # it may run no steps
                yield from zip(instr.carried + instr.rows, instr.finals + instr.outputs)
            if isinstance(op, Match) and entering:
                yield from ((instr.value, p) for arm in instr.blocks for p in arm.params)
            if isinstance(op, If) and entering and instr.condition not in graph.integer_tests:
                used = [set(free_vars(arm)) for arm in instr.blocks]
                graph.mark_sinks(set.union(*used) - set.intersection(*used))
        elif isinstance(op, Call) and not self.has_rule(op):
            yield from self.through_call(instr, op.function, graph)
        elif not (isinstance(op, ops.Elementwise) and PRIMITIVES[op.name].is_flat):
            if _masks(op):
                graph.mark_sinks(instr.args)
            yield from ((arg, result) for arg in instr.args for result in instr.results)


def _masks(op: Op) -> bool:
    """Whether it can give an operand a zero adjoint that has to hide an infinity or a NaN."""
    if isinstance(op, ops.Reduce):
        return op.name in ("min", "max")
    return isinstance(op, ops.Elementwise) and op.name in ("select", "mul_zero")


def _mark_unused_nans(block: Block, graph: Graph) -> None:
    """Finds the tensors of which a part may be NaN or infinite, and yet go unused.

    Such a part begins at a singular primitive, or at a row of `softmax` or its like. It is followed
    only within the block, since marking all that comes later would slow and clutter most models.
    """
    suspects: set[Atom] = set()
    from_softmax: set[Atom] = set()
    for instr in block.instrs:
        if instr.blocks and (not isinstance(instr.op, Loop) or instr.initial):
            continue
        operands, inside = reads(instr), list(instrs_in([instr]))
        made = [var for var in instr.results if isinstance(var.type, Tensor)]
        if isinstance(instr.op, ops.Index) or instr.op == ops.Elementwise("select"):
            graph.mark_sinks(suspects.intersection(operands))
            graph.nan_rows |= set() if from_softmax.isdisjoint(operands) else from_softmax
        elif any(_shifts_by_max(i.op) for i in inside) or not from_softmax.isdisjoint(operands):
            suspects.update(made)
            from_softmax.update(made)
            graph.nan_rows.update(made if _shifts_by_max(instr.op) else ())
        elif not suspects.isdisjoint(operands) or not graph.singular.isdisjoint(inside):
            suspects.update(made)


def _shifts_by_max(op: Op) -> bool:
    return isinstance(op, Call) and op.function.shifts_by_max


def _is_singular(instr: Instr, counts: set[Atom]) -> bool:
    """Dividing by a constant or a size, and constant powers from 1 up, have finite slopes."""
    if not isinstance(instr.op, ops.Elementwise) or not PRIMITIVES[instr.op.name].is_singular:
        return False
    last = instr.args[-1]
    if instr.op.name == "div":
        return not (last in counts or (isinstance(last, Const) and last.value != 0))
    return not (instr.op.name == "pow" and isinstance(last, Const) and float(last.value) >= 1)


@dataclass(frozen=True)
class Activity:
    """What one derivative of a function has to track, given masks of its inputs and outputs."""

    graph: Graph
    wrt: int
    of: int

    def __call__(self, atom: Atom) -> bool:
        """Whether the value both varies with the inputs and matters to the outputs."""
        graph = self.graph
        return isinstance(atom, Var) and bool(
            graph.sources[atom] & self.wrt and graph.sinks[atom] & self.of
        )

    def status(self, var: Var) -> Status:
        if not is_differentiable(var.type):
            return "not differentiable"
        if not self.graph.sources[var] & self.wrt:
            return "constant"
        return "active" if self(var) else "unused"


_Request = tuple[Dependences, Function, int, int]


def variable_activity(entries: Sequence[Function]) -> dict[Variable, Status]:
    """The source variables of all the code that a lowered program differentiates."""
    analyses = {Vjp: Dependences("vjp_rule"), Jvp: Dependences("jvp_rule")}
    found: dict[Variable, Status] = {}

    def visit(request: _Request) -> Iterator[_Request]:
        analysis, function, wrt, of = request
        active = Activity(analysis[function], wrt, of)
        for var in defined_in(function.body):
            for variable, *_ in var.labels:
                both = found.get(variable, "not differentiable"), active.status(var)
                found[variable] = max(both, key=get_args(Status).index)
        for instr in instrs_in(function.body.instrs):
            if isinstance(op := instr.op, Invoke) and not analysis.has_rule(op):
                varied = mask(k for k, a in enumerate(instr.args) if active.graph.sources[a] & wrt)
                useful = mask(k for k, result in enumerate(instr.results) if active(result))
                # A derivative's results are made from those that it differentiates.
                inner = op.of if isinstance(op, Vjp | Jvp) else ()
                if varied and useful:
                    yield analysis, op.function, varied, useful | mask(inner)

    calls = (i.op for f in reachable(*entries) for i in instrs_in(f.body.instrs))
    asked = (op for op in calls if isinstance(op, Vjp | Jvp))
    requests = [(analyses[type(op)], op.function, mask(op.wrt), mask(op.of)) for op in asked]
    graphs.reachable(requests, visit)
    return found

"""Which values lead to which, within a function and through its calls.

`Slopes` follows derivatives, and tells which values need one. `Buffers` follows tensors' storage,
and tells which will be overwritten in place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import get_args

from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.base.scalars import Scalar
from esque.ir.control import Call, If, Invoke, Jvp, Loop, Match, Until, Vjp
from esque.ir.labels import Status, Variable
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import (
    Conform,
    Construct,
    Convert,
    Elementwise,
    Index,
    MatMul,
    Reduce,
    Reshape,
    Transpose,
    Unpack,
    Update,
)
from esque.ir.values import (
    Atom,
    Const,
    Extent,
    Size,
    Tensor,
    Var,
    dim_of,
    is_differentiable,
    scalar_of,
)
from esque.ir.walk import (
    call_groups,
    defined_in,
    free_vars,
    instrs_in,
    is_recursive,
    reachable,
    reads,
)

# Sets of parameters or results are bit masks. The lowest bit stands for the marked values.
MARK = 1

Link = tuple[Atom, Var]


def mask(positions: Iterable[int]) -> int:
    return sum(2 << position for position in set(positions))


@dataclass
class Graph:
    """One function's links. After `solve`, it tells what each value comes from and leads to."""

    function: Function
    links: list[tuple[Var, Var]] = field(default_factory=list)
    sources: defaultdict[Atom, int] = field(default_factory=lambda: defaultdict(int))
    sinks: defaultdict[Atom, int] = field(default_factory=lambda: defaultdict(int))
    singular: set[Instr] = field(default_factory=set)
    integer_tests: set[Atom] = field(default_factory=set)
    nan_rows: set[Atom] = field(default_factory=set)  # tensors that may have unused rows of NaN

    def solve(self) -> None:
        for k, param in enumerate(self.function.params):
            self.sources[param] |= mask([k])
        for k, result in enumerate(self.function.body.results):
            self.sinks[result] |= mask([k])
        _spread(self.sources, self.links)
        _spread(self.sinks, [(target, source) for source, target in reversed(self.links)])

    def summary(self) -> list[int]:
        sources = [self.sources[result] for result in self.function.body.results]
        return sources + [self.sinks[param] for param in self.function.params]

    def is_marked(self, atom: Atom) -> bool:
        return bool(self.sinks[atom] & MARK)

    def mark_sinks(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            self.sinks[atom] |= MARK


def _spread(masks: defaultdict[Atom, int], links: Sequence[tuple[Var, Var]]) -> None:
    changed = True
    while changed:
        changed = False
        for source, target in links:
            if masks[source] & ~masks[target]:
                masks[target] |= masks[source]
                changed = True


class _Analysis:
    def __init__(self) -> None:
        self._graphs: dict[Function, Graph] = {}

    def __getitem__(self, function: Function) -> Graph:
        for group in [] if function in self._graphs else call_groups([function]):
            if group[0] not in self._graphs:
                self._solve(group)
        return self._graphs[function]

    def forget(self, group: Iterable[Function]) -> None:
        for function in group:
            self._graphs.pop(function, None)

    def _solve(self, group: Sequence[Function]) -> None:
        self._graphs.update((member, Graph(member)) for member in group)
        while True:
            before = [self._graphs[member].summary() for member in group]
            for member in group:
                self._graphs[member] = graph = self.build(member)
                graph.solve()
            after = [self._graphs[member].summary() for member in group]
            if before == after or not is_recursive(group):
                return

    def build(self, function: Function) -> Graph:
        raise NotImplementedError

    def through_call(self, instr: Instr, callee: Function, graph: Graph) -> Iterator[Link]:
        inner = self._graphs[callee]
        graph.mark_sinks(a for a, p in zip(instr.args, callee.params) if inner.is_marked(p))
        for result, returned in zip(instr.results, callee.body.results):
            sources = inner.sources[returned]
            graph.sources[result] |= sources & MARK
            yield from ((arg, result) for k, arg in enumerate(instr.args) if sources & (2 << k))


def _in_order(instrs: Sequence[Instr]) -> Iterator[tuple[Instr, bool]]:
    """Each instruction on the way in (True) and, if it has blocks, on the way out again."""
    pending = [(instr, True) for instr in reversed(instrs)]
    while pending:
        instr, entering = pending.pop()
        yield instr, entering
        if entering and instr.blocks:
            pending.append((instr, False))
            pending += [(i, True) for block in instr.blocks[::-1] for i in block.instrs[::-1]]


def loop_states(instr: Instr) -> list[tuple[Atom, Var, Atom, Var]]:
    """Each state of a `Loop` or `Until`: initial, as a step sees it, after a step, and last."""
    step = instr.blocks[0]
    if isinstance(instr.op, Loop):
        return list(zip(instr.args[2:], step.params[1:], step.results, instr.results))
    return list(zip(instr.args[1:], step.params, step.results, instr.results[1:]))


def steps_of(loop: Instr) -> Extent:
    return dim_of(loop.args[1]) - dim_of(loop.args[0])


def _passed_on(instr: Instr, entering: bool) -> Iterator[Link]:
    """The values that a branch or loop hands on unchanged."""
    if isinstance(instr.op, Loop | Until):
        for initial, state, after, last in loop_states(instr):
            yield from [(initial, state)] if entering else [(after, state), (after, last)]
    elif not entering:
        for arm in instr.blocks:
            yield from zip(arm.results, instr.results)


class Slopes(_Analysis):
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
        sizes = set(function.params[: function.size_count])
        counts: set[Atom] = set()
        for instr, entering in _in_order(function.body.instrs):
            if isinstance(instr.op, Convert) and (
                isinstance(instr.args[0], Size | Const) or instr.args[0] in sizes
            ):
                counts.add(instr.results[0])
            if _compares_integers(instr):
                graph.integer_tests.update(instr.results)
            if _is_singular(instr, counts):
                graph.singular.add(instr)
                graph.sources[instr.results[0]] |= MARK
                graph.mark_sinks(instr.args)
            graph.links += [
                (source, target)
                for source, target in self._links(instr, entering, graph)
                if isinstance(source, Var)
                and is_differentiable(source.type)
                and is_differentiable(target.type)
            ]
        inner = (block for instr in instrs_in(function.body.instrs) for block in instr.blocks)
        for block in (function.body, *inner):
            _mark_unused_nans(block, graph)
        return graph

    def _links(self, instr: Instr, entering: bool, graph: Graph) -> Iterator[Link]:
        op = instr.op
        if instr.blocks:
            yield from _passed_on(instr, entering)
            if isinstance(op, Loop | Until) and not entering:  # it may run no steps
                yield from ((state, last) for _, state, _, last in loop_states(instr))
            if isinstance(op, Loop) and not entering:
                count = len(instr.args) - 2
                yield from zip(instr.blocks[0].results[count:], instr.results[count:])
            if isinstance(op, Match) and entering:
                yield from ((instr.args[0], p) for arm in instr.blocks for p in arm.params)
            if isinstance(op, If) and entering and instr.args[0] not in graph.integer_tests:
                used = [set(free_vars(arm)) for arm in instr.blocks]
                graph.mark_sinks(set.union(*used) - set.intersection(*used))
        elif isinstance(op, Call) and not self.has_rule(op):
            yield from self.through_call(instr, op.function, graph)
        elif not (isinstance(op, Elementwise) and PRIMITIVES[op.name].is_flat):
            if _masks(op):
                graph.mark_sinks(instr.args)
            yield from ((arg, result) for arg in instr.args for result in instr.results)


def _masks(op: Op) -> bool:
    """Whether it can give an operand a zero adjoint that has to hide an infinity or a NaN."""
    if isinstance(op, Reduce):
        return op.name in ("min", "max")
    return isinstance(op, Elementwise) and op.name in ("select", "mul_zero")


def _mark_unused_nans(block: Block, graph: Graph) -> None:
    """Finds the tensors of which a part may be NaN or infinite, and yet go unused.

    Such a part begins at a singular primitive, or at a row of `softmax` or its like. It is followed
    only within the block, since marking all that comes later would slow and clutter most models.
    """
    suspects: set[Atom] = set()
    from_softmax: set[Atom] = set()
    for instr in block.instrs:
        if instr.blocks and (not isinstance(instr.op, Loop) or loop_states(instr)):
            continue
        operands, inside = reads(instr), list(instrs_in([instr]))
        made = [var for var in instr.results if isinstance(var.type, Tensor)]
        if isinstance(instr.op, Index) or instr.op == Elementwise("select"):
            graph.mark_sinks(suspects.intersection(operands))
            graph.nan_rows |= set() if from_softmax.isdisjoint(operands) else from_softmax
        elif any(_is_like_softmax(i.op) for i in inside) or not from_softmax.isdisjoint(operands):
            suspects.update(made)
            from_softmax.update(made)
            graph.nan_rows.update(made if _is_like_softmax(instr.op) else ())
        elif not suspects.isdisjoint(operands) or not graph.singular.isdisjoint(inside):
            suspects.update(made)


def _is_like_softmax(op: Op) -> bool:
    """Whether it is a library call that subtracts a row's maximum, which may be infinite."""
    called = reachable(op.function) if isinstance(op, Call) and op.function.in_library else ()
    return any(i.op == Reduce("max", 0) for f in called if f.vjp_rule for i in f.body.instrs)


def _compares_integers(instr: Instr) -> bool:
    compares = isinstance(instr.op, Elementwise) and instr.op.name in COMPARISONS
    return compares and scalar_of(instr.args[0].type).is_integer


def _is_singular(instr: Instr, counts: set[Atom]) -> bool:
    """Dividing by a constant or a size, and constant powers from 1 up, have finite slopes."""
    if not isinstance(instr.op, Elementwise) or not PRIMITIVES[instr.op.name].is_singular:
        return False
    last = instr.args[-1]
    if instr.op.name == "div":
        return not (last in counts or (isinstance(last, Const) and last.value != 0))
    return not (instr.op.name == "pow" and isinstance(last, Const) and float(last.value) >= 1)


class Buffers(_Analysis):
    """Links a tensor to those that may take over its storage. Marked as sinks: volatile tensors.

    A tensor is volatile if keeping it would cost more than the work done on it: it is about to
    be updated in place, or a loop hands it from step to step and only reads parts of it.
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
            if isinstance(instr.op, Conform | Reshape | Transpose) and instr.results[0] in whole:
                whole.add(instr.args[0])
            elif isinstance(instr.op, Loop | Until):
                inner = self._used_whole(instr.blocks[0])
                whole.update(first for first, state, *_ in loop_states(instr) if state in inner)
            elif isinstance(instr.op, Call) and not (callee := instr.op.function).vjp_rule:
                whole.update(arg for k, arg in enumerate(instr.args) if self.is_dense(callee, k))
            elif isinstance(instr.op, Call | Elementwise | Reduce | MatMul):
                whole.update(instr.args)
        return whole

    def build(self, function: Function) -> Graph:
        graph, sizes = Graph(function), set(function.params[: function.size_count])
        for instr, entering in _in_order(function.body.instrs):
            links: Iterable[Link] = ()
            if instr.blocks:
                links = list(_passed_on(instr, entering))
                if isinstance(instr.op, Loop) and not sizes.issuperset(steps_of(instr).symbols()):
                    # It may often have no steps.
                    links += [(first, last) for first, _, _, last in loop_states(instr)]
                if isinstance(instr.op, Match):
                    links += _shared(instr.args[0], [p for arm in instr.blocks for p in arm.params])
            elif isinstance(instr.op, Unpack):
                links = _shared(instr.args[0], instr.results)
            elif isinstance(instr.op, Construct):
                links = [(arg, instr.results[0]) for arg in instr.args]
            elif isinstance(instr.op, Call):
                links = self.through_call(instr, instr.op.function, graph)
            elif isinstance(instr.op, Update | Conform | Reshape):
                links = [(instr.args[0], instr.results[0])]
                graph.mark_sinks(instr.args[:1] if isinstance(instr.op, Update) else ())
            graph.links += [
                (a, b)
                for a, b in links
                if isinstance(a, Var) and _has_storage(a) and _has_storage(b)
            ]
        takers: defaultdict[Var, list[Var]] = defaultdict(list)
        for source, target in graph.links:
            takers[source].append(target)
        for instr in instrs_in(function.body.instrs):
            if isinstance(instr.op, Loop | Until):
                whole = self._used_whole(instr.blocks[0])
                graph.mark_sinks(state for state in _handed_on(instr, takers) if state not in whole)
        return graph


def _has_storage(value: Var) -> bool:
    return not isinstance(value.type, Scalar)


def _shared(box: Atom, contents: Sequence[Var]) -> list[Link]:
    """Keeping an enum keeps its fields, and keeping a field stops an update through the enum."""
    assert isinstance(box, Var)
    return [link for field in contents for link in ((box, field), (field, box))]


def _handed_on(loop: Instr, takers: defaultdict[Var, list[Var]]) -> Iterator[Var]:
    states = loop_states(loop)
    afters = {after for _, _, after, _ in states}
    lasts = {last for *_, last in states}
    for _, state, _, _ in states:
        pending, seen = [state], {state, *lasts}
        while pending and pending[-1] not in afters:
            new = [taker for taker in takers[pending.pop()] if taker not in seen]
            seen.update(new)
            pending += new
        if pending and isinstance(state.type, Tensor):
            yield state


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


def variable_activity(entries: Sequence[Function]) -> dict[Variable, Status]:
    """The source variables of all the code that a lowered program differentiates."""
    slopes = {Vjp: Slopes("vjp_rule"), Jvp: Slopes("jvp_rule")}
    ops = (i.op for f in reachable(*entries) for i in instrs_in(f.body.instrs))
    asked = (op for op in ops if isinstance(op, Vjp | Jvp))
    pending = [(type(op), op.function, mask(op.wrt), mask(op.of)) for op in asked]
    seen, found = set(pending), dict[Variable, Status]()
    while pending:
        mode, function, wrt, of = pending.pop()
        active = Activity(slopes[mode][function], wrt, of)
        for instr in instrs_in(function.body.instrs):
            if isinstance(instr.op, Invoke) and not slopes[mode].has_rule(instr.op):
                varied = mask(k for k, a in enumerate(instr.args) if active.graph.sources[a] & wrt)
                useful = mask(k for k, result in enumerate(instr.results) if active(result))
                # A derivative's own results are computed from all of its function's.
                visit = mode, instr.op.function, varied, useful
                if isinstance(instr.op, Vjp | Jvp):
                    visit = *visit[:3], mask(instr.op.of) | useful
                if varied and useful and visit not in seen:
                    seen.add(visit)
                    pending.append(visit)
        for var in defined_in(function.body):
            for variable, *_ in var.labels:
                both = found.get(variable, "not differentiable"), active.status(var)
                found[variable] = max(both, key=get_args(Status).index)
    return found

"""The reverse sweep over one function's body: its blocks, branches and calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from esque.autodiff.analysis.activity import Activity, Dependences
from esque.autodiff.analysis.coverage import as_branch, is_expensive
from esque.autodiff.analysis.dataflow import mask
from esque.autodiff.context import Context
from esque.autodiff.custom_rules import apply_rule
from esque.autodiff.reverse.adjoints import RULES, Adjoints
from esque.autodiff.reverse.loops import reverse_loop
from esque.autodiff.reverse.residuals import Boxes, Plan, plan
from esque.base.scalars import BOOL, I32, Scalar
from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Unpack
from esque.ir.values import Atom, Enum, Tensor, Var, blank, const, is_differentiable, scalar_of
from esque.ir.walk import free_vars, instrs_in, reads

# Each level of nesting replays the levels inside it. Past this many, results are saved instead,
# so that a gradient costs a bounded multiple of its function.
_MOST_REPLAYS = 3
# A branch hands on up to this many scalars as they are, and anything more in a box.
_MOST_LOOSE = 3
# When so many calls need a callee's guarded derivative, the others share it. In a stack of like
# layers only the last has no mask after it, and should not cost a second derivative.
_MANY_CALLS = 4


@dataclass(frozen=True)
class Request:
    """Which reverse derivative of a function is wanted. Numbers are positions."""

    function: Function
    wrt: tuple[int, ...]
    of: tuple[int, ...]
    accumulated: tuple[int, ...] = ()  # of `wrt`, those whose adjoint so far is passed in
    overwritten: tuple[int, ...] = ()  # parameters that the caller goes on to update in place
    guarded: bool = False  # the results' adjoints may be masked or infinite


@dataclass
class Split:
    """A function in two halves.

    `forward` returns the results and then the residuals. `backward` takes the parameters
    numbered `params`, what `forward` returned at `outputs`, the results' adjoints and the
    accumulators, and returns the parameters' adjoints.
    """

    forward: Function
    backward: Function
    params: Sequence[int]
    outputs: Sequence[int]
    names: Sequence[str]  # of the residuals


class Sweep:
    def __init__(
        self,
        cx: Context,
        dependences: Dependences,
        request: Request,
        split: Callable[[Request], Split],
    ) -> None:
        self.cx, self.dependences, self.request, self._split = cx, dependences, request, split
        self.function = function = request.function
        self.b = Builder(function.origin)
        self.b.derivative = "adjoint"
        self.boxes = Boxes(function)
        self.active = Activity(dependences[function], mask(request.wrt), mask(request.of))
        # Overwritten tensors that an enclosing loop reads all over, which pays for a copy.
        self.affordable: set[Atom] = set()
        self.coverage = cx.coverages[function]
        self._in_branch: set[Instr] = set()
        self._guarded_calls = Counter(
            instr.op.function
            for instr in instrs_in(function.body.instrs)
            if isinstance(instr.op, Call) and any(map(self.active.graph.is_marked, instr.results))
        )
        self._heights: dict[Instr, int] = {}
        # Replaying these would multiply the cost by a depth: of recursion, or of nesting.
        self._pinned: set[Instr] = set()

    def is_overwritten(self, atom: Atom) -> bool:
        graph = self.cx.aliases[self.function]
        marked = graph.is_marked(atom) or graph.sources[atom] & mask(self.request.overwritten)
        return bool(marked) and atom not in self.affordable

    def recurses(self, instr: Instr) -> bool:
        group = self.cx.groups[self.function]
        inner = instrs_in([instr]) if group else ()
        return any(isinstance(i.op, Call) and i.op.function in group for i in inner)

    def is_expensive_step(self, instr: Instr) -> bool:
        """Whether an instruction that `block` returned is expensive, and holds no blocks."""
        return is_expensive(instr) and not self._heights[instr]

    def plan(
        self,
        inputs: Sequence[Var],
        forward: Sequence[Instr],
        backward: Block,
        keep: Callable[[Instr], bool] = lambda _: False,
    ) -> Plan:
        return plan(
            inputs, forward, backward, lambda i: i in self._pinned or keep(i), self.is_overwritten
        )

    def active_reads(self, instr: Instr) -> list[Var]:
        """The active variables that an instruction's blocks capture."""
        return list(filter(self.active, reads(replace(instr, args=(), results=()))))

    def block(self, block: Block, adj: Adjoints) -> list[Instr]:
        """Emits the block's adjoint code. Returns its instructions, made to save residuals."""
        origin, forward = self.b.origin, []
        for instr in reversed(block.instrs):
            self.b.origin = instr.origin
            carries = any(result in adj for result in instr.results)
            forward.append(self._instr(instr, adj) if carries else [instr])
            height = self.cx.height(instr)
            self._heights.update(dict.fromkeys(forward[-1], height))
            if height > _MOST_REPLAYS or self.recurses(instr):
                self._pinned.update(forward[-1])
        self.b.origin = origin
        return [instr for instrs in reversed(forward) for instr in instrs]

    def _instr(self, instr: Instr, adj: Adjoints) -> list[Instr]:
        op = instr.op
        irregular = instr in self.coverage.irregular and instr not in self._in_branch
        if irregular and any(map(self.is_overwritten, self.coverage.traversed(instr))):
            self._in_branch.add(instr)
            test, branch = as_branch(instr)
            self.active.graph.integer_tests.update(test.results)
            return [test, self._branch(branch, adj)]
        if isinstance(op, Loop | Until):
            return reverse_loop(self, instr, adj)
        if isinstance(op, If | Match):
            return [self._branch(instr, adj)]
        if isinstance(op, Call) and (rule := op.function.vjp_rule):
            self._custom(instr, rule, adj)
        elif isinstance(op, Call):
            return [self._call(instr, op.function, adj)]
        elif isinstance(op, Unpack):
            adj.open(instr.source, op.variant, instr.results)
            adj.close(instr.source, op.variant, instr.results)
        else:
            RULES[type(op)](adj, op, instr, adj.take(instr.result))
        return [instr]

    def _custom(self, instr: Instr, rule: Function, adj: Adjoints) -> None:
        results = [result for result in instr.results if is_differentiable(result.type)]
        args = [arg for arg in instr.args if is_differentiable(arg.type)]
        wanted = [k for k, arg in enumerate(args) if self.active(arg)]
        seeds, guarded = list(map(adj.take, results)), any(map(adj.is_guarded, results))
        parts = apply_rule(self.b, rule, [*instr.args, *instr.results], seeds, wanted, guarded)
        for k, part in zip(wanted, parts):
            adj.add(args[k], part)

    def _call(self, instr: Instr, callee: Function, adj: Adjoints) -> Instr:
        args, graph = instr.args, self.dependences[callee]
        of = tuple(k for k, result in enumerate(instr.results) if result in adj)
        reaches = [graph.sinks[param] & mask(of) for param in callee.params]
        wrt = tuple(k for k, arg in enumerate(args) if self.active(arg) and reaches[k])
        seeds = [adj.take(instr.results[k]) for k in of]
        totals = {k: adj.take(args[k]) for k in wrt if self._accumulates(callee, k, args[k], adj)}
        overwritten = tuple(k for k, arg in enumerate(args) if self.is_overwritten(arg))
        guarded = any(adj.is_guarded(instr.results[k]) for k in of)
        guarded |= self._guarded_calls[callee] >= _MANY_CALLS
        split = self._split(Request(callee, wrt, of, tuple(totals), overwritten, guarded))

        types = split.forward.result_types_for(args)[len(instr.results) :]
        outputs = (*instr.results, *map(Var, split.names, types))
        given = [*(args[k] for k in split.params), *(outputs[k] for k in split.outputs)]
        for k, part in zip(wrt, self.b.call(split.backward, [*given, *seeds, *totals.values()])):
            adj.add(args[k], part)
        return instr.with_parts(Call(split.forward), args, outputs, ())

    def _accumulates(self, callee: Function, position: int, arg: Atom, adj: Adjoints) -> bool:
        """Whether the callee adds to the caller's adjoint, rather than returning a fresh one."""
        if isinstance(arg.type, Scalar):
            return False
        if isinstance(arg.type, Tensor) and self.cx.groups[callee]:
            # A tensor that the callee updates or returns gets its adjoint from the results'.
            handed_on = self.cx.aliases[callee].sinks[callee.params[position]]
            return arg in adj or not handed_on
        return arg in adj and not self.cx.aliases.is_dense(callee, position)

    def _branch(self, instr: Instr, adj: Adjoints) -> Instr:
        b, (subject,) = self.b, instr.args
        seeds = {k: adj.take(result) for k, result in enumerate(instr.results) if result in adj}
        outer = list(dict.fromkeys([*filter(self.active, [subject]), *self.active_reads(instr)]))
        totals = {value: adj.take(value) for value in outer if value in adj}
        variants = subject.type.definition.variants if isinstance(subject.type, Enum) else []

        swept = []
        for number, arm in enumerate(instr.blocks):
            inner = adj.nested()
            with b.scope() as instrs:
                for value, total in totals.items():
                    inner.add(value, total)
                if variants:
                    inner.open(subject, variants[number], arm.params)
                for k, seed in seeds.items():
                    inner.add(arm.results[k], seed)
                forward = self.block(arm, inner)
                if variants:
                    inner.close(subject, variants[number], arm.params)
            swept.append((inner, forward, instrs))

        touched = [value for value in outer if any(value in inner for inner, *_ in swept)]
        # Matching again would keep the enum, and so the tensor in it that is about to change.
        rematches = not (variants and self.is_overwritten(subject))
        plans = []
        for arm, (inner, forward, instrs) in zip(instr.blocks, swept):
            with b.scope() as zeros:
                results = tuple(map(inner.result, touched))
            backward = Block((), (*instrs, *zeros), results)
            # Saving these any further out would copy them also when the arm does not run.
            partial = (var for var in free_vars(arm) if var in self.coverage.partial)
            inputs = list(filter(self.is_overwritten, partial))
            if not rematches and isinstance(subject, Var):
                inputs += [subject, *arm.params]
            chosen = self.plan(inputs, forward, backward)
            # Once an arm has to save something, saving what is expensive costs little more.
            if chosen.saved:
                chosen = self.plan(inputs, forward, backward, self.is_expensive_step)
            plans.append(chosen)
        names = [variant.name for variant in variants] or ["Then", "Else"]
        saving, arms = self._bridge_arms(instr, plans, names)
        exact = variants or subject in self.active.graph.integer_tests
        if not rematches or (not exact and any(arm.saved for arm in plans)):
            saving, taken = _with_arm_taken(saving)
            sums = _choose(b, taken, [replace(arm, params=()) for arm in arms])
        else:
            sums = b.emit(instr.op, [subject], arms)
        for value, total in zip(touched, sums):
            adj.add(value, total)
        return saving

    def _bridge_arms(
        self, instr: Instr, plans: Sequence[Plan], names: Sequence[str]
    ) -> tuple[Instr, list[Block]]:
        """The branch with its residuals as further results, and the arms of its reverse."""
        saved = [var for arm in plans for var in arm.saved]
        loose = len(saved) <= _MOST_LOOSE and all(isinstance(var.type, Scalar) for var in saved)
        extra = [Var(v.name, v.type) for v in saved] if loose else [Var("saved", self.boxes.type)]
        forward_arms, backward_arms = [], []
        for arm, arm_plan, name in zip(instr.blocks, plans, names):
            ahead, back = Builder().inherit(instr), Builder().inherit(self.b)
            values: Sequence[Atom]
            if loose:
                values = [v if v in arm_plan.saved else blank(scalar_of(v.type)) for v in saved]
                restored = {var: copy for var, copy in zip(saved, extra) if var in arm_plan.saved}
            else:
                variant, box = self.boxes.pack(ahead, f"At{name}", arm_plan.saved)
                values = [box]
                restored = dict(zip(arm_plan.saved, back.unpack(variant, extra[0])))
            results = arm_plan.emit_backward(back, restored)
            instrs = (*arm_plan.forward, *ahead.instrs)
            forward_arms.append(Block(arm.params, instrs, (*arm.results, *values)))
            backward = Block(arm.params, tuple(back.instrs), results)
            if not restored.keys().isdisjoint(reads(instr)):
                backward = Copier().copy_block(backward)  # or it would redefine an outer variable
            backward_arms.append(backward)
        saving = replace(instr, results=(*instr.results, *extra), blocks=tuple(forward_arms))
        return saving, backward_arms


def _with_arm_taken(branch: Instr) -> tuple[Instr, Var]:
    """A branch that also says which arm ran. Replaying a float comparison might say otherwise."""
    is_pair = len(branch.blocks) == 2
    taken = Var("taken", BOOL if is_pair else I32)
    arms = (
        replace(arm, results=(*arm.results, const(k == 0 if is_pair else k, scalar_of(taken.type))))
        for k, arm in enumerate(branch.blocks)
    )
    return replace(branch, results=(*branch.results, taken), blocks=tuple(arms)), taken


def _choose(b: Builder, taken: Var, arms: Sequence[Block], first: int = 0) -> Sequence[Atom]:
    """Runs the arm that `_with_arm_taken` names."""
    arm, *rest = arms[first:]
    if not rest:
        b.instrs += arm.instrs
        return arm.results
    test = taken if taken.type == BOOL else b.apply("eq", taken, first)
    return b.emit(If(), [test], [arm, b.block((), lambda: _choose(b, taken, arms, first + 1))])

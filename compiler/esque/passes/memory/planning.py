"""Makes every allocation, copy and change of a reference count explicit.

Before `plan-memory`:
    ... = store(a, 0.0, 0)
After `plan-memory`:
    ...: f32[N] = unshare(a)
    ... = store(..., 0.0, 0)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from esque.ir.builder import Copier
from esque.ir.control import Call, Fail, If, Match, Until
from esque.ir.low import Allocate, Duplicate, For, Gemm, Load, Release, Store
from esque.ir.nodes import NOWHERE, Block, Function, Instr, MalformedIR
from esque.ir.ops import Broadcast, Conform, Construct, Reshape, Stack, Unpack
from esque.ir.ownership import consumes, mentions, references
from esque.ir.storage import is_small
from esque.ir.values import Atom, Const, Enum, Tensor, Var, variable
from esque.ir.walk import copy_header, instrs_in
from esque.passes.memory.conventions import ask_for_buffers, infer_conventions
from esque.passes.memory.escape import Escapes
from esque.passes.memory.ownership import Ownership, Reference, place
from esque.passes.memory.placement import Placement, overwritable

_MOST_CONSTANTS = 1 << 17  # in a table made of others; `[a, a]` doubles at every level


def plan_memory(function: Function, group: Sequence[Function]) -> None:
    """The callees outside the function's group are planned already, and need no bodies."""
    if function.convention is None:
        infer_conventions(group)
    planner = _Planner(function)
    function.body = planner.function(function)
    if not function.is_entry and not function.planned.recursive:
        ask_for_buffers(function, planner.known)


def as_entry(function: Function) -> Function:
    """A planned function itself if it is an entry, or else an entry that calls it."""
    if function.is_entry:
        return function
    copier = Copier(function.origin)
    entry = replace(copy_header(function, copier), is_entry=True, convention=None)
    entry.body = copier.block(entry.params, lambda *args: copier.call(function, args))
    plan_memory(entry, [entry])
    return entry


class _Planner(Ownership):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.escapes = Escapes(function)
        self.placement = Placement(self.escapes, function.planned.recursive)
        self.last = function.body.instrs[-1:] if function.is_entry else ()
        self.table_sizes: dict[Atom, int] = {}  # of the constant tensors

    # Blocks

    def function(self, function: Function) -> Block:
        def enter(params: Sequence[Var]) -> Sequence[Var]:
            for param, passing in zip(params, function.planned.params):
                if passing == "owned":
                    self.own(param, Reference(param))
            return params

        buffers = [k for k, how in enumerate(function.planned.results) if how == "buffer"]
        return self.plan(function.body, enter, partial(map, self.keep), buffers)

    def plan(
        self,
        block: Block,
        enter: Callable[[Sequence[Var]], Sequence[Var]],
        leave: Callable[[Sequence[Atom]], Iterable[Atom]],
        outputs: Sequence[int] = (),
        inherited: Sequence[Var] = (),
    ) -> Block:
        """`enter` binds the parameters. The results numbered in `outputs` end up in their
        destinations, and `leave` takes the others.
        """
        with self.opened(block, inherited):
            self.origin = NOWHERE
            params = tuple(enter(block.params))
            self.release_dead([*inherited, *block.params])
            self.placement.reserve(block, outputs)
            for instr in block.instrs:
                self.advance(mentions(instr))
                self.instr(instr)
                self.is_exiting |= instr in self.last
                self.release_dead(instr.results)
            self.origin = NOWHERE
            self.advance(references(block.results))
            placed = {k: self.deliver(block.results[k], block, k) for k in outputs}
            rest = iter(leave([atom for k, atom in enumerate(block.results) if k not in placed]))
            results = tuple(placed.get(k) or next(rest) for k in range(len(block.results)))
            self.release_dead()
            return Block(params, tuple(self.instrs), results)

    def deliver(self, atom: Atom, block: Block, k: int) -> Atom:
        if not isinstance(atom.type, Tensor):
            return self.take(atom)
        return atom if self.is_at(atom, block, k) else self.copy(atom, (block, k))

    def keep(self, atom: Atom) -> Atom:
        return self.promote(self.take(atom))

    # Instructions

    def instr(self, instr: Instr) -> None:
        self.origin = instr.origin
        match instr.op:
            case _ if not (instr.blocks or references(instr.results) or type(instr.op) is Call):
                self.add(instr)
            case For() | Until():
                self.plan_loop(instr)
            case If() | Match():
                self.plan_branch(instr)
            case Call(callee):
                self.plan_call(instr, callee)
            case Load() | Unpack():
                self.look_into(instr)
            case Reshape() | Conform():
                self.retype(instr)
            case Store() | Gemm():
                (_, *others), whole = instr.args, self.writable(instr.tensor, instr.result)
                taken = [self.take(arg) if isinstance(arg.type, Enum) else arg for arg in others]
                self.add(instr.with_parts(instr.op, [whole, *taken], instr.results))
                self.own(instr.result, self.known[whole]._replace(unique=True))
            case Stack() | Construct() if self.is_constant(instr):
                instr.result.place = "static"
                self.add(instr)
            case Allocate() | Broadcast() | Stack() | Construct():
                self.add(instr.with_parts(instr.op, self.operands(instr), instr.results))
                self.own(instr.result, self.placement.allocate(instr.result))
            case Fail():
                self.add(instr)
                for var in references(instr.results):
                    self.own(var, place(var, None))
            case _:
                raise MalformedIR(f"{instr.op} is not in loop form")

    def operands(self, instr: Instr) -> list[Atom]:
        pairs = zip(instr.args, consumes(instr))
        return [self.keep(arg) if is_taken else arg for arg, is_taken in pairs]

    def writable(self, atom: Atom, heir: Var) -> Var:
        var = variable(atom)
        return self.take_unique(var, None if self.is_last_use(var) else self.placement.claim(heir))

    def is_constant(self, instr: Instr) -> bool:
        if isinstance(instr.op, Construct):
            return len(instr.args) == len(instr.op.variant.enum.sizes)
        sizes = [1 if isinstance(a, Const) else self.table_sizes.get(a, 0) for a in instr.args]
        if all(sizes) and sum(sizes) <= max(len(sizes), _MOST_CONSTANTS):
            self.table_sizes[instr.result] = sum(sizes)
        return instr.result in self.table_sizes

    def parts(self, parts: Sequence[Var], whole: Var, are_fields: bool) -> list[Var]:
        """Makes them views, and returns what to define in their stead.

        A part gets a reference of its own where a view would make an update copy the whole.
        """
        mutated, overwritten = self.escapes.mutated, self.placement.overwritten
        # A field is updated in place only once the enum has let go of it, so nothing may borrow.
        detach, views = are_fields and not mutated.isdisjoint(parts), dict[Var, Var]()
        for part in references(parts):
            root = self.outlived(part, whole)
            if detach or root in mutated or root in overwritten:
                views[part] = view = Var(part.name, part.type)
                self.view(view, whole)
                self.own(part, self.known[self.duplicate(view, part)])
            else:
                self.view(part, whole)
        return [views.get(part, part) for part in parts]

    def look_into(self, instr: Instr) -> None:
        (whole,), at = references(instr.args), len(self.instrs)
        parts = self.parts(instr.results, whole, are_fields=isinstance(instr.op, Unpack))
        self.instrs.insert(at, instr.with_parts(instr.op, instr.args, parts))

    def retype(self, instr: Instr) -> None:
        (old,), new = references(instr.args), instr.result
        if self.is_last_use(old) and (is_small(old.type) or not is_small(new.type)):
            new.place = self.take(old)
            self.own(new, self.known[old])
            self.add(instr)
        else:
            self.look_into(instr)

    def plan_call(self, instr: Instr, callee: Function) -> None:
        args, passed = self.operands(instr), zip(instr.results, callee.planned.results)
        returned = references(result for result, how in passed if how == "returned")
        for arg in references(args) if returned else ():
            self.may_be_shared(arg)
        # Where its sizes turn out to be constants, a result moves to the stack.
        counted = {var: Var(var.name, var.type) for var in returned if is_small(var.type)}
        self.add(instr.with_parts(instr.op, args, [counted.get(r, r) for r in instr.results]))
        for var in references(instr.results):
            if var in counted:
                self.own(var, self.known[self.copy(counted[var], self.placement.claim(var), var)])
                self.define(Release(), [counted[var]], [])
            else:
                self.own(var, Reference(var) if var in returned else self.placement.allocate(var))

    def plan_branch(self, instr: Instr) -> None:
        inherited = self.hand_over()

        def enter(fields: Sequence[Var]) -> Sequence[Var]:
            return fields and self.parts(fields, variable(instr.value), are_fields=True)

        arms, outcomes = list[Block](), list[list[Reference]]()
        for arm in instr.blocks:
            arms.append(self.plan(arm, enter, partial(map, self.take), inherited=inherited))
            outcomes.append([self.known[var] for var in references(arms[-1].results)])
        self.add(instr.with_parts(instr.op, instr.args, instr.results, arms))
        for var, *cases in zip(references(instr.results), *outcomes):
            buffers, counted = {c.buffer for c in cases}, {c.counted for c in cases}
            buffer = buffers.pop() if len(buffers) == 1 else var
            unique = all(case.is_writable for case in cases)
            self.own(var, Reference(buffer, unique, counted.pop() if len(counted) == 1 else None))

    # Loops

    def plan_loop(self, instr: Instr) -> None:
        op, body, candidates = instr.op, instr.body, list(overwritable(instr))
        for var in instr.outputs:
            self.own(var, self.output(var, candidates))
        initial = list(map(self.first_state, instr.initial, instr.carried, instr.finals))
        states = {k: self.known[var] for k, var in enumerate(initial) if var in self.known}

        def enter(params: Sequence[Var]) -> Sequence[Var]:
            for k, param in enumerate(instr.carried):
                if k in states:
                    self.own(param, states[k].moved_to((body, k), is_small(param.type)))
            return params

        rows = range(len(initial), len(body.results))
        with self.placement.in_loop(is_apart=isinstance(op, For) and bool(op.vector or op.threads)):
            step = self.plan(body, enter, partial(self.next_states, body, states), rows)
        blocks = [step, *(self.plan(test, list, list) for test in instr.blocks[1:])]
        stay = {k for k in states if self.is_at(step.results[k], body, k)}
        for k, final in enumerate(instr.finals):
            if k in states:
                self.own(final, states[k] if k in stay else states[k].moved_to(final))
        if isinstance(op, For):  # a small state is not in place if it was copied home
            in_place = all(k in stay and variable(step.results[k]).place != k for k in states)
            op = _runnable(op, step, in_place, may_overwrite=bool(candidates))
        bounds = [instr.start, instr.stop] if isinstance(op, For) else [instr.limit]
        self.add(instr.with_parts(op, [*bounds, *initial], instr.results, blocks))

    def first_state(self, atom: Atom, param: Var, final: Var) -> Atom:
        """What steps store into is made unique once, which leaves no test in the steps."""
        is_mutated = isinstance(atom.type, Tensor) and param in self.escapes.mutated
        unique = is_mutated or is_small(atom.type)
        state = self.writable(atom, final) if unique else self.take(atom)
        if state in self.known:
            self.known[state] = self.known[state]._replace(unique=unique)
        return state

    def next_states(
        self, body: Block, states: Mapping[int, Reference], yielded: Sequence[Atom]
    ) -> list[Atom]:
        """A small tensor keeps one home for the whole loop. Others must outlive the step."""
        following, moves = list(yielded), dict[int, Var]()
        for k, state in states.items():
            if not is_small((var := variable(yielded[k])).type):
                var = self.take_unique(var) if state.unique else self.take(var)
                following[k] = var if self.is_at(var, body, k) else self.promote(var)
            elif not self.is_at(var, body, k):
                moves[k] = var
        if len(moves) > 1:  # one may be in another's home
            moves = {k: self.copy(var) for k, var in moves.items()}
        for k, var in moves.items():
            following[k] = self.copy(var, (body, k))
        return following

    def output(self, var: Var, candidates: Sequence[tuple[Var, Var]]) -> Reference:
        for old in (old for new, old in candidates if new is var and self.is_last_use(old)):
            if self.known[old].is_writable and self.placement.suits(var, old, self.known[old]):
                var.place = self.take(old)
                return self.known[old]
        return self.placement.allocate(var)


def _runnable(op: For, step: Block, in_place: bool, may_overwrite: bool) -> For:
    """Lanes and threads share each tensor that a loop carries, and lanes can copy nothing."""
    vector = op.vector if in_place else None
    if vector and any(isinstance(instr.op, Duplicate) for instr in instrs_in(step.instrs)):
        vector = None
    # A step whose output may lie over its own input cannot be taken twice.
    if vector and vector.tail == "overlapped" and may_overwrite:
        vector = replace(vector, tail="masked")
    return replace(op, vector=vector, threads=op.threads and in_place)

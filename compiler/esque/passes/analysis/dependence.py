"""Follows each state of a loop through its body, to learn how the steps depend on one another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from esque.base.dims import Dim
from esque.ir.control import If, Loop, Match
from esque.ir.low import Gemm, Load, Role, Store
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Extent, Tensor, Var, dim_of, scalar_of, size, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import slope
from esque.passes.analysis.properties import REDUCTIONS, is_number, trip_count
from esque.passes.analysis.summaries import Summaries


@dataclass(eq=False)
class Chain:
    """The versions that one state goes through in a step, each made from the one before."""

    latest: Var
    # The loads and stores of a tensor's elements, or what combines values into a scalar.
    accesses: list[Instr] = field(default_factory=list)
    # Set if anything else uses the state, or uses a version that has been replaced.
    escapes: bool = False

    @property
    def only_adds(self) -> bool:
        return all(_combines_by(access) == "add" for access in self.accesses)


def chains_of(loop: Instr, summaries: Summaries) -> list[Chain]:
    (body,) = loop.blocks
    threads = [Chain(state) for state in body.params[1:]]
    if threads:
        _Follower(threads, summaries).steps(body, dict(enumerate(threads)))
    return threads


def roles_of(loop: Instr, summaries: Summaries, reassociate: bool | None = None) -> list[Role]:
    assert isinstance(loop.op, Loop)
    free = loop.op.reassociate if reassociate is None else reassociate
    return [_role(loop, thread, free, summaries) for thread in chains_of(loop, summaries)]


def _role(loop: Instr, thread: Chain, reassociate: bool, summaries: Summaries) -> Role:
    if thread.escapes:
        return "carried"
    type = thread.latest.type
    if isinstance(type, Tensor) and own_axis(loop, thread, summaries) is not None:
        return "own"
    kinds = {_combines_by(access) for access in thread.accesses}
    if len(kinds) != 1 or "carried" in kinds:
        return "carried"
    (kind,) = kinds
    exact = kind in ("min", "max") or scalar_of(type).is_integer
    return kind if exact or reassociate else "carried"


def _combines_by(access: Instr) -> Role:
    match access.op:
        case Store(add=True) | Gemm(add=True) | Elementwise("add" | "sub"):
            return "add"
        case Elementwise("mul"):
            return "mul"
        case Elementwise("min"):
            return "min"
        case Elementwise("max"):
            return "max"
    return "carried"


def own_axis(loop: Instr, thread: Chain, summaries: Summaries) -> int | None:
    """An axis on which all accesses of a step have one index, which no other step has."""
    if any(isinstance(access.op, Gemm) for access in thread.accesses):
        return None
    for axis, indices in enumerate(zip(*[a.subscripts for a in thread.accesses])):
        if all(index == indices[0] for index in indices):
            step = slope(indices[0], loop.index)
            if step and step.as_int and is_invariant(indices[0], loop, summaries, loop.index):
                return axis
        if _takes_own_run(loop, indices, summaries):
            return axis
    return None


def _takes_own_run(loop: Instr, indices: Sequence[Extent], summaries: Summaries) -> bool:
    """Whether each index is `i * n + j`, where `j` counts at most `n` steps of an inner loop."""
    step = slope(indices[0], loop.index)
    if not step or not step.terms or not is_invariant(step, loop, summaries):
        return False
    nested = list(instrs_in(loop.blocks[0].instrs))
    limited = [i.results[0] for i in nested if i.op == Elementwise("min") and size(step) in i.args]
    counts = [step, *map(dim_of, limited)]
    runs = {i.index for i in nested if isinstance(i.op, Loop) and trip_count(i) in counts}
    return all((index - step * Dim.of(loop.index)).as_symbol in runs for index in indices)


def is_invariant(dim: Extent, loop: Instr, summaries: Summaries, but: Var | None = None) -> bool:
    """Whether a dimension that the loop's body uses is the same in every step."""
    return all(var is but or var in summaries[loop].reads for var in dim.symbols())


class _Follower:
    def __init__(self, threads: Iterable[Chain], summaries: Summaries) -> None:
        self.summaries = summaries
        self.thread_of: dict[Atom, Chain] = {thread.latest: thread for thread in threads}
        # Each advance, with the version that it replaced.
        self.history: list[tuple[Chain, Var]] = []

    def use(self, atom: Atom) -> Chain | None:
        thread = self.thread_of.get(atom)
        if thread and thread.latest is not atom:
            thread.escapes = True
        return thread

    def escape(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            for var in vars_in(atom):
                if thread := self.thread_of.get(var):
                    thread.escapes = True

    def advance(self, thread: Chain, version: Var) -> None:
        self.history.append((thread, thread.latest))
        self.thread_of[version], thread.latest = thread, version

    def block(self, block: Block) -> dict[int, Chain]:
        """Follows a block, and returns the threads that it yields, by position."""
        mark = len(self.history)
        for instr in block.instrs:
            self.instr(instr)
        yielded = {k: t for k, result in enumerate(block.results) if (t := self.use(result))}
        self.escape(result for result in block.results if not isinstance(result, Var))
        places = {thread: k for k, thread in yielded.items()}
        for k, thread in yielded.items():
            thread.escapes |= places[thread] != k
        while len(self.history) > mark:
            thread, thread.latest = self.history.pop()
            thread.escapes |= thread not in places
        return yielded

    def steps(self, body: Block, passed: dict[int, Chain]) -> None:
        """A loop's body must hand each state on in its own place."""
        self.agree(passed, self.block(body))

    def agree(self, first: dict[int, Chain], second: dict[int, Chain]) -> None:
        for _, thread in first.items() ^ second.items():
            thread.escapes = True

    def instr(self, instr: Instr) -> None:
        op, args = instr.op, instr.args
        if isinstance(op, Loop):
            self.loop(instr)
        elif isinstance(op, If | Match):
            self.escape(args)
            arms = [self.block(arm) for arm in instr.blocks]
            for arm in arms[1:]:
                self.agree(arms[0], arm)
            for k, thread in arms[0].items():
                self.advance(thread, instr.results[k])
        elif isinstance(op, Load | Store | Gemm):
            self.access(instr, args[0], args[1:])
        elif isinstance(op, Elementwise) and op.name in REDUCTIONS and is_number(args[0].type):
            swap = op.name != "sub" and args[0] not in self.thread_of
            if all(arg in self.thread_of for arg in args):
                self.escape(args)
            self.access(instr, args[swap], [args[not swap]])
        else:
            self.escape(self.summaries[instr].reads)

    def access(self, instr: Instr, target: Atom, others: Sequence[Atom]) -> None:
        self.escape(others if isinstance(target, Var) else [target, *others])
        if thread := self.use(target):
            thread.accesses.append(instr)
            if not isinstance(instr.op, Load):
                self.advance(thread, instr.results[0])
            elif isinstance(instr.results[0].type, Tensor):
                thread.escapes = True

    def loop(self, instr: Instr) -> None:
        (body,) = instr.blocks
        self.escape([*instr.args[:2], *(a for a in instr.args[2:] if not isinstance(a, Var))])
        passed = {}
        for k, (initial, state) in enumerate(zip(instr.args[2:], body.params[1:])):
            if thread := self.use(initial):
                passed[k] = thread
                self.advance(thread, state)
        self.steps(body, passed)
        for k, thread in passed.items():
            self.advance(thread, instr.results[k])

"""Follows the def-use chain of each loop-carried value, to learn how steps depend on each other."""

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
from esque.passes.analysis.properties import REDUCTIONS, is_number, may_reassociate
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

    @property
    def only_adds_to_cells(self) -> bool:
        return not self.escapes and all(access.op == Store(add=True) for access in self.accesses)


def chains_of(loop: Instr, summaries: Summaries) -> list[Chain]:
    summary = summaries[loop]
    if summary.chains is None:
        summary.chains = [Chain(state) for state in loop.carried]
        if summary.chains:
            _Follower(summary.chains, summaries).steps(loop.body, dict(enumerate(summary.chains)))
    return summary.chains


def roles_of(loop: Instr, summaries: Summaries, reassociate: bool | None = None) -> list[Role]:
    free = may_reassociate(loop) if reassociate is None else reassociate
    return [_role(loop, chain, free, summaries) for chain in chains_of(loop, summaries)]


def _role(loop: Instr, chain: Chain, reassociate: bool, summaries: Summaries) -> Role:
    if chain.escapes:
        return "carried"
    type = chain.latest.type
    if isinstance(type, Tensor) and disjoint_axis(loop, chain, summaries) is not None:
        return "disjoint"
    kinds = {_combines_by(access) for access in chain.accesses}
    if len(kinds) != 1 or "carried" in kinds:
        return "carried"
    (kind,) = kinds
    exact = kind in ("min", "max") or scalar_of(type).is_integer
    return kind if exact or reassociate else "carried"


def _combines_by(access: Instr) -> Role:
    if isinstance(access.op, Store | Gemm) and access.op.add:
        return "add"
    return REDUCTIONS[access.op.name] if isinstance(access.op, Elementwise) else "carried"


def disjoint_axis(loop: Instr, chain: Chain, summaries: Summaries) -> int | None:
    """An axis on which all accesses of a step have one index, which no other step has."""
    if any(isinstance(access.op, Gemm) for access in chain.accesses):
        return None
    for axis, indices in enumerate(zip(*[a.subscripts for a in chain.accesses])):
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
    nested = list(instrs_in(loop.body.instrs))
    limited = [i.result for i in nested if i.op == Elementwise("min") and size(step) in i.args]
    counts = [step, *map(dim_of, limited)]
    runs = {i.index for i in nested if isinstance(i.op, Loop) and i.trip_count in counts}
    return all((index - step * Dim.of(loop.index)).as_symbol in runs for index in indices)


def is_invariant(dim: Extent, loop: Instr, summaries: Summaries, but: Var | None = None) -> bool:
    """Whether a dimension that the loop's body uses is the same in every step."""
    return all(var is but or var in summaries[loop].reads for var in dim.symbols())


class _Follower:
    def __init__(self, chains: Iterable[Chain], summaries: Summaries) -> None:
        self.summaries = summaries
        self.chain_of: dict[Atom, Chain] = {chain.latest: chain for chain in chains}
        # Each advance, with the version that it replaced.
        self.history: list[tuple[Chain, Var]] = []

    def use(self, atom: Atom) -> Chain | None:
        chain = self.chain_of.get(atom)
        if chain and chain.latest is not atom:
            chain.escapes = True
        return chain

    def escape(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            for var in vars_in(atom):
                if chain := self.chain_of.get(var):
                    chain.escapes = True

    def advance(self, chain: Chain, version: Var) -> None:
        self.history.append((chain, chain.latest))
        self.chain_of[version], chain.latest = chain, version

    def block(self, block: Block) -> dict[int, Chain]:
        """Follows a block, and returns the chains that it yields, by position."""
        mark = len(self.history)
        for instr in block.instrs:
            self.instr(instr)
        yielded = {k: t for k, result in enumerate(block.results) if (t := self.use(result))}
        self.escape(result for result in block.results if not isinstance(result, Var))
        places = {chain: k for k, chain in yielded.items()}
        for k, chain in yielded.items():
            chain.escapes |= places[chain] != k
        while len(self.history) > mark:
            chain, chain.latest = self.history.pop()
            chain.escapes |= chain not in places
        return yielded

    def steps(self, body: Block, passed: dict[int, Chain]) -> None:
        """A loop's body must hand each state on in its own place."""
        self.agree(passed, self.block(body))

    def agree(self, first: dict[int, Chain], second: dict[int, Chain]) -> None:
        for _, chain in first.items() ^ second.items():
            chain.escapes = True

    def instr(self, instr: Instr) -> None:
        op, args = instr.op, instr.args
        if self.chain_of.keys().isdisjoint(self.summaries[instr].reads):
            return
        if isinstance(op, Loop):
            self.loop(instr)
        elif isinstance(op, If | Match):
            self.escape(args)
            arms = [self.block(arm) for arm in instr.blocks]
            for arm in arms[1:]:
                self.agree(arms[0], arm)
            for k, chain in arms[0].items():
                self.advance(chain, instr.results[k])
        elif isinstance(op, Load | Store | Gemm):
            whole, *others = args
            self.access(instr, whole, others)
        elif isinstance(op, Elementwise) and op.name in REDUCTIONS and is_number(instr.result.type):
            left, right = args
            if left in self.chain_of and right in self.chain_of:
                self.escape(args)
            total, term = args if op.name == "sub" or left in self.chain_of else (right, left)
            self.access(instr, total, [term])
        else:
            self.escape(self.summaries[instr].reads)

    def access(self, instr: Instr, target: Atom, others: Sequence[Atom]) -> None:
        self.escape(others if isinstance(target, Var) else [target, *others])
        if chain := self.use(target):
            chain.accesses.append(instr)
            if not isinstance(instr.op, Load):
                self.advance(chain, instr.result)
            elif isinstance(instr.result.type, Tensor):
                chain.escapes = True

    def loop(self, loop: Instr) -> None:
        self.escape([loop.stop, *(a for a in loop.initial if not isinstance(a, Var))])
        passed = {}
        for k, (initial, state) in enumerate(zip(loop.initial, loop.carried)):
            if chain := self.use(initial):
                passed[k] = chain
                self.advance(chain, state)
        self.steps(loop.body, passed)
        for k, chain in passed.items():
            self.advance(chain, loop.finals[k])

"""What the writer needs to know of a function's values: their uses, and what updates what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from esque.base.scalars import Scalar
from esque.ir import ops
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Size, Var, vars_in, vars_in_type
from esque.unparse.legalize import name_of
from esque.unparse.names import hints

# For each function, the parameter that each of some results carries on.
Carried: TypeAlias = dict[Function, dict[int, int]]


class Root(NamedTuple):
    """The value from outside a block's instructions of which another is a later version."""

    var: Var
    is_updated: bool  # in place, rather than only added to or passed on


def accumulators(function: Function, body: Block, carried: Carried) -> dict[int, int]:
    """Which parameter each result of a reverse pass carries on. Those become `&mut`."""
    if function.signature or function.derivative != "adjoint":
        return {}
    def_use, found = DefUse(body, carried), dict[int, int]()
    for position, result in enumerate(body.results):
        root = def_use.root(result, body)
        is_whole = not isinstance(result.type, Scalar)  # a scalar reads better as a result
        if is_whole and root and root.var is not result and name_of(result) in ("", root.var.name):
            param = body.params.index(root.var)
            if param not in found.values() and root.var not in def_use.sized:
                found[position] = param
    return found


class DefUse:
    def __init__(self, body: Block, carried: Carried) -> None:
        self._carried = carried
        self.uses: Counter[Atom] = Counter()
        self.sized: set[Var] = set()  # these are mentioned by sizes, so each needs its own `let`
        self.home: dict[Var, Block] = {}
        # In each block, the last instruction that reads a variable; its results come after all.
        self.last_use: dict[Block, dict[Var, int]] = {}
        self.previous: dict[Var, Var] = {}  # the version that a value directly follows
        self.hints: dict[Var, str] = {}  # names for values that the source does not name
        self._roots: dict[Var, Root] = {}
        self._scan(body)
        self.continued = set(self.previous.values())

    def is_used(self, var: Var) -> bool:
        return bool(self.uses[var]) or var in self.sized

    def root(self, value: Atom, block: Block) -> Root | None:
        if not isinstance(value, Var):
            return None
        if self.home[value] is not block or value in block.params:
            return Root(value, False)
        return self._roots.get(value)

    def branch_root(self, arms: Sequence[Block], position: int) -> Root | None:
        """The value from before a branch that its arms update, or else pass on, as one result."""
        roots = [(self.root(arm.results[position], arm), arm) for arm in arms]
        outer = [root for root, arm in roots if root and self.home[root.var] is not arm]
        return max(outer, key=lambda root: root.is_updated, default=None)

    def _scan(self, block: Block) -> None:
        last_use = self.last_use[block] = {}
        self._define(block.params, block)
        for position, instr in enumerate(block.instrs):
            last_use.update(dict.fromkeys(self._use(instr.args), position))
            self.sized.update(var for atom in _size_operands(instr) for var in vars_in(atom))
            for inner in instr.blocks:
                self._scan(inner)
                free = (var for var in self.last_use[inner] if self.home[var] is not inner)
                last_use.update(dict.fromkeys(free, position))
            self._define(instr.results, block)
            self.hints.update(zip(instr.results, hints(instr)))
            for result, earlier, is_update in self._successions(instr):
                if isinstance(earlier, Var) and earlier.type == result.type:
                    self.previous[result] = earlier
                    if root := self.root(earlier, block):
                        self._roots[result] = Root(root.var, root.is_updated or is_update)
        last_use.update(dict.fromkeys(self._use(block.results), len(block.instrs)))

    def _define(self, variables: Iterable[Var], block: Block) -> None:
        for var in variables:
            self.home[var] = block
            self.sized.update(vars_in_type(var.type))

    def _use(self, atoms: Sequence[Atom]) -> list[Var]:
        self.sized.update(var for atom in atoms if isinstance(atom, Size) for var in vars_in(atom))
        variables = [atom for atom in atoms if isinstance(atom, Var)]
        self.uses.update(variables)
        return variables

    def _successions(self, instr: Instr) -> list[tuple[Var, Atom, bool]]:
        args, results = instr.args, instr.results
        match instr.op:
            case ops.Update():
                return [(instr.result, instr.tensor, True)]
            case ops.Elementwise("add" | "sub"):
                return [(instr.result, instr.source, False)]
            case Loop() | Until():
                return [(s.final, s.initial, isinstance(instr.op, Loop)) for s in instr.states]
            case Call(function):
                carried = self._carried.get(function, {})
                return [(results[r], args[p], True) for r, p in carried.items()]
            case If() | Match():
                roots = ((var, self.branch_root(instr.blocks, k)) for k, var in enumerate(results))
                return [(var, *root) for var, root in roots if root]
        return []


def _size_operands(instr: Instr) -> Sequence[Atom]:
    """Operands that are written as sizes, though no type may mention them."""
    match instr.op:
        case Call(function):
            return instr.args[: function.size_count]
        case ops.Construct(variant):
            return instr.args[: len(variant.enum.sizes) + len(variant.sizes)]
        case ops.Index(picks) | ops.Update(picks):
            picked = ops.split_picks(picks, instr.indices)
            return [operands[0] for pick, operands in picked if pick is ops.Pick.SLICE]
    return ()

"""One pass that folds operations, shares repeated ones and resolves known control flow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from esque.base.scalars import BOOL
from esque.ir.control import Assert, Fail, If, Loop, Match
from esque.ir.low import Allocate
from esque.ir.nodes import Instr, Op
from esque.ir.ops import Broadcast, Construct, Unpack
from esque.ir.values import Atom, Const, Enum, Var, const, dim_of, substitute_type
from esque.ir.walk import Effects
from esque.simplify.algebra import Algebra

Key = tuple[Op, tuple[Atom, ...]]

_CONTROL = Assert, If, Loop, Match, Unpack
_UNIQUE = Allocate, Fail


class Simplifier(Algebra):
    """Leaves dead code behind, for `prune`."""

    def __init__(self, effects: Effects | None = None) -> None:
        super().__init__()
        self.effects = effects or Effects()
        # Ordered by when each was added, so that leaving a scope pops its entries.
        self.available: dict[Key, tuple[Var, ...]] = {}

    @contextmanager
    def scope(self) -> Iterator[list[Instr]]:
        count = len(self.available)
        with super().scope() as instrs:
            yield instrs
        while len(self.available) > count:
            self.available.popitem()

    def add(self, instr: Instr) -> None:
        super().add(instr)
        if self._is_shareable(instr):
            self.available.setdefault((instr.op, instr.args), instr.results)

    def _is_shareable(self, instr: Instr) -> bool:
        if type(instr.op) is Broadcast:
            # Zeros are as cheap to make again as to copy, and sharing them would force that copy.
            return not isinstance(instr.value, Const)
        return not (instr.blocks or type(instr.op) in _UNIQUE or self.effects.directly(instr))

    def one(self, op: Op, *args: Atom) -> Var:
        shared = self.available.get((op, args))
        return shared[0] if shared else super().one(op, *args)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if isinstance(op, _CONTROL) and (results := self._resolved(instr, args)) is not None:
            return results
        if not instr.blocks and len(instr.results) == 1:
            type = substitute_type(instr.result.type, self.copies)
            if folded := self.fold(op, args, type):
                return [folded]
        return self.available.get((op, tuple(args))) or self.copy(instr, op, args)

    def _resolved(self, instr: Instr, args: list[Atom]) -> Sequence[Atom] | None:
        op = instr.op
        if isinstance(op, Loop):
            return self._loop(instr, args)
        subject, *_ = args
        if isinstance(op, If) and isinstance(subject, Const):
            then, other = instr.blocks
            return self.splice(then if subject.value else other, ())
        if isinstance(op, Assert):
            return () if isinstance(subject, Const) and subject.value else None
        made = self.definition(subject)
        if made and isinstance(made.op, Construct) and isinstance(enum := subject.type, Enum):
            contents = made.args[len(enum.sizes) :]
            if isinstance(op, Match):
                return self.splice(instr.blocks[made.op.variant.tag], contents)
            if op == Unpack(made.op.variant):
                return contents
        return self._branch(instr, args) if instr.blocks else None

    def _branch(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        """A result that is the same in every arm, or is the condition, comes from outside."""
        results: list[Atom] = [*self.copy(instr, instr.op, args)]
        for k, column in enumerate(zip(*(arm.results for arm in self.instrs[-1].blocks))):
            if len(column) > 1 and len(set(column)) == 1:
                results[k] = column[0]
            elif isinstance(instr.op, If) and column == (const(True, BOOL), const(False, BOOL)):
                (results[k],) = args
        return results

    def _loop(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        """A state that no step changes is its initial value."""
        start, stop, *initial = args
        index, *carried = params = self.fresh(instr.body.params)
        self.ranges[index] = dim_of(start), dim_of(stop)
        states = enumerate(zip(instr.carried, instr.yielded, initial))
        fixed = {k: first for k, (before, after, first) in states if before is after}
        inputs = [index, *(fixed.get(k, state) for k, state in enumerate(carried))]
        block = self.block(params, lambda *_: self.splice(instr.body, inputs))
        results = self.fresh(instr.results)
        self.define(instr.op, args, results, [block])
        return [fixed.get(k, result) for k, result in enumerate(results)]

"""The scalar states of a vector loop. They are reductions, so each lane has a partial result."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.low import For
from esque.ir.nodes import Instr
from esque.ir.values import scalar_of
from esque.targets.cpu.code import Value, lanes_of
from esque.targets.cpu.emitter import Emitter
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.heap import State, flatten
from esque.targets.cpu.vectors.lanes import fold, identity, shuffle


class Reductions:
    """Its methods take and give a value for each reduction."""

    def __init__(self, e: Emitter, op: For, loop: Instr, states: Sequence[State]) -> None:
        self.e, self.loop, self.states = e, loop, states
        self.places = [k for k, state in enumerate(states) if isinstance(state, Value)]
        self.kinds = [(op.roles[k], scalar_of(loop.carried[k].type)) for k in self.places]

    def among(self, states: Sequence[State]) -> list[Value]:
        return flatten(states[k] for k in self.places)

    def as_states(self, values: Sequence[Value]) -> list[State]:
        given = dict(zip(self.places, values))
        return [given.get(k, state) for k, state in enumerate(self.states)]

    def fresh(self, width: int) -> list[Value]:
        return [identity(role, scalar, width) for role, scalar in self.kinds]

    def combined(self, old: Sequence[Value], new: Sequence[Value]) -> list[Value]:
        return [
            b
            if a == identity(role, scalar, lanes_of(a.type))
            else scalars.apply(self.e.module, self.e.code, role, scalar, [a, b])
            for (role, scalar), a, b in zip(self.kinds, old, new)
        ]

    def folded(self, totals: Sequence[Value], partial: Sequence[Value]) -> list[Value]:
        """The totals, with all lanes of the partial results combined into them."""
        lanes = [fold(self.e.code, *kind, vector) for kind, vector in zip(self.kinds, partial)]
        return self.combined(totals, lanes)

    def folded_rows(self, rows: Sequence[Sequence[Value]], width: int) -> list[Value]:
        """Folds each row's vectors into one lane. There are at most `width` rows.

        A round halves the lanes that a row has, and packs two vectors into one.
        """
        while width > 1:
            half = len(rows) // 2
            rows = [self._halved(width, *rows[k :: half or 1]) for k in range(half or 1)]
            width //= 2
        return list(rows[0])

    def _halved(self, width: int, *rows: Sequence[Value]) -> list[Value]:
        def half(skipped: int, first: Value, *second: Value) -> Value:
            lanes = lanes_of(first.type)
            starts = [at + k * lanes for at in range(0, lanes, width) for k in range(len(rows))]
            picks = [at + skipped + lane for at in starts for lane in range(width // 2)]
            return shuffle(self.e.code, first, picks, *second)

        low, high = ([half(by, *vectors) for vectors in zip(*rows)] for by in (0, width // 2))
        return self.combined(low, high)

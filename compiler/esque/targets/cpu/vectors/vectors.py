"""A whole vector loop: its main part and its tail, as its `Vectorization` describes them."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.low import For
from esque.ir.nodes import Instr
from esque.passes.analysis.uniformity import Uniformity
from esque.targets.cpu.blocking import run_in_blocks
from esque.targets.cpu.code import Value, i64, known
from esque.targets.cpu.emitter import Emitter
from esque.targets.cpu.values.heap import State
from esque.targets.cpu.vectors.lanes import leading_lanes, shuffle
from esque.targets.cpu.vectors.reductions import Reductions
from esque.targets.cpu.vectors.rows import GroupOfRows


class VectorLoop:
    def __init__(
        self, e: Emitter, op: For, instr: Instr, states: Sequence[State], outputs: Sequence[Value]
    ) -> None:
        assert op.vector
        self.e, self.op, self.plan, self.outputs = e, op, op.vector, outputs
        self.uniformity, self.sums = Uniformity(instr), Reductions(e, op, instr, states)
        self.width = op.vector.lanes * op.vector.interleave  # of the main loop

    def run(self, start: Value, stop: Value) -> list[State]:
        code, sums = self.e.code, self.sums
        count = code.extreme("smax", code.binary("sub", stop, start), i64(0))
        totals = sums.among(sums.states)
        if (steps := known(count)) is not None:
            middle = code.binary("sub", stop, steps % self.width)
            if steps >= self.width:
                totals = sums.folded(totals, self.main(start, middle))
            # One vector of just the remaining size needs no mask, so it can stay in registers.
            if rest := steps % self.width:
                width, mask = (2, leading_lanes(code, i64(1), 2)) if rest == 1 else (rest, None)
                totals = sums.folded(totals, self.group(middle, width, mask, sums.fresh(width)))
        elif self.plan.tail == "folded":
            totals = sums.folded(totals, self.main(start, stop, is_masked=True))
        else:
            middle = code.binary("add", start, code.binary("and", count, -self.width))
            if self.plan.tail == "overlapped":
                middle = code.select(code.compare("sge", count, self.width), stop, start)
            totals = sums.folded(totals, self.tail(middle, stop, self.main(start, middle)))
        return sums.as_states(totals)

    def main(self, start: Value, stop: Value, is_masked: bool = False) -> list[Value]:
        """Gives partial results one vector wide."""
        code, sums, width, lanes = self.e.code, self.sums, self.width, self.plan.lanes

        def steps(first: Value, end: Value, states: Sequence[State]) -> list[State]:
            def one(index: Value, partial: list[Value]) -> list[Value]:
                if is_masked:
                    left = code.extreme("smin", code.binary("sub", end, index), i64(width))
                    return self.group(index, width, leading_lanes(code, left, width), partial)
                if self.plan.tail == "overlapped":
                    index = code.extreme("smin", index, code.binary("sub", stop, width))
                return self.group(index, width, None, partial)

            wide = code.loop(first, end, sums.fresh(width), one, by=width, is_entered=True)
            partial = sums.among(states)
            for at in range(0, width, lanes):
                part = [shuffle(code, vector, range(at, at + lanes)) for vector in wide]
                partial = sums.combined(partial, part)
            return sums.as_states(partial)

        def some() -> list[Value]:
            empty = sums.as_states(sums.fresh(lanes))
            return sums.among(run_in_blocks(self.e, self.op, sums.loop, start, stop, empty, steps))

        return code.choose(code.compare("slt", start, stop), [some, lambda: sums.fresh(lanes)])

    def tail(self, start: Value, stop: Value, partial: list[Value]) -> list[Value]:
        code, lanes = self.e.code, self.plan.lanes

        def one(index: Value, partial: list[Value]) -> list[Value]:
            mask = leading_lanes(code, code.binary("sub", stop, index), lanes)
            return self.group(index, lanes, mask, partial)

        if self.plan.interleave > 1:
            return code.loop(start, stop, partial, one, by=lanes)
        is_left = code.compare("slt", start, stop)
        return code.choose(is_left, [lambda: one(start, partial), lambda: partial])

    def group(self, first: Value, width: int, mask: Value | None, old: list[Value]) -> list[Value]:
        group = GroupOfRows(self.e, self.uniformity, first, width, mask)
        return group.step(self.sums, old, *self.outputs)

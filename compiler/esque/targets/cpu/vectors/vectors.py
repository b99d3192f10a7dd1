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
        self.e, self.op, self.instr, self.states, self.outputs = e, op, instr, states, outputs
        assert op.vector
        self.plan, self.uniformity = op.vector, Uniformity(instr)
        self.sums = Reductions(e, op, instr, states)
        self.overlaps = op.vector.tail == "overlapped"

    def run(self, start: Value, stop: Value) -> list[State]:
        code, main = self.e.code, self.plan.lanes * self.plan.interleave
        count = code.extreme("smax", code.binary("sub", stop, start), i64(0))
        totals = self.sums.among(self.states)
        if (steps := known(count)) is not None:
            middle = code.binary("sub", stop, steps % main)
            if steps >= main:
                totals = self.folded(totals, self.blocks(start, middle, main, masked=False))
            # One vector of just the remaining size needs no mask, so it can stay in registers.
            if rest := steps % main:
                mask = leading_lanes(code, i64(1), 2) if rest == 1 else None
                width = max(rest, 2)
                partial = self.group(middle, width, mask, self.sums.fresh(width))
                totals = self.folded(totals, partial)
        elif self.plan.tail == "folded":
            totals = self.folded(totals, self.blocks(start, stop, main, masked=True))
        else:
            middle = code.binary("add", start, code.binary("and", count, -main))
            if self.overlaps:
                middle = code.select(code.compare("sge", count, main), stop, start)
            partial = self.blocks(start, middle, main, masked=False)
            totals = self.folded(totals, self.rest(middle, stop, partial))
        return self.sums.as_states(totals)

    def blocks(self, start: Value, stop: Value, width: int, masked: bool) -> list[Value]:
        """Runs groups of `width` steps, and gives partial results one register wide."""
        code, register = self.e.code, self.plan.lanes
        last = code.binary("sub", stop, width) if self.overlaps and not masked else None

        def steps(first: Value, end: Value, states: Sequence[State]) -> list[State]:
            def one(index: Value, partial: list[Value]) -> list[Value]:
                mask = None
                if masked:
                    left = code.extreme("smin", code.binary("sub", end, index), i64(width))
                    mask = leading_lanes(code, left, width)
                if last is not None:
                    index = code.extreme("smin", index, last)
                return self.group(index, width, mask, partial)

            wide = code.loop(first, end, self.sums.fresh(width), one, by=width, is_entered=True)
            partial = self.sums.among(states)
            for at in range(0, width, register):
                lanes = range(at, at + register)
                partial = self.sums.combined(partial, [shuffle(code, v, lanes) for v in wide])
            return self.sums.as_states(partial)

        def some() -> list[Value]:
            initial = self.sums.as_states(self.sums.fresh(register))
            finals = run_in_blocks(self.e, self.op, self.instr, start, stop, initial, steps)
            return self.sums.among(finals)

        return code.choose(
            code.compare("slt", start, stop), [some, lambda: self.sums.fresh(register)]
        )

    def rest(self, start: Value, stop: Value, partial: list[Value]) -> list[Value]:
        code, register = self.e.code, self.plan.lanes

        def one(index: Value, partial: list[Value]) -> list[Value]:
            mask = leading_lanes(code, code.binary("sub", stop, index), register)
            return self.group(index, register, mask, partial)

        if self.plan.interleave > 1:
            return code.loop(start, stop, partial, one, by=register)
        is_left = code.compare("slt", start, stop)
        return code.choose(is_left, [lambda: one(start, partial), lambda: partial])

    def group(
        self, first: Value, width: int, mask: Value | None, partial: list[Value]
    ) -> list[Value]:
        group = GroupOfRows(self.e, self.uniformity, first, width, mask)
        return group.step(self.sums, partial, *self.outputs)

    def folded(self, totals: Sequence[Value], partial: Sequence[Value]) -> list[Value]:
        return self.sums.combined(totals, self.sums.folded(partial))

"""A vector loop inside another, whose vectors run along the row that each outer lane stands for.

Rows that are interleaved (unroll-and-jam) share their common loads, their additions to one cell
and the folding of their sums. A row's sums have the same bits whether or not it is alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from esque.ir.low import For, Store
from esque.ir.nodes import Instr
from esque.ir.values import Var, scalar_of
from esque.ir.walk import free_vars
from esque.passes.analysis.uniformity import Uniformity
from esque.targets.cpu.blocking import run_in_blocks
from esque.targets.cpu.code import TRUE, Value, i64
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.heap import State
from esque.targets.cpu.vectors.groups import Group
from esque.targets.cpu.vectors.lanes import Cells, counting, shuffle, stream
from esque.targets.cpu.vectors.reductions import Reductions


@dataclass(frozen=True, slots=True)
class GroupOfRows(Group):
    def loop(self, op: For, instr: Instr) -> list[State]:
        return _Rows(self, op, instr).run() if op.vector else Group.loop(self, op, instr)


@dataclass(frozen=True, slots=True)
class _JammedRow(Group):
    """Gathers what jammed rows add to common cells. The last row stores it."""

    terms: dict[Instr, list[Value]] = field(default_factory=dict)
    is_last: bool = True

    def instr(self, instr: Instr) -> Sequence[State]:
        if instr not in self.terms:
            return Group.instr(self, instr)
        terms = self.terms[instr]
        terms.append(self.e.code.splat(self.scalar(instr.value), self.width))
        if self.is_last:
            self.add(self.locate(instr), *terms)
        return [self.e.ref(instr.tensor)]


class _Rows:
    def __init__(self, outer: Group, op: For, instr: Instr) -> None:
        self.outer, self.op, self.instr, self.e = outer, op, instr, outer.e
        assert op.vector
        self.plan, self.uniformity, around = op.vector, Uniformity(instr), outer.uniformity
        self.sums = Reductions(self.e, op, instr, [outer.value(atom) for atom in instr.initial])
        used = (var for var in free_vars(instr.body) if var is not around.index)
        self.inputs = {var: self.e.values[var] for var in used if around.varies(var)}
        adds = (store for store in instr.body.instrs if store.op == Store(add=True))
        self.common_adds = [store for store in adds if not around.varies(*store.indices)]

    def run(self) -> list[State]:
        code, lanes = self.e.code, self.outer.width
        mask = self.outer.mask or code.splat(TRUE, lanes)
        waiting = code.cast("zext", code.pure(f"i{lanes}", f"bitcast {mask} to i{lanes}"), "i64")
        slots = {var: code.slot(8 * lanes) for var in self.inputs}
        for var, slot in slots.items():
            Cells(code, scalar_of(var.type), lanes, None, slot, i64(1)).store(self.inputs[var])
        progress = [waiting, *self.sums.fresh(lanes)]
        rows = self.plan.interleave if self.plan.interleave <= lanes else 1
        progress = self.take(rows, progress, slots)
        if rows > 1 and (self.outer.mask or lanes % rows):
            progress = self.take(1, progress, slots)
        _, *sums = progress
        self.e.values.update(self.inputs)
        starts = [code.splat(start, lanes) for start in self.sums.among(self.sums.states)]
        return self.sums.as_states(self.sums.combined(starts, sums))

    def take(self, rows: int, progress: list[Value], slots: dict[Var, Value]) -> list[Value]:
        """Runs `rows` at a time. `progress` is a bit for each waiting row, then the sums."""
        code, lanes, taken = self.e.code, self.outer.width, (1 << rows) - 1

        def first_of(waiting: Value) -> Value:
            """The bits of the rows that start a whole run of waiting rows."""
            for distance in (1 << level for level in range(rows.bit_length() - 1)):
                waiting = code.binary("and", waiting, code.binary("lshr", waiting, distance))
            return code.binary("and", waiting, sum(1 << k for k in range(0, lanes, rows)))

        def one(progress: list[Value]) -> tuple[list[Value], Value]:
            waiting, *old = progress
            row = code.intrinsic("cttz", first_of(waiting), TRUE)
            inputs = [self.inputs_of(code.binary("add", row, k), slots) for k in range(rows)]
            picks, made = [k % rows for k in range(lanes)], self.jammed(inputs)
            sums = [shuffle(code, v, picks) if rows > 1 else code.splat(v, lanes) for v in made]
            here = code.splat(code.cast("trunc", row, "i32"), lanes)
            is_new = code.compare("eq", code.binary("and", counting(lanes, "i32"), -rows), here)
            waiting = code.binary("xor", waiting, code.binary("shl", i64(taken), row))
            kept = [code.select(is_new, a, b) for a, b in zip(sums, old)]
            return [waiting, *kept], code.compare("ne", first_of(waiting), 0)

        return code.repeat(code.compare("ne", first_of(progress[0]), 0), progress, one)

    def inputs_of(self, row: Value, slots: dict[Var, Value]) -> dict[Var, Value]:
        code = self.e.code
        inputs = {self.outer.uniformity.index: code.binary("add nsw", self.outer.first, row)}
        for var, slot in slots.items():
            scalar = scalar_of(var.type)
            inputs[var] = scalars.load(code, scalar, self.e.heap.element(slot, scalar, row))
        return inputs

    def jammed(self, inputs: Sequence[dict[Var, Value]]) -> list[Value]:
        """Runs the loop for some rows. Each of its sums has a lane for each row."""
        e, code, width, rows = self.e, self.e.code, self.plan.lanes, len(inputs)
        count, sums = code.extreme("smax", e.scalar(self.instr.stop), i64(0)), len(self.sums.kinds)

        def by_row(partial: Sequence[Value]) -> list[Sequence[Value]]:
            return [partial[k * sums : (k + 1) * sums] for k in range(rows)]

        def step(index: Value, mask: Value | None, *partial: Value) -> list[Value]:
            terms: dict[Instr, list[Value]] = {store: [] for store in self.common_adds}
            following: list[Value] = []
            for given, old in zip(inputs, by_row(partial)):
                e.values.update(given)
                row = _JammedRow(e, self.uniformity, index, width, mask, terms, given is inputs[-1])
                following += row.step(self.sums, old)
            return following

        def steps(start: Value, stop: Value, states: Sequence[State]) -> list[State]:
            partial = stream(code, start, stop, width, step, *self.sums.fresh(width) * rows)
            new = self.sums.folded_rows(by_row(partial), width)
            return self.sums.as_states(self.sums.combined(self.sums.among(states), new))

        initial = self.sums.as_states(self.sums.fresh(rows))
        return self.sums.among(run_in_blocks(e, self.op, self.instr, i64(0), count, initial, steps))

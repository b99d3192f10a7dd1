"""Bounds the memory of a long loop's saved values.

A loop that saves values for its reverse loop is cut into segments. Going forward, only the state
at the start of each is kept; going back, each is run again from there. When everything fits the
budget, which is decided at run time, there is a single segment and nothing runs twice.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from esque.base.dims import Dim, product
from esque.base.scalars import F64, I64
from esque.ir import values
from esque.ir.builder import Copier, enclose, inline
from esque.ir.control import Call, Loop, Until
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Convert, Index, Pick, Update, row_of
from esque.ir.values import Atom, Enum, Extent, Var, dim_of, element_of, scalar_of, shape_of, size
from esque.ir.walk import count_uses, free_vars, instrs_in, reads
from esque.simplify import prune


def checkpoint_loops(block: Block, budget: int) -> Block:
    """`block`, with checkpoints for each loop whose saved values might pass `budget` bytes."""
    return _Checkpointer(block, budget).body(block)


@dataclass(frozen=True)
class _Pair:
    saving: Instr
    reverse: Instr
    private: list[Var]  # the saving loop's outputs that only the reverse loop reads, a row a step


class _Checkpointer(Copier):
    def __init__(self, block: Block, budget: int) -> None:
        super().__init__()
        self.budget, self.pairs = budget, dict[Instr, _Pair]()
        self.segments: dict[Instr, _Segments] = {}
        self.shifts: dict[Atom, Extent] = {}  # the first row that a segment's saved tensor holds
        uses = count_uses(block)
        blocks, in_loops = [block], set[Block]()
        for inner in blocks:
            for instr in inner.instrs:
                blocks += instr.blocks
                if inner in in_loops or isinstance(instr.op, Loop | Until):
                    in_loops.update(instr.blocks)
            for pair in _pairs(inner, uses):
                within = inner in in_loops
                if _may_exceed(pair, budget, within) and (not within or _inputs_last(pair, inner)):
                    self.pairs.setdefault(pair.saving, pair)
                    self.pairs.setdefault(pair.reverse, pair)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        pair = self.pairs.get(instr)
        if isinstance(instr.op, Index) and instr.tensor in self.shifts:
            whole, row, *rest = args
            args = [whole, size(dim_of(row) - self.shifts[instr.tensor]), *rest]
        if pair is None:
            return self.copy(instr, instr.op, args)
        if instr is pair.saving:
            self.segments[instr] = segments = _Segments(self, pair, args, self.budget)
            return segments.forward()
        return self.segments[pair.saving].backward(args)


def _pairs(block: Block, uses: Counter[Atom]) -> list[_Pair]:
    savers = {
        output: instr
        for instr in block.instrs
        if isinstance(instr.op, Loop) and not instr.op.reverse and instr.initial
        for output in instr.outputs
    }
    pairs: dict[Instr, _Pair] = {}
    for reverse in block.instrs:
        if not (isinstance(reverse.op, Loop) and reverse.op.reverse and reverse.derivative):
            continue
        rows = Counter(i.tensor for i in instrs_in([reverse]) if _reads_own_row(i, reverse))
        private = [var for var in savers if var in rows and rows[var] == uses[var]]
        saving = next((savers[v] for v in private if savers[v].bounds == reverse.bounds), None)
        if saving and saving not in pairs:
            boxed = (element_of(var.type) for var in (*saving.outputs, *reverse.outputs))
            if not any(isinstance(element, Enum) for element in boxed):
                pairs[saving] = _Pair(saving, reverse, [v for v in private if savers[v] is saving])
    return list(pairs.values())


def _reads_own_row(instr: Instr, loop: Instr) -> bool:
    if not isinstance(instr.op, Index) or instr.op.picks[0] is not Pick.AT:
        return False
    row, *_ = instr.indices
    return not shape_of(row.type) and dim_of(row) == dim_of(loop.index) - dim_of(loop.start)


def _bytes(values: Sequence[Atom], skipped_axes: int = 0) -> Extent:
    total: Extent = Dim.constant(0)
    for value in values:
        element = element_of(value.type)
        width = 8 if isinstance(element, Enum) else max(element.bits // 8, 1)
        total += product(shape_of(value.type)[skipped_axes:]) * width
    return total


def _may_exceed(pair: _Pair, budget: int, nested: bool) -> bool:
    """Checkpoints cost compile time and keep an outer loop from being vectorised.

    So they are left out where two of these hold, which makes them unlikely to be needed: the loop
    is an inner one, it saves only scalars, and it takes a step for each row of a tensor.
    """
    total, count = _bytes(pair.private).as_int, shape_of(pair.private[0].type)[0]
    if total is not None:
        return total > budget
    scalars = all(len(shape_of(var.type)) == 1 for var in pair.private)
    tensors = {*reads(pair.saving), *reads(pair.reverse), *pair.reverse.results}
    by_rows = any(count in shape_of(var.type) for var in tensors.difference(pair.private))
    return nested + scalars + by_rows < 2


def _inputs_last(pair: _Pair, block: Block) -> bool:
    """Whether a replay can read what the loop read without forcing a copy of it on every run."""
    captured = {var for var in free_vars(pair.saving.body) if isinstance(var.type, values.Tensor)}
    for instr in instrs_in(block.instrs[block.instrs.index(pair.saving) + 1 :]):
        taken = [instr.tensor] if isinstance(instr.op, Update) else instr.args
        if isinstance(instr.op, Update | Loop | Until | Call) and captured.intersection(taken):
            return False
    return True


class _Segments:
    """Emits one pair of loops in segments, of which all but the last have `length` steps."""

    def __init__(self, c: _Checkpointer, pair: _Pair, args: list[Atom], budget: int) -> None:
        self.c, self.pair = c, pair
        self.start, self.stop, *self.initial = args
        self.steps = dim_of(self.stop) - dim_of(self.start)
        # A plain copy: a loop that is only replayed needs no checkpoints inside it.
        plain = Copier().inherit(c)
        plain.copies = c.copies
        self.segment = self._segment(plain.copy_block(pair.saving.body))
        self.captured = free_vars(self.segment)
        # As a function, so that its two uses are compiled once.
        self.replay = enclose("segment", self.segment, self.captured)
        self.replay.origin, self.replay.inline = c.origin, False
        self.length = self._length(budget)
        self.early = c.apply("max", c.apply("div", size(self.steps - 1), self.length), 0)
        # What `forward` leaves for `backward`.
        self.checkpoints: Sequence[Atom] = ()
        self.latest: Sequence[Atom] = ()

    def _segment(self, step: Block) -> Block:
        """(from, to, *states) -> the saving loop's results over those steps."""
        params = [Var("", atom.type) for atom in (self.start, self.stop, *self.initial)]
        return self.c.block(params, lambda *args: self.c.emit(self.pair.saving.op, args, [step]))

    def _length(self, budget: int) -> Var:
        c = self.c
        private = self._private(self.segment.results)
        steps, per_step, per_state = (
            c.one(Convert(F64), size(dim))
            for dim in (self.steps, _bytes(private, 1), _bytes(self.initial))
        )
        # This length gives the checkpoints and one segment equal room, and the least in all.
        balanced = c.apply("sqrt", c.apply("div", c.apply("mul", steps, per_state), per_step))
        fits = c.apply("le", c.apply("mul", steps, per_step), budget)
        length = c.apply("select", fits, steps, c.apply("min", balanced, steps))
        return c.apply("max", c.one(Convert(I64), length), 1)

    def _bound(self, segment: Extent) -> Atom:
        return size(dim_of(self.start) + segment * dim_of(self.length), scalar_of(self.start.type))

    def _blank(self, outputs: Sequence[Var]) -> list[Atom]:
        return [self.c.fill(0, values.substitute_type(out.type, self.c.copies)) for out in outputs]

    def _store(self, wholes: Sequence[Atom], parts: Sequence[Atom], first: Atom) -> list[Atom]:
        offset = size(dim_of(first) - dim_of(self.start))
        return [
            self.c.one(Update((Pick.SLICE,)), whole, part, offset, size(shape_of(part.type)[0]))
            for whole, part in zip(wholes, parts)
        ]

    def _private(self, results: Sequence[Atom], wanted: bool = True) -> list[Atom]:
        pairs = zip(results[len(self.initial) :], self.pair.saving.outputs)
        return [result for result, out in pairs if (out in self.pair.private) == wanted]

    def forward(self) -> list[Atom]:
        c, count, saving = self.c, len(self.initial), self.pair.saving
        public = [out for out in saving.outputs if out not in self.pair.private]
        results = (*self.segment.results[:count], *self._private(self.segment.results, False))
        unsaved = prune(replace(self.segment, results=results))

        def run_unsaved(k: Var, *states: Var) -> list[Atom]:
            first, last = self._bound(dim_of(k)), self._bound(dim_of(k) + 1)
            after = inline(c, unsaved, [first, last, *states[:count]])
            stored = self._store(states[count:], after[count:], first)
            return [*after[:count], *stored, *states[:count]]

        early = c.loop(dim_of(self.early), [*self.initial, *self._blank(public)], run_unsaved)
        self.checkpoints = early[count + len(public) :]
        first = self._bound(dim_of(self.early))
        final = c.call(self.replay, [*self.captured, first, self.stop, *early[:count]])
        self.latest = self._private(final)
        stored = self._store(early[count : count + len(public)], self._private(final, False), first)
        by_output = dict(zip([*public, *self.pair.private], [*stored, *self.latest]))
        return [*final[:count], *(by_output[out] for out in saving.outputs)]

    def backward(self, args: Sequence[Atom]) -> list[Var]:
        c, reverse, (_, _, *initial) = self.c, self.pair.reverse, args
        count = len(initial)

        def unwind(k: Var, *states: Var) -> list[Atom]:
            first = self._bound(dim_of(k))
            end = c.apply("min", size(dim_of(first) + dim_of(self.length)), size(dim_of(self.stop)))
            last = size(dim_of(end), scalar_of(first.type))
            steps = dim_of(last) - dim_of(first)

            def latest() -> list[Atom]:
                return [c.conform(s, values.tensor(row_of(s.type), [steps])) for s in self.latest]

            def replayed() -> list[Atom]:
                state = [c.at(checkpoint, k) for checkpoint in self.checkpoints]
                return self._private(c.call(self.replay, [*self.captured, first, last, *state]))

            saved = c.branch(c.apply("eq", size(dim_of(k)), self.early), latest, replayed)
            c.bind(self.pair.private, saved)
            c.shifts.update(dict.fromkeys(self.pair.private, dim_of(first) - dim_of(self.start)))
            step = c.copy_block(reverse.body)
            after = c.emit(reverse.op, [first, last, *states[:count]], [step])
            return [*after[:count], *self._store(states[count:], after[count:], first)]

        initial += self._blank(reverse.outputs)
        return c.loop(dim_of(self.early) + 1, initial, unwind, Loop(reverse=True, reassociate=True))

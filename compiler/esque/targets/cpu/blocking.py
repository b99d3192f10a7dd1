"""Running a long loop in blocks of steps, which keeps its sums accurate and lets it be stopped.

A float scalar that is only added to starts each block from zero, and the blocks' sums are added
in `f64`. A tensor of such sums is emptied into a second one between blocks. A loop that has only
one block does neither.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from esque.base.scalars import F64, Scalar
from esque.ir.control import Call, Until
from esque.ir.low import For, Gemm, Load, Store
from esque.ir.nodes import Block, Instr
from esque.ir.storage import is_small
from esque.ir.values import Atom, Var, scalar_of, shape_of, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.costs import StepWork, TripCounts
from esque.targets.cpu.code import NULL, TRUE, Value, i64, known, lane_type, lanes_of
from esque.targets.cpu.emitter import Emitter
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT
from esque.targets.cpu.values.heap import Ref, State, States, flatten, regroup

Steps = Callable[[Value, Value, States], list[State]]

# How many terms a sum takes in one block.
_BLOCK = 1024
_VECTOR_BLOCK = 16384
_STEPS_TO_SPILL_A_CELL = 8
# A loop of at most this much work is too short to count towards a check for interrupts.
_BRIEF = 1 << 16


def run_in_blocks(
    e: Emitter, op: For, instr: Instr, start: Value, stop: Value, states: States, steps: Steps
) -> list[State]:
    code, sums = e.code, _Sums(e, op, instr)
    (length, period), count = sums.block_lengths(), known(e.scalar(instr.stop))
    is_long = count is None or count > (known(length) or 1)
    is_endless = e.module.interruptible and not _walks_a_tensor(instr)
    if not (is_long and (sums.places or is_endless)):
        if e.module.interruptible and not _is_short(e, instr, count):
            e.spend(code.extreme("smax", code.binary("sub", stop, start), i64(0)))
        return steps(start, stop, states)

    def raised(levels: list[Value], after: list[State], first: Value, end: Value) -> list[Value]:
        periods = (code.divide(code.binary("sub", at, start), period) for at in (first, end))
        spills = TRUE if period == length else code.compare("ne", *periods)
        return [sums.raised(k, level, after[k], spills) for k, level in zip(sums.places, levels)]

    def block(first: Value, parts: list[Value]) -> list[Value]:
        levels, before = parts[: len(sums.places)], regroup(states, parts[len(sums.places) :])
        size = code.intrinsic("umin", code.binary("sub", stop, first), length)
        end = code.binary("add nuw nsw", first, size)
        e.spend(size)
        after = steps(first, end, sums.restarted(before))
        if sums.places:
            arms = [lambda: raised(levels, after, first, end), lambda: levels]
            levels = code.choose(code.compare("slt", end, stop), arms)
        return [*levels, *flatten(after)]

    empty = [_zero(states[k], F64) if k in sums.totals else NULL for k in sums.places]
    parts = code.loop(start, stop, [*empty, *flatten(sums.restarted(states))], block, by=length)
    levels, finals = parts[: len(sums.places)], regroup(states, parts[len(sums.places) :])
    if not sums.places:
        return finals
    totals = [_scalar(finals[k]) for k in sums.totals]
    had_several = code.compare("sgt", code.binary("sub", stop, start), length)
    totals = code.choose(had_several, [lambda: sums.merged(levels, finals), lambda: totals])
    for k, total in zip(sums.totals, totals):
        finals[k] = code.binary("fadd", _scalar(states[k]), total)
    return finals


class _Sums:
    """A loop's sums. Each has a second level: an `f64`, or for a tensor a block, null at first."""

    def __init__(self, e: Emitter, op: For, loop: Instr) -> None:
        self.e, self.op, self.loop, self.params = e, op, loop, loop.carried
        self.places = [
            k
            for k, role in enumerate(op.roles)
            if op.reassociate and role == "add" and scalar_of(self.params[k].type).is_float
        ]
        self.totals = [k for k in self.places if not shape_of(self.params[k].type)]

    def block_lengths(self) -> tuple[Value, Value]:
        """The steps in a block, and between spills. A large tensor waits for many blocks."""
        code, usual = self.e.code, i64(_VECTOR_BLOCK if self.op.vector else _BLOCK)
        tensors = [self.params[k] for k in self.places if k not in self.totals]
        if not tensors:
            return usual, usual
        terms, budget = _terms_and_budget(self.e, self.loop, tensors)
        length = code.extreme("smax", code.divide(budget, terms), i64(1))
        if self.op.vector:  # a block is whole groups of lanes
            length = code.binary("add", code.binary("or", length, 63), 1)
        return code.extreme("smin", usual, length) if self.totals else length, length

    def restarted(self, states: States) -> list[State]:
        return [
            _zero(state, scalar_of(self.params[k].type)) if k in self.totals else state
            for k, state in enumerate(states)
        ]

    def raised(self, k: int, level: Value, state: State, spills: Value = TRUE) -> Value:
        """A second level after one more block."""
        e, code, var = self.e, self.e.code, self.params[k]
        if k in self.totals:
            return code.binary("fadd", level, code.cast("fpext", _scalar(state), "double"))

        def spill() -> list[Value]:
            return [_exchange(e, "@esque_spill", level, state, var)]

        # Spilling empties every cell, including those that other threads are adding to.
        if var.type in e.contended:
            spills = code.binary("and", spills, e.is_alone)
        return (spill() if spills == TRUE else code.choose(spills, [spill, lambda: [level]]))[0]

    def merged(self, levels: list[Value], states: States) -> list[Value]:
        """Puts the tensors together again, and gives the scalars' sums over all blocks."""
        code, totals = self.e.code, []
        for k, level in zip(self.places, levels):
            if k in self.totals:
                narrow = lane_type(_scalar(states[k]).type)
                totals.append(code.cast("fptrunc", self.raised(k, level, states[k]), narrow))
            else:
                with code.when(code.compare("ne", level, NULL)):
                    _exchange(self.e, "@esque_merge", level, states[k], self.params[k])
        return totals


def _is_short(e: Emitter, loop: Instr, count: int | None) -> bool:
    work = count and StepWork(loop, e.module.target).as_int
    return count is not None and work is not None and count * work <= _BRIEF


def _scalar(state: State) -> Value:
    assert isinstance(state, Value)
    return state


def _zero(like: State, scalar: Scalar) -> Value:
    return scalars.number(-0.0, scalar, lanes_of(_scalar(like).type))


def _exchange(e: Emitter, routine: str, spill: Value, state: State, var: Var) -> Value:
    """Calls `routine` on a tensor of sums. A small one is copied, to stay in registers."""
    assert isinstance(state, Ref)
    ref = e.heap.slot(var.type) if is_small(var.type) else state
    e.heap.fill(ref.data, state, var.type)
    count, bits = e.sizes.count(shape_of(var.type)), i64(scalar_of(var.type).bits)
    result = e.code.call("ptr", routine, CONTEXT, spill, ref.data, count, bits, e.place())
    e.heap.fill(state.data, ref, var.type)
    return result


def steps_are_short(e: Emitter, loop: Instr, tensors: Sequence[Var]) -> Value:
    """Whether one step adds so few terms to a cell that the loops in it need not spill."""
    types = {var.type for var in tensors}
    inner = instrs_in(loop.body.instrs)
    sums = (_Sums(e, i.op, i) for i in inner if isinstance(i.op, For))
    if not any(each.params[k].type in types for each in sums for k in each.places):
        return TRUE
    terms, budget = _terms_and_budget(e, loop, tensors)
    return e.code.compare("sge", budget, terms)


def _terms_and_budget(e: Emitter, loop: Instr, sums: Sequence[Var]) -> tuple[Value, Value]:
    """How many terms a step may add to one cell, and how many a cell takes between spills."""
    trip_counts, terms = TripCounts(loop), i64(1)
    for counts in dict.fromkeys(_repeats(loop.body, ())):
        terms = e.code.extreme("smax", terms, e.sizes.count(trip_counts(counts)))
    cells = e.sizes.sum(e.sizes.count(shape_of(var.type), _STEPS_TO_SPILL_A_CELL) for var in sums)
    return terms, e.code.extreme("smax", cells, i64(4 * _BLOCK))


def _repeats(block: Block, around: tuple[Instr, ...]) -> Iterator[tuple[Atom | None, ...]]:
    """For each addition to a tensor, the counts of the inner loops that may repeat its cell."""
    for instr in block.instrs:
        op = instr.op
        if isinstance(op, Call) or (isinstance(op, Store | Gemm) and op.add):
            operands = instr.indices if isinstance(op, Store) else instr.args
            where = {var for arg in operands for var in vars_in(arg)}
            loops = [
                loop.stop if isinstance(loop.op, For) else None
                for loop in around
                if isinstance(op, Call) or not (isinstance(loop.op, For) and loop.index in where)
            ]
            yield (*loops, None) if isinstance(op, Call) else tuple(loops)
        for inner in instr.blocks:
            yield from _repeats(inner, (*around, instr) if isinstance(op, For | Until) else around)


def _walks_a_tensor(loop: Instr) -> bool:
    """Whether the number of steps is bounded by the size of something in memory."""
    accesses = (i for i in instrs_in(loop.body.instrs) if isinstance(i.op, Load | Store))
    indices = (var for instr in accesses for index in instr.indices for var in vars_in(index))
    return bool(loop.rows) or loop.index in indices

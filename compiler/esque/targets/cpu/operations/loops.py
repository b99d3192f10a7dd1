"""The rules for loops: their stacked outputs, and how their steps are run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from esque import errors
from esque.base.scalars import I64
from esque.ir.control import Until
from esque.ir.low import For
from esque.ir.nodes import Instr
from esque.ir.values import scalar_of
from esque.targets.cpu.code import Value, i64, known, literal
from esque.targets.cpu.emit.usage import overwritable, stores_in_place
from esque.targets.cpu.emitter import Emitter, flatten, regroup, rule
from esque.targets.cpu.loops.blocking import run_in_blocks
from esque.targets.cpu.loops.states import State, enter, lend, step
from esque.targets.cpu.operations import threads
from esque.targets.cpu.operations.tensors import cell
from esque.targets.cpu.values import scalars
from esque.targets.cpu.vectors.vectors import VectorLoop

# Steps of a loop that LLVM should unroll. The optimiser has its reasons for leaving a shorter one.
_SHORT = range(5, 17)


@rule(For)
def _for(e: Emitter, op: For, instr: Instr) -> None:
    (body,), count = instr.blocks, e.scalar(instr.args[1])
    finals, stacked = instr.results[: len(op.roles)], instr.results[len(op.roles) :]
    if stacked:
        e.failures.require(e.code.compare("sge", count, 0), errors.NEGATIVE_SIZE, (count, I64))
    pairs = list(overwritable(instr))
    outputs = [
        e.recycle(var, (old for new, old in pairs if new is var)) or e.allocate(var)
        for var in stacked
    ]
    states = enter(e, instr.args[2:], body.params[1:], finals)
    rows, run = [ref.data for ref in outputs], partial(_run, instr, op)
    if threads.is_worth_sharing(e, op, instr):
        e.hold(finals, threads.share_out(e, op, instr, states, rows, run))
    else:
        e.hold(finals, run(e, i64(0), count, states, rows))
    e.hold(stacked, outputs)


def _run(
    instr: Instr,
    op: For,
    e: Emitter,
    start: Value,
    stop: Value,
    states: Sequence[State],
    outputs: Sequence[Value],
) -> list[State]:
    # A debugger steps through one lane at a time.
    is_wide = op.vector and not e.module.debug and known(stop) != 1
    if is_wide and stores_in_place(instr.blocks[0]):
        return VectorLoop(e, op, instr, states, outputs).run(start, stop)
    steps = partial(_scalar_steps, e, op, instr, outputs)
    return run_in_blocks(e, op, instr, start, stop, states, steps)


def _scalar_steps(
    e: Emitter,
    op: For,
    instr: Instr,
    outputs: Sequence[Value],
    start: Value,
    stop: Value,
    states: Sequence[State],
) -> list[State]:
    (body,), code, stacked = instr.blocks, e.code, instr.results[len(states) :]
    e.module.has_short_loops |= (known(stop) or 0) in _SHORT
    last = code.binary("sub", e.index(instr.args[1]), 1) if op.reverse else None

    def one(done: Value, parts: list[Value]) -> list[Value]:
        index = code.binary("sub nuw nsw", last, done) if last else done
        e.define(body.params[0], index)
        rows = [cell(e, var, data, [index]) for var, data in zip(stacked, outputs)]
        return flatten(step(e, body, regroup(states, parts), rows))

    return regroup(states, code.loop(start, stop, flatten(states), one))


@rule(Until)
def _until(e: Emitter, op: Until, instr: Instr) -> None:
    (limit, *initial), (body, test), code = instr.args, instr.blocks, e.code
    most, type = e.scalar(limit), scalar_of(limit.type)
    states = enter(e, initial, body.params, instr.results[1:])

    def below_limit(steps: Value) -> Value:
        return scalars.apply(e.module, code, "lt", type, [steps, most])

    def one(parts: list[Value]) -> tuple[list[Value], Value]:
        e.spend(i64(8))
        following = step(e, body, regroup(states, parts[1:]), [])
        with e.block(test, lambda: lend(e, test.params, following)):
            goes_on = code.binary("xor", e.scalar(test.results[0]), 1)
        steps = code.binary("add", parts[0], 1)
        return [steps, *flatten(following)], code.binary("and", goes_on, below_limit(steps))

    zero = literal(most.type, "0")
    steps, *parts = code.repeat(below_limit(zero), [zero, *flatten(states)], one)
    e.hold(instr.results, [steps, *regroup(states, parts)])

"""The rules for loops: their states, stacked outputs and steps."""

from __future__ import annotations

from collections.abc import Sequence

from esque import errors
from esque.ceir.control import Until
from esque.ceir.low import Sweep
from esque.ceir.nodes import Instr
from esque.ceir.values import Var, scalar_of
from esque.llvm import scalars
from esque.llvm.blocking import run_in_blocks
from esque.llvm.code import Value, i64, literal
from esque.llvm.emitter import Emitter, flatten, regroup, rule
from esque.llvm.heap import Ref
from esque.llvm.states import State, enter, lend, step
from esque.llvm.tensors import cell
from esque.scalars import I64


@rule(Sweep)
def _sweep(e: Emitter, op: Sweep, instr: Instr) -> None:
    (body,), count = instr.blocks, e.scalar(instr.args[1])
    finals, stacked = instr.results[: len(op.roles)], instr.results[len(op.roles) :]
    if stacked:
        e.failures.require(e.code.compare("sge", count, 0), errors.NEGATIVE_SIZE, (count, I64))
    outputs = [e.allocate(var) for var in stacked]
    states = enter(e, instr.args[2:], body.params[1:], finals)
    rows = [ref.data for ref in outputs]

    def steps(start: Value, stop: Value, states: Sequence[State]) -> list[State]:
        return _steps(e, op, instr, start, stop, states, rows)

    e.hold(finals, run_in_blocks(e, op, instr, i64(0), count, states, steps))
    e.hold(stacked, outputs)


def _steps(
    e: Emitter,
    op: Sweep,
    instr: Instr,
    start: Value,
    stop: Value,
    states: Sequence[State],
    outputs: Sequence[Value],
) -> list[State]:
    (body,), code = instr.blocks, e.code
    stacked: Sequence[Var] = instr.results[len(states) :]
    last = code.binary("sub", e.scalar(instr.args[1]), 1) if op.reverse else None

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
    results: list[Value | Ref] = [steps, *regroup(states, parts)]
    e.hold(instr.results, results)

"""The rules for loops: their stacked outputs, and how their steps are run."""

from __future__ import annotations

from functools import partial

from esque.ir.control import Until
from esque.ir.low import For
from esque.ir.nodes import Instr
from esque.ir.values import Tensor, scalar_of, shape_of
from esque.ir.walk import instrs_in
from esque.targets.cpu.blocking import run_in_blocks
from esque.targets.cpu.code import Value, i64, known, literal
from esque.targets.cpu.emitter import Emitter, rule
from esque.targets.cpu.operations.tensors import cell
from esque.targets.cpu.operations.threads import Chunks
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.heap import Ref, State, States, Values, flatten, regroup
from esque.targets.cpu.vectors.vectors import VectorLoop

# Steps of a loop that LLVM should unroll. The optimiser has its reasons for leaving a shorter one.
_SHORT = range(5, 17)


@rule(For)
def _for(e: Emitter, op: For, instr: Instr) -> None:
    count = e.scalar(instr.stop)
    if instr.outputs:
        e.require_size(count)
    outputs = [e.allocate(var).data for var in instr.outputs]
    states = [e.value(atom) for atom in instr.initial]

    def run(e: Emitter, start: Value, stop: Value, states: States, outputs: Values) -> list[State]:
        # A debugger steps through one lane at a time.
        if op.vector and not e.module.debug and known(stop) != 1:
            return VectorLoop(e, op, instr, states, outputs).run(start, stop)
        steps = partial(_scalar_steps, e, op, instr, outputs)
        return run_in_blocks(e, op, instr, start, stop, states, steps)

    if op.threads and not e.module.debug:
        e.bind(instr.finals, Chunks(op, instr).run(e, states, outputs, run))
    else:
        e.bind(instr.finals, run(e, i64(0), count, states, outputs))


def _scalar_steps(
    e: Emitter, op: For, loop: Instr, outputs: Values, start: Value, stop: Value, states: States
) -> list[State]:
    if (known(stop) or 0) in _SHORT:
        made = (var for instr in instrs_in(loop.body.instrs) for var in instr.results)
        # Steps that work on whole tensors gain nothing from being unrolled.
        e.module.has_short_loops |= all(d.as_int for var in made for d in shape_of(var.type))
    last = e.code.binary("sub", e.index(loop.stop), 1) if op.reverse else None

    def one(done: Value, parts: list[Value]) -> list[Value]:
        index = e.code.binary("sub nuw nsw", last, done) if last else done
        e.define(loop.index, index)
        rows = [cell(e, var, data, [index]) for var, data in zip(loop.outputs, outputs)]
        return flatten(_step(e, loop, regroup(states, parts), rows))

    return regroup(states, e.code.loop(start, stop, flatten(states), one))


def _step(e: Emitter, loop: Instr, states: States, rows: Values) -> list[State]:
    """Compiles one step, which writes its outputs to `rows`, and returns the next states."""
    e.bind(loop.carried, states)
    homes = [state.data if isinstance(state, Ref) else state for state in states]
    results = e.block(loop.body, dict(enumerate([*homes, *rows])))
    for atom, address in zip(loop.rows, rows):
        if not isinstance(atom.type, Tensor):  # which is there already
            e.put(atom, address)
    return results[: len(states)]


@rule(Until)
def _until(e: Emitter, op: Until, instr: Instr) -> None:
    (_, test), code = instr.blocks, e.code
    most, type = e.scalar(instr.limit), scalar_of(instr.limit.type)
    states = [e.value(atom) for atom in instr.initial]

    def below_limit(steps: Value) -> Value:
        return scalars.apply(e.module, code, "lt", type, [steps, most])

    def one(parts: list[Value]) -> tuple[list[Value], Value]:
        e.spend(i64(8))
        taken, *carried = parts
        following = _step(e, instr, regroup(states, carried), [])
        e.bind(test.params, following)
        (is_done,) = flatten(e.block(test))
        goes_on, steps = code.binary("xor", is_done, 1), code.binary("add", taken, 1)
        return [steps, *flatten(following)], code.binary("and", goes_on, below_limit(steps))

    zero = literal(most.type, "0")
    steps, *parts = code.repeat(below_limit(zero), [zero, *flatten(states)], one)
    e.bind(instr.results, [steps, *regroup(states, parts)])

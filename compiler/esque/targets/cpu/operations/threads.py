"""Sharing a loop's steps among threads.

A loop is cut into chunks by its amount of work alone, and their partial results are combined in
order, so the number of threads never changes a result. Its body becomes a function
`void (context, environment, chunk)`, which is simply called when there is one chunk.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from esque.base.scalars import Scalar
from esque.ir.low import For
from esque.ir.nodes import Instr
from esque.ir.values import Type, scalar_of, shape_of, vars_in, vars_in_type
from esque.ir.walk import free_vars
from esque.passes.analysis.costs import StepWork
from esque.targets.cpu.blocking import steps_are_short
from esque.targets.cpu.code import NULL, Code, Value, i64, ptr
from esque.targets.cpu.emitter import CALLER, Emitter
from esque.targets.cpu.operations.calls import CONTEXT_PARAMETER
from esque.targets.cpu.storage import HEADER_BYTES
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT
from esque.targets.cpu.values.heap import Ref, State, States, Values
from esque.targets.cpu.vectors.lanes import Cells, identity, stream

# (emitter, start, stop, states, outputs) -> the states after those steps
Run = Callable[[Emitter, Value, Value, States, Values], list[State]]

_MOST_CHUNKS = 32
# Every chunk but the first has tensors of sums to itself. They must be small beside its work.
_WORK_FOR_A_PRIVATE_BYTE = 32
_MOST_PRIVATE_BYTES = 64 << 20


class Chunks:
    def __init__(self, op: For, loop: Instr) -> None:
        self.op, self.loop, self.params = op, loop, loop.carried
        sizes = (var for result in loop.results for var in vars_in_type(result.type))
        self.captured = list(dict.fromkeys([*free_vars(loop.body), *vars_in(loop.stop), *sizes]))
        # The numbers of the states that are scalars, and of those that are tensors of sums.
        self.totals = [k for k, param in enumerate(self.params) if isinstance(param.type, Scalar)]
        self.sums = [k for k, role in enumerate(op.roles) if role == "add" and k not in self.totals]
        # The tensors that all chunks store into, each in cells of its own.
        self.shared = [param for param, role in zip(self.params, op.roles) if role == "disjoint"]

    def run(self, e: Emitter, states: States, outputs: Values, run: Run) -> list[State]:
        code, target = e.code, e.module.target
        count = code.extreme("smax", e.scalar(self.loop.stop), i64(0))
        terms = StepWork(self.loop, target).terms.items()
        work = e.sizes.product([count, e.sizes.sum(e.sizes.count(*term) for term in terms)])
        private_bytes = self._private_offsets(e)[-1]

        def cut() -> list[Value]:
            length = _chunk_length(e, count, work, private_bytes, 16 if self.op.vector else 1)
            chunks = code.divide(code.binary("add", count, code.binary("sub", length, 1)), length)
            size = code.binary("mul", code.binary("sub", chunks, 1), private_bytes)
            return [length, chunks, e.heap.scratch(size, 1).owner if self.sums else NULL]

        tests = code.compare("sge", work, 2 * target.chunk_work), code.compare("sgt", count, 1)
        is_large = code.binary("and", *tests)
        is_large = code.binary("and", is_large, steps_are_short(e, self.loop, self.shared))
        length, chunks, private = code.choose(is_large, [cut, lambda: [count, i64(1), NULL]])
        captured = [e.refs[v].data if v in e.refs else e.values[v] for v in self.captured]
        tensors = {k: state.data for k, state in enumerate(states) if isinstance(state, Ref)}
        passed = [count, length, private, e.place(), *captured, *tensors.values(), *outputs]
        environment = code.slot(8 * (len(passed) + _MOST_CHUNKS * len(self.totals)))
        for k, value in enumerate(passed):
            code.store(value, code.offset(environment, 8 * k))
        chunk = self._define_chunk(e, [value.type for value in passed], run)
        partials = code.offset(environment, 8 * len(passed))

        def several() -> list[Value]:
            code.call("void", "@esque_share_out", CONTEXT, ptr(chunk), environment, chunks)
            if self.sums:
                with code.counting(code.binary("sub", chunks, 1)) as number:
                    for k, data in self._private_sums(e, private, number).items():
                        _add_into(e, tensors[k], data, self.params[k].type)
                code.call("void", "@esque_release", CONTEXT, private)
            return []

        def one() -> list[Value]:
            code.call("void", chunk, CONTEXT, environment, i64(0))
            return []

        def combine(number: Value, totals: list[Value]) -> list[Value]:
            for j, k in enumerate(self.totals):
                part = code.load(totals[j].type, self._partial(code, partials, number, k))
                role, scalar = self.op.roles[k], scalar_of(self.params[k].type)
                totals[j] = scalars.apply(e.module, code, role, scalar, [totals[j], part])
            return totals

        code.choose(is_large, [several, one])
        initial = [state for state in states if isinstance(state, Value)]
        finals = iter(code.loop(i64(0), chunks, initial, combine) if initial else [])
        return [next(finals) if isinstance(state, Value) else state for state in states]

    def _define_chunk(self, outer: Emitter, types: Sequence[str], run: Run) -> str:
        """Its tensors have owners that are not counted, so threads never race on a count."""
        symbol = outer.module.symbol("chunk")
        e = Emitter(outer.module, outer.symbols, "chunk", symbol, outer.origin)
        code, environment, chunk = e.code, ptr("%environment"), Value("i64", "%chunk")
        loaded = [code.load(type, code.offset(environment, 8 * k)) for k, type in enumerate(types)]
        count, length, private, caller, *others = loaded
        code.do(f"{CALLER.name} = freeze {caller}")
        e.is_shared_out, e.literals = True, outer.literals
        e.contended = {var.type for var in self.shared}
        e.is_alone = code.compare("sge", length, count)
        rest = iter(others)
        for var, value in zip(self.captured, rest):
            e.bind([var], [value if isinstance(var.type, Scalar) else Ref(value, e.heap.static)])
        tensors = {k: next(rest) for k in range(len(self.params)) if k not in self.totals}

        def own_sums() -> list[Value]:
            sums = self._private_sums(e, private, code.binary("sub", chunk, 1))
            code.clear(sums[self.sums[0]], self._private_offsets(e)[-1])
            return list(sums.values())

        if self.sums:
            shared = [tensors[k] for k in self.sums]
            chosen = code.choose(code.compare("eq", chunk, 0), [lambda: shared, own_sums])
            tensors.update(zip(self.sums, chosen))
        states: list[State] = [
            e.heap.at(tensors[k]) if k in tensors else identity(role, scalar_of(param.type))
            for k, (role, param) in enumerate(zip(self.op.roles, self.params))
        ]
        start = code.binary("mul", chunk, length)
        stop = code.extreme("smin", code.binary("add", start, length), count)
        partials = code.offset(environment, 8 * len(types))
        for k, final in enumerate(run(e, start, stop, states, list(rest))):
            if isinstance(final, Value):
                code.store(final, self._partial(code, partials, chunk, k))
        code.do("ret void")
        e.finish("void", [CONTEXT_PARAMETER, f"ptr noalias {environment.name}", str(chunk)])
        return symbol

    def _private_offsets(self, e: Emitter) -> list[Value]:
        """Where each of one chunk's tensors of sums starts, and where the last ends."""
        offsets, line = [i64(0)], e.module.target.cache_line
        for k in self.sums:
            end = e.code.binary("add", offsets[-1], e.heap.bytes_of(self.params[k].type))
            offsets.append(e.code.binary("add", e.code.binary("or", end, line - 1), 1))
        return offsets

    def _private_sums(self, e: Emitter, block: Value, number: Value) -> dict[int, Value]:
        (*offsets, size), code = self._private_offsets(e), e.code
        start = code.offset(code.offset(block, HEADER_BYTES), code.binary("mul", number, size))
        return {k: code.offset(start, offset) for k, offset in zip(self.sums, offsets)}

    def _partial(self, code: Code, partials: Value, chunk: Value, k: int) -> Value:
        row = code.offset(partials, chunk, "i64")
        return code.offset(row, 8 * _MOST_CHUNKS * self.totals.index(k))


def _chunk_length(e: Emitter, count: Value, work: Value, private: Value, multiple: int) -> Value:
    code, least = e.code, i64(e.module.target.chunk_work)
    most = code.extreme("smin", code.divide(work, least), i64(_MOST_CHUNKS))
    if private != i64(0):
        room = code.divide(work, i64(_WORK_FOR_A_PRIVATE_BYTE))
        room = code.extreme("smin", room, i64(_MOST_PRIVATE_BYTES))
        most = code.extreme("smin", most, code.divide(room, code.binary("or", private, 1)))
    # A power of two shares out evenly among the usual numbers of threads.
    zeros = code.intrinsic("ctlz", code.binary("or", most, 1), Value("i1", "true"))
    below = code.binary("lshr", code.binary("sub", count, 1), code.binary("sub", i64(63), zeros))
    return code.binary("add", code.binary("or", below, multiple - 1), 1)


def _add_into(e: Emitter, to: Value, terms: Value, type: Type) -> None:
    scalar, width = scalar_of(type), e.module.target.vector_bits // scalar_of(type).bits
    count = e.sizes.count(shape_of(type))

    def group(index: Value, mask: Value | None) -> None:
        sums, more = (
            Cells(e.code, scalar, width, mask, e.heap.element(data, type, index), i64(1))
            for data in (to, terms)
        )
        sums.store(scalars.apply(e.module, e.code, "add", scalar, [sums.load(), more.load()]))

    stream(e.code, i64(0), count, width, group)

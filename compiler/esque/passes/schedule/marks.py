"""The passes that record on each loop how it runs. They change nothing else."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from esque.ir.control import Call, Loop
from esque.ir.low import For, Load, Store, Vectorization
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Const, scalar_of, shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.costs import CostModel, StepWork, code_size
from esque.passes.analysis.dependence import roles_of
from esque.passes.analysis.properties import is_thread_safe
from esque.passes.analysis.summaries import consumed_by
from esque.passes.analysis.uniformity import Uniformity
from esque.passes.context import Context
from esque.passes.schedule.planning import nests_in
from esque.targets.target import Target

# In instructions. The lighter a body is, the more vectors it is worth running at a time.
_LIGHT, _HEAVY = 16, 80
# Unroll-and-jam: how many rows go through an inner loop together, if its body is small enough.
_JAMMED_ROWS, _LARGEST_JAMMED = 4, 14
_JAMMED_COST = 0.6  # of a row, beside one that runs alone
_NEXT_ROW = 2  # the cost of picking a lane's row


def assign_roles(function: Function, context: Context) -> None:
    """Turns each loop into a `For`, which records how its steps depend on one another.

    Before `roles`:
        loop<reassociate>(0, N, -inf) { ... = max(...)
        ... = loop(0, N, 0.0) { ... = mul(s, v)
    After `roles`:
        for<reassociate, (max)>(0, N, -inf) { ...
        ... = for<(carried)>(0, N, 0.0) { ...
    """
    ops = {
        loop: For(loop.op.reverse, loop.op.reassociate, tuple(roles_of(loop, context.summaries)))
        for loop in instrs_in(function.body.instrs)
        if isinstance(loop.op, Loop)
    }
    _mark(function, ops)


def vectorize(function: Function, context: Context) -> None:
    """Picks the loop of each nest that runs in vectors, and the shape of those vectors.

    Before `vectorize`:
        for<()>(0, N) { |i: i64|
            ... = for<(carried)>(0, M, 0.0) {
    After `vectorize`:
        for<(), vector 8x4 overlapped>(0, N) { |i: i64|
            ... = for<(carried)>(0, M, 0.0) {

    That is the outermost loop that the cost model favours. Or it is two loops together: the inner
    one's vectors run along a row, and the outer one has a row in each lane.
    """
    costs, chosen = context.costs, dict[Instr, Vectorization]()
    for *around, loop in nests_in(function.body):
        if chosen.keys().isdisjoint(around):
            is_alone = costs[loop].vectorizes
            chosen |= {loop: _shape(loop, costs.target)} if is_alone else _with_rows(loop, costs)
    ops = {i: replace(i.op, vector=v) for i, v in chosen.items() if isinstance(i.op, For)}
    _mark(function, ops)


def _shape(loop: Instr, target: Target) -> Vectorization:
    lanes, size = _lanes(loop, target), code_size(loop.body)
    inner = [each for *_, each in nests_in(loop.body)]
    if target.has_free_masks and size > _HEAVY and not inner:
        return Vectorization(lanes, tail="folded")
    # Independent vectors hide the latency of a chain of steps, while there are registers for them.
    chains = max(sum(not shape_of(var.type) for var in each.carried) for each in (loop, *inner))
    interleave = 1
    if chains and size <= _HEAVY * (4 if inner else 1):
        is_light = size <= _HEAVY and all(code_size(i.body) <= _LIGHT for i in inner or [loop])
        interleave = 4 if is_light else 2
        while interleave > 1 and chains * interleave > target.vector_registers // 2:
            interleave //= 2
    may_repeat = not (loop.carried or isinstance(loop.stop, Const) or target.has_free_masks)
    return Vectorization(lanes, interleave, "overlapped" if may_repeat else "masked")


def _with_rows(loop: Instr, costs: CostModel) -> dict[Instr, Vectorization]:
    """The nest's loops, if the outer one gains by vectors while those inside it keep theirs."""
    rows = [row for *_, row in nests_in(loop.body)] if costs[loop].is_parallel else []
    if not rows or not all(
        costs[row].vectorizes and not row.outputs and not costs.summaries[row].has_loops
        for row in rows
    ):
        return {}
    uniformity, target = Uniformity(loop, rows), costs.target
    sharing = [row for row in rows if _shares_sums(row, uniformity)]
    each = {r: _NEXT_ROW + costs[r].best * (_JAMMED_COST if r in sharing else 1) for r in rows}
    if costs.in_vectors(loop, rows=each) >= costs[loop].best:
        return {}
    nest = {loop: Vectorization(max(_lanes(loop, target, rows), _JAMMED_ROWS), tail="folded")}
    for row in rows:
        jammed = _JAMMED_ROWS if row in sharing and code_size(row.body) <= _LARGEST_JAMMED else 1
        nest[row] = Vectorization(max(_lanes(row, target), _JAMMED_ROWS), jammed)
    return nest


def _shares_sums(row: Instr, outer: Uniformity) -> bool:
    """Whether rows that run together can combine their reductions, or their additions to a cell."""
    stores = (instr for instr in row.body.instrs if instr.op == Store(add=True))
    has_reductions = any(not shape_of(state.type) for state in row.carried)
    return has_reductions or any(not outer.varies(*store.indices) for store in stores)


def _lanes(loop: Instr, target: Target, rows: Sequence[Instr] = ()) -> int:
    """As many as fit the widest data. Indices and other integers may take two registers."""
    varying, data = Uniformity(loop, rows).varying, [*loop.body.results]
    for instr in instrs_in(loop.body.instrs):
        if isinstance(instr.op, Store):
            data.append(instr.value)
        made = varying.intersection(instr.results)
        data += [v for v in made if isinstance(instr.op, Load) or scalar_of(v.type).is_float]
    scalars = [scalar_of(atom.type) for atom in data]
    floats = [scalar.bits for scalar in scalars if scalar.is_float]
    return target.lanes(max(floats or [32, *(scalar.bits for scalar in scalars)]))


def parallelize(function: Function, context: Context) -> None:
    """Marks the outermost loop of each nest whose steps threads can share.

    Before `parallelize`:
        for<()>(0, N) { |i: i64|
            ... = for<(carried)>(0, M, 0.0) {
    After `parallelize`:
        for<(), threads>(0, N) { |i: i64|
            ... = for<(carried)>(0, M, 0.0) {
    """
    if context.is_recursive:  # its loops are mostly short
        return
    ops: dict[Instr, For] = {}
    for *around, loop in nests_in(function.body):
        # A flat loop that runs again and again is too rarely long to be worth the code.
        if not ops.keys().isdisjoint(around) or (around and not context.summaries[loop].has_loops):
            continue
        if isinstance(op := loop.op, For) and "carried" not in op.roles and _shares(loop, context):
            count, step = loop.trip_count.as_int, StepWork(loop, context.target).as_int
            pays = count is None or step is None or count * step >= 2 * context.target.chunk_work
            ops[loop] = replace(op, threads=pays)
    _mark(function, ops)


def _shares(loop: Instr, context: Context) -> bool:
    """Whether steps can run at once, and none copies a tensor from outside to change it."""
    inside, outside = list(instrs_in(loop.body.instrs)), context.summaries[loop].reads
    if (loop.trip_count.as_int or 2) < 2 or not is_thread_safe(inside, [*outside, *loop.results]):
        return False
    changed = (atom for i in inside if not isinstance(i.op, Call) for atom in consumed_by(i))
    return not any(atom in outside and shape_of(atom.type) for atom in changed)


def _mark(function: Function, ops: Mapping[Instr, For]) -> None:
    """Gives some loops new operations. No variable changes."""

    def block(old: Block) -> Block:
        return replace(old, instrs=tuple([nest(i) if i.blocks else i for i in old.instrs]))

    def nest(i: Instr) -> Instr:
        return i.with_parts(ops.get(i, i.op), i.args, i.results, tuple(map(block, i.blocks)))

    if ops:
        function.body = block(function.body)

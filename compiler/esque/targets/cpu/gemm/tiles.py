"""The innermost loops: one tile of C, computed in registers."""

from __future__ import annotations

from esque.targets.cpu.formula import Routine, Variable
from esque.targets.cpu.gemm.plan import ROWS, Plan

# (rows, columns, source, source_row, c, c_row, accumulate): copies or adds a matrix to C.
DEPOSIT = "@deposit"


def tile(vectors: int) -> str:
    """(rows, columns, depth, a, a_row, a_column, panel, c, c_row, accumulate, is_narrow)

    C is narrow if it has fewer columns in all than a vector has lanes.
    """
    return f"@tile{vectors}"


def define(plan: Plan) -> list[str]:
    return [_deposit(plan), *(_tile(plan, vectors + 1) for vectors in range(plan.vectors))]


def _tile(plan: Plan, vectors: int) -> str:
    types = ["i64", "i64", "i64", "ptr", "i64", "i64", "ptr", "ptr", "i64", "i1", "i1"]
    routine = Routine(tile(vectors), types)
    rows, columns, depth, a, a_row, a_column, panel, *result = routine.parameters
    c, c_row, accumulate, is_narrow = result
    offsets = range(0, vectors * plan.lanes, plan.lanes)
    sums = {(i, j): Variable(plan.zero(routine)) for i in range(ROWS) for j in offsets}

    # A tile that overhangs A repeats the last row.
    starts = [plan.at(a, (rows - 1).at_most(i) * a_row) for i in range(ROWS)]
    with routine.loop(depth) as step:
        line = plan.at(panel, step * plan.width)
        right = {j: plan.load(plan.at(line, j)) for j in offsets}
        for i, start in enumerate(starts):
            left = plan.splat(plan.load_one(plan.at(start, step * a_column)))
            for j in offsets:
                sums[i, j].set(left.mul_add(right[j], sums[i, j].get()))

    if vectors == 1:
        with routine.when(is_narrow):
            spilled = routine.allocate(f"[{ROWS} x {plan.vector}]")
            for i in range(ROWS):
                plan.store(sums[i, 0].get(), plan.at(spilled, i * plan.lanes))
            routine.run(DEPOSIT, rows, columns, spilled, plan.lanes, c, c_row, accumulate)
            routine.leave()

    # The last vector ends at the last column. Lanes that it shares are left to the one before.
    shared, last = offsets.stop - columns, offsets[-1]
    places = {
        (i, j): plan.at(c, (rows - 1).at_most(i) * c_row + (j - shared if j == last else j))
        for i, j in sums
    }
    with routine.when(accumulate):
        for (i, j), total in sums.items():
            old = plan.load(places[i, j])
            new = total.get() + old
            total.set(new.where(plan.first_lanes(shared), old) if j == last else new)
    for key, total in reversed(sums.items()):
        plan.store(total.get(), places[key])
    return routine.define(None, plan.attributes)


def _deposit(plan: Plan) -> str:
    routine = Routine(DEPOSIT, ["i64", "i64", "ptr", "i64", "ptr", "i64", "i1"])
    rows, columns, source, source_row, c, c_row, accumulate = routine.parameters
    with routine.loop(columns, plan.lanes) as j:
        for mask in plan.cases(columns - j):
            with routine.loop(rows) as i:
                place = plan.at(c, i * c_row + j)
                total = Variable(plan.load(plan.at(source, i * source_row + j)))
                with routine.when(accumulate):
                    total.set(total.get() + plan.load(place, mask))
                plan.store(total.get(), place, mask)
    return routine.define(None, plan.attributes)

"""The innermost loops: one tile of C, computed in registers."""

from __future__ import annotations

from esque.llvm.formula import Routine, Variable
from esque.llvm.gemm.plan import ROWS, Plan

# (rows, columns, source, source_row, c, c_row, accumulate): copies or adds a matrix to C.
DEPOSIT = "@deposit"


def tile(vectors: int) -> str:
    """(rows, columns, depth, a, a_row, a_column, panel, c, c_row, accumulate)"""
    return f"@tile{vectors}"


def define(plan: Plan) -> list[str]:
    return [_deposit(plan), *(_tile(plan, vectors + 1) for vectors in range(plan.vectors))]


def _tile(plan: Plan, vectors: int) -> str:
    types = ["i64", "i64", "i64", "ptr", "i64", "i64", "ptr", "ptr", "i64", "i1"]
    routine = Routine(tile(vectors), types)
    rows, columns, depth, a, a_row, a_column, panel, c, c_row, accumulate = routine.parameters
    offsets = range(0, vectors * plan.lanes, plan.lanes)
    sums = {(i, j): Variable(plan.zero(routine)) for i in range(ROWS) for j in offsets}

    # A tile that overhangs A repeats the last row, and drops those results.
    starts = [plan.at(a, (rows - 1).at_most(i) * a_row) for i in range(ROWS)]
    with routine.loop(depth) as step:
        line = plan.at(panel, step * plan.width)
        right = {j: plan.load(plan.at(line, j)) for j in offsets}
        for i, start in enumerate(starts):
            left = plan.splat(plan.load_one(plan.at(start, step * a_column)))
            for j in offsets:
                sums[i, j].set(left.mul_add(right[j], sums[i, j].get()))

    with routine.when(rows.equals(ROWS) & columns.equals(offsets.stop)):
        places = {(i, j): plan.at(plan.at(c, c_row * i), j) for i, j in sums}
        with routine.when(accumulate):
            for key, total in sums.items():
                total.set(total.get() + plan.load(places[key]))
        for key, total in sums.items():
            plan.store(total.get(), places[key])
        routine.leave()
    spilled = routine.allocate(f"[{len(sums)} x {plan.vector}]")
    for (i, j), total in sums.items():
        plan.store(total.get(), plan.at(spilled, i * offsets.stop + j))
    routine.run(DEPOSIT, rows, columns, spilled, offsets.stop, c, c_row, accumulate)
    return routine.define(None, plan.attributes)


def _deposit(plan: Plan) -> str:
    routine = Routine(DEPOSIT, ["i64", "i64", "ptr", "i64", "ptr", "i64", "i1"])
    rows, columns, source, source_row, c, c_row, accumulate = routine.parameters
    with routine.loop(columns, plan.lanes) as j:
        ragged = columns - j < plan.lanes
        for wanted, mask in ((~ragged, None), (ragged, plan.first_lanes(columns - j))):
            with routine.when(wanted), routine.loop(rows) as i:
                place = plan.at(c, i * c_row + j)
                total = Variable(plan.load(plan.at(source, i * source_row + j)))
                with routine.when(accumulate):
                    total.set(total.get() + plan.load(place, mask))
                plan.store(total.get(), place, mask)
    return routine.define(None, plan.attributes)

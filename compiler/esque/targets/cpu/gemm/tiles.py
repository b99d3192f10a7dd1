"""The innermost loops: one tile of C, computed in registers."""

from __future__ import annotations

from functools import partial

from esque.targets.cpu.formula import Term, fold, loop, replace_if, when
from esque.targets.cpu.gemm.plan import ROWS, Plan
from esque.targets.cpu.values import scalars

# (rows, columns, source, source_row, c, c_row, accumulate): copies or adds a matrix to C.
DEPOSIT = "@deposit"


def tile(vectors: int) -> str:
    return f"@tile{vectors}"


def define(plan: Plan) -> list[str]:
    types = ["i64", "i64", "i64", "ptr", "i64", "i64", "ptr", "ptr", "i64", "i1", "i1"]
    return [
        plan.define(DEPOSIT, ["i64", "i64", "ptr", "i64", "ptr", "i64", "i1"], _deposit),
        *(plan.define(tile(k), types, partial(_tile, k)) for k in range(1, plan.vectors + 1)),
    ]


def _tile(vectors: int, plan: Plan, *params: Term) -> None:
    """C is narrow if it has fewer columns in all than a vector has lanes."""
    rows, columns, depth, a, a_row, a_column, panel, c, c_row, accumulate, is_narrow = params
    code, offsets = c.code, range(0, vectors * plan.lanes, plan.lanes)
    cells = [(i, j) for i in range(ROWS) for j in offsets]  # each is one vector of sums
    # A tile that overhangs A repeats the last row.
    starts = [plan.at(a, (rows - 1).at_most(i) * a_row) for i in range(ROWS)]

    def add_terms(step: Term, sums: list[Term]) -> list[Term]:
        line, old, new = plan.at(panel, step * plan.width), iter(sums), []
        right = [plan.load(plan.at(line, j)) for j in offsets]
        for start in starts:
            left = plan.splat(plan.load_one(plan.at(start, step * a_column)))
            new += [left.mul_add(factor, next(old)) for factor in right]
        return new

    zero = c.like(scalars.number(0.0, plan.scalar, plan.lanes))
    sums = fold(depth, [zero] * len(cells), add_terms)

    if vectors == 1:
        with when(is_narrow):
            spilled = c.like(code.slot(ROWS * plan.lanes * plan.element_bytes))
            for i, total in enumerate(sums):
                plan.store(total, plan.at(spilled, i * plan.lanes))
            rows.call("void", DEPOSIT, columns, spilled, plan.lanes, c, c_row, accumulate)
            code.leave()

    # The last vector ends at the last column. Lanes that it shares are left to the one before.
    shared, last = offsets.stop - columns, offsets[-1]
    places = [
        plan.at(c, (rows - 1).at_most(i) * c_row + (j - shared if j == last else j))
        for i, j in cells
    ]

    def accumulated() -> list[Term]:
        return [
            (total + old).where(plan.first_lanes(shared), old) if j == last else total + old
            for (_, j), total, old in zip(cells, sums, map(plan.load, places))
        ]

    for total, place in reversed(list(zip(replace_if(accumulate, sums, accumulated), places))):
        plan.store(total, place)


def _deposit(plan: Plan, *params: Term) -> None:
    rows, columns, source, source_row, c, c_row, accumulate = params

    def deposit_vector(i: Term, j: Term, mask: Term | None) -> None:
        place, part = plan.at(c, i * c_row + j), plan.load(plan.at(source, i * source_row + j))
        (total,) = replace_if(accumulate, [part], lambda: [part + plan.load(place, mask)])
        plan.store(total, place, mask)

    with loop(columns, plan.lanes) as j:
        for mask in plan.cases(columns - j):
            with loop(rows) as i:
                deposit_vector(i, j, mask)

"""Copies part of an operand into panels, in the order that tiles read it.

`PACK(source, depth_stride, stride, depth, count, latest, panels)` takes `depth` by `count`
elements. Each panel gets `plan.width` of the `count`, as `DEPTH` rows. A vector that would start
after `latest` starts there, and overlaps the one before. What pads the last panel is never used.
"""

from __future__ import annotations

from esque.targets.cpu.formula import Term, loop, when
from esque.targets.cpu.gemm.plan import DEPTH, Plan
from esque.targets.cpu.vectors.lanes import shuffle

PACK = "@pack"


def define(plan: Plan) -> list[str]:
    return [plan.define(PACK, ["ptr", *["i64"] * 5, "ptr"], _pack)]


def _pack(plan: Plan, *params: Term) -> None:
    source, depth_stride, stride, depth, count, latest, panels = params
    code = source.code

    def place(row: Term, column: Term) -> Term:
        within = column & (plan.width - 1)
        return plan.at(panels, (column - within) * DEPTH + row * plan.width + within)

    with when(stride.equals(1)):
        whole = count & -plan.width
        with loop(depth) as row:
            start = plan.at(source, row * depth_stride)
            with loop(whole, plan.width) as column:
                here, there = plan.at(start, column), place(row, column)
                for lane in range(0, plan.width, plan.lanes):
                    plan.store(plan.load(plan.at(here, lane)), plan.at(there, lane))
        with loop(count - whole, plan.lanes) as offset:
            column = whole + offset
            first = column.at_most(latest)
            for mask in plan.cases(count - first):
                with loop(depth) as row:
                    edge = plan.load(plan.at(source, row * depth_stride + first), mask)
                    plan.store(edge, place(row, column))
        code.leave()

    with when(depth_stride.equals(1)):
        with loop(count, plan.lanes) as column:
            first = column.at_most(latest)
            starts = [(first + i).at_most(count - 1) * stride for i in range(plan.lanes)]
            with loop(depth, plan.lanes) as row:
                mask, here = plan.first_lanes(depth - row), plan.at(source, row)
                square = [plan.load(plan.at(here, start), mask) for start in starts]
                there = place(row, column)
                for i, line in enumerate(_transposed(plan, square)):
                    plan.store(line, plan.at(there, i * plan.width))
        code.leave()

    with loop(depth) as row, loop((count + (plan.lanes - 1)) & -plan.lanes) as column:
        taken = (column & -plan.lanes).at_most(latest) + (column & (plan.lanes - 1))
        offset = row * depth_stride + taken.at_most(count - 1) * stride
        code.store(plan.load_one(plan.at(source, offset)).value, place(row, column).value)


def _transposed(plan: Plan, lines: list[Term]) -> list[Term]:
    """Each round swaps one bit of an element's line number with the same bit of its lane."""
    lanes, lines = plan.lanes, list(lines)
    for bit in (1 << level for level in range(lanes.bit_length() - 1)):
        low = [lanes + lane - bit if lane & bit else lane for lane in range(lanes)]
        high = [pick + bit for pick in low]
        for i in (i for i in range(lanes) if not i & bit):
            a, b = lines[i], lines[i + bit]
            lines[i] = a.like(shuffle(a.code, a.value, low, b.value))
            lines[i + bit] = a.like(shuffle(a.code, a.value, high, b.value))
    return lines

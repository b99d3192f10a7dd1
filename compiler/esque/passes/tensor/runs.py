"""Groups neighbouring element-wise operations of one shape, so that they expand to a single nest.

Fusion would get there too, but every pass before it would first have to copy a nest for each.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from esque.ir.nodes import Block, Instr, Op
from esque.ir.values import Atom, Size, shape_of
from esque.passes.analysis.properties import is_arithmetic, is_safe, needs_divisor_checked

_LONGEST = 60


@dataclass(frozen=True, slots=True)
class Run(Op):
    """Stands for the instructions in its block, and has all their results."""


def with_runs(block: Block, apart: Collection[Atom]) -> Block:
    """Operations on the tensors in `apart` are left out of the runs."""
    instrs: list[Instr] = []
    run: list[Instr] = []

    def finish() -> None:
        results = tuple(instr.results[0] for instr in run)
        group = [run[0].with_parts(Run(), (), results, (Block((), tuple(run), results),))]
        instrs.extend(group if len(run) > 1 else run)
        run.clear()

    for instr in block.instrs:
        shape = shape_of(instr.results[0].type) if is_arithmetic(instr) else ()
        plain = not any(arg in apart or isinstance(arg, Size) for arg in instr.args)
        joins = bool(shape) and plain and not needs_divisor_checked(instr.op, instr.args)
        fits = joins and run and len(run) < _LONGEST and shape == shape_of(run[0].results[0].type)
        if run and not fits and not is_safe(instr):
            finish()
        (run if joins else instrs).append(instr)
    if run:
        finish()
    return Block(block.params, tuple(instrs), block.results)

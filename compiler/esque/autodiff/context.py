"""What the preparation and both modes know of the functions that they differentiate."""

from __future__ import annotations

from collections.abc import Sequence

from esque.autodiff.analysis.aliasing import Aliases
from esque.autodiff.analysis.coverage import Coverage
from esque.autodiff.spaces import Spaces
from esque.ir.control import Call
from esque.ir.nodes import Function, Instr
from esque.ir.walk import Effects, call_groups, hot_functions


class Context:
    def __init__(self, entries: Sequence[Function]) -> None:
        self.spaces, self.aliases, self.effects = Spaces(), Aliases(), Effects()
        self.derived: list[Function] = []  # made since they were last cleaned up
        # Of each function that has been prepared. A group is empty unless it is recursive.
        self.groups: dict[Function, frozenset[Function]] = {}
        self.coverages: dict[Function, Coverage] = {}
        self.heights: dict[Function | Instr, int] = {}
        groups = call_groups(entries)
        # The functions that no loop or recursion calls.
        self.cold = {member for group in groups for member in group} - hot_functions(groups)

    def coverage_of(self, callee: Function) -> Coverage | None:
        return None if self.groups[callee] else self.coverages[callee]

    def height(self, instr: Instr) -> int:
        """How deeply loops and branches nest in it, through calls too."""
        if isinstance(instr.op, Call):
            return self.heights.get(instr.op.function, 0)
        if instr.blocks and instr not in self.heights:
            inner = [self.height(i) for block in instr.blocks for i in block.instrs]
            self.heights[instr] = 1 + max(inner, default=0)
        return self.heights.get(instr, 0)

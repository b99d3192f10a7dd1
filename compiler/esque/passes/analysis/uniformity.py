"""How values differ between consecutive steps of a loop, which are the lanes of its vectors.

A value is uniform if all lanes share it, and varying otherwise. A varying integer is affine if it
grows by a uniform stride from each lane to the next.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from esque.base.scalars import Scalar
from esque.ir.control import If, Loop
from esque.ir.low import For, Load, Store
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Extent, Var, shape_of, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import offset_of, slope, stride


class Uniformity:
    """Of the values in a loop's body. A tensor varies if each lane has one of its own."""

    def __init__(self, loop: Instr, rows: Container[Instr] = ()) -> None:
        """The inner loops in `rows`, like those marked for vectors, run once for each lane."""
        self.index, self._rows = loop.index, rows
        self.varying = {param for param in loop.body.params if isinstance(param.type, Scalar)}
        self._visit(loop.body)

    def varies(self, *atoms: Atom) -> bool:
        return any(var in self.varying for atom in atoms for var in vars_in(atom))

    def stride(self, dim: Extent) -> Extent | None:
        """Zero if the integer is uniform, and None if it is not even affine."""
        if any(var in self.varying and var is not self.index for var in dim.symbols()):
            return None
        step = slope(dim, self.index)
        return None if step is None or self.index in step.symbols() else step

    def _visit(self, block: Block) -> None:
        for instr in block.instrs:
            if isinstance(instr.op, Loop):
                self._visit_loop(instr)
            elif isinstance(instr.op, If):
                for arm in instr.blocks:
                    self._visit(arm)
                for result, *values in zip(instr.results, *(arm.results for arm in instr.blocks)):
                    if isinstance(result.type, Scalar) and self.varies(instr.condition, *values):
                        self.varying.add(result)
            elif not isinstance(instr.op, Store) and self.varies(*instr.args):
                self.varying.update(instr.results)

    def _visit_loop(self, loop: Instr) -> None:
        """A loop-carried value that turns out to vary is a reason to look at the body again."""
        self.varying.update(loop.outputs)
        is_row = loop in self._rows or (isinstance(loop.op, For) and loop.op.vector)
        self._visit(loop.body)
        known = len(self.varying)
        for state, final, *sources in zip(loop.carried, loop.finals, loop.initial, loop.yielded):
            if self.varies(*sources) or (is_row and isinstance(state.type, Scalar)):
                self.varying.update((state, final))
        if len(self.varying) > known:
            self._visit_loop(loop)


def address_of(access: Instr) -> Extent:
    """Of the element that a load or a store touches, counted from the tensor's first."""
    return offset_of(shape_of(access.tensor.type), access.subscripts)


def strided_loads(instrs: Sequence[Instr], index: Var) -> int:
    """How many loads jump through memory as an induction variable advances."""
    loads = (instr for instr in instrs_in(instrs) if isinstance(instr.op, Load))
    return sum(stride(address_of(load), index) not in (-1, 0, 1) for load in loads)


def slides(outer: Instr, inner: Instr) -> bool:
    """Whether an inner loop adds to a run of cells that each outer step shifts by one."""
    stores = (instr for instr in inner.body.instrs if instr.op == Store(add=True))
    return any(
        all(stride(store.subscripts[-1], loop.index) in (1, -1) for loop in (outer, inner))
        for store in stores
    )

"""Picks the matrix products that go to `Gemm`, each with the addition that follows it.

Before `products`:
    %1: f32[N, M] = mat_mul(c, d)
    %2: f32[N, M] = add(%0, %1)
After `products`:
    %1: f32[N, M] = product(c, d, %0)
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from esque.ir.builder import Copier
from esque.ir.control import Loop
from esque.ir.nodes import Function, Instr, Op
from esque.ir.ops import Args, Blocks, Broadcast, Index, MatMul, Transpose, require_types
from esque.ir.values import Atom, Type, scalar_of, shape_of
from esque.ir.walk import instrs_in, reads
from esque.passes.analysis.properties import is_arithmetic
from esque.passes.context import Context
from esque.passes.tensor.accumulators import ADD, ADD_IN_PLACE, read_once_in
from esque.passes.tensor.gemm import pays
from esque.simplify import prune


@dataclass(frozen=True, slots=True)
class Product(Op):
    """(a, b): `a @ b`, of float matrices. (a, b, total) adds it in place, if `b` has no batch."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        a, b, *total = args
        types = MatMul().infer([a, b], blocks)
        require_types(total, types * len(total), "the total and the product")
        return types


def pick_products(function: Function, context: Context) -> None:
    instrs = list(instrs_in(function.body.instrs))
    if any(map(_is_large_product, instrs)):
        function.body = prune(_Picker(function, instrs).body(function.body), context.effects)


class _Picker(Copier):
    def __init__(self, function: Function, instrs: list[Instr]) -> None:
        super().__init__()
        self.read_once = read_once_in(function)
        self.definitions: dict[Atom, Instr] = {var: i for i in instrs for var in i.results}
        left = {p for i in instrs if isinstance(i.op, Loop) for p in _for_loop_passes(i)}
        products = (i for i in instrs if _is_large_product(i) and i not in left)
        self.picked: set[Atom] = {i.result for i in products if all(map(self._is_data, i.args))}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr.op == MatMul() and instr.result in self.picked:
            return [self.one(Product(), *args)]
        if instr.op in (ADD, ADD_IN_PLACE) and self.read_once.issuperset(instr.args):
            total, term = instr.args
            # Any other addition is better fused with the element-wise work around it.
            in_place = instr.op == ADD_IN_PLACE or total in self.picked
            if in_place and term in self.picked and total.type == term.type:
                made = self.definitions[term]
                a, b = made.args
                if made.op == MatMul() and len(shape_of(b.type)) == 2:
                    self.picked.add(instr.result)
                    return [self.one(Product(), *self.atoms([a, b, total]))]
        return super().rewrite(instr, args)

    def _is_data(self, operand: Atom) -> bool:
        """Not if it only repeats or rearranges other tensors, as the loop passes can see how."""
        made = self.definitions.get(operand)
        if made and isinstance(made.op, Index | Transpose):
            source, *_ = made.args
            return self._is_data(source)
        if made and isinstance(made.op, Loop) and operand in made.outputs:
            work = (i for i in instrs_in([made]) if is_arithmetic(i) or i.op == MatMul())
            return any(scalar_of(instr.result.type).is_float for instr in work)
        return not (made and isinstance(made.op, Broadcast))


def _is_large_product(instr: Instr) -> bool:
    if not isinstance(instr.op, MatMul) or not scalar_of(instr.result.type).is_float:
        return False
    a, b = (shape_of(operand.type) for operand in instr.args)
    return min(len(a), len(b)) > 1 and pays(a[:-1] if len(b) == 2 else a[-2:-1], b[-1:], a[-1:])


def _for_loop_passes(loop: Instr) -> Iterator[Instr]:
    """The products that can be taken once for all steps, as one factor never varies."""
    varying: set[Atom] = {loop.index, *loop.carried}
    computed: set[Atom] = {*loop.carried}  # and not just picked from a tensor outside
    for instr in loop.body.instrs:
        only_picked = computed.isdisjoint(arg for arg in instr.args if shape_of(arg.type))
        if instr.op == MatMul() and only_picked and not varying.issuperset(instr.args):
            yield instr
        if not varying.isdisjoint(reads(instr)):
            varying.update(instr.results)
            if not (only_picked and isinstance(instr.op, Index | Transpose)):
                computed.update(instr.results)

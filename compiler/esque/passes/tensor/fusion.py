"""Fuses neighbouring element-wise operations of one shape, so that they expand to a single nest.

Loop fusion would get there too, but every pass before it would first copy a nest for each.

Before `fuse-elementwise`:
    %0: f32[N] = exp(x)
    %1: f32[N] = mul(%0, y)
After `fuse-elementwise`:
    %0: f32[N] = fused(x, y) { |%1: f32, %2: f32|
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from esque.ir.builder import Builder
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Args, Blocks, broadcast_shape, require_types
from esque.ir.values import Atom, Const, Size, Type, Var, element_of, shape_of, tensor
from esque.ir.walk import count_uses, map_blocks
from esque.passes.analysis.properties import is_arithmetic, is_safe, needs_divisor_checked
from esque.passes.context import Context

_LONGEST = 60


@dataclass(frozen=True, slots=True)
class Fused(Op):
    """Like `Elementwise`, with a block on scalars in place of a primitive."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (body,), shape = blocks, broadcast_shape([shape_of(arg.type) for arg in args])
        require_types(body.params, [element_of(arg.type) for arg in args], "the elements")
        return [tensor(result.type, shape) for result in body.results]


def fuse_elementwise(function: Function, context: Context) -> None:
    function.body = _in_block(function.body, count_uses(function.body))


def _in_block(block: Block, uses: Counter[Atom]) -> Block:
    instrs: list[Instr] = []
    group: list[Instr] = []  # may still grow, so safe scalar code moves above it
    for instr in block.instrs:
        checked = needs_divisor_checked(instr.op, instr.args) or Size in map(type, instr.args)
        shape = shape_of(instr.result.type) if is_arithmetic(instr) and not checked else ()
        fits = 0 < len(group) < _LONGEST and shape == shape_of(group[-1].result.type)
        if not fits and not is_safe(instr):
            instrs += _fused(group, uses)
            group = []
        (group if shape else instrs).append(map_blocks(instr, lambda b: _in_block(b, uses)))
    return replace(block, instrs=(*instrs, *_fused(group, uses)))


def _fused(group: list[Instr], uses: Counter[Atom]) -> list[Instr]:
    if len(group) < 2:
        return group
    inside, made = Counter(a for i in group for a in i.args), [instr.result for instr in group]
    args = tuple(arg for arg in inside if arg not in made and not isinstance(arg, Const))
    results = tuple(var for var in made if uses[var] > inside[var])
    params, b = tuple(Var("", element_of(arg.type)) for arg in args), Builder()
    elements: dict[Atom, Atom] = dict(zip(args, params))
    for instr in group:
        operands = (elements.get(arg, arg) for arg in instr.args)
        elements[instr.result] = b.inherit(instr).one(instr.op, *operands)
    body = Block(params, tuple(b.instrs), tuple(elements[var] for var in results))
    return [group[0].with_parts(Fused(), args, results, (body,))]

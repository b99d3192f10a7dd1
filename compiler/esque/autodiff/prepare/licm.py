"""Loop-invariant code motion, for work that dwarfs the rest of a step.

The optimiser would move `mean(x)` out of `tabulate(N, |i| x[i] - mean(x))`, but not its adjoint.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from esque.autodiff.context import Context
from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, If, Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Convert, Elementwise, MatMul, Reduce, Reverse, Transpose
from esque.ir.values import Enum, Var, element_of, is_differentiable, vars_in_type
from esque.ir.walk import free_vars, map_blocks, reads


def expensive_invariants(
    block: Block, varying: Iterable[Var], function: Function, cx: Context
) -> list[Instr]:
    """The instructions that are worth moving out of a repeated block, with those they need."""
    changing, fixed, checked, coverage = set(varying), [], False, cx.coverages[function]
    for instr in block.instrs:
        has_effects = cx.effects(instr)
        checked |= has_effects  # what follows a check may rely on it
        movable = not has_effects and (not checked or _cannot_fail(instr))
        if movable and changing.isdisjoint(reads(instr)):
            fixed.append(instr)
        else:
            changing.update(instr.results)
    local = {result for instr in fixed for result in instr.results}
    costs = {
        instr: cost
        for instr in fixed
        if coverage.views.isdisjoint(instr.results)
        and (cost := coverage.work([instr], instr.results)).as_int != 1
    }
    if not costs:
        return []
    rest = coverage.work([i for i in block.instrs if local.isdisjoint(i.results)], block.results)
    needed: set[Var] = set()
    moved = []
    for instr in reversed(fixed):
        is_expensive = instr in costs and not coverage.covers(rest, costs[instr])
        if is_expensive or not needed.isdisjoint(instr.results):
            moved.append(instr)
            needed.update(reads(instr))
    for type in (result.type for instr in moved for result in instr.results):
        if isinstance(element_of(type), Enum) or not local.isdisjoint(vars_in_type(type)):
            return []
    return moved[::-1]


def _cannot_fail(instr: Instr) -> bool:
    """Whether it is arithmetic on floats, given that it has no effects."""
    op, args = instr.op, instr.args
    if isinstance(op, Call) and op.function.in_library:
        args = args[op.function.size_count :]
    elif not isinstance(op, Elementwise | MatMul | Reduce | Reverse | Transpose):
        return isinstance(op, Convert)
    return all(is_differentiable(arg.type) for arg in args)


def hoist_invariants(function: Function, cx: Context) -> Block:
    """Moves them one loop further out."""
    irregular = cx.coverages[function].irregular

    def hoist(block: Block) -> Block:
        b = Builder()
        for instr in block.instrs:
            step = instr.body if isinstance(instr.op, Loop) and instr not in irregular else None
            if step and (moved := expensive_invariants(step, step.params, function, cx)):
                rest = replace(step, instrs=tuple(i for i in step.instrs if i not in moved))
                _if_it_runs(b, instr, moved, free_vars(rest))
                b.add(replace(instr, blocks=(rest,)))
            else:
                b.add(map_blocks(instr, hoist))
        return block if tuple(b.instrs) == block.instrs else replace(block, instrs=tuple(b.instrs))

    return hoist(function.body)


def _if_it_runs(b: Builder, loop: Instr, moved: Sequence[Instr], used: Sequence[Var]) -> None:
    """Without a step there must be no error, and no infinite slope to meet a zero adjoint."""
    if (loop.trip_count.as_int or 0) > 0:
        b.instrs += moved
        return
    b.inherit(loop)
    results = tuple(var for instr in moved for var in instr.results if var in used)
    blanks = b.block((), lambda: [b.blank(var.type) for var in results])
    arms = Copier().copy_block(Block((), tuple(moved), results)), blanks
    b.add(loop.with_parts(If(), (b.apply("lt", *loop.bounds),), results, arms))

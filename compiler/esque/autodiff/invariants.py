"""Moves work out of a loop before it is differentiated, if it dwarfs the rest of a step.

The optimiser would move `mean(x)` out of `tabulate(N, |i| x[i] - mean(x))`, but not its adjoint.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from esque.autodiff.coverage import Coverage
from esque.autodiff.flow import steps_of
from esque.autodiff.spaces import blank
from esque.base.scalars import Scalar
from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, If, Loop
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Convert, Elementwise, MatMul, Reduce, Reverse, Transpose
from esque.ir.values import (
    Atom,
    Var,
    element_of,
    is_differentiable,
    scalar_of,
    shape_of,
    vars_in_type,
)
from esque.ir.walk import Effects, free_vars, reads


def dear_invariants(
    block: Block, varying: Iterable[Var], coverage: Coverage, effects: Effects
) -> list[Instr]:
    """The instructions that are worth moving out of a repeated block, with those they need."""
    changing, fixed, checked = set(varying), [], False
    for instr in block.instrs:
        has_effects = effects(instr)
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
        is_dear = instr in costs and not coverage.covers(rest, costs[instr])
        if is_dear or not needed.isdisjoint(instr.results):
            moved.append(instr)
            needed.update(reads(instr))
    types = [result.type for instr in moved for result in instr.results]
    plain = all(
        isinstance(element_of(t), Scalar) and local.isdisjoint(vars_in_type(t)) for t in types
    )
    return moved[::-1] if plain else []


def _cannot_fail(instr: Instr) -> bool:
    """Whether it is arithmetic on floats, given that it has no effects."""
    op, args = instr.op, instr.args
    if isinstance(op, Call) and op.function.in_library:
        args = args[op.function.size_count :]
    elif not isinstance(op, Elementwise | MatMul | Reduce | Reverse | Transpose):
        return isinstance(op, Convert)
    return all(is_differentiable(arg.type) for arg in args)


def invariant_arguments(loop: Instr) -> Iterator[tuple[Instr, list[bool]]]:
    """The calls that each step makes, and which of their arguments are the same every time."""
    outer = set(free_vars(loop.blocks[0]))
    for instr in loop.blocks[0].instrs:
        if isinstance(instr.op, Call):
            yield instr, [arg in outer or not isinstance(arg, Var) for arg in instr.args]


def hoist(block: Block, coverage: Coverage, effects: Effects) -> Block | None:
    """`block` with dear invariants one loop further out, if it has any."""
    b, changed = Builder(), False
    for instr in block.instrs:
        moved: Sequence[Instr] = ()
        if isinstance(instr.op, Loop) and instr not in coverage.seldom:
            step = instr.blocks[0]
            moved = dear_invariants(step, step.params, coverage, effects)
        if moved:
            rest = replace(step, instrs=tuple(i for i in step.instrs if i not in moved))
            _if_it_runs(b, instr, moved, free_vars(rest))
            blocks: list[Block | None] = [rest]
        else:
            blocks = [hoist(inner, coverage, effects) for inner in instr.blocks]
        changed |= any(blocks)
        b.add(replace(instr, blocks=tuple(new or old for new, old in zip(blocks, instr.blocks))))
    return replace(block, instrs=tuple(b.instrs)) if changed else None


def _if_it_runs(b: Builder, loop: Instr, moved: Sequence[Instr], used: Sequence[Var]) -> None:
    """Without a step there must be no error, and no infinite slope to meet a zero adjoint."""
    if (steps_of(loop).as_int or 0) > 0:
        b.instrs += moved
        return
    b.inherit(loop)
    results = tuple(var for instr in moved for var in instr.results if var in used)

    def blanks() -> Iterator[Atom]:
        for var in results:
            yield b.broadcast(blank(scalar_of(var.type)), shape_of(var.type))

    arms = Copier().copy_block(Block((), tuple(moved), results)), b.block((), blanks)
    b.add(loop.with_parts(If(), (b.apply("lt", *loop.args[:2]),), results, arms))

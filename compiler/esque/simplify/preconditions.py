"""Lets a function's own check fail before a loop finds that its rows have a negative size.

A loop sizes its outputs before its first step. Over a batch of images that are too small, it would
report "size -2 is negative" where `conv2d` has something better to say.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from esque.base.scalars import Scalar
from esque.ir.builder import Copier, inline
from esque.ir.control import Call, Loop, Print
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Var, shape_of
from esque.ir.walk import Effects, instrs_in, reads
from esque.simplify.dead_code import prune


def with_preconditions(function: Function, body: Block, effects: Effects) -> Block:
    copier = _Preconditions(function, effects)
    return copier.body(body) if any(map(copier.is_doubtful, instrs_in(body.instrs))) else body


class _Preconditions(Copier):
    def __init__(self, function: Function, effects: Effects) -> None:
        super().__init__()
        self.effects, self.sizes = effects, set(function.shape_params)

    def is_doubtful(self, instr: Instr) -> bool:
        stacks = instr.outputs if isinstance(instr.op, Loop) else ()
        dims = (dim for stack in stacks for dim in shape_of(stack.type)[1:])
        return not all(dim.is_nonnegative(self.sizes.__contains__) for dim in dims)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        results = self.copy(instr, instr.op, args)
        if self.is_doubtful(self.instrs[-1]):
            loop = self.instrs.pop()
            step = loop.body
            first = Block((), tuple(self._first_checks(step.instrs, set(step.params))), ())
            if (checks := prune(first, self.effects)).instrs:
                runs = self.apply("lt", *loop.bounds)
                self.branch(runs, lambda: inline(self, checks, ()), lambda: ())
            self.instrs.append(loop)
        return results

    def _first_checks(self, instrs: Sequence[Instr], varying: set[Var]) -> Iterator[Instr]:
        """The work on scalars that every step begins with, also in the library's functions."""
        for instr in instrs:
            if isinstance(instr.op, Call) and self.effects(instr):
                if instr.op.function.in_library:
                    yield from self._first_checks(self._opened(instr, instr.op.function), varying)
                return
            operands = reads(instr)
            inner = [i.op for i in instrs_in([instr])]
            scalars = all(isinstance(var.type, Scalar) for var in (*operands, *instr.results))
            plain = scalars and not any(isinstance(op, Call | Loop | Print) for op in inner)
            if plain and varying.isdisjoint(operands):
                yield instr
            elif self.effects(instr):
                return
            else:
                varying.update(instr.results)

    def _opened(self, call: Instr, callee: Function) -> list[Instr]:
        """The callee's instructions, placed at the call."""
        copier = Copier(call.origin)
        copier.copies.update(zip(callee.params, call.args))
        copier.inline_call(replace(callee.body, params=()), ())
        return copier.instrs

"""Gives a recursion that branches over shrinking sizes a base case of straight-line code.

Nearly all its calls are for the smallest sizes. Each of those gets a copy of the function, in which
the size is constant and nothing recurses. This comes before differentiation, which would otherwise
have each of those calls save its values on the heap.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.builder import Copier
from esque.ir.control import Call, Invoke, Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Const, Var, dim_of, substitute_type
from esque.ir.walk import call_groups, instrs_in, map_functions
from esque.simplify import Simplifier, prune

_BASE_SIZE, _LARGEST_BODY = 4, 100


def unfold_recursion(entries: Sequence[Function]) -> list[Function] | None:
    """A copy of the program, or None if it has no such recursion."""
    alone = (group[0] for group in call_groups(entries, rules=True) if len(group) == 1)
    if not any(map(_base_case, alone)):
        return None
    return map_functions(entries, _with_base_case, rules=True)


def _with_base_case(function: Function) -> Block:
    base = _base_case(function)
    if base is None:
        return function.body
    base.checkpoint = True  # it is quicker to run again than to save from
    copier, (size, *others) = Copier(function.origin), function.params

    def small() -> list[Atom]:
        by: dict[Var, Atom] = dict(zip(base.params, others))
        args = [copier.conform(a, substitute_type(p.type, by)) for a, p in zip(others, base.params)]
        return [*map(copier.conform, copier.call(base, args), function.result_types)]

    def dispatch(*params: Var) -> Sequence[Atom]:
        is_small = copier.apply("eq", size, _BASE_SIZE)
        return copier.branch(is_small, small, lambda: copier.splice(function.body, params))

    return copier.block(function.params, dispatch)


def _base_case(function: Function) -> Function | None:
    instrs = list(instrs_in(function.body.instrs))
    calls = [i for i in instrs if isinstance(i.op, Invoke) and i.op.function is function]
    repeats = (
        i in calls for loop in instrs if isinstance(loop.op, Loop) for i in instrs_in([loop])
    )
    plain = not (function.vjp_rule or function.jvp_rule or function.checkpoint)
    if function.size_count != 1 or len(instrs) > _LARGEST_BODY or function.inline is False:
        return None
    if not plain or not calls or not (len(calls) > 1 or any(repeats)):
        return None
    shrinks = all(dim_of(call.args[0]) != Dim.of(function.params[0]) for call in calls)
    return _Unfolder(function, _BASE_SIZE, {}).unfold() if shrinks else None


class _Unfolder(Simplifier):
    def __init__(self, function: Function, size: int, done: dict[int, Function | None]) -> None:
        super().__init__()
        self.function, self.size, self.done = function, size, done
        self.ends = True  # whether each call so far is for a smaller size that ends in turn

    def unfold(self) -> Function | None:
        """The function at one size, which is no longer a parameter."""
        function, size = self.function, Const(self.size, I64)
        self.copies[function.params[0]] = size
        params = self.fresh(function.params[1:])
        types = tuple(substitute_type(type, self.copies) for type in function.result_types)
        copy = Function(function.name, params, types, origin=function.origin, inline=True)
        body = self.block(params, lambda *args: self.splice(function.body, [size, *args]))
        copy.body = prune(body, self.effects)
        return copy if self.ends else None

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if not isinstance(instr.op, Invoke) or instr.op.function is not self.function:
            return super().rewrite(instr, args)
        size = dim_of(args[0]).as_int
        if size is not None and 0 <= size < self.size and isinstance(instr.op, Call):
            if size not in self.done:
                self.done[size] = _Unfolder(self.function, size, self.done).unfold()
            if smaller := self.done[size]:
                return super().rewrite(replace(instr, op=Call(smaller)), args[1:])
        self.ends = False
        return super().rewrite(instr, args)

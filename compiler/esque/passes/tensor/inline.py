"""Inlines calls within a budget, and simplifies the result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from esque import errors
from esque.base.scalars import I64
from esque.ir.builder import Copier
from esque.ir.control import Assert, Call
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Tensor, Var, dim_of, substitute_type
from esque.ir.walk import (
    Effects,
    call_groups,
    copy_header,
    hot_functions,
    instrs_in,
    is_recursive,
)
from esque.passes.tensor.constants import constant_sizes
from esque.simplify import Simplifier, prune

# Sizes are in scalar operations. One on tensors becomes a loop, and counts as several.
_TENSOR_OPERATION = 5
_SMALL, _HINTED, _MOST_GROWTH = 40, 2000, 1000


def inline_calls(entries: Sequence[Function]) -> list[Function]:
    """A copy of the program. Each function that remains is copied once, from the top down."""
    groups = call_groups(entries)
    inlined, effects = _choose(entries, groups), Effects()
    kept = [f for group in groups for f in group if f not in inlined or f in entries]
    constants = constant_sizes(entries)
    copies: dict[Function, Function] = {}
    copiers = [_Inliner(inlined, copies, effects) for _ in kept]
    for function, copier in zip(kept, copiers):
        copies[function] = _header(function, copier, constants)
        # Until it is copied, its callers see its effects in the body that it had.
        copies[function].body = function.body
    for function, copier in zip(kept, copiers):
        copy = copies[function]
        copier.sizes = set(copy.params[: copy.size_count])
        args = [constants.get(old, new) for old, new in zip(function.params, copy.params)]
        copy.body = prune(copier.copy_body(function.body, copy.params, args), effects)
    return [copies[entry] for entry in entries]


def _header(function: Function, copier: Copier, constants: dict[Var, Atom]) -> Function:
    """A constant size stays a parameter, but the types mention only its value."""
    copy = replace(copy_header(function, copier), vjp_rule=None, jvp_rule=None)
    known = {
        new: constants[old] for old, new in zip(function.params, copy.params) if old in constants
    }
    if known:
        for param in copy.params:
            param.type = substitute_type(param.type, known)
        copy.result_types = tuple(substitute_type(type, known) for type in copy.result_types)
        copy.signature = None
    return copy


def _choose(entries: Sequence[Function], groups: list[list[Function]]) -> set[Function]:
    """Only a function with one caller may be large, so the program cannot grow exponentially."""
    bodies = {f: list(instrs_in(f.body.instrs)) for group in groups for f in group}
    calls = (i.op for body in bodies.values() for i in body if isinstance(i.op, Call))
    sites = Counter([*entries, *(call.function for call in calls)])
    sizes: dict[Function, int] = {}  # of those chosen, with what they inline in turn

    def weight(instr: Instr) -> int:
        if isinstance(instr.op, Call) and instr.op.function in sizes:
            return sizes[instr.op.function]
        on_tensors = any(isinstance(result.type, Tensor) for result in instr.results)
        return _TENSOR_OPERATION if on_tensors else 1

    hot, spare = hot_functions(groups), 2 * _MOST_GROWTH + sum(map(len, bodies.values()))
    for group in groups:
        function = group[0]
        if function.inline is False or is_recursive(group):
            continue
        size = 1 + sum(map(weight, bodies[function]))
        growth = size * (sites[function] - 1)
        # Only loops gain much: those that it is called in, and those that it can fuse with.
        gains = function in hot or any(isinstance(p.type, Tensor) for p in function.params)
        if not growth or size <= (_HINTED if function.inline else _SMALL):
            sizes[function] = size
        elif gains and growth <= min(_MOST_GROWTH, spare):
            sizes[function], spare = size, spare - growth
    return set(sizes)


class _Inliner(Simplifier):
    def __init__(
        self, inlined: Collection[Function], functions: dict[Function, Function], effects: Effects
    ) -> None:
        super().__init__(effects)
        self.inlined, self.functions = inlined, functions
        self.sizes: set[Var] = set()

    def copy_body(self, body: Block, params: Sequence[Var], args: Sequence[Atom]) -> Block:
        return self.block(params, lambda *_: self.splice(body, args))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if not isinstance(instr.op, Call):
            return super().rewrite(instr, args)
        callee = instr.op.function
        if callee not in self.inlined:
            return super().rewrite(replace(instr, op=Call(self.functions[callee])), args)
        for size in args[: callee.size_count]:
            self._check_size(size)
        return self.inline_call(callee.body, args)

    def _check_size(self, size: Atom) -> None:
        if not dim_of(size).is_nonnegative(self.sizes.__contains__):
            holds = self.make(Elementwise("le"), Const(0, I64), size)
            self.emit(Assert(errors.NEGATIVE_SIZE), [holds, size])

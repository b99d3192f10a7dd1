"""Inlines the calls whose own derivative would read badly or cost too much."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from esque.autodiff.context import Context
from esque.autodiff.prepare.licm import expensive_invariants
from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Conform, Index
from esque.ir.values import Atom, Var, is_differentiable, shape_of
from esque.ir.walk import free_vars, instrs_in, reachable

# In instructions. The last two bound the growth from inlining, which could be exponential.
_SMALL, _LARGE, _LARGEST = 12, 200, 1000


def inline_single_calls(function: Function, cx: Context) -> Function:
    """A copy that holds what it calls from one place only, so that a gradient reads as one piece.

    A rule, a recursion or a shared helper stays a call, and is differentiated once.
    """
    root, b = function.variant("", function.params, function.result_types), Builder(function.origin)
    root.name, root.body = "", b.block(root.params, lambda *args: b.call(function, args))
    calls = (i.op for f in reachable(root) for i in instrs_in(f.body.instrs))
    sites = Counter(op.function for op in calls if isinstance(op, Call))

    def is_only_use(_: Instr, callee: Function, args: Sequence[Atom]) -> bool:
        own = not callee.in_library and callee.inline is not False
        return _can_inline(callee, cx) and sites[callee] == 1 and own

    root.body = _Inliner(is_only_use).body(root.body)
    return root


def inline_helpers(function: Function, cx: Context) -> Block:
    """Small library functions, those marked `@inline`, and those given a tensor to read in part."""

    def wanted(_: Instr, callee: Function, args: Sequence[Atom]) -> bool:
        floats = [(k, arg) for k, arg in enumerate(args) if is_differentiable(arg.type)]
        if not floats or not _can_inline(callee, cx):
            return False
        instrs = list(instrs_in(callee.body.instrs))
        if callee.in_library and not any(instr.blocks for instr in instrs):
            return len(instrs) <= _SMALL
        # An accumulator cannot be passed twice, nor by the row: a read would cost a tensor.
        in_part = [a for k, a in floats if shape_of(a.type) and not cx.aliases.is_dense(callee, k)]
        shared = len(set(in_part)) < len(in_part) or not inliner.views.isdisjoint(in_part)
        return len(instrs) <= _LARGE and bool(callee.inline or shared)

    inliner, body = _Inliner(wanted), function.body
    has_work = any(isinstance(instr.op, Call | Conform) for instr in instrs_in(body.instrs))
    return inliner.body(body) if has_work else body


def inline_obstacles(function: Function, cx: Context) -> Block:
    """The calls that hide a view from its reads, or invariant work from its loop."""
    calls = set(_obstacles(function, cx))
    return _Inliner(lambda call, *_: call in calls).body(function.body) if calls else function.body


def _obstacles(function: Function, cx: Context) -> Iterator[Instr]:
    coverage = cx.coverages[function]

    def inlinable(instr: Instr) -> Function | None:
        if not isinstance(instr.op, Call) or not _can_inline(callee := instr.op.function, cx):
            return None
        return callee if sum(1 for _ in instrs_in(callee.body.instrs)) <= _LARGEST else None

    for instr in instrs_in(function.body.instrs):
        if coverage.views and (callee := inlinable(instr)):
            pairs = zip(instr.args, callee.params)
            partial = [arg for arg, param in pairs if param not in cx.coverages[callee].whole]
            if not coverage.views.isdisjoint([*instr.results, *partial]):
                yield instr
        elif isinstance(instr.op, Loop) and instr not in coverage.irregular:
            for call in instr.body.instrs:
                if callee := inlinable(call):
                    pairs, outer = zip(call.args, callee.params), free_vars(instr.body)
                    varying = [p for arg, p in pairs if isinstance(arg, Var) and arg not in outer]
                    if varying and expensive_invariants(callee.body, varying, callee, cx):
                        yield call


def _can_inline(function: Function, cx: Context) -> bool:
    special = function.vjp_rule or function.jvp_rule or function.checkpoint
    return not special and not cx.groups[function]


class _Inliner(Copier):
    def __init__(self, wanted: Callable[[Instr, Function, Sequence[Atom]], bool]) -> None:
        super().__init__()
        self.wanted = wanted
        self.views: set[Atom] = set()  # the copies that are parts of other tensors

    def add(self, instr: Instr) -> None:
        if isinstance(instr.op, Index):
            self.views.update(instr.results)
        super().add(instr)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if isinstance(op, Conform):  # inlining may have shown its sizes to be equal
            value, *_ = args
            return [self.conform(value, *op.infer(args, ()))]
        if not isinstance(op, Call) or not self.wanted(instr, op.function, args):
            return self.copy(instr, op, args)
        body = op.function.body
        if op.function.in_library:  # its parameters' names would mean nothing to the user
            self.copies.update(zip(body.params, args))
            results = self.inline_call(replace(body, params=()), ())
        else:
            results = self.inline_call(body, args)
        for result, named in zip(results, instr.results):
            renamed = named.name or op.function.in_library
            if renamed and isinstance(result, Var) and result not in args:
                result.name = named.name
        return results

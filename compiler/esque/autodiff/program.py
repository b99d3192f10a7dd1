"""What both modes know of the functions that they differentiate, and how those are made ready."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from esque.autodiff.flow import MARK, Buffers
from esque.autodiff.inlining import Inliner, RowMerger, Sharer
from esque.autodiff.spaces import Spaces
from esque.ceir.builder import Builder
from esque.ceir.control import Call
from esque.ceir.nodes import Block, Function, Instr
from esque.ceir.ops import Elementwise, MatMul, Reduce
from esque.ceir.values import Atom, is_differentiable, shape_of
from esque.ceir.walk import Effects, call_groups, instrs_in, is_recursive, reachable
from esque.primitives import PRIMITIVES
from esque.simplify import prune

# In instructions. The second bounds the growth from inlining, which could be exponential.
_SMALL, _LARGE = 12, 200


class Program:
    def __init__(self) -> None:
        self.spaces, self.buffers, self.effects = Spaces(), Buffers(), Effects()
        self.derived: list[Function] = []  # made since they were last tidied
        self.groups: dict[Function, frozenset[Function]] = {}  # empty if not recursive
        self._heights: dict[Function | Instr, int] = {}

    def open(self, function: Function) -> Function:
        """A copy to differentiate of a function that reaches no `Vjp` or `Jvp`.

        What it calls from one place only is inlined, so that a loss and its gradient read as one
        piece. A rule, a recursion or a shared helper stays a call.
        """
        self._prepare(function)
        root = Function("", function.params, function.result_types, function.size_count)
        root.origin, b = function.origin, Builder(function.origin)
        root.body = b.block(root.params, lambda *args: b.call(function, args))
        calls = (i.op for f in reachable(root) for i in instrs_in(f.body.instrs))
        sites = Counter(op.function for op in calls if isinstance(op, Call))

        def is_only_use(callee: Function, _: Sequence[Atom]) -> bool:
            own = not callee.origin.in_library and callee.inline is not False
            return self._can_inline(callee) and sites[callee] == 1 and own

        root.body = Inliner(is_only_use).body(root.body)
        self._prepare(root)
        return root

    def _prepare(self, root: Function) -> None:
        for group in call_groups([root]):
            if group[0] not in self.groups:
                members = frozenset(group if is_recursive(group) else ())
                self.groups.update(dict.fromkeys(group, members))
                for function in group:
                    function.body = Sharer(self.effects).body(self._inline_helpers(function.body))
                    function.body = prune(self._merge_rows(function), self.effects)
                    self.buffers.forget(group)
                heights = [self.height(i) for member in group for i in member.body.instrs]
                self._heights.update(dict.fromkeys(group, max(heights, default=0)))

    def _inline_helpers(self, body: Block) -> Block:
        """Inlines where a separate derivative would read badly or cost too much."""

        def wanted(callee: Function, args: Sequence[Atom]) -> bool:
            floats = [(k, arg) for k, arg in enumerate(args) if is_differentiable(arg.type)]
            if not floats or not self._can_inline(callee):
                return False
            instrs = list(instrs_in(callee.body.instrs))
            if callee.origin.in_library and not any(instr.blocks for instr in instrs):
                return len(instrs) <= _SMALL
            # An accumulator cannot be passed twice, nor by the row: a read would cost a tensor.
            sparse = [
                a for k, a in floats if shape_of(a.type) and not self.buffers.is_dense(callee, k)
            ]
            shared = len(set(sparse)) < len(sparse) or not inliner.views.isdisjoint(sparse)
            return len(instrs) <= _LARGE and bool(callee.inline or shared)

        inliner = Inliner(wanted)
        return inliner.body(body)

    def _merge_rows(self, function: Function) -> Block:
        merger = RowMerger(lambda tensor: bool(self.buffers[function].sinks[tensor] & MARK))
        return merger.body(function.body)

    def _can_inline(self, function: Function) -> bool:
        special = function.vjp_rule or function.jvp_rule or function.checkpoint
        return not special and not self.groups[function]

    def height(self, instr: Instr) -> int:
        """How deeply loops and branches nest in it, through calls too."""
        if isinstance(instr.op, Call):
            return self._heights.get(instr.op.function, 0)
        if instr.blocks and instr not in self._heights:
            inner = [self.height(i) for block in instr.blocks for i in block.instrs]
            self._heights[instr] = 1 + max(inner, default=0)
        return self._heights.get(instr, 0)


def is_dear(instr: Instr) -> bool:
    """Whether its results cost clearly more to compute again than to store."""
    if isinstance(instr.op, Elementwise):
        return PRIMITIVES[instr.op.name].is_transcendental
    if isinstance(instr.op, Call):
        return any(isinstance(i.op, Call) or is_dear(i) for i in instr.op.function.body.instrs)
    return bool(instr.blocks) or isinstance(instr.op, MatMul | Reduce)

"""What both modes know of the functions that they differentiate, and how those are made ready."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from esque.autodiff.coverage import Coverage
from esque.autodiff.flow import Buffers
from esque.autodiff.inlining import Inliner, RowMerger, Sharer
from esque.autodiff.invariants import dear_invariants, hoist, invariant_arguments
from esque.autodiff.ordering import reads_first
from esque.autodiff.spaces import Spaces
from esque.autodiff.views import ReadThrough
from esque.ir.builder import Builder
from esque.ir.control import Call, Loop
from esque.ir.nodes import Attributes, Block, Function, Instr, Primal
from esque.ir.values import Atom, is_differentiable, shape_of
from esque.ir.walk import Effects, call_groups, hot_functions, instrs_in, is_recursive, reachable
from esque.simplify import prune

# In instructions. The last two bound the growth from inlining, which could be exponential.
_SMALL, _LARGE, _LARGEST = 12, 200, 1000
_MOST_ROUNDS = 12


class Program:
    def __init__(self, entries: Sequence[Function]) -> None:
        self.spaces, self.buffers, self.effects = Spaces(), Buffers(), Effects()
        self.derived: list[Function] = []  # made since they were last tidied
        self.groups: dict[Function, frozenset[Function]] = {}  # empty if not recursive
        self._heights: dict[Function | Instr, int] = {}
        self.coverages: dict[Function, Coverage] = {}
        groups = call_groups(entries)
        # The functions that no loop or recursion calls.
        self._cold = {member for group in groups for member in group} - hot_functions(groups)

    def open(self, function: Function) -> Function:
        """A copy to differentiate of a function that reaches no `Vjp` or `Jvp`.

        What it calls from one place only is inlined, so that a loss and its gradient read as one
        piece. A rule, a recursion or a shared helper stays a call.
        """
        self._prepare(function)
        root = Function("", function.params, function.result_types, function.size_count)
        root.origin, root.in_library = function.origin, function.in_library
        b = Builder(function.origin)
        root.body = b.block(root.params, lambda *args: b.call(function, args))
        calls = (i.op for f in reachable(root) for i in instrs_in(f.body.instrs))
        sites = Counter(op.function for op in calls if isinstance(op, Call))

        def is_only_use(_: Instr, callee: Function, args: Sequence[Atom]) -> bool:
            own = not callee.in_library and callee.inline is not False
            return self._can_inline(callee) and sites[callee] == 1 and own

        root.body = Inliner(is_only_use).body(root.body)
        self._cold.add(root)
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
                    self._lighten_steps(function, group)
                    for instr in instrs_in(function.body.instrs):
                        if not instr.attributes.primal:
                            instr.attributes = Attributes(instr.derivative, Primal())
                heights = [self.height(i) for member in group for i in member.body.instrs]
                self._heights.update(dict.fromkeys(group, max(heights, default=0)))

    def _inline_helpers(self, body: Block) -> Block:
        """Inlines where a separate derivative would read badly or cost too much."""

        def wanted(_: Instr, callee: Function, args: Sequence[Atom]) -> bool:
            floats = [(k, arg) for k, arg in enumerate(args) if is_differentiable(arg.type)]
            if not floats or not self._can_inline(callee):
                return False
            instrs = list(instrs_in(callee.body.instrs))
            if callee.in_library and not any(instr.blocks for instr in instrs):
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
        merger = RowMerger(self.buffers[function].is_marked)
        return merger.body(function.body)

    def _lighten_steps(self, function: Function, group: Sequence[Function]) -> None:
        """Rids repeated code of tensors whose adjoints it could not afford.

        Each round may show that less is read of the tensors behind the last round's.
        """
        for rounds in reversed(range(_MOST_ROUNDS)):
            coverage = Coverage(function, self._coverage_of, function not in self._cold)
            if not rounds or not (body := self._lighter(coverage)):
                break
            shared = Sharer(self.effects).body(prune(body, self.effects))
            function.body = prune(shared, self.effects)
            self.buffers.forget(group)
        self.coverages[function] = coverage

    def _lighter(self, coverage: Coverage) -> Block | None:
        function = coverage.function
        if function.vjp_rule and function.jvp_rule:
            return None
        if calls := set(self._calls_in_the_way(coverage)):
            return Inliner(lambda call, *_: call in calls).body(function.body)
        for move in (hoist, reads_first):
            if moved := move(function.body, coverage, self.effects):
                return moved
        if not coverage.views:
            return None
        reader = ReadThrough(coverage, self.buffers[function].is_marked, self.effects)
        body = reader.body(function.body)
        return body if reader.changed else None

    def _calls_in_the_way(self, coverage: Coverage) -> Iterator[Instr]:
        """Those that hide a view from its reads, or invariant work from its loop."""
        for instr in instrs_in(coverage.function.body.instrs):
            if callee := self._inlinable(instr):
                pairs = zip(instr.args, callee.function.params)
                partial = [arg for arg, param in pairs if param not in callee.whole]
                if not coverage.views.isdisjoint([*instr.results, *partial]):
                    yield instr
            elif isinstance(instr.op, Loop) and instr not in coverage.seldom:
                for call, fixed in invariant_arguments(instr):
                    if not all(fixed) and (callee := self._inlinable(call)):
                        body = callee.function.body
                        varying = (param for param, same in zip(body.params, fixed) if not same)
                        if dear_invariants(body, varying, callee, self.effects):
                            yield call

    def _inlinable(self, instr: Instr) -> Coverage | None:
        if not isinstance(instr.op, Call) or not self._can_inline(callee := instr.op.function):
            return None
        is_small = sum(1 for _ in instrs_in(callee.body.instrs)) <= _LARGEST
        return self.coverages[callee] if is_small else None

    def _coverage_of(self, function: Function) -> Coverage | None:
        return None if self.groups[function] else self.coverages[function]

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

"""What both modes know of the functions that they differentiate, and how those are made ready."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from esque.autodiff.flow import MARK, Buffers
from esque.autodiff.spaces import Spaces
from esque.ceir.builder import Copier
from esque.ceir.control import Call
from esque.ceir.nodes import Block, Function, Instr, Origin
from esque.ceir.ops import Elementwise, Index, MatMul, Pick, Reduce
from esque.ceir.values import Atom, Tensor, Var, is_differentiable, shape_of
from esque.ceir.walk import Effects, call_groups, instrs_in, is_recursive
from esque.simplify import prune

# In instructions. The second bounds the growth from inlining, which could be exponential.
_SMALL, _LARGE = 12, 200

_TRANSCENDENTAL = frozenset(
    "exp expm1 log log1p pow sin cos tan tanh atan2 erf lgamma polygamma".split()  # noqa: SIM905
)


class Program:
    def __init__(self) -> None:
        self.spaces, self.buffers, self.effects = Spaces(), Buffers(), Effects()
        self.derived: list[Function] = []  # made since they were last tidied
        self.groups: dict[Function, frozenset[Function]] = {}  # empty if not recursive
        self._heights: dict[Function, int] = {}
        self._dense: dict[Function, set[Atom]] = {}

    def prepare(self, root: Function) -> None:
        """Readies all that `root` reaches, which must hold no `Vjp` or `Jvp`."""
        for group in call_groups([root]):
            if group[0] not in self.groups:
                members = frozenset(group if is_recursive(group) else ())
                self.groups.update(dict.fromkeys(group, members))
                for function in group:
                    function.body = _Inliner(self).body(function.body)
                    function.body = prune(self._merge_rows(function), self.effects)
                    self.buffers.forget(group)
                for function in group:
                    self._dense[function] = self._used_whole(function)
                heights = [self.height(i) for member in group for i in member.body.instrs]
                self._heights.update(dict.fromkeys(group, max(heights, default=0)))

    def _merge_rows(self, function: Function) -> Block:
        merger = _RowMerger(lambda tensor: bool(self.buffers[function].sinks[tensor] & MARK))
        return merger.body(function.body)

    def can_inline(self, function: Function) -> bool:
        special = function.vjp_rule or function.jvp_rule or function.checkpoint
        return not special and not self.groups[function]

    def height(self, instr: Instr) -> int:
        """How deeply loops and branches nest in it, through calls too."""
        if isinstance(instr.op, Call):
            return self._heights.get(instr.op.function, 0)
        inner = (self.height(i) for block in instr.blocks for i in block.instrs)
        return 1 + max(inner, default=0) if instr.blocks else 0

    def is_dense(self, function: Function, position: int) -> bool:
        """Whether every call works on all of the parameter, and so pays for a fresh adjoint."""
        return function.params[position] in self._dense.get(function, ())

    def _used_whole(self, function: Function) -> set[Atom]:
        whole: set[Atom] = set()
        for instr in function.body.instrs:
            if isinstance(instr.op, Call) and not (callee := instr.op.function).vjp_rule:
                whole.update(arg for k, arg in enumerate(instr.args) if self.is_dense(callee, k))
            elif isinstance(instr.op, Call | Elementwise | Reduce | MatMul):
                whole.update(instr.args)
        return whole


def is_dear(instr: Instr) -> bool:
    """Whether its results cost clearly more to compute again than to store."""
    if isinstance(instr.op, Elementwise):
        return instr.op.name in _TRANSCENDENTAL
    return bool(instr.blocks) or isinstance(instr.op, Call | MatMul | Reduce)


class _Inliner(Copier):
    """Inlines where a separate derivative would read badly or cost too much."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        self.views: set[Atom] = set()
        self.call_site: Origin | None = None

    def add(self, instr: Instr) -> None:
        if self.call_site and instr.origin.in_library:
            instr.origin = replace(self.call_site, derivative=instr.origin.derivative)
        if isinstance(instr.op, Index):
            self.views.update(instr.results)
        super().add(instr)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if self.call_site or not isinstance(op, Call) or not self._wanted(op.function, args):
            return self.copy(instr, op, args)
        self.call_site = instr.origin
        results = self.splice(op.function.body, args)
        self.call_site = None
        if op.function.origin.in_library:
            for result, named in zip(results, instr.results):
                if isinstance(result, Var) and result not in args:
                    result.name = named.name
        return results

    def _wanted(self, callee: Function, args: Sequence[Atom]) -> bool:
        if not self.program.can_inline(callee):
            return False
        body = list(instrs_in(callee.body.instrs))
        if callee.origin.in_library and len(body) <= _SMALL and not any(i.blocks for i in body):
            return True
        # One accumulator cannot be passed twice, nor a row of one: reads would cost a whole tensor.
        sparse = [
            arg
            for k, arg in enumerate(args)
            if isinstance(arg.type, Tensor)
            and is_differentiable(arg.type)
            and not self.program.is_dense(callee, k)
        ]
        shared = len(set(sparse)) < len(sparse) or not self.views.isdisjoint(sparse)
        return len(body) <= _LARGE and bool(callee.inline or shared)


class _RowMerger(Copier):
    """Reads `m[i][j]` as `m[i, j]`, whose adjoint needs no row of zeros."""

    def __init__(self, volatile: Callable[[Atom], bool]) -> None:
        super().__init__()
        self.volatile = volatile
        self.rows: dict[Atom, tuple[Atom, Index, list[Atom]]] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if not isinstance(op, Index) or any(shape_of(arg.type) for arg in args[1:]):
            return self.copy(instr, op, args)
        whole = instr.args[0]
        # Reading a volatile tensor later than the source does could keep it past its update.
        if whole in self.rows and not self.volatile(self.rows[whole][0]):
            whole, outer, operands = self.rows[whole]
            op, args = Index(outer.picks + op.picks), operands + args[1:]
        if set(op.picks) == {Pick.AT}:
            self.rows[instr.results[0]] = whole, op, args
        return self.copy(instr, op, args)

"""Moves the code between a large function's matrix products into functions of its own.

Equal parts, such as the optimiser's update of each weight, are then compiled once, and an edit
leaves most parts in the code cache. Cuts are made where little could have been fused across them.

After `outline`:
    ... = mat_mul(x, a)
    ... = call<f.part>(T, D, ...)
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from esque.ir import ops
from esque.ir.builder import Copier
from esque.ir.control import Assert, Call, Fail, Loop, Print, Until
from esque.ir.fingerprint import Fingerprint
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Tensor, Var, scalar_of, shape_of, vars_in, vars_in_type
from esque.ir.walk import Effects, count_uses, free_vars, instrs_in, reads
from esque.simplify import prune

# In operations on large tensors. What is smaller compiles quickly as it is.
LARGE_PROGRAM, LARGE_BLOCK, SMALLEST_PART = 150, 40, 5
# A tensor of no more elements may end up in registers, which a call would prevent.
SMALL_TENSOR = 64

_VIEWS = ops.Broadcast, ops.Conform, ops.Index, ops.Range, ops.Reshape, ops.Reverse, ops.Transpose
_KEPT = ops.MatMul, Assert, Call, Fail, Print


def outline(functions: Sequence[Function]) -> None:
    weights = [_weight(function.body.instrs) for function in functions]
    parts: dict[Hashable, Function] = {}
    effects = Effects()
    for function, weight in zip(functions, weights):
        if weight >= LARGE_BLOCK and sum(weights) >= LARGE_PROGRAM:
            function.body = prune(_Outliner(function, parts).block(function.body), effects)


@dataclass
class _Part:
    instrs: dict[Instr, None] = field(default_factory=dict)
    touched: set[Var] = field(default_factory=set)  # the large tensors that it reads or makes
    made: set[Var] = field(default_factory=set)
    totals: set[Var] = field(default_factory=set)  # known only once one of its loops has ended
    has_product: bool = False


class _Outliner:
    def __init__(self, function: Function, parts: dict[Hashable, Function]) -> None:
        self.function, self.parts = function, parts
        self.views: dict[Var, Instr] = {}  # each part that reads one makes its own
        variables = (var for i in instrs_in(function.body.instrs) for var in i.results)
        self.sizes = {size for var in variables for size in vars_in_type(var.type)}

    def block(self, block: Block, loop: Instr | None = None) -> Block:
        groups = _Grouping(self, block, _pinned(loop) if loop else set()).groups
        if len(groups) == 1 and isinstance(groups[0], _Part):
            return block
        # Beside matrix products, one more pass over memory costs next to nothing.
        is_network = any(isinstance(instr.op, ops.MatMul) for instr in block.instrs)
        least = 2 if is_network else SMALLEST_PART
        results = [var for atom in block.results for var in vars_in(atom)]
        needed, code = set(self.through_views(results)), list[Instr]()
        for group in reversed(groups):
            made = [group] if isinstance(group, Instr) else self._code(group, needed, least)
            for instr in reversed(made):
                needed.update(self.through_views(reads(instr)))
                code.append(instr)
        own = set(block.instrs)

        def views_for(variables: Iterable[Var]) -> list[Instr]:
            return [
                self.views[v] for v in self.through_views(variables) if self.views.get(v) in own
            ]

        instrs = [each for instr in code[::-1] for each in (*views_for(reads(instr)), instr)]
        return Block(block.params, tuple(dict.fromkeys(instrs + views_for(results))), block.results)

    def through_views(self, variables: Iterable[Var]) -> Iterator[Var]:
        """Each variable, after those that it is a view of."""
        for var in variables:
            if var in self.views:
                yield from self.through_views(reads(self.views[var]))
            yield var

    def _code(self, part: _Part, needed: set[Var], least: int) -> list[Instr]:
        """What stands for a part in its block: a call, unless it is small."""
        own = [instr for instr in part.instrs if self.views.keys().isdisjoint(instr.results)]
        if _weight(own) < least:
            return own
        results = tuple(var for instr in own for var in instr.results if var in needed)
        code = Block((), tuple(part.instrs), results)
        known = self.function.params[: self.function.size_count]
        args = sorted(free_vars(code), key=lambda var: (var not in known, var not in self.sizes))
        body = Copier().copy_block(Block(tuple(args), code.instrs, results))
        types = tuple(result.type for result in body.results)
        count = sum(var in known for var in args)
        callee = Function(f"{self.function.name}.part", body.params, types, count)
        callee.body = body
        found = Fingerprint([callee])
        callee = self.parts.setdefault((found.digest, *found.places, *found.callees), callee)
        return [Instr(Call(callee), tuple(args), results)]


class _Grouping:
    """Divides a block into parts, and the instructions that stay between them.

    Views and element-wise operations sink to their first reader, which keeps a formula together.
    """

    def __init__(self, outliner: _Outliner, block: Block, pinned: set[Instr]) -> None:
        self.outliner, self.views = outliner, outliner.views
        self.groups: list[Instr | _Part] = []
        self.part = _Part()
        self.waiting: dict[Var, Instr] = {}
        immovable = _read_before_updates(block)
        for instr in block.instrs:
            is_size = not outliner.sizes.isdisjoint(instr.results)
            if is_size or instr in pinned or isinstance(instr.op, _KEPT) or _is_divisible(instr):
                self._keep(instr)
            elif instr in immovable or not (_is_view(instr) or _is_elementwise(instr)):
                self._add(instr)
            elif _is_view(instr):
                self.views[instr.result] = instr
            else:
                self.waiting[instr.result] = instr
        self._provide(var for atom in block.results for var in vars_in(atom))
        self._close()

    def _keep(self, instr: Instr) -> None:
        self._provide(reads(instr))
        self._close()
        if _is_divisible(instr):
            loop = instr if isinstance(instr.op, Loop | Until) else None
            blocks = [self.outliner.block(block, loop) for block in instr.blocks]
            instr = instr.with_parts(instr.op, instr.args, instr.results, blocks)
        self.groups.append(instr)

    def _provide(self, variables: Iterable[Var]) -> None:
        """Makes sure that the block itself has these values."""
        for var in self.outliner.through_views(variables):
            if var in self.waiting:
                self._add(self.waiting.pop(var))

    def _add(self, root: Instr) -> None:
        tree: dict[Instr, None] = {}
        self._gather(root, tree, set())
        read = {var for instr in tree for var in reads(instr)}
        touched = {var for var in read.union(root.results) if _is_large(var)}
        has_product = any(isinstance(i.op, ops.MatMul) for i in instrs_in([root]))
        part = self.part
        is_apart = touched.isdisjoint(part.touched) or has_product or part.has_product
        must_wait = not read.isdisjoint(part.totals) and _weight(part.instrs) >= SMALLEST_PART
        if touched and (is_apart or must_wait):
            self._close()
            part = self.part
        part.instrs.update(tree)
        part.touched |= touched
        part.has_product |= has_product
        for instr in tree:
            part.made.update(var for var in instr.results if var not in self.views)
            if isinstance(instr.op, ops.Reduce) or not part.totals.isdisjoint(reads(instr)):
                part.totals.update(var for var in instr.results if not _is_large(var))

    def _gather(self, instr: Instr, tree: dict[Instr, None], made: set[Var]) -> None:
        """Adds the instruction to `tree`, after those that were waiting for it."""
        for var in reads(instr):
            source = self.waiting.pop(var, None) or self.views.get(var)
            if source and source not in tree and not self._is_free(source, made):
                self._gather(source, tree, made)
        tree[instr] = None
        made.update(instr.results)

    def _is_free(self, view: Instr, made: set[Var]) -> bool:
        """Whether this costs no copy outside the part, where its indices may be proved right."""
        op = view.op
        is_row = isinstance(op, ops.Index) and set(op.picks) == {ops.Pick.AT}
        return (is_row or isinstance(op, ops.Reshape | ops.Conform)) and all(
            self._is_free(self.views[var], made)
            if var in self.views
            else not (var in made or var in self.part.made or var in self.waiting)
            for var in reads(view)
        )

    def _close(self) -> None:
        if self.part.instrs:
            self.groups.append(self.part)
            self.part = _Part()


def _is_large(var: Atom) -> bool:
    lengths = [dim.as_int for dim in shape_of(var.type)]
    return None in lengths or math.prod(filter(None, lengths)) > SMALL_TENSOR


def _weight(instrs: Iterable[Instr]) -> int:
    return sum(
        not _is_view(instr) and any(map(_is_large, (*instr.args, *instr.results)))
        for instr in instrs_in(list(instrs))
    )


def _is_view(instr: Instr) -> bool:
    is_gather = isinstance(instr.op, ops.Index) and any(shape_of(i.type) for i in instr.indices)
    return isinstance(instr.op, _VIEWS) and isinstance(instr.result.type, Tensor) and not is_gather


def _is_elementwise(instr: Instr) -> bool:
    """And cannot fail, as a division of integers can."""
    op = instr.op
    if isinstance(op, ops.Elementwise) and op.name in ("div", "rem"):
        return scalar_of(instr.result.type).is_float
    return isinstance(op, ops.Elementwise | ops.Convert)


def _is_divisible(instr: Instr) -> bool:
    """Whether a large loop or branch can have calls in it, and lose nothing.

    That is so if it works on whole matrices. A loop over products with vectors is itself a matrix
    product, and one with no products may run in vectors.
    """
    inside = [inner for block in instr.blocks for inner in block.instrs]
    products = [i for i in inside if isinstance(i.op, ops.MatMul)]
    return (
        _weight(inside) >= LARGE_BLOCK
        and all(len(shape_of(arg.type)) > 1 for product in products for arg in product.args)
        and any(isinstance(inner.op, ops.MatMul | Call) for inner in instrs_in(inside))
    )


def _updated(instr: Instr) -> Sequence[Atom]:
    if isinstance(instr.op, Loop | Until):
        return instr.initial
    if isinstance(instr.op, ops.Update):
        return [instr.tensor]
    return instr.args if isinstance(instr.op, Call) else ()


def _read_before_updates(block: Block) -> set[Instr]:
    """The instructions that cannot sink, or an update in place might become a copy."""
    found: set[Instr] = set()
    updated: set[Atom] = set()
    for instr in reversed(block.instrs):
        if not updated.isdisjoint(instr.args):
            found.add(instr)
        updated.update(a for inner in instrs_in([instr]) for a in _updated(inner) if _is_large(a))
    return found


def _pinned(loop: Instr) -> set[Instr]:
    """What the loop passes must go on seeing in a step: invariant work, and accumulators."""
    uses, pinned = count_uses(loop.body), set[Instr]()
    varying = {param for block in loop.blocks for param in block.params}
    totals = {var for var in loop.carried if uses[var] == 1}
    for instr in loop.body.instrs:
        if varying.isdisjoint(read := reads(instr)):
            pinned.update([instr] if _weight([instr]) else [])
            continue
        varying.update(instr.results)
        if held := totals.intersection(read):
            is_sum = instr.op == ops.Elementwise("add")
            links = zip(_updated(instr), instr.finals if instr.blocks else instr.results)
            heirs = instr.results if is_sum else [new for old, new in links if old in held]
            totals.update(var for var in heirs if uses[var] == 1)
            if not totals.isdisjoint(instr.results):
                pinned.add(instr)
    return pinned

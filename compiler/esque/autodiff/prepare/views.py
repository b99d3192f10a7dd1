"""Reads an element of a view from the tensor behind it, so that the view needs no adjoint.

`reverse(x)[i]` becomes `x[N - 1 - i]`, and `(if c { x } else { y })[i]` becomes
`if c { x[i] } else { y[i] }`. Slices, transposes, reshapes, broadcasts, joins, element-wise
operations and `tabulate` go the same way.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from esque.autodiff.analysis.coverage import as_branch, is_elementwise, is_expensive
from esque.autodiff.context import Context
from esque.autodiff.prepare.checks import ZERO, Check, Checks, bounds, in_range, position, validity
from esque.base.dims import Dim, product
from esque.base.scalars import I32
from esque.ir import ops, values
from esque.ir.builder import Builder, Copier
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Pick
from esque.ir.values import Atom, Extent, Shape, Tensor, Var, dim_of, shape_of, size, sizes
from esque.ir.walk import Effects, free_vars, instrs_in
from esque.simplify import prune

# How many instructions one element may take, which could otherwise grow exponentially.
_LONGEST = 200
# How often expensive work may be repeated, for the sake of an inner loop that reads its result.
_MOST_REPEATS = 16
_ONCE: Extent = Dim.constant(1)


def merge_indexing(function: Function, cx: Context) -> Block:
    """Reads `m[i][j]` as `m[i, j]`, whose adjoint needs no row of zeros."""
    reads = [instr for instr in instrs_in(function.body.instrs) if isinstance(instr.op, ops.Index)]
    if {instr.result for instr in reads}.isdisjoint(instr.tensor for instr in reads):
        return function.body
    return _RowMerger(cx.aliases[function].is_marked).body(function.body)


def read_through_views(function: Function, cx: Context) -> Block:
    if not cx.coverages[function].views:
        return function.body
    reader = _ViewReader(function, cx)
    body = reader.body(function.body)
    return body if reader.changed else function.body


class _RowMerger(Copier):
    def __init__(self, overwritten: Callable[[Atom], bool]) -> None:
        super().__init__()
        self.overwritten = overwritten
        self.rows: dict[Atom, tuple[Atom, ops.Index, list[Atom]]] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if not isinstance(op, ops.Index) or any(shape_of(index.type) for index in instr.indices):
            return self.copy(instr, op, args)
        whole, outer, operands = self.rows.get(instr.tensor, (instr.tensor, None, []))
        # Reading a tensor later than the source does could keep it past its update.
        if outer and not self.overwritten(whole):
            op, args = ops.Index(outer.picks + op.picks), operands + self.atoms(instr.indices)
        else:
            whole = instr.tensor
        if set(op.picks) == {Pick.AT}:
            self.rows[instr.result] = whole, op, args
        return self.copy(instr, op, args)


@dataclass(frozen=True)
class _View:
    instr: Instr
    formulas: Sequence[Block]  # for an instruction with blocks: what each does for this result
    sources: frozenset[Atom]  # the tensors behind it
    length: int  # of the code for one element
    is_expensive: bool
    time: int  # when it began
    depth: int  # how many blocks were open


class _NoEffects(Effects):
    def directly(self, instr: Instr) -> bool:
        return False


class _ViewReader(Checks):
    """Leaves the views behind as dead code."""

    def __init__(self, function: Function, cx: Context) -> None:
        super().__init__(function)
        self.coverage, self.effects = cx.coverages[function], cx.effects
        self.overwritten = cx.aliases[function].is_marked
        self.changed = False
        self.views: dict[Atom, _View] = {}
        self.open: list[Extent | None] = []  # how often each open block runs, if that is known
        self.guarded: set[Instr] = set()
        self.sunk: dict[Atom, Atom] = {}
        # When each tensor was last handed to something that may update it in place.
        self.taken_at: dict[Atom, int] = {}
        self.clock = 0

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op, began = instr.op, self.clock
        lazy = [r in self.coverage.views or r in self.views for r in instr.results]
        if isinstance(op, ops.Index) and not any(lazy):
            whole, *where = args
            if self._view(whole):
                self.changed = True
                return [self._part(op, whole, where, instr.result)]
        choice = self._view(*args) if isinstance(op, Match) else None
        if choice and choice.formulas and sum(1 for _ in instrs_in([instr])) <= _LONGEST:
            self.changed = True
            return self._in_arms(choice, lambda value: self.copy(instr, op, [value]))
        traversed = list(filter(self._view, self.atoms(self.coverage.traversed(instr))))
        if traversed and instr in self.coverage.irregular and instr not in self.guarded:
            self.guarded.add(instr)
            return self.splice(Block((), tuple(as_branch(instr)), instr.results), ())
        for view in traversed:
            self._sink(view)
        if not any(lazy):
            args = list(map(self._sink, args))
        is_opaque = isinstance(op, Call) and not is_elementwise(op)
        if is_opaque or isinstance(op, ops.Update | Loop | Until):
            self._take(a for a, old in zip(args, instr.args) if self.overwritten(old))
        blocks = tuple(self._nested(instr, block, lazy) for block in instr.blocks)
        self.add(made := instr.with_parts(op, args, self.fresh(instr.results), blocks))
        for k, result in enumerate(made.results):
            if lazy[k] and not is_opaque:
                self._note(made, k, result, began)
        return made.results

    def _nested(self, instr: Instr, block: Block, lazy: list[bool]) -> Block:
        params, is_branch = self.fresh(block.params), isinstance(instr.op, If | Match)
        count: Extent | None = _ONCE if is_branch else None
        if isinstance(instr.op, Loop):
            (index, *_), (start, stop) = params, map(dim_of, self.atoms(instr.bounds))
            self.ranges[index] = start, stop
            count = stop - start

        def build(*_: Var) -> list[Atom]:
            results = self.splice(block, params)
            if is_branch:
                return [r if is_lazy else self._sink(r) for r, is_lazy in zip(results, lazy)]
            return results

        return self._within(count, params, build)

    def _within(
        self, count: Extent | None, params: Sequence[Var], build: Callable[..., Iterable[Atom]]
    ) -> Block:
        checked, sunk = set(self.nonnegative), dict(self.sunk)
        self.open.append(count)
        self.nonnegative.update([count - 1] if count else ())
        block = self.block(params, build)
        self.open.pop()
        self.nonnegative, self.sunk = checked, sunk
        return block

    def _take(self, atoms: Iterable[Atom]) -> None:
        self.clock += 1
        pending = list(atoms)
        while pending:
            atom = pending.pop()
            if self.taken_at.get(atom) != self.clock and isinstance(atom.type, Tensor):
                self.taken_at[atom] = self.clock
                made = self.definition(atom)
                if made and isinstance(made.op, ops.Conform | ops.Reshape):
                    pending.append(made.source)
                elif made and isinstance(made.op, If | Match):
                    pending += (arm.results[made.results.index(atom)] for arm in made.blocks)

    def _note(self, instr: Instr, k: int, result: Var, began: int) -> None:
        formulas = [
            prune(Block(block.params, block.instrs, (block.results[k],)), _NoEffects())
            for block in instr.blocks
        ]
        inside = [i for formula in formulas for i in instrs_in(formula.instrs)]
        if any(isinstance(i.op, Call) and self.effects(i) for i in inside):
            return
        operands = [*instr.args, *(var for formula in formulas for var in free_vars(formula))]
        tensors = [atom for atom in operands if isinstance(atom.type, Tensor)]
        inner = [self.views[atom] for atom in tensors if atom in self.views]
        length = 1 + len(inside) + sum(view.length for view in inner)
        if length <= _LONGEST:
            sources = frozenset(tensors).union(*(view.sources for view in inner))
            expensive, depth = any(map(self._is_expensive, inside)), len(self.open)
            self.views[result] = _View(instr, formulas, sources, length, expensive, began, depth)

    def _is_expensive(self, instr: Instr) -> bool:
        if tensors := [result for result in instr.results if shape_of(result.type)]:
            return any(result not in self.views for result in tensors)
        return is_expensive(instr) and not isinstance(instr.op, ops.Elementwise | If | Match)

    def _view(self, atom: Atom) -> _View | None:
        """Reading a source after its update would keep the old value, at the price of a copy."""
        view = self.views.get(atom)
        if not view or any(self.taken_at.get(source, 0) > view.time for source in view.sources):
            return None
        return None if view.is_expensive and self._repeats(view) else view

    def _repeats(self, view: _View) -> bool:
        counts = [count.as_int if count else None for count in self.open[view.depth :]]
        return None in counts or math.prod(filter(None, counts)) > _MOST_REPEATS

    def _sink(self, atom: Atom) -> Atom:
        """A view that only some branch needs in full is made there."""
        view = self._view(atom)
        if view and atom not in self.sunk and self.open[view.depth :] and not self._repeats(view):
            self.changed, outer = True, Builder().inherit(self)
            self.inherit(view.instr)
            args = [self._sink(arg) for arg in view.instr.args]
            blocks = [self._nested(view.instr, block, [False]) for block in view.formulas]
            (self.sunk[atom],) = (copy,) = self.emit(view.instr.op, args, blocks)
            if isinstance(atom, Var):
                copy.name, copy.labels = atom.name, atom.labels
            self.inherit(outer)
        return self.sunk.get(atom, atom)

    def _part(self, op: ops.Index, whole: Atom, where: Sequence[Atom], result: Var) -> Atom:
        shape = shape_of(values.substitute_type(result.type, self.copies))
        if where and (gathered := shape_of(where[0].type)):

            def row(at: Shape) -> Atom:
                index = self.at(where[0], *map(position, at))
                return self._picked(op, whole, [index], shape[len(gathered) :])

            return self._tabulate(gathered, row)
        return self._picked(op, whole, where, shape)

    def _picked(self, op: ops.Index, whole: Atom, where: Sequence[Atom], shape: Shape) -> Atom:
        checks = bounds(op, whole, where, self.origin)
        if shape:
            self.check(checks)
            checks = []
        return self._tabulate(shape, lambda at: self._element(whole, _place(op, where, at), checks))

    def _tabulate(self, shape: Shape, element: Callable[[Shape], Atom], at: Shape = ()) -> Atom:
        if not shape:
            return element(at)
        index = Var("k", I32)
        self.ranges[index] = ZERO, shape[0]
        step = self._within(
            shape[0], [index], lambda i: [self._tabulate(shape[1:], element, (*at, dim_of(i)))]
        )
        return self.emit(Loop(), [size(ZERO, I32), size(shape[0], I32)], [step])[0]

    def _element(self, whole: Atom, at: Shape, checks: Sequence[Check]) -> Atom:
        """`whole[at]`, after the `checks` that indexing does not make anyway."""
        shape, view = shape_of(whole.type), self._view(whole)
        if view is None:
            own = [c[:4] for pair in zip(at, shape) for c in in_range(*pair, self.origin)]
            self.check([check for check in checks if check[:4] not in own])
            return self.at(whole, *map(position, at))
        made = view.instr
        op, args, checks = made.op, made.args, [*validity(made), *checks]
        match op:
            case If() | Match():
                return self._in_arms(view, lambda value: [self._element(value, at, checks)])[0]
            case ops.Index():
                return self._element(made.tensor, _place(op, made.indices, at), checks)
            case ops.Transpose(axes):
                before = tuple(index for _, index in sorted(zip(axes, at)))
                return self._element(made.source, before, checks)
            case ops.Broadcast(axis):
                return self._element(made.value, at[:axis] + at[axis + len(made.sizes) :], checks)
            case ops.Reverse():
                return self._element(made.source, (shape[0] - 1 - at[0], *at[1:]), checks)
            case ops.Elementwise() | ops.Convert() | Call():
                return self._calculated(made, at, checks)
        self.check(checks)
        match op:
            case ops.Concat() | ops.Stack():
                return self._joined(args, at, isinstance(op, ops.Stack))
            case Loop():
                index = size(dim_of(made.start) + at[0], values.scalar_of(made.start.type))
                return self._element(self._spliced(view.formulas[0], [index]), at[1:], ())
            case ops.Reshape():
                at = _reshaped(at, shape, shape_of(made.tensor.type))
        return self._element(made.source, at, ())

    def _spliced(self, formula: Block, args: Sequence[Atom]) -> Atom:
        outer, (result,) = Builder().inherit(self), self.splice(formula, args)
        self.inherit(outer)
        return result

    def _in_arms(self, choice: _View, use: Callable[[Atom], Sequence[Atom]]) -> list[Var]:
        """Makes the choice again, and uses each arm's value within the arm."""

        def arm(formula: Block) -> Block:
            params = self.fresh(formula.params)
            return self._within(_ONCE, params, lambda *_: use(self._spliced(formula, params)))

        return self.emit(choice.instr.op, choice.instr.args, list(map(arm, choice.formulas)))

    def _calculated(self, instr: Instr, at: Shape, checks: Sequence[Check]) -> Atom:
        operands = []
        for arg in instr.args:
            rank = len(shape_of(arg.type))
            if rank and rank < len(at):
                self.check(checks)
            operands.append(self._element(arg, at[-rank:], checks) if rank else arg)
        outer = Builder().inherit(self)
        self.inherit(instr)
        if isinstance(instr.op, Call):  # its rules are for tensors, so it gets some of one element
            ones = [_ONCE] * len(at)
            pairs = zip(instr.args[len(at) :], operands[len(at) :])
            tensors = [self.broadcast(x, ones[: len(shape_of(arg.type))]) for arg, x in pairs]
            operands = [*sizes(ones), *tensors]
        result = self.one(instr.op, *operands)
        self.inherit(outer)
        return self.at(result, *[position(ZERO)] * len(shape_of(result.type)))

    def _joined(self, parts: Sequence[Atom], at: Shape, are_rows: bool) -> Atom:
        first, *rest = parts
        length = Dim.constant(1) if are_rows else shape_of(first.type)[0]

        def near() -> list[Atom]:
            return [self._element(first, at[1:] if are_rows else at, ())]

        def far() -> list[Atom]:
            return [self._joined(rest, (at[0] - length, *at[1:]), are_rows)]

        if not rest or self.proves(length - 1 - at[0]):
            return near()[0]
        if self.proves(at[0] - length):
            return far()[0]
        test = self.compare("lt", at[0], length)
        return self.emit(If(), [test], [self._within(_ONCE, (), f) for f in (near, far)])[0]


def _place(op: ops.Index, where: Sequence[Atom], at: Shape) -> Shape:
    """Where an element of a part lies in the whole."""
    rest, place = iter(at), []
    for pick, operands in ops.split_picks(op.picks, where):
        start = dim_of(operands[0]) if operands else ZERO
        place.append(start if pick is Pick.AT else start + next(rest))
    return (*place, *rest)


def _reshaped(at: Shape, shape: Shape, old: Shape) -> Shape:
    """Where an element lay before a reshape."""
    if shape and old and shape[0] == old[0] and len(shape) > 1 < len(old):
        return (at[0], *_reshaped(at[1:], shape[1:], old[1:]))
    if shape and old and shape[-1] == old[-1] and len(shape) > 1 < len(old):
        return (*_reshaped(at[:-1], shape[:-1], old[:-1]), at[-1])
    offset = sum((index * product(shape[k + 1 :]) for k, index in enumerate(at)), ZERO)
    place = []
    for k in range(1, len(old) + 1):
        place.append(offset // (stride := product(old[k:])))
        offset -= place[-1] * stride
    return tuple(place)

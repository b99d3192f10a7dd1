"""Reading and writing a part of a value. `p.w[i][j]` takes one step, and copies no row."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from esque.base.scalars import I32, I64
from esque.frontend.types import tree
from esque.ir.builder import Builder
from esque.ir.ops import Index, Pick, Transpose, Update
from esque.ir.values import Atom, Extent, dim_of, shape_of, size
from esque.lower.frame import Frame
from esque.lower.values import Route, Value, each_leaf, fit, part_at

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class Axis(NamedTuple):
    pick: Pick
    where: tuple[Atom, ...] = ()

    @property
    def gathers(self) -> bool:
        return self.pick is Pick.AT and bool(shape_of(self.where[0].type))


Stage: TypeAlias = list[Axis]


class Place(NamedTuple):
    """Fields commute with indexing, since a tensor of structs is a tensor for each field."""

    route: Route
    stages: list[Stage]  # each indexes what the one before it picked


def unwind(node: tree.Expr) -> tuple[tree.Expr, list[tree.Field | tree.Index]]:
    """What is at the bottom of a run of fields and indices, and the run from the inside out."""
    steps = []
    while isinstance(node, tree.Field | tree.Index):
        steps.append(node)
        node = node.value
    return node, steps[::-1]


def locate(f: Frame, steps: Sequence[tree.Field | tree.Index]) -> Place:
    stages: list[Stage] = []
    for step in steps:
        if isinstance(step, tree.Index):
            axes = [_axis(f, axis) for axis in step.axes]
            if stages and _is_plain(stages[-1]) and not any(axis.gathers for axis in axes):
                rest = iter(axes)
                axes = [next(rest, old) if old.pick is Pick.ALL else old for old in stages.pop()]
                axes += rest
            stages.append(axes)
    for stage in stages:
        while stage and stage[-1].pick is Pick.ALL:
            stage.pop()
    route = tuple(step.position for step in steps if isinstance(step, tree.Field))
    return Place(route, [stage for stage in stages if stage])


def _is_plain(stage: Stage) -> bool:
    """Whether positions in what it picks are positions in the whole, with the same bounds."""
    return not any(axis.pick is Pick.SLICE or axis.gathers for axis in stage)


def _axis(f: Frame, axis: tree.At | tree.Slice | tree.Gather) -> Axis:
    if isinstance(axis, tree.At):
        return Axis(Pick.AT, (f.atom(axis.index),))
    if isinstance(axis, tree.Gather):
        return Axis(Pick.AT, (f.atom(axis.indices),))
    if axis.start is None:
        return Axis(Pick.ALL)
    return Axis(Pick.SLICE, (position(f, axis.start), size(f.extent(axis.length))))


def position(f: Frame, node: tree.Expr) -> Atom:
    """A bound of a loop or a slice. As a dimension, `N-K+1` is one that later stages can bound."""
    type = f.scalar(node.type)
    if isinstance(node, tree.Chain) and type in (I32, I64) and _is_polynomial(node):
        return size(_polynomial(f, node), type)
    return f.atom(node)


def _is_polynomial(node: tree.Expr) -> bool:
    """Products of sums are left out, as they could take long to expand."""
    if not isinstance(node, tree.Chain):
        return isinstance(node, tree.Literal | tree.SizeValue | tree.Use)
    return _is_polynomial(node.first) and all(
        step.op in _ARITHMETIC
        and not (step.op == "*" and isinstance(step.operand, tree.Chain))
        and _is_polynomial(step.operand)
        for step in node.steps
    )


def _polynomial(f: Frame, node: tree.Expr) -> Extent:
    if not isinstance(node, tree.Chain):
        return dim_of(f.atom(node))
    total = _polynomial(f, node.first)
    for step in node.steps:
        total = _ARITHMETIC[step.op](total, _polynomial(f, step.operand))
    return total


def read(f: Frame, node: tree.Field | tree.Index) -> Value:
    root, steps = unwind(node)
    whole = f.lower(root)
    place = locate(f, steps)
    return picked(f, part_at(whole, place.route), place.stages)


def picked(b: Builder, value: Value, stages: Sequence[Stage]) -> Value:
    def one(atom: Atom) -> Atom:
        for stage in stages:
            atom = _index(b, atom, stage)
        return atom

    return each_leaf(one, value) if stages else value


def _index(b: Builder, whole: Atom, stage: Stage) -> Atom:
    at = next((k for k, axis in enumerate(stage) if axis.gathers), None)
    if at is None or len(stage) == 1:
        return b.one(Index(_picks(stage)), whole, *_where(stage))
    # CEIR gathers only along the leading axis, so the others are picked first and it moves there.
    (indices,), others = stage[at].where, [*stage[:at], Axis(Pick.ALL), *stage[at + 1 :]]
    if any(axis.pick is not Pick.ALL for axis in others):
        whole = _index(b, whole, others)
    before = sum(axis.pick is not Pick.AT for axis in stage[:at])
    gathered = b.at(_swap_leading(b, whole, before, 1), indices)
    return _swap_leading(b, gathered, len(shape_of(indices.type)), before)


def _swap_leading(b: Builder, atom: Atom, first: int, second: int) -> Atom:
    """Puts the `first` axes after the `second` that follow them."""
    if not (first and second):
        return atom
    axes, both = list(range(len(shape_of(atom.type)))), first + second
    return b.one(Transpose((*axes[first:both], *axes[:first], *axes[both:])), atom)


def updated(b: Builder, whole: Atom, stages: Sequence[Stage], new: Atom, add: bool = False) -> Atom:
    """`whole` with `new`, broadcast, put in the part that `stages` pick, or added to it."""
    if not stages:
        return fit(b, new, whole.type)
    stage, *rest = stages
    picks, where = _picks(stage), _where(stage)
    if rest:
        part = updated(b, _index(b, whole, stage), rest, new, add)
        return b.one(Update(picks), whole, part, *where)
    (type,) = Index(picks).infer([whole, *where], ())
    return b.one(Update(picks, add), whole, fit(b, new, type), *where)


def _picks(stage: Stage) -> tuple[Pick, ...]:
    return tuple(axis.pick for axis in stage)


def _where(stage: Stage) -> list[Atom]:
    return [atom for axis in stage for atom in axis.where]

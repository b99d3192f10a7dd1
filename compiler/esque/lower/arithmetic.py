"""Element-wise operations on any values: tensors broadcast, and the rest goes leaf by leaf."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from esque.base.scalars import Scalar
from esque.frontend import types
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.types import is_aggregate
from esque.ir import values
from esque.ir.builder import Builder
from esque.ir.control import Loop
from esque.ir.leafwise import Leaf, Leafwise
from esque.ir.ops import Convert, Elementwise, Reduce
from esque.ir.values import Atom, const, element_of, is_differentiable, scalar_of, shape_of
from esque.lower.frame import Frame
from esque.lower.values import Value, each_leaf, fit, flatten


def convert(b: Builder, atom: Atom, to: Scalar) -> Atom:
    return atom if scalar_of(atom.type) == to else b.one(Convert(to), atom)


def aligned(b: Builder, args: Sequence[Atom]) -> list[Atom]:
    """`args` with each shape spelt as the trailing axes of the longest."""
    longest = max((shape_of(arg.type) for arg in args), key=len)
    ranks = [len(shape_of(arg.type)) for arg in args]
    return [
        fit(b, arg, values.tensor(element_of(arg.type), longest[-rank:])) if rank else arg
        for arg, rank in zip(args, ranks)
    ]


def primitive(f: Frame, name: str, args: Sequence[Value], of: Sequence[types.Type]) -> Value:
    """One of CEIR's element-wise primitives, on values of the source types `of`."""
    return combine(f, name, lambda b, atoms: b.one(Elementwise(name), *aligned(b, atoms)), args, of)


def combine(
    f: Frame, name: str, leaf: Leaf, args: Sequence[Value], of: Sequence[types.Type]
) -> Value:
    """Applies `leaf`, the operation called `name`, to the arguments or to each of their leaves."""
    composite = tuple(map(is_aggregate, of))
    if not any(composite):
        return leaf(f, flatten(tuple(args)))
    lead = composite.index(True)

    def with_shared_scalars(b: Builder, atoms: Sequence[Atom]) -> Atom:
        to = scalar_of(atoms[lead].type)
        return leaf(b, [convert(b, a, to) if is_differentiable(a.type) else a for a in atoms])

    spelt = name if name in BUILTINS or name in f.unit.db.library() else None
    lifted = Leafwise(name, with_shared_scalars, library_name=spelt)
    lifted = f.unit.leafwise.setdefault((name, composite), lifted)

    def one(*atoms: Atom) -> Atom:
        if not is_differentiable(atoms[lead].type):
            return atoms[lead]
        if isinstance(element_of(atoms[lead].type), Scalar):
            return with_shared_scalars(f, atoms)
        widest = max((a.type for a in compress(atoms, composite)), key=lambda t: len(shape_of(t)))
        return lifted(f, [fit(f, a, widest) if c else a for a, c in zip(atoms, composite)])

    return each_leaf(one, *args)


def sum_all(b: Builder, atom: Atom) -> Atom:
    for axis in reversed(range(len(shape_of(atom.type)))):
        atom = b.one(Reduce("add", axis), atom)
    return atom


def sum_floats(f: Frame, atoms: Sequence[Atom], to: Scalar) -> Atom:
    """The sum of every float in `atoms`, through enums too."""
    total = None
    for atom in atoms:
        if is_differentiable(atom.type):
            term = _sum_leaf(f, atom, to)
            total = term if total is None else f.apply("add", total, term)
    return total or const(0, to)


def _sum_leaf(f: Frame, atom: Atom, to: Scalar) -> Atom:
    type = atom.type
    if isinstance(type, values.Enum):
        return f.unit.walk_enum(f, "sum", atom, (to,), lambda _, xs: [sum_floats(f, xs, to)])[0]
    if isinstance(type, values.Tensor) and isinstance(type.element, values.Enum):

        def step(i: Atom, total: Atom) -> list[Atom]:
            return [f.apply("add", total, _sum_leaf(f, f.at(atom, i), to))]

        return f.loop(type.shape[0], [const(0, to)], step, Loop(reassociate=True))[0]
    return convert(f, sum_all(f, atom), to)

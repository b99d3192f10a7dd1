"""Computes a tensor's elements where they are read, so that the tensor need not exist.

Before `recompute`:
    %0: f32[N] = loop(0, N) { ... load(x, N-i-1) ... }
    ... = loop<reassociate>(0, N, 0.0) { ... load(%0, i%1) ... }
After `recompute`:
    ... = loop<reassociate>(0, N, 0.0) { ... load(x, N-i-1) ... }
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS, EXPENSIVE
from esque.base.scalars import I64
from esque.ir.control import If, Loop, Match
from esque.ir.low import Load
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Broadcast, Elementwise
from esque.ir.values import Atom, Extent, Shape, Tensor, Var, element_of, scalar_of, shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import stride
from esque.passes.analysis.properties import cost, definitions_in, is_arithmetic, is_scalar_load
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter
from esque.passes.rewriting.slicing import backward_slice
from esque_syntax.caching import cached_property

_CHEAP, _LONGEST, _MOST_REPEATED = 3, 40, 16
_COMPARING = [Elementwise(name) for name in ("min", "max", *COMPARISONS)]


@dataclass(frozen=True)
class _Read:
    """One place where a tensor's elements are loaded."""

    once: bool  # no element is read twice
    in_step: bool  # each step of a sibling loop reads its own row, so the loops can fuse
    summed: bool  # the innermost loop does nothing but add the elements up


@dataclass(frozen=True)
class _Recipe:
    element: Block  # from indices
    sources: list[Atom]
    made_at: int


class Recompute(Rewriter):
    only_views = False

    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.reads = _reads(function.body)
        self.recipes: dict[Atom, _Recipe] = {}
        # When each tensor was last handed to something that may update it in place.
        self.consumed_at: dict[Atom, int] = {}
        self.clock = 0

    def concerns(self, instr: Instr) -> bool:
        return isinstance(instr.op, Loop) and any(any(self.reads[out]) for out in instr.outputs)

    def add(self, instr: Instr) -> None:
        super().add(instr)
        self._consume(self.summaries[instr].consumes)

    def _consume(self, atoms: Iterable[Atom]) -> None:
        self.clock += 1
        self.consumed_at.update(dict.fromkeys(atoms, self.clock))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        recipe = self.recipes.get(self.atom(instr.tensor)) if isinstance(instr.op, Load) else None
        # Reading a source after its update would keep the old value alive, at the price of a copy.
        if (
            recipe
            and len(recipe.element.params) == len(instr.indices)
            and all(self.consumed_at.get(source, 0) <= recipe.made_at for source in recipe.sources)
        ):
            self.decides = True
            results = self.splice(recipe.element, self.atoms(instr.indices))
            self.decides = False
            return results
        if instr.blocks and not isinstance(instr.op, If | Match):
            self._consume(args)
        return super().rewrite(instr, args)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        began = self.clock
        results = super().rewrite_loop(loop, count, initial)
        new = self.instrs[-1]
        formulas = [
            (output, element, reads)
            for original, output in zip(loop.outputs, new.outputs)
            if any(reads := self.reads[original]) and (element := self._element(new, output, reads))
        ]
        # Work that two outputs share would be done for each.
        instrs = (i for _, element, _ in formulas for i in element.instrs)
        users = Counter(i for i in instrs if cost(i) >= EXPENSIVE or self._may_differ(i))
        for output, element, reads in formulas:
            if all(users[i] < 2 for i in element.instrs) and self._pays(element, reads):
                loads = (i for i in instrs_in(element.instrs) if isinstance(i.op, Load))
                self.recipes[output] = _Recipe(element, [load.tensor for load in loads], began)
                self.replaced.add(output)
        return results

    def _may_differ(self, instr: Instr) -> bool:
        """Whether copies of it could mislead a comparison, such as the search for a maximum.

        A product may be fused with a sum in one copy and not in another.
        """
        is_product = instr.op == Elementwise("mul") and scalar_of(instr.result.type).is_float
        return is_product and self.compares_data

    @cached_property
    def compares_data(self) -> bool:
        """Whether there is a `min`, `max` or comparison of floats not made from integers."""
        counts: set[Atom] = set()
        for instr in filter(is_arithmetic, instrs_in(self.function.body.instrs)):
            floats = (a for a in instr.args if isinstance(a, Var) and scalar_of(a.type).is_float)
            if counts.issuperset(floats):
                counts.update(instr.results)
            elif instr.op in _COMPARING:
                return True
        return False

    def _element(self, loop: Instr, output: Var, reads: list[_Read | None]) -> Block | None:
        """The formula for an element of a stacked output."""
        if self.summaries[loop].fails:
            return None
        outside, definitions = self.summaries[loop].reads, definitions_in([loop])
        indices: list[Var] = []
        value: Atom = output
        last: list[Instr] = []
        while isinstance(value, Var) and isinstance(value.type, Tensor):
            made, rest = definitions.get(value), [Var("", I64) for _ in value.type.shape]
            if value in outside:
                last = [Instr(Load(), (value, *rest), (Var("", element_of(value.type)),))]
                indices, value = indices + rest, last[0].result
            elif made and isinstance(made.op, Broadcast):
                indices, value = indices + rest, made.value
            elif made and isinstance(made.op, Loop) and value in made.outputs:
                definitions |= definitions_in(made.body.instrs)
                indices, value = [*indices, made.index], made.rows[made.outputs.index(value)]
            else:
                return None

        def is_given(var: Var) -> bool:
            return var in outside or var in indices

        far = len(indices) > 1 or any(read and not read.in_step for read in reads)
        limit = _LONGEST if far and not self.only_views else 2 * _CHEAP + 1
        # A sum of sums is one nest, which may turn out to be a product.
        read = reads[0] if len(reads) == 1 == len(loop.results) and not self.only_views else None
        nests = bool(read and read.in_step and read.summed)
        instrs = last or backward_slice(
            [value], definitions, is_given, self.summaries, _LONGEST if nests else limit, nests
        )
        return None if instrs is None else Block(tuple(indices), tuple(instrs), (value,))

    def _pays(self, element: Block, reads: list[_Read | None]) -> bool:
        instrs = list(instrs_in(element.instrs))
        work = sum(cost(instr) for instr in instrs if is_arithmetic(instr))
        loads = [instr for instr in instrs if isinstance(instr.op, Load)]
        # The sources that are as large as the tensor itself would be.
        streams = len({i.tensor for i in loads if _mentions_all(i.subscripts, element.params)})
        if any(isinstance(instr.op, Loop) for instr in instrs):
            # If some factor stayed the same along the sum, these would be the cells of a product.
            return all(_mentions_all(load.subscripts, element.params[-1:]) for load in loads)
        if not work:
            return all(reads) or not streams
        if self.only_views or not all(read and read.once for read in reads):
            return False
        in_step = all(read and read.in_step for read in reads)
        if len(reads) > 1:
            exact = not any(map(self._may_differ, instrs))
            repeated = (len(reads) - 1) * (work + len(loads))
            cheap = repeated <= _MOST_REPEATED and (work <= _CHEAP or not in_step)
            return exact and cheap and streams <= 1
        return work <= _CHEAP or not in_step or not streams


class RecomputeViews(Recompute):
    """Goes first, so that later choices see how the tensors behind the views are read."""

    only_views = True


def _mentions_all(place: Shape, indices: Sequence[Var]) -> bool:
    return set(indices) <= {var for dim in place for var in dim.symbols()}


def _reads(body: Block) -> dict[Atom, list[_Read | None]]:
    """Each use of each tensor. A use that needs the whole tensor is None."""
    reads: defaultdict[Atom, list[_Read | None]] = defaultdict(list)
    depths: dict[Atom, int] = {}
    around: list[tuple[Var, Extent | None]] = []  # the index and count of each open loop

    def scan(block: Block) -> None:
        for instr in block.instrs:
            if is_scalar_load(instr):
                if (depth := depths.get(instr.tensor)) is not None:
                    reads[instr.tensor].append(_read(instr, block, dict(around[depth:])))
                continue
            for arg in instr.args:
                if arg in depths:
                    reads[arg].append(None)
            repeats = bool(instr.blocks) and not isinstance(instr.op, If | Match)
            if repeats:
                counted = isinstance(instr.op, Loop)
                around.append((instr.index, instr.trip_count) if counted else (Var("", I64), None))
            for inner in instr.blocks:
                scan(inner)
            if repeats:
                around.pop()
                depths.update((r, len(around)) for r in instr.results if shape_of(r.type))
        for result in block.results:
            if result in depths:
                reads[result].append(None)

    scan(body)
    return reads


def _read(load: Instr, block: Block, indices: dict[Var, Extent | None]) -> _Read:
    place, shape = load.subscripts, shape_of(load.tensor.type)
    alone = [dim for dim in place if len(set(dim.symbols()) & set(indices)) == 1]
    once = all(any(stride(dim, index) for dim in alone) for index in indices)
    in_step = place == tuple(map(Dim.of, indices)) and shape == tuple(indices.values())
    return _Read(once, in_step, [i.op for i in block.instrs] == [Load(), Elementwise("add")])

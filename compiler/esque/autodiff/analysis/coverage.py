"""How much of each tensor the code reads, and so which tensors a gradient can afford to touch.

An adjoint or a saved copy costs a tensor's whole size. That is a constant multiple of the
function's work only if the block that defines the tensor always reads about as many elements.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from esque.base.dims import Dim, product
from esque.base.primitives import PRIMITIVES
from esque.base.scalars import I32, I64, Scalar
from esque.ir import ops
from esque.ir.builder import Builder
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.values import Atom, Enum, Extent, Tensor, Var, dim_of, element_of, shape_of
from esque.ir.walk import free_vars, instrs_in
from esque_syntax.caching import cached_property

_SLACK = 8  # reading one element in this many counts as reading them all
_NONE, _ONE = Dim.constant(0), Dim.constant(1)

_ALIASES = ops.Conform, ops.Reshape
_VIEWS = *_ALIASES, ops.Broadcast, ops.Concat, ops.Reverse, ops.Stack, ops.Transpose, If, Match


def as_branch(loop: Instr) -> list[Instr]:
    """A test for whether a loop has steps, and an `If` that holds it and has the same results."""
    b = Builder().inherit(loop)
    # With outputs, a negative count is an error, which the loop must still report.
    test = b.apply("ne" if loop.outputs else "lt", *loop.bounds)
    empty = b.block((), lambda: [*loop.initial, *(b.blank(out.type) for out in loop.outputs)])
    arms = Block((), (loop,), loop.results), empty
    return [*b.instrs, loop.with_parts(If(), (test,), loop.results, arms)]


def _guarded_loops(body: Block) -> Iterator[Instr]:
    """The loops that are in a branch like those of `as_branch`, and so have steps."""
    tests: dict[Atom, Sequence[Atom]] = {}
    for instr in instrs_in(body.instrs):
        if instr.op in (ops.Elementwise("lt"), ops.Elementwise("ne")):
            tests[instr.result] = instr.args
        elif isinstance(instr.op, If) and (bounds := tests.get(instr.condition)):
            then, _ = instr.blocks
            yield from (i for i in then.instrs if isinstance(i.op, Loop) and i.bounds == bounds)


def is_elementwise(op: Op) -> bool:
    """Whether it is a primitive, or calls a library function like `relu` that acts as one."""
    if not isinstance(op, Call):
        return isinstance(op, ops.Convert | ops.Elementwise)
    function = op.function
    shape = tuple(map(dim_of, function.shape_params))
    trailing = [shape[k:] for k in range(len(shape) + 1)]
    return (
        function.in_library
        and bool(shape)
        and [shape_of(type) for type in function.result_types] == [shape]
        and all(shape_of(param.type) in trailing for param in function.params)
        and all(is_elementwise(i.op) or i.op == ops.Broadcast() for i in function.body.instrs)
        and not any(_is_count(instr) for instr in function.body.instrs)
    )


def is_expensive(instr: Instr) -> bool:
    """Whether its results cost clearly more to compute again than to store."""
    if isinstance(instr.op, ops.Elementwise):
        return PRIMITIVES[instr.op.name].is_transcendental
    if isinstance(instr.op, Call):
        return any(isinstance(i.op, Call) or is_expensive(i) for i in instr.op.function.body.instrs)
    return bool(instr.blocks) or isinstance(instr.op, ops.MatMul | ops.Reduce)


def _is_count(instr: Instr) -> bool:
    """Whether it may make a number of a size, which one element alone would get wrong."""
    return isinstance(instr.op, ops.Convert) and instr.source.type in (I32, I64)


def _is_view(instr: Instr) -> bool:
    """Whether an element of its result can be found without making the others."""
    if is_elementwise(instr.op):
        return True
    if isinstance(instr.op, ops.Index):
        return not any(shape_of(arg.type) for arg in instr.indices)
    return isinstance(instr.op, _VIEWS) or (isinstance(instr.op, Loop) and not instr.initial)


@dataclass
class _Uses:
    """What a stretch of code is sure to do with the tensors from before it."""

    reads: dict[Atom, Extent] = field(default_factory=dict)
    handed_on: set[Atom] = field(default_factory=set)  # as they are, to be updated or returned

    def read(self, value: Atom, count: Extent) -> None:
        if isinstance(value.type, Tensor):
            self.reads[value] = self.reads[value] + count if value in self.reads else count


class Coverage:
    """One function's tensors, by how much of each is read.

    `of` gives the coverage of a callee, or None if nothing is known of it. A function that is
    `repeated` may be called in a loop. Without `returns`, its results count as read only in part.
    """

    def __init__(
        self,
        function: Function,
        of: Callable[[Function], Coverage | None],
        repeated: bool = True,
        returns: bool = True,
    ) -> None:
        self.function, self._of = function, of
        self._elements: Callable[[Atom], Extent] = cache(lambda x: product(shape_of(x.type)))
        self._sizes = set(function.shape_params)
        self._invariant = set(self._sizes)  # the same at every step of every loop
        self.whole: set[Atom] = set()  # read all over, whenever they are defined
        self._traversed: dict[Instr, set[Atom]] = {}  # read all over by each step of a loop
        self.partial: set[Atom] = set()  # defined again and again, and not always read all over
        self.views: set[Atom] = set()  # of those, the ones that need not be made
        self.irregular: set[Instr] = set()  # inner loops that may have steps only now and then
        self._needed: set[Atom] = set()  # that have to exist, whatever is read of them
        body = function.body
        self._opened = set(() if returns else body.results)  # enums whose tensors are read in part
        self._guarded = set(_guarded_loops(body))
        self._block(body, _Uses(handed_on=set(body.results if returns else ())))
        self._fresh: set[Atom] = set()  # that cost their size in any call
        self._classify(body, self._fresh, repeated)

    @cached_property
    def _results_unread(self) -> Coverage:
        return Coverage(self.function, self._of, returns=False)

    def covers(self, count: Extent, size: Extent) -> bool:
        """Whether `count` is at least a constant part of `size`, if no shape parameter is 0."""
        degree = max((len(factors) for factors, _ in size.terms), default=0)
        return all(
            self._reaches(count, Counter(factors), times / size.divisor)
            for factors, times in size.terms
            if times > 0 and len(factors) == degree
        )

    def _reaches(self, count: Extent, wanted: Counter[object], times: float) -> bool:
        return any(
            (found := Counter[object](factors)) >= wanted
            and self._sizes.issuperset(found - wanted)
            and _SLACK * often / count.divisor >= times
            for factors, often in count.terms
        )

    def traversed(self, instr: Instr) -> list[Var]:
        """The `partial` tensors from outside a loop that each of its steps reads all over."""
        found = self._traversed.get(instr, set()) & self.partial
        return [var for var in free_vars(instr.body) if var in found] if found else []

    def work(self, instrs: Sequence[Instr], results: Iterable[Atom]) -> Extent:
        """How many elements some of a block's instructions are sure to read."""
        uses = self._block(Block((), tuple(instrs), ()), _Uses(handed_on=set(results)))
        return sum(uses.reads.values(), _ONE)

    def _is_read(self, value: Atom, uses: _Uses) -> bool:
        count, size = uses.reads.get(value, _NONE), self._elements(value)
        return count is size or self.covers(count, size)

    def _block(self, block: Block, uses: _Uses) -> _Uses:
        """Adds to what is done with the block's results all that the block does itself."""
        for instr in reversed(block.instrs):
            self._record(instr.results, uses)
            self._instr(instr, uses)
        self._record(block.params, uses)
        return uses

    def _record(self, values: Sequence[Var], uses: _Uses) -> None:
        for value in values:
            if isinstance(value.type, Tensor) and self._is_read(value, uses):
                self.whole.add(value)
            if value in uses.handed_on:
                self._needed.add(value)

    def _made(self, value: Var, uses: _Uses) -> Extent:
        """How many elements of a view have to be found."""
        all_of_it = value in uses.handed_on or self._is_read(value, uses)
        return self._elements(value) if all_of_it else uses.reads.get(value, _NONE)

    def _instr(self, instr: Instr, uses: _Uses) -> None:
        op = instr.op
        if isinstance(op, If | Match):
            self._branch(instr, uses)
        elif isinstance(op, Loop | Until):
            self._loop(instr, uses)
        elif isinstance(op, Call) and not is_elementwise(op):
            callee = self._of(op.function)
            for arg, param in zip(instr.args, op.function.params):
                is_whole = op.function.vjp_rule or (callee and param in callee.whole)
                uses.read(arg, self._elements(arg) if is_whole else _ONE)
                if callee and param in callee._opened:
                    self._opened.add(arg)
        elif isinstance(op, ops.Update):
            uses.handed_on.add(instr.tensor)
            for arg in (instr.value, *instr.indices):
                uses.read(arg, self._elements(arg))
        elif isinstance(op, ops.Construct):
            uses.handed_on.update(instr.args)
        elif isinstance(op, _ALIASES):
            self._alias(instr.source, instr.result, uses, uses)
        elif not any(isinstance(arg.type, Tensor) for arg in instr.args):
            return
        elif _is_view(instr) or isinstance(op, ops.Index):
            (result,) = instr.results
            count = self._made(result, uses) if _is_view(instr) else self._elements(result)
            for arg in instr.args:
                uses.read(arg, count if shape_of(result.type) else _ONE)
        else:
            for arg in instr.args:
                uses.read(arg, self._elements(arg))

    def _alias(self, value: Atom, alias: Var, uses: _Uses, of_alias: _Uses) -> None:
        is_whole = self._is_read(alias, of_alias)
        uses.read(value, self._elements(value) if is_whole else of_alias.reads.get(alias, _NONE))
        if alias in of_alias.handed_on:
            uses.handed_on.add(value)

    def _branch(self, instr: Instr, uses: _Uses) -> None:
        arms = []
        for arm in instr.blocks:
            inner = _Uses()
            for value, joined in zip(arm.results, instr.results):
                self._alias(value, joined, inner, uses)
                if joined in self._opened:
                    self._opened.add(value)
            arms.append(self._block(arm, inner))
            if any(field in inner.reads and field not in self.whole for field in arm.params):
                self._opened.add(instr.value)
        for value in {value: None for arm in arms for value in arm.reads}:
            always = all(self._is_read(value, arm) for arm in arms)
            uses.read(value, self._elements(value) if always else _ONE)
        if arms:
            uses.handed_on |= set.intersection(*(arm.handed_on for arm in arms))

    def _loop(self, instr: Instr, uses: _Uses) -> None:
        states, stacks, inner = instr.states, instr.outputs, _Uses(handed_on=set(instr.yielded))
        runs = bool(states) or not stacks
        runs = runs or any(self._made(stack, uses) == self._elements(stack) for stack in stacks)
        for out, stack in zip(instr.rows, stacks):
            inner.read(out, self._elements(out) if runs else uses.reads.get(stack, _NONE))
        self._block(instr.body, inner)
        for done in instr.blocks[1:]:
            self._block(done, _Uses())
        self._traversed[instr] = {value for value in inner.reads if self._is_read(value, inner)}
        count = instr.trip_count if isinstance(instr.op, Loop) and runs else _ONE
        count += int(instr in self._guarded)
        for value, each in inner.reads.items():
            uses.read(value, each * count)
        for first, state, _, last in states:
            uses.read(first, inner.reads.get(state, _NONE) * count)
            self._alias(first, last, uses, uses)
            uses.handed_on.add(first)

    def _classify(self, block: Block, paid: set[Atom], repeated: bool) -> None:
        """The tensors that are `paid` have cost their size in the innermost loop's step."""
        for param in block.params:
            self._place(param, paid, repeated)
        for instr in block.instrs:
            is_loop = isinstance(instr.op, Loop | Until)
            for inner in instr.blocks:
                self._classify(inner, set() if is_loop else paid, repeated or is_loop)
            if repeated and isinstance(instr.op, Loop) and self._is_irregular(instr):
                self.irregular.add(instr)
            for k, result in enumerate(instr.results):
                if shape_of(result.type) and self._is_paid(instr, k, paid):
                    paid.add(result)
                self._place(result, paid, repeated)
                is_opened = repeated and isinstance(result.type, Enum) and result in self._opened
                in_part = is_opened or result in self.partial
                if in_part and result not in self._needed and self._is_lazy(instr, k):
                    self.views.add(result)

    def _place(self, value: Var, paid: set[Atom], repeated: bool) -> None:
        if value in self.whole:
            paid.add(value)
        if not repeated:
            self._invariant.add(value)
        elif shape_of(value.type) and value not in paid:
            self.partial.add(value)

    def _is_irregular(self, loop: Instr) -> bool:
        plain = all(isinstance(element_of(output.type), Scalar) for output in loop.outputs)
        varies = not self._invariant.issuperset(loop.trip_count.symbols())
        return plain and varies and loop not in self._guarded

    def _is_paid(self, instr: Instr, k: int, paid: Collection[Atom]) -> bool:
        op, result = instr.op, instr.results[k]
        if isinstance(op, If | Match):
            return all(arm.results[k] in paid for arm in instr.blocks)
        if isinstance(op, Call) and not is_elementwise(op):
            if op.function.vjp_rule:
                return True
            callee = self._of(op.function)
            return bool(callee and op.function.body.results[k] in callee._results_unread._fresh)
        if isinstance(op, Loop) and k < len(instr.initial):
            return instr.initial[k] in paid
        if isinstance(op, (ops.Update, *_ALIASES)):
            return instr.source in paid
        if not _is_view(instr):
            return not isinstance(op, Until | ops.Unpack)
        if result in self._needed and not isinstance(op, ops.Index):
            return True
        return any(
            arg in paid and self.covers(self._elements(arg), self._elements(result))
            for arg in instr.args
        )

    def _is_lazy(self, instr: Instr, k: int) -> bool:
        type = instr.results[k].type
        if isinstance(type, Tensor) and isinstance(type.element, Enum):
            return False
        if isinstance(type, Enum) and not isinstance(instr.op, Call):
            return isinstance(instr.op, ops.Construct | If | Match)
        if not isinstance(instr.op, Call) or is_elementwise(instr.op):
            return _is_view(instr)
        callee, result = self._of(instr.op.function), instr.op.function.body.results[k]
        if callee is None:
            return False
        return result in callee.function.params or result in callee._results_unread.views

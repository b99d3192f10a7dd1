"""The base of the passes over loop form: a copier that simplifies, and knows integer ranges.

It copies only the instructions that concern the pass, and those that read their results. The loops
around them are rebuilt with their own variables, and all other code is kept as it is.

In loop form every loop runs from the `i64` 0 to a count. An integer whose value is known to be a
polynomial is a `Size`, and one narrower than `i64` is known to fit its type.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

from esque.base.dims import Dim
from esque.base.primitives import EXPENSIVE
from esque.base.scalars import BOOL, I64
from esque.ir import values
from esque.ir.control import Assert, If, Loop
from esque.ir.low import Allocate, Load, Store
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Broadcast, Convert, Elementwise, Reshape, Stack
from esque.ir.values import Atom, Const, Extent, Shape, Type, Var, dim_of, shape_of, size, sizes
from esque.passes.analysis.constraints import Facts
from esque.passes.analysis.properties import REDUCTIONS, cost, is_plain, is_safe, is_signed
from esque.passes.context import Context
from esque.simplify import Simplifier, prune

ZERO = Const(0, I64)
TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)

_OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_PASSED = Assert(())
_MAKE_TENSORS = Allocate, Broadcast, Reshape, Loop
_MOST_SPECULATED = 8


class Rewriter(Simplifier):
    # Whether to try to decide the comparisons that are copied. Those that are new always are.
    decides = False

    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(context.effects)
        self.function, self.context = function, context
        self.summaries = context.summaries
        self.facts = Facts()
        # The numbers that loops may be accumulating. A select between them would hide that.
        self.running: set[Atom] = set()
        self.replaced: set[Var] = set()  # whatever reads one of these goes through `rewrite`
        self._holds_concern: dict[Instr, bool] = {}
        self._revised: Instr | None = None  # is being rewritten, and may keep its variables
        self.facts.assume(*map(Dim.of, function.params[: function.size_count]))
        self.facts.assume(*(dim for param in function.params for dim in shape_of(param.type)))

    @classmethod
    def run(cls, function: Function, context: Context) -> None:
        cls(function, context).rewrite_function()

    def rewrite_function(self) -> None:
        old = self.function.body
        if not any(map(self._is_affected, old.instrs)):
            return
        new = self.block(old.params, lambda *_: self._revise(old))
        if (new.instrs, new.results) != (old.instrs, old.results):
            # The nests that were there before have been pruned before.
            nests = (nest for nest in self._holds_concern if len(nest.results) == 1)
            clean = {nest for nest in nests if not self.summaries[nest].fails}
            self.function.body = prune(new, self.effects, clean)

    def concerns(self, instr: Instr) -> bool:
        """Whether the pass may change this instruction, as far as a quick test tells."""
        return isinstance(instr.op, Loop)

    @contextmanager
    def scope(self) -> Iterator[list[Instr]]:
        with super().scope() as instrs, self.facts.scope():
            yield instrs

    def block(self, params: Iterable[Var], build: Callable[..., Iterable[Atom]]) -> Block:
        self.facts.define(params := tuple(params))
        return super().block(params, build)

    def add(self, instr: Instr) -> None:
        super().add(instr)
        op, results = instr.op, instr.results
        self.facts.define(results)
        if isinstance(op, Elementwise):
            if op.name in REDUCTIONS:
                self._pass_on_running(instr.args, results)
            if op.name == "min" and instr.result.type == I64:
                self.facts.assume_later(lambda: self._lesser(*map(dim_of, results + instr.args)))
        elif isinstance(op, Assert):
            self.assume(instr.condition, True)
            self.available.setdefault((_PASSED, (instr.condition,)), ())
        elif isinstance(op, If):
            self._pass_on_running([a for arm in instr.blocks for a in arm.results], results)
        elif instr.blocks:
            self._pass_on_running(instr.args, results)
        if isinstance(op, _MAKE_TENSORS):
            # Whatever keeps these sizes from being negative stays, even if the tensors go.
            made = instr.outputs if instr.blocks else results
            self.facts.assume_later(lambda: (dim for var in made for dim in shape_of(var.type)))

    def _pass_on_running(self, sources: Iterable[Atom], results: Iterable[Var]) -> None:
        if not self.running.isdisjoint(sources):
            self.running.update(var for var in results if var.type != BOOL)

    def _lesser(self, result: Extent, a: Extent, b: Extent) -> list[Extent]:
        return [a - result, b - result, *([result] if self.facts.proves(a, b) else [])]

    # Building

    def compute(self, primitive: str, *args: Atom) -> Atom:
        decided = self._decide(primitive, args)
        return decided or self.make(Elementwise(primitive), *args)

    def load(self, whole: Atom, indices: Sequence[Extent]) -> Atom:
        return self.make(Load(), whole, *sizes(indices)) if indices else whole

    def store(self, whole: Atom, value: Atom, indices: Sequence[Extent], add: bool = False) -> Atom:
        return self.one(Store(add), whole, value, *sizes(indices))

    def allocate(self, type: Type) -> Var:
        return self.one(Allocate(), values.const(0, values.scalar_of(type)), *sizes(shape_of(type)))

    def all_hold(self, tests: Iterable[Atom]) -> Atom:
        of_none: Atom = TRUE
        return reduce(partial(self.compute, "bit_and"), tests, of_none)

    def if_inside(self, whole: Atom, place: Shape, build: Callable[[], Atom], other: Atom) -> Atom:
        """What `build` makes if a tensor has this cell or row, and otherwise `other`."""
        pairs = zip(sizes(place), sizes(shape_of(whole.type)))
        tests = (self.compute(*test) for i, n in pairs for test in (("le", ZERO, i), ("lt", i, n)))
        return self.choose(self.all_hold(tests), lambda: [build()], lambda: [other])[0]

    def load_if_inside(self, whole: Atom, place: Shape) -> Atom:
        """Zero, if there is no such cell."""
        zero = values.const(0, values.scalar_of(whole.type))
        return self.if_inside(whole, place, lambda: self.load(whole, place), zero)

    def store_if_inside(self, whole: Atom, value: Atom, place: Shape, add: bool) -> Atom:
        return self.if_inside(whole, place, lambda: self.store(whole, value, place, add), whole)

    def transposed(self, matrix: Atom) -> Atom:
        return self.tabulate(shape_of(matrix.type)[::-1], lambda at: self.load(matrix, at[::-1]))

    def for_loop(
        self, count: Extent, initial: Sequence[Atom], step: Callable[..., Iterable[Atom]], op: Op
    ) -> list[Var]:
        """A loop whose block is `step(index, *states)`, given the index as a dimension."""
        params = [Var("i", I64), *(Var("", state.type) for state in initial)]
        return self.emit(op, [ZERO, size(count), *initial], [self._loop_body(params, count, step)])

    def _loop_body(
        self, params: Iterable[Var], count: Extent, step: Callable[..., Iterable[Atom]]
    ) -> Block:
        def body(index: Var, *states: Var) -> Iterable[Atom]:
            i = Dim.of(index)
            self.running.update(state for state in states if state.type != BOOL)
            self.facts.assume_later(lambda: (count - 1, i, count - 1 - i))
            return step(i, *states)

        return self.block(params, body)

    def tabulate(self, shape: Shape, element: Callable[[Shape], Atom], at: Shape = ()) -> Atom:
        """The tensor that has `element(indices)` at each place."""
        if not shape:
            return element(at)

        def row(index: Extent) -> list[Atom]:
            return [self.tabulate(shape[1:], element, (*at, index))]

        return self.for_loop(shape[0], (), row, Loop())[0]

    def for_each(
        self, shape: Shape, state: Atom, step: Callable[[Atom, Shape], Atom], ordered: bool = False
    ) -> Atom:
        """Applies `step(state, indices)` at each place of a shape.

        Unless it is `ordered`, what it adds to a cell may be summed with other terms in any order.
        """

        def nest(current: Atom, at: Shape) -> Atom:
            if len(at) == len(shape):
                return step(current, at)
            op = Loop(reassociate=not ordered)
            return self.for_loop(shape[len(at)], [current], lambda i, s: [nest(s, (*at, i))], op)[0]

        return nest(state, ())

    def choose(
        self, test: Atom, then: Callable[[], Iterable[Atom]], other: Callable[[], Iterable[Atom]]
    ) -> Sequence[Atom]:
        """A branch, or selects if both arms are cheap and safe."""
        if isinstance(test, Const):
            return list(then() if test.value else other())
        return self.join(test, [self.arm(test, True, then), self.arm(test, False, other)])

    def join(self, test: Atom, arms: Sequence[Block]) -> Sequence[Atom]:
        instrs = [instr for arm in arms for instr in arm.instrs]
        pairs = list(zip(arms[0].results, arms[1].results))
        chosen = [value for a, b in pairs if a != b for value in (a, b)]
        scalars = all(map(is_plain, chosen)) and self.running.isdisjoint(chosen)
        is_cheap = all(is_safe(instr) and cost(instr) < EXPENSIVE for instr in instrs)
        if scalars and is_cheap and len(instrs) <= _MOST_SPECULATED:
            for instr in instrs:
                self.add(instr)
            return [a if a == b else self.compute("select", test, a, b) for a, b in pairs]
        results = self.emit(If(), [test], arms)
        return [a if a == b else result for (a, b), result in zip(pairs, results)]

    def arm(self, test: Atom, truth: bool, build: Callable[[], Iterable[Atom]]) -> Block:
        def body() -> Iterable[Atom]:
            self.assume(test, truth)
            return build()

        return self.block((), body)

    # Conditions

    def assume(self, condition: Atom, truth: bool) -> None:
        self.facts.assume_later(lambda: self.constraints(condition, truth))

    def constraints(self, condition: Atom, truth: bool, depth: int = 4) -> list[Extent]:
        """What is at least zero when a condition has the given truth."""
        made = self.definition(condition)
        if not made or not isinstance(made.op, Elementwise) or not depth:
            return []
        name = made.op.name
        if name in ("not", "bit_and" if truth else "bit_or"):
            truth ^= name == "not"
            return [c for arg in made.args for c in self.constraints(arg, truth, depth - 1)]
        if name not in _OPPOSITE or (gap := _gap(made.args)) is None:
            return []
        name = name if truth else _OPPOSITE[name]
        if name == "ne":
            return [side - 1 for side in (gap, -gap) if self.facts.proves(side)]
        return _constraints(name, gap)

    # Copying

    def arrange(self, block: Block) -> Block:
        """Lets a pass reorder or regroup a block's instructions before they are rewritten."""
        return block

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        self._revised = None
        return super().splice(self.arrange(block), args)

    def _revise(self, block: Block) -> list[Atom]:
        """Like `splice`, but keeps what it can. So no block may be revised twice."""
        self._revised = None
        for instr in self.arrange(block).instrs:
            if not self._is_affected(instr) and (instr.op, instr.args) not in self.available:
                self.add(instr)
                continue
            self.inherit(instr)
            self._revised = instr
            results = self.rewrite(instr, self.atoms(instr.args))
            self.bind(instr.results, results)
            self.replaced.update(old for old, new in zip(instr.results, results) if new is not old)
        return self.atoms(block.results)

    def _is_affected(self, instr: Instr) -> bool:
        if self.replaced and not self.replaced.isdisjoint(self.summaries[instr].reads):
            return True
        if not instr.blocks:
            return self.concerns(instr)
        if instr not in self._holds_concern:
            inside = (self._is_affected(i) for block in instr.blocks for i in block.instrs)
            self._holds_concern[instr] = self.concerns(instr) or any(inside)
        return self._holds_concern[instr]

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Loop):
            start, stop, *initial = args
            return self.rewrite_loop(instr, dim_of(stop) - dim_of(start), initial)
        if isinstance(instr.op, If):
            (test,), (then, other) = args, instr.blocks
            arm = self._revise if instr is self._revised else partial(self.splice, args=())
            return self.choose(test, lambda: arm(then), lambda: arm(other))
        is_check = isinstance(instr.op, Assert)
        if is_check and (_PASSED, (self.atom(instr.condition),)) in self.available:
            return ()
        return super().rewrite(instr, args)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        """Emits what replaces a loop, given its copied trip count and initial states.

        This one may skip the code inside that is not affected, whereas `copy_loop` rewrites all.
        """
        same_types = all(self.type_of(result) is result.type for result in loop.results)
        if loop is not self._revised or not same_types or _fixed_states(loop):
            return self.copy_loop(loop, count, initial)
        old = loop.body
        new = self._loop_body(old.params, count, lambda *_: self._revise(old))
        args = (ZERO, size(count), *initial)
        is_same = (args, new.instrs, new.results) == (loop.args, old.instrs, old.results)
        self.add(loop if is_same else loop.with_parts(loop.op, args, loop.results, [new]))
        return _results_of(self.instrs[-1])

    def copy_loop(
        self,
        loop: Instr,
        count: Extent,
        initial: Sequence[Atom],
        index: Callable[[Extent], Atom] = size,
    ) -> Sequence[Atom]:
        fixed = _fixed_states(loop)

        def step(i: Extent, *states: Atom) -> list[Atom]:
            current = (initial[k] if k in fixed else state for k, state in enumerate(states))
            return self.splice(loop.body, [index(i), *current])

        self.for_loop(count, initial, step, loop.op)
        return [initial[k] if k in fixed else r for k, r in enumerate(_results_of(self.instrs[-1]))]

    def step(
        self, loop: Instr, index: Extent, states: Iterable[Atom]
    ) -> tuple[list[Atom], list[Atom]]:
        """Copies one step of a loop, and returns the next states and the rows of the outputs."""
        results = self.splice(loop.body, [size(index), *states])
        return results[: len(loop.initial)], results[len(loop.initial) :]

    def atom(self, original: Atom) -> Atom:
        return values.substitute(original, self.copies)

    def dim(self, original: Extent) -> Extent:
        return values.substitute_dim(original, self.copies)

    def type_of(self, original: Var) -> Type:
        return values.substitute_type(original.type, self.copies)

    # Folding

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        if isinstance(op, Load):
            whole, *indices = args
            return self._fold_load(whole, indices, type)
        if isinstance(op, Store):
            return None
        if isinstance(op, Elementwise):
            if op.name == "select" and not shape_of(type):
                return super().fold(op, args, type) or self._fold_select(*args)
            if op.name in ("bit_and", "bit_or") and type == BOOL:
                neutral = TRUE if op.name == "bit_and" else FALSE
                for a, b in (args, args[::-1]):
                    if isinstance(a, Const):
                        return b if a == neutral else a
            elif self.decides and op.name in ("min", "max"):
                for a, b in (args, args[::-1]):
                    if self._decide("le" if op.name == "min" else "ge", [a, b]) == TRUE:
                        return a
            elif self.decides and (decided := self._decide(op.name, args)):
                return decided
        elif isinstance(op, Convert) and isinstance(args[0], values.Size) and op.to == I64:
            return size(args[0].dim)
        return super().fold(op, args, type)

    def _fold_load(self, whole: Atom, indices: Sequence[Atom], type: Type) -> Atom | None:
        made = self.definition(whole)
        if made is None or made.blocks:
            return None
        match made.op:
            case Broadcast() if not shape_of(made.value.type):
                return self.broadcast(made.value, shape_of(type))
            case Stack() if isinstance(indices[0], Const):
                # An index outside the items is in code that a failed check keeps from running.
                item = made.args[min(max(int(indices[0].value), 0), len(made.args) - 1)]
                return self.make(Load(), item, *indices[1:]) if indices[1:] else item
            case Load():
                return self.make(Load(), *made.args, *indices)
            case Store(add=False) if made.indices == tuple(indices):
                return made.value
        return None

    def _fold_select(self, test: Atom, a: Atom, b: Atom) -> Atom | None:
        if a == b:
            return a
        if b == FALSE or a == TRUE:
            name, other = ("bit_and", a) if b == FALSE else ("bit_or", b)
            return self.compute(name, test, other)
        return None

    def _decide(self, name: str, args: Sequence[Atom]) -> Atom | None:
        if name not in _OPPOSITE or (gap := _gap(args)) is None:
            return None
        if not all(map(self.facts.knows, gap.symbols())):
            return None
        for claim, truth in ((name, TRUE), (_OPPOSITE[name], FALSE)):
            cases = ("lt", "gt") if claim == "ne" else (claim,)
            if any(self.facts.proves(*_constraints(case, gap)) for case in cases):
                return truth
        return None


def _gap(sides: Sequence[Atom]) -> Extent | None:
    """`b - a`, for a comparison of signed integers."""
    a, b = sides
    return dim_of(b) - dim_of(a) if is_signed(a.type) else None


def _constraints(comparison: str, gap: Extent) -> list[Extent]:
    if comparison == "eq":
        return [gap, -gap]
    slack = gap if comparison in ("lt", "le") else -gap
    return [slack - 1 if comparison in ("lt", "gt") else slack]


def _fixed_states(loop: Instr) -> set[int]:
    """The states that no step changes, each of which is its initial value throughout."""
    return {k for k, (old, new) in enumerate(zip(loop.carried, loop.yielded)) if new is old}


def _results_of(loop: Instr) -> list[Atom]:
    fixed = _fixed_states(loop)
    return [loop.initial[k] if k in fixed else result for k, result in enumerate(loop.results)]

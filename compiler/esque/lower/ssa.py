"""Control flow with mutable variables and `return`, as nested SSA blocks.

Code is traced into a tree of paths. A fork none of whose paths returns is closed at once, as an
`If` or `Match` that yields its value and the variables it assigned. When some return and just one
carries on, the fork stays open and what follows goes into that path, so `if c { return a }; b` is
`if c { a } else { b }`. When several carry on, the fork also yields whether it returned, and that
flag is the next fork. No code is ever copied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from esque.base.dims import Dim
from esque.base.scalars import BOOL, I64, Scalar
from esque.frontend.types import Symbol
from esque.ir.builder import Builder
from esque.ir.control import Fail, If, Loop, Until
from esque.ir.labels import Variable
from esque.ir.layout import EnumDef
from esque.ir.nodes import Block, Instr, Op, Origin
from esque.ir.ops import Unpack
from esque.ir.values import Atom, Enum, Type, Var, blank, const, dim_of, dims_in, size, with_dims
from esque.lower import values
from esque.lower.values import Route, Value, fit, fit_all, flatten, label, part_at, routes, single

# One leaf of a mutable variable.
Slot: TypeAlias = tuple[Symbol, Route]
Arm: TypeAlias = tuple[Sequence[Var], Callable[..., Value]]


class Diverged(Exception):
    """Control has returned or failed, so the rest of the path is not lowered."""


class _Fork(NamedTuple):
    op: Op
    subject: Atom
    arms: list[_Path]


@dataclass(eq=False)
class _Path:
    params: tuple[Var, ...]
    instrs: list[Instr] = field(default_factory=list)
    ending: Literal["continues", "returns"] | Fail | _Fork = "continues"
    # As they are at its end. The value of a path that fails is what its message shows.
    value: Value = ()
    variables: dict[Symbol, Value] = field(default_factory=dict)
    origin: Origin = field(default_factory=Origin)


class SsaBuilder(Builder):
    def __init__(self, origin: Origin) -> None:
        super().__init__(origin)
        self.variables: dict[Symbol, Value] = {}
        self._names: dict[Slot, Variable] = {}
        self._assigned: list[Symbol] = []  # a log, from which a fork learns what its arms assign
        self._path = _Path(())
        self._ends: list[_Path] = []  # the finished leaves of the tree being traced
        self._result: Sequence[Type] = ()  # of the innermost function or lambda
        self._boxes: dict[Type, EnumDef] = {}

    # Mutable variables

    def declare(self, symbol: Symbol, value: Value, names: Iterable[Variable]) -> None:
        self.variables[symbol] = value
        self._names.update(((symbol, route), name) for route, name in zip(routes(value), names))

    def assign(self, symbol: Symbol, route: Route, part: Value) -> None:
        for inner, atom in zip(routes(part, route), flatten(part)):
            label(atom, self._names[symbol, inner])
        self.variables[symbol] = values.with_part(self.variables[symbol], route, part)
        self._assigned.append(symbol)

    def _write(self, slots: Sequence[Slot], atoms: Iterable[Atom]) -> None:
        for slot, atom in zip(slots, atoms):
            self.assign(*slot, atom)

    # Leaving

    def leave(self, value: Value) -> Diverged:
        """Ends this path by returning `value`. The caller raises the result."""
        self._end("returns", value)
        return Diverged()

    def fail(self, message: Sequence[str], *shown: Atom) -> Diverged:
        """Ends this path in a run-time error. The caller raises the result."""
        self._end(Fail(tuple(message)), shown)
        return Diverged()

    def returning(
        self, types: Sequence[Type], build: Callable[[], Value], written: Sequence[Symbol] = ()
    ) -> list[Atom]:
        """Emits the body of a function or lambda: its results, then the `written` variables."""
        outer, self._result = self._result, types
        root, _ = self._trace((), build)
        self._result = outer
        slots = [(symbol, route) for symbol in written for route in routes(self.variables[symbol])]
        block = self._close(
            root,
            [*types, *_types(_read(self.variables, slots))],
            lambda end: flatten(end.value) + _read(end.variables, slots),
        )
        self.instrs += block.instrs
        return list(block.results)

    # Branches

    def choose(self, test: Atom, then: Callable[[], Value], other: Callable[[], Value]) -> Value:
        return self.fork(If(), test, [((), then), ((), other)])

    def fork(self, op: Op, subject: Atom, arms: Iterable[Arm]) -> Value:
        """An `If` or a `Match` whose arms may assign variables, return and fail."""
        mark = len(self._assigned)
        traced = [self._trace(params, build) for params, build in arms]
        fork = _Fork(op, subject, [root for root, _ in traced])
        ends = [end for _, found in traced for end in found]
        live = [end for end in ends if end.ending == "continues"]
        returns = any(end.ending == "returns" for end in ends)
        if len(live) > 1 or (live and not returns):
            slots = self._changed(self._assigned[mark:], ends)
            self._assigned[mark:] = []
            return self._join(fork, slots, live[0].value, returns)
        self._path.ending, self._path.origin = fork, self.origin
        self._ends += [end for end in ends if end.ending != "continues"]
        if not live:
            raise Diverged
        self._path = live[0]
        self.instrs, self.variables = self._path.instrs, self._path.variables
        return self._path.value

    def _changed(self, assigned: Iterable[Symbol], ends: Sequence[_Path]) -> list[Slot]:
        symbols = [symbol for symbol in dict.fromkeys(assigned) if symbol in self.variables]
        slots = [(symbol, route) for symbol in symbols for route in routes(self.variables[symbol])]
        columns = zip(_read(self.variables, slots), *(_read(end.variables, slots) for end in ends))
        return [slot for slot, column in zip(slots, columns) if len(set(column)) > 1]

    def _join(self, fork: _Fork, slots: list[Slot], like: Value, returns: bool) -> Value:
        states, own = _types(_read(self.variables, slots)), _types(flatten(like))

        def results(end: _Path) -> list[Atom]:
            if not returns:
                return _read(end.variables, slots) + flatten(end.value)
            value = self._optional(end.value if end.ending == "continues" else None, own)
            return _read(end.variables, slots) + value + self._outcome(end)

        types = states + (self._boxed(own) + self._boxed([BOOL, *self._result]) if returns else own)
        blocks = [self._close(arm, types, results) for arm in fork.arms]
        joined: list[Atom] = [*self.emit(fork.op, [fork.subject], blocks)]
        self._write(slots, joined)
        value, outcome = joined[len(states) :][: len(own)], joined[len(states) + len(own) :]
        if returns:
            self._leave_if(outcome)
            value = self._unboxed(value)
        return values.shaped_like(like, value)

    # Loops

    def repeat(
        self,
        op: Loop,
        bounds: tuple[Atom, Atom],
        slots: Sequence[Slot],
        body: Callable[[Var], Value],
        returns: bool,
    ) -> None:
        """A `for` whose body assigns at most `slots`, and `returns` or never does."""
        initial = _read(self.variables, slots)
        params = [Var("", atom.type) for atom in (bounds[0], *initial)]

        def step(index: Var, *states: Var) -> Value:
            self._write(slots, states)
            return body(index)

        root, _ = self._trace(params, step)
        if returns:
            self._repeat_until_return(op.reverse, bounds, slots, root)
            return
        block = self._close(root, _types(initial), lambda end: _read(end.variables, slots))
        self._write(slots, self.emit(op, [*bounds, *initial], [block]))

    def _repeat_until_return(
        self, reverse: bool, bounds: tuple[Atom, Atom], slots: Sequence[Slot], root: _Path
    ) -> None:
        (start, stop), (index, *_) = bounds, root.params
        first = self.apply("sub", stop, 1) if reverse else start
        running = self._outcome(_Path(()))
        initial = [first, *_read(self.variables, slots), *running]
        pending = [Var("", atom.type) for atom in running]
        root.params += tuple(pending)

        def results(end: _Path) -> list[Atom]:
            following = self.apply("sub" if reverse else "add", index, 1)
            outcome = self._outcome(end) if end.ending == "returns" else [running[0], *pending[1:]]
            return [following, *_read(end.variables, slots), *outcome]

        step = self._close(root, _types(initial), results)
        states = tuple(Var("", atom.type) for atom in initial)
        has_returned = states[-len(running)]
        done = Block(states, (), (has_returned,))
        count = size(dim_of(stop) - dim_of(start), I64)
        _steps, _index, *last = self.emit(Until(), [count, *initial], [step, done])
        self._write(slots, last)
        self._leave_if(last[len(slots) :])

    # Values that only some paths have. An absent scalar is zero, and anything else is boxed.

    def _outcome(self, end: _Path) -> list[Atom]:
        """Whether a path returned, then what."""
        returned = end.ending == "returns"
        result = self._optional(end.value if returned else None, self._result)
        return [const(returned, BOOL), *result]

    def _leave_if(self, outcome: Sequence[Atom]) -> None:
        has_returned, *result = outcome

        def leave() -> Value:
            raise self.leave(tuple(self._unboxed(result)))

        self.choose(has_returned, leave, lambda: ())

    def _optional(self, value: Value | None, types: Sequence[Type]) -> list[Atom]:
        def one(atom: Atom | None, type: Type, box: Type) -> Atom:
            if isinstance(box, Enum):
                contents = [] if atom is None else [fit(self, atom, type)]
                return self.construct(box.definition.variants[len(contents)], box, contents)
            assert isinstance(type, Scalar)
            return atom or blank(type)

        atoms = [None] * len(types) if value is None else flatten(value)
        return list(map(one, atoms, types, self._boxed(types)))

    def _boxed(self, types: Iterable[Type]) -> list[Type]:
        def box(type: Type) -> Enum:
            dims = dims_in(type)
            key = with_dims(type, [Dim.constant(0)] * len(dims))
            if key not in self._boxes:
                own = tuple(Var(f"N{k}", I64) for k in range(len(dims)))
                enum = self._boxes[key] = EnumDef("Maybe", own)
                enum.add("Nothing", [])
                enum.add("Just", [with_dims(type, map(Dim.of, own))])
            return Enum(self._boxes[key], dims)

        return [type if isinstance(type, Scalar) else box(type) for type in types]

    def _unboxed(self, atoms: Iterable[Atom]) -> list[Atom]:
        return [
            self.one(Unpack(a.type.definition.variants[1]), a) if isinstance(a.type, Enum) else a
            for a in atoms
        ]

    # Paths

    def _trace(
        self, params: Iterable[Var], build: Callable[..., Value]
    ) -> tuple[_Path, list[_Path]]:
        """The tree of paths that `build(*params)` makes, and its leaves."""
        outer = self._path, self._ends, self.instrs, self.variables, self.origin
        root = self._path = _Path(tuple(params))
        ends = self._ends = []
        self.instrs, self.variables = root.instrs, dict(self.variables)
        try:
            self._end("continues", build(*root.params))
        except Diverged:
            pass
        finally:
            self._path, self._ends, self.instrs, self.variables, self.origin = outer
        return root, ends

    def _end(self, ending: Literal["continues", "returns"] | Fail, value: Value) -> None:
        path = self._path
        path.ending, path.value = ending, value
        path.variables, path.origin = self.variables, self.origin
        self._ends.append(path)

    def _close(
        self, path: _Path, types: Sequence[Type], results: Callable[[_Path], Sequence[Atom]]
    ) -> Block:
        """A tree of paths as a block, each leaf of which yields its `results` or fails."""
        with self.scope() as instrs:
            instrs += path.instrs
            self.origin, ending = path.origin, path.ending
            atoms: Sequence[Atom]
            if isinstance(ending, _Fork):
                blocks = [self._close(arm, types, results) for arm in ending.arms]
                atoms = self.emit(ending.op, [ending.subject], blocks)
            elif isinstance(ending, Fail):
                atoms = never = [Var("", type) for type in types]
                self.define(ending, flatten(path.value), never)
            else:
                atoms = fit_all(self, tuple(results(path)), types)
        return Block(path.params, tuple(instrs), tuple(atoms))


def _read(variables: dict[Symbol, Value], slots: Iterable[Slot]) -> list[Atom]:
    return [single(part_at(variables[symbol], route)) for symbol, route in slots]


def _types(atoms: Iterable[Atom]) -> list[Type]:
    return [atom.type for atom in atoms]

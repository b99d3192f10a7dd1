"""Instructions, blocks and functions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from esque.ir.labels import DerivativeKind
from esque.ir.layout import Layout
from esque.ir.storage import Convention
from esque.ir.values import Atom, Const, Extent, Shape, Type, Var, dim_of, substitute_type

T = TypeVar("T")


class MalformedIR(Exception):
    """A fault in the compiler, never in the user's program."""


@dataclass(frozen=True, slots=True)
class Origin:
    """The source expression behind an instruction. Lines and columns count from 1.

    It is for people: it decides which place a message names, and never what code is made.
    """

    file: str = ""
    line: int = 0
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    in_library: bool = False
    # The call that this copy of the expression was inlined at, like LLVM's `inlinedAt`.
    caller: Origin | None = field(default=None, compare=False)

    @property
    def is_users(self) -> bool:
        return bool(self.line) and not self.in_library


NOWHERE = Origin()


class Op:
    """What an instruction does. Operations are hashable and hold no variables or dimensions."""

    __slots__ = ()
    operands: ClassVar[dict[str, int | slice]] = {}  # where each named operand is; see `named`

    def infer(self, args: Sequence[Atom], blocks: Sequence[Block]) -> list[Type]:
        """The type rule: the results' types, or MalformedIR."""
        raise NotImplementedError

    def new_results(self, args: Sequence[Atom], blocks: Sequence[Block]) -> list[Var]:
        return [Var("", type) for type in self.infer(args, blocks)]


def named(operands: str) -> dict[str, int | slice]:
    """The positions of operands such as `"tensor value *indices"`."""
    return {
        name.lstrip("*"): slice(k, None) if name.startswith("*") else k
        for k, name in enumerate(operands.split())
    }


class _Operand(Generic[T]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instr: Instr, owner: type) -> T:
        found: Any = instr.args[instr.op.operands[self._name]]
        return found  # type: ignore[no-any-return]


class State(NamedTuple):
    """One loop-carried value: before the loop, before and after a step, and after the loop."""

    initial: Atom
    carried: Var
    yielded: Atom
    final: Var


@dataclass(eq=False, slots=True)
class Instr:
    """One use of an operation. Its parts are read by name, and only those that its `op` has."""

    op: Op
    args: tuple[Atom, ...]
    results: tuple[Var, ...]
    blocks: tuple[Block, ...] = ()
    origin: Origin = NOWHERE
    # Set on code that differentiation made, whose sums may be reordered and whose zeros folded.
    derivative: DerivativeKind | None = None

    def with_parts(
        self, op: Op, args: Iterable[Atom], results: Iterable[Var], blocks: Iterable[Block] = ()
    ) -> Instr:
        """An instruction to take this one's place, with its `origin` and `derivative`."""
        return Instr(op, tuple(args), tuple(results), tuple(blocks), self.origin, self.derivative)

    tensor = _Operand[Atom]()  # that is read or updated
    value = _Operand[Atom]()
    indices = _Operand[tuple[Atom, ...]]()
    sizes = _Operand[tuple[Atom, ...]]()
    condition = _Operand[Atom]()
    shown = _Operand[tuple[Atom, ...]]()  # in an error's message
    start = _Operand[Atom]()
    stop = _Operand[Atom]()
    limit = _Operand[Atom]()

    @property
    def source(self) -> Atom:
        """What a unary operation, a view, an update or a branch works on."""
        return self.args[0]

    @property
    def subscripts(self) -> Shape:
        """The `indices` of a load or a store, as polynomials."""
        return tuple(map(dim_of, self.indices))

    @property
    def result(self) -> Var:
        (only,) = self.results
        return only

    # The parts of a loop:
    #
    #     finals, outputs = loop(start, stop, initial) { index, carried => ...; yielded, rows }

    initial = _Operand[tuple[Atom, ...]]()

    @property
    def body(self) -> Block:
        return self.blocks[0]

    @property
    def index(self) -> Var:
        return self.blocks[0].params[0]

    @property
    def carried(self) -> tuple[Var, ...]:
        """The loop-carried values, as a step finds them."""
        params = self.blocks[0].params
        return params[len(params) - len(self.initial) :]

    @property
    def yielded(self) -> tuple[Atom, ...]:
        """The loop-carried values, as a step leaves them."""
        return self.blocks[0].results[: len(self.initial)]

    @property
    def rows(self) -> tuple[Atom, ...]:
        """What a step adds to each of `outputs`."""
        return self.blocks[0].results[len(self.initial) :]

    @property
    def finals(self) -> tuple[Var, ...]:
        """The loop-carried values after the last step."""
        # An `Until` gives its number of steps first.
        return self.results[-len(self.blocks[0].results) :][: len(self.initial)]

    @property
    def outputs(self) -> tuple[Var, ...]:
        return self.results[len(self.results) - len(self.rows) :]

    @property
    def states(self) -> list[State]:
        return list(map(State, self.initial, self.carried, self.yielded, self.finals))

    @property
    def bounds(self) -> tuple[Atom, ...]:
        """`start` and `stop`, or the `limit` of an `Until`."""
        return self.args[: len(self.args) - len(self.initial)]

    @property
    def trip_count(self) -> Extent:
        start, stop = self.start, dim_of(self.stop)
        return stop if type(start) is Const and not start.value else stop - dim_of(start)

    def rebuilt(
        self, instrs: Iterable[Instr], states: Sequence[State], rows: Mapping[Var, Atom]
    ) -> Instr:
        """A loop with this one's range and index, and these parts. `rows` is by output."""
        initial, carried, yielded, finals = zip(*states) if states else [()] * 4
        body = Block((self.index, *carried), tuple(instrs), (*yielded, *rows.values()))
        return self.with_parts(self.op, (*self.bounds, *initial), (*finals, *rows), [body])

    def with_body(self, instrs: Iterable[Instr]) -> Instr:
        """The same loop, with other instructions between its parameters and its results."""
        return replace(self, blocks=(replace(self.body, instrs=tuple(instrs)),))


@dataclass(eq=False, slots=True)
class Block:
    """Sees every variable defined before it in the blocks around it. Never changed once built."""

    params: tuple[Var, ...]
    instrs: tuple[Instr, ...]
    results: tuple[Atom, ...]
    free: tuple[Var, ...] | None = field(default=None, init=False, repr=False)  # see `free_vars`


@dataclass(frozen=True, slots=True)
class Signature:
    """A function as its callers outside CEIR see it. Its leaves follow the shape parameters."""

    params: tuple[tuple[str, Layout], ...]
    result: Layout


@dataclass(eq=False, repr=False)
class Function:
    """A closed, first-order function. Calls refer to it directly, so names need not be unique.

    The first `size_count` parameters are the `i64` shape parameters, which are never negative.
    The types of parameters and results may mention any integer scalar parameter.
    """

    name: str
    params: tuple[Var, ...]
    result_types: tuple[Type, ...]
    size_count: int = 0
    origin: Origin = NOWHERE
    signature: Signature | None = None
    in_library: bool = False
    derivative: DerivativeKind | None = None  # "adjoint" on the backward half of a function
    # The prelude function that, called on the other parameters as they are, means just this.
    library_name: str | None = None
    inline: bool | None = None  # True for `@inline`, False for `@noinline`
    checkpoint: bool = False
    shifts_by_max: bool = False  # like `softmax`, so a row whose maximum is infinite gives NaN
    has_effects: bool | None = None  # once settled, so that callers need no look at the body
    is_entry: bool = False  # called from outside the program, and by nothing in it
    convention: Convention | None = None  # once memory is planned
    # (parameters, results, a cotangent for each differentiable result)
    #     -> a cotangent for each differentiable parameter
    vjp_rule: Function | None = None
    # (parameters, a tangent for each differentiable one) -> one for each differentiable result
    jvp_rule: Function | None = None
    # Set after construction, since it may call the function. Its parameters are `params`.
    body: Block = field(init=False)

    @property
    def planned(self) -> Convention:
        if self.convention is None:
            raise MalformedIR(f"the memory of {self.name} is not planned")
        return self.convention

    @property
    def shape_params(self) -> tuple[Var, ...]:
        return self.params[: self.size_count]

    def variant(self, suffix: str, params: Iterable[Var], results: Iterable[Type]) -> Function:
        """The header of a function made from this one, with the same shape parameters."""
        header = self.name + suffix, tuple(params), tuple(results), self.size_count, self.origin
        return Function(*header, in_library=self.in_library)

    def result_types_for(self, args: Sequence[Atom]) -> list[Type]:
        by = dict(zip(self.params, args))
        return [substitute_type(type, by) for type in self.result_types]

    def __repr__(self) -> str:
        return self.name

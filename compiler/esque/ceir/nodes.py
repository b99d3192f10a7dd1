"""Instructions, blocks and functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from esque.ceir.layout import Layout
from esque.ceir.values import Atom, Type, Var, substitute_type


class MalformedIR(Exception):
    """A fault in the compiler, never in the user's program."""


@dataclass(frozen=True, slots=True)
class Origin:
    """The source expression behind an instruction. Lines and columns count from 1."""

    file: str = ""
    line: int = 0
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    in_library: bool = False
    # Set on the instructions that compute the expression's derivative.
    derivative: Literal["adjoint", "tangent"] | None = None


NOWHERE = Origin()


class Op:
    """What an instruction does. Operations are hashable and hold no variables or dimensions."""

    __slots__ = ()

    def infer(self, args: Sequence[Atom], blocks: Sequence[Block]) -> list[Type]:
        """The type rule: the results' types, or MalformedIR."""
        raise NotImplementedError

    def new_results(self, args: Sequence[Atom], blocks: Sequence[Block]) -> list[Var]:
        return [Var("", type) for type in self.infer(args, blocks)]


@dataclass(eq=False, slots=True)
class Instr:
    op: Op
    args: tuple[Atom, ...]
    results: tuple[Var, ...]
    blocks: tuple[Block, ...] = ()
    origin: Origin = NOWHERE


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
    # The prelude function that, called on the other parameters as they are, means just this.
    library_name: str | None = None
    inline: bool | None = None  # True for `@inline`, False for `@noinline`
    checkpoint: bool = False
    # (parameters, results, a cotangent for each differentiable result)
    #     -> a cotangent for each differentiable parameter
    vjp_rule: Function | None = None
    # (parameters, a tangent for each differentiable one) -> one for each differentiable result
    jvp_rule: Function | None = None
    # Set after construction, since it may call the function. Its parameters are `params`.
    body: Block = field(init=False)

    def result_types_for(self, args: Sequence[Atom]) -> list[Type]:
        by = dict(zip(self.params, args))
        return [substitute_type(type, by) for type in self.result_types]

    def __repr__(self) -> str:
        return self.name

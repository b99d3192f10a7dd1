"""What inference remembers about a body, besides its names and its unknowns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from esque.frontend.context.results import Site
from esque.frontend.types import Ref, Size, Symbol, Type, tree
from esque_syntax import ast
from esque_syntax.source import Span

# Gives the expression for one use of a local function, from its place and its arguments' types.
OnUse: TypeAlias = Callable[[Span, tuple[Type, ...]], tree.Expr]


class Enclosing(NamedTuple):
    """The innermost function or lambda."""

    result: Type  # what `return` must give
    start: int = 0  # symbols from before this time are captured


class Values:
    """What is known of the values of immutable variables, which types may depend on."""

    def __init__(self) -> None:
        self.definitions: dict[Symbol, tree.Expr] = {}  # of immutable `let`s and opaque sizes
        self.sizes: dict[Symbol, Size] = {}  # those as sizes, once they are needed
        self.integral: set[Symbol] = set()  # variables that hold arithmetic on integer literals
        self.reductions: dict[tree.Expr, ast.Op] = {}  # that drop their axis, and their operators
        # Set once a size is a constant only by way of a variable. What is wrong with such a size
        # is a run-time error, since a test on the variable may keep it from being reached.
        self.has_folded_size = False


class LocalFunctions:
    """Function parameters, and the lambdas that `let` binds, which are checked at their uses."""

    def __init__(self) -> None:
        self.on_use: dict[Symbol, OnUse] = {}
        self.unused: dict[Symbol, Callable[[], None]] = {}  # how to check each if it stays so
        self.copies = 0  # of lambdas that are used with more than one type
        # Their `let`s, and where in which block they go once all are known.
        self.hoisted: list[tuple[list[tree.Statement], int, list[tree.Statement]]] = []


class Calls:
    """The calls so far, for the checks of purity and differentiation."""

    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.effects = 0  # how many things with an effect have been checked

    def mark(self, start: int, transform: str = "", to: tuple[Ref, int] | None = None) -> None:
        """Say that the calls since `start` are differentiated, or are handed to a parameter."""
        self.sites[start:] = [
            site._replace(handed_to=site.handed_to | {to})
            if to
            else site._replace(transforms=site.transforms | {transform})
            for site in self.sites[start:]
        ]


@contextmanager
def rolled_back(*logs: list[Any]) -> Iterator[None]:
    """Whatever is added to these lists inside is taken out again."""
    lengths = [len(log) for log in logs]
    yield
    for log, length in zip(logs, lengths):
        del log[length:]

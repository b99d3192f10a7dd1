"""What a call asks for: an instance of a function, for these types, functions and axes."""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

from esque.base.scalars import I64
from esque.frontend.types import Ref
from esque.ir.layout import Layout
from esque.ir.values import Shape, Var
from esque.lower.layouts import dims_of
from esque.lower.values import Closure


class Lifting(NamedTuple):
    """How a prelude function is applied over leading axes that its signature lacks."""

    elementwise: bool  # whether its own body works on whole tensors; if not, a loop calls it
    ranks: tuple[int, ...]  # how many of the axes each argument has, counting from the last


class Hidden(NamedTuple):
    """The caller's variables that an instance needs."""

    shared: dict[Var, int]  # those that are shape arguments too, with their positions
    sizes: list[Var]
    others: list[Var]


class Request(NamedTuple):
    ref: Ref
    types: tuple[Layout, ...] = ()
    dims: Shape = ()
    closures: tuple[Closure, ...] = ()
    lifting: Lifting | None = None
    shape: Shape = ()  # the lifted axes
    nonnegative: Set[Var] = frozenset()

    def hidden(self) -> Hidden:
        mentioned = [v for layout in self.types for dim in dims_of(layout) for v in dim.symbols()]
        mentioned += [var for closure in self.closures for var in closure.captured]
        positions = {dim.as_symbol: k for k, dim in enumerate(self.dims)}
        hidden = Hidden({}, [], [])
        for var in dict.fromkeys(mentioned):
            if var in positions and var.type == I64:
                hidden.shared[var] = positions[var]
            else:
                (hidden.sizes if var in self.nonnegative else hidden.others).append(var)
        return hidden

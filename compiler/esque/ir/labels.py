"""Which variable of the source a value holds, or holds the derivative of.

Like LLVM's `dbg.value`, a label is only for people: no stage decides anything by it.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Literal, NamedTuple

DerivativeKind = Literal["adjoint", "tangent"]

# Why a variable has a derivative, or has none. Over several uses, the last that applies counts.
Status = Literal[
    "not differentiable",  # it holds no floats
    "constant",  # it does not vary with what is differentiated
    "unused",  # it varies, but the result does not depend on it
    "active",
]


class Variable(NamedTuple):
    """A variable of the source, or one field of it."""

    name: str  # `p_w` for the field `w` of `p`
    binding: Hashable  # the front end's: the function's `Ref` and the variable's `Symbol`


class Label(NamedTuple):
    variable: Variable
    derivative: DerivativeKind | None = None
    # The variables whose derivative the value already was, as `d_err` is for `pred` in `pred - y`.
    passed_from: frozenset[Variable] = frozenset()

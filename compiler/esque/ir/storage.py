"""What planning memory and every back end agree on: sizes in bytes, and calling conventions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from esque.ir.values import Enum, Tensor, Type, element_of

# A tensor of constant shape up to this size lives in the stack frame, or inside its enum.
SMALL_BYTES = 512
FITTING_BYTES = 256  # for the place `stack_if_fits`

# The callee only reads a `borrowed` argument. It may go on to keep an `escaping` one, by a
# reference of its own. For an `owned` one the caller gives up a reference.
Passing = Literal["value", "borrowed", "escaping", "owned"]


@dataclass(frozen=True, slots=True)
class Convention:
    """All that a caller knows of a planned function, besides its types."""

    params: tuple[Passing, ...]
    # A `buffer` is the caller's, and the callee fills it. A `returned` reference is owned.
    results: tuple[Literal["returned", "buffer"], ...]
    takes_caller: bool  # library code reports its errors at the user's call
    recursive: bool
    thread_safe: bool = False  # the steps of a loop that threads share may call it


def element_bytes(type: Type) -> int:
    element = element_of(type)
    return 8 if isinstance(element, Enum) else max(element.bits // 8, 1)


def holds_enums(type: Type) -> bool:
    return isinstance(element_of(type), Enum)


def fits_buffer(type: Type) -> bool:
    """A tensor of enums does not: it needs a block of its own, which releases its elements."""
    return isinstance(type, Tensor) and not holds_enums(type)


def small_bytes(type: Type) -> int | None:
    """The size of a small tensor; None for anything else."""
    if not isinstance(type, Tensor) or holds_enums(type):
        return None
    lengths = [dim.as_int for dim in type.shape]
    known = [length for length in lengths if length is not None and 0 <= length <= SMALL_BYTES]
    size = math.prod(known) * element_bytes(type)
    return size if len(known) == len(lengths) and size <= SMALL_BYTES else None


def is_small(type: Type) -> bool:
    return small_bytes(type) is not None

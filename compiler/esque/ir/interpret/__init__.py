"""The reference interpreter: slow, obvious, and the oracle for the optimiser and the back end.

`machine` runs blocks, loops and calls; `rules` and `primitives` say what each other operation
computes; `versions` makes updates cheap; `nans` traces a NaN back to where it began.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TextIO

import numpy as np

from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.ir.data import Value
from esque.ir.interpret.machine import Machine, Work
from esque.ir.interpret.nans import NanTracer
from esque.ir.nodes import Function

__all__ = ["Work", "run"]


def run(
    function: Function,
    args: Sequence[Value],
    *,
    stream: TextIO | None = None,
    work: Work | None = None,
    debug_nans: bool = False,
) -> list[Value]:
    """The flat results of a call, or a RunError. Shape parameters are the first arguments.

    `Print` writes to `stream`, by default standard output, and the cost is added to `work`. With
    `debug_nans`, a NaN or infinity that is returned or printed is a RunError where it began.
    """
    machine = (NanTracer if debug_nans else Machine)(stream or sys.stdout, work or Work())

    def start() -> list[Value]:
        try:
            with np.errstate(all="ignore"):
                return machine.run(function, args)
        except RunError as error:
            # The traceback is as deep as the program's recursion, and says nothing about it.
            error.__context__ = None
            raise error.with_traceback(None) from None

    return with_big_stack(start)

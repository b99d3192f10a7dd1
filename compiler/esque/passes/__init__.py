"""The optimiser, which turns differentiated CEIR into loop form; see docs/internals/optimizer.md.

`manager` runs the phases `tensor`, `loops`, `schedule` and `memory`, each a folder that lists its
own passes. They are built from `context`, `analysis` and `rewriting`. Importing this package loads
only `options`, so that code from the cache starts without the optimiser.
"""

from __future__ import annotations

import os

from esque.passes.options import SWITCHES_VARIABLE, Options, Switch

__all__ = ["Options", "switches_in_environment"]


def switches_in_environment() -> tuple[Switch, ...]:
    """What `ESQUE_PASSES` asks for, or ValueError."""
    if text := os.environ.get(SWITCHES_VARIABLE):
        from esque.passes.manager import parse_switches

        return parse_switches(text)
    return ()

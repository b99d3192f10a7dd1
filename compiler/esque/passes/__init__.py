"""The optimiser, which turns differentiated CEIR into loop form; see docs/internals/optimizer.md.

`manager` runs the phases `tensor`, `loops`, `schedule` and `memory`, each a folder that lists its
own passes. They are built from `context`, `analysis` and `rewriting`. Importing this package loads
none of them, so that code from the cache starts without the optimiser.
"""

from __future__ import annotations

from dataclasses import dataclass

from esque.targets.target import Target

Switches = tuple[tuple[str, str], ...]  # such as ("skip", "fuse")


@dataclass(frozen=True, slots=True)
class Options:
    checkpoint_budget: int = 64 << 20  # bytes of saved states, for one loop
    debug: bool = False  # keep the program's own functions separate, for breakpoints
    target: Target | None = None  # that was asked for, if not the host
    switches: Switches = ()

    @property
    def reports(self) -> bool:
        """Whether passes are timed or printed, so that code from a cache will not do."""
        return any(action != "skip" for action, _ in self.switches)

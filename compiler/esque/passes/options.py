"""All that loop form depends on, besides the program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from esque.targets.target import Target

SWITCHES_VARIABLE = "ESQUE_PASSES"


class Switch(NamedTuple):
    action: str  # "time", "before", "after" or "skip"
    name: str  # of a pass


@dataclass(frozen=True, slots=True)
class Options:
    checkpoint_budget: int = 64 << 20  # bytes of saved states, for one loop
    debug: bool = False  # keep the program's own functions separate, for breakpoints
    target: Target | None = None  # that was asked for, if not the host
    switches: tuple[Switch, ...] = ()

    @property
    def reports(self) -> bool:
        """Whether passes are timed or printed, so that code from a cache will not do."""
        return any(switch.action != "skip" for switch in self.switches)

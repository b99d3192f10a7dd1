"""What a pass is, and what it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from esque.ir.nodes import Function
from esque.ir.walk import Effects
from esque.passes import Options
from esque.passes.analysis.costs import CostModel
from esque.passes.analysis.summaries import Summaries
from esque.targets.target import Target
from esque_syntax.caching import cached_property


@dataclass(frozen=True)
class Context:
    """Shared by the passes over one group of mutually recursive functions."""

    options: Options
    target: Target
    group: Sequence[Function]
    is_recursive: bool
    effects: Effects = field(default_factory=Effects)
    summaries: Summaries = field(default_factory=Summaries)

    @cached_property
    def costs(self) -> CostModel:
        return CostModel(self.target, self.summaries)


class Pass(NamedTuple):
    """`run` gives the function a new body, or leaves it. It reads only the headers of callees."""

    name: str
    run: Callable[[Function, Context], None]
    required: bool = False  # the back end cannot do without it

"""Where a caller puts an entry's arguments, and finds its results."""

from __future__ import annotations

from typing import NamedTuple

from esque.ir.nodes import Function
from esque.targets.cpu.storage import Field


class Frame(NamedTuple):
    """As `define_entry` describes it: eight bytes for a parameter, and sixteen for a result."""

    params: list[Field]
    results: list[Field]
    size: int

    @staticmethod
    def of(entry: Function) -> Frame:
        params = [Field(param.type, 8 * k) for k, param in enumerate(entry.params)]
        start = 8 * len(params)
        results = [Field(type, start + 16 * k) for k, type in enumerate(entry.result_types)]
        return Frame(params, results, start + 16 * len(results))

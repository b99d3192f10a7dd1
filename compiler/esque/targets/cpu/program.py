"""Compiles entries, and everything they call, into one module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from esque.ir.nodes import Function
from esque.ir.walk import call_groups
from esque.passes.memory.planning import as_entry
from esque.targets.cpu.module import Module
from esque.targets.cpu.operations import declaration, define_function

# Any thread's stack has room for this much.
_MODEST_STACK_BYTES = 48 << 10


class Program:
    def __init__(
        self, module: Module, entries: Sequence[Function], imports: Mapping[Function, str] = {}
    ) -> None:
        """`imports` has the symbols of the functions that other modules define."""
        self.module = module
        entries = [as_entry(entry) for entry in entries]
        defined = [
            function for group in call_groups(entries, skipped=imports) for function in group
        ]
        symbols = {**imports, **{function: module.symbol(function.name) for function in defined}}
        module.definitions += (declaration(*imported) for imported in imports.items())
        for function in defined:
            define_function(module, symbols, function)
        self._is_recursive = any(function.planned.recursive for function in symbols)
        self.symbols = [symbols[entry] for entry in entries]

    @property
    def stack_reserve(self) -> int:
        """What a call must leave below its stack limit for frames; 0 if any stack will do."""
        needed = self.module.frame_bytes
        return 4 * needed + (1 << 20) if self._is_recursive or needed > _MODEST_STACK_BYTES else 0

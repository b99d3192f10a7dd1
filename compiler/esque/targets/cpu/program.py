"""Compiles entries, and everything they call, into one module."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.builder import Copier
from esque.ir.nodes import Function
from esque.ir.walk import call_groups, callees, copy_header, is_recursive
from esque.targets.cpu.emit.usage import Usage
from esque.targets.cpu.module import Module
from esque.targets.cpu.operations import branches, calls, loops, tensors

__all__ = ["Program", "branches", "loops", "tensors"]  # importing these registers their rules

# Any thread's stack has room for this much.
_MODEST_STACK_BYTES = 48 << 10


class Program:
    def __init__(self, module: Module, entries: Sequence[Function]) -> None:
        self.module = module
        groups = call_groups(entries)
        called = {callee for group in groups for f in group for callee in callees(f)}
        self.usage = Usage(groups)
        self.emitters = {
            function: calls.start_function(self, function)
            for group in groups
            for function in group
            if function in called
        }
        self._is_recursive = False
        for group in groups:
            if group[0] in called:
                recursive = is_recursive(group)
                self._is_recursive |= recursive
                for function in group:
                    calls.define_function(self.emitters[function], function, recursive)
        # For each entry, a function in the form that `calls.define_entry` describes.
        self.symbols = [
            calls.define_entry(self, _caller_of(entry) if entry in called else entry)
            for entry in entries
        ]

    @property
    def stack_reserve(self) -> int:
        """What a call must leave below its stack limit for frames; 0 if any stack will do."""
        needed = self.module.frame_bytes
        return 4 * needed + (1 << 20) if self._is_recursive or needed > _MODEST_STACK_BYTES else 0


def _caller_of(function: Function) -> Function:
    copier = Copier(function.origin)
    caller = copy_header(function, copier)
    caller.body = copier.block(caller.params, lambda *args: copier.call(function, args))
    return caller

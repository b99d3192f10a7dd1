"""Compiles functions into a module: a whole program, or one call group to be linked with others."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.nodes import Function
from esque.ir.walk import callees, reachable
from esque.passes.memory.planning import as_entry
from esque.targets.cpu.module import Module
from esque.targets.cpu.operations import declaration, define_function


def define_program(module: Module, entries: Sequence[Function]) -> list[str]:
    """The entries and all that they call. Returns the entries' symbols."""
    entries = [as_entry(entry) for entry in entries]
    symbols = {function: module.symbol(function.name) for function in reachable(*entries)}
    for function in symbols:
        define_function(module, symbols, function)
    return [symbols[entry] for entry in entries]


def define_group(module: Module, group: Sequence[Function], outside: Sequence[Function]) -> None:
    """Exports `function.K` and imports `callee.K`, so the code serves whatever their names are."""
    symbols = {function: f"@callee.{k}" for k, function in enumerate(outside)}
    called = dict.fromkeys(callee for function in group for callee in callees(function))
    module.definitions += (declaration(f, symbols[f]) for f in called if f in symbols)
    symbols |= {function: f"@function.{k}" for k, function in enumerate(group)}
    for function in group:
        define_function(module, symbols, function, "dso_local")

"""Compiles each call group of a program to an object of its own, unless the cache has it.

A group's key holds its code and its callees' headers, but no names and no places in the source.
Linking fills those in, so one object serves equal functions, and outlives edits around it.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from esque.ir.fingerprint import Fingerprint, SourcePlace
from esque.ir.nodes import Function
from esque.ir.walk import call_groups
from esque.passes import Options
from esque.passes.manager import optimize_group
from esque.passes.memory.planning import as_entry
from esque.runtime import cache, loader, machine
from esque.runtime.loader import Image, Link, Object
from esque.targets.cpu.interfaces.python_interface import define_python_entry
from esque.targets.cpu.module import Module
from esque.targets.cpu.program import define_group

# The fields of a function's header that optimising sets, and that its callers read.
_Settled = dict[str, Any]


def compile_separately(
    entry: Function, options: Options, places: Mapping[SourcePlace, int]
) -> Image:
    """`entry` is prepared, or in loop form. The result refers to `places` by their numbers."""
    build = _Build(options, places)
    try:
        for group in call_groups([entry]):
            build.add(group)
        if not entry.is_entry:
            build.add([as_entry(entry)])
    finally:
        build.finish()
    return Image(build.objects, build.links)


class _Build:
    def __init__(self, options: Options, places: Mapping[SourcePlace, int]) -> None:
        self.options, self.places = options, places
        self.objects: dict[str, Object] = {}
        self.links: list[Link] = []
        self._settled: dict[str, list[_Settled]] = {}
        self._homes: dict[Function, tuple[int, int]] = {}
        self._jobs: dict[str, machine.Job] = {}

    def add(self, group: Sequence[Function]) -> None:
        found = Fingerprint(group)
        if group[0].convention:  # whoever optimised it may have done so in any way
            module, exports = _module(group, found)
            text = module.text()
            name = cache.digest(module.effort + text)
            if not self._recall(name):
                self._start(name, module, text, exports, [{} for _ in group])
        elif not self._recall(name := cache.digest(f"{self.options} {found.digest}")):
            before = [dict(vars(function)) for function in group]
            optimize_group(group, self.options, machine.host())
            module, exports = _module(group, found)
            self._start(name, module, module.text(), exports, [*map(_changed, before, group)])
        for k, (function, settled) in enumerate(zip(group, self._settled[name])):
            vars(function).update(settled)
            self._homes[function] = len(self.links), k
        places = tuple(self.places[place] for place in found.places)
        self.links.append(Link(name, places, tuple(self._homes[f] for f in found.callees)))

    def _recall(self, name: str) -> bool:
        if name not in self.objects and not self.options.reports:
            stored = cache.read(loader.key("object", name))
            if stored:
                self.objects[name], self._settled[name] = pickle.loads(stored)
        return name in self.objects

    def _start(
        self, name: str, module: Module, text: str, exports: list[str], settled: list[_Settled]
    ) -> None:
        """LLVM goes on in another thread, while this one optimises the next group."""
        self.finish(os.cpu_count() or 1)
        self._jobs[name] = machine.Job(text, machine.host(), module.effort)
        self.objects[name] = Object(
            b"", exports, bool(module.products), module.frame_bytes, module.is_recursive
        )
        self._settled[name] = settled

    def finish(self, room: int = 1) -> None:
        """Stores the objects that are done, and waits until fewer than `room` are not."""
        for name, job in sorted(self._jobs.items(), key=lambda item: item[1].is_running):
            if not job.is_running or len(self._jobs) >= room:
                code = self._jobs.pop(name).result()
                made = self.objects[name] = replace(self.objects[name], code=code)
                cache.write(loader.key("object", name), pickle.dumps((made, self._settled[name])))


def _module(group: Sequence[Function], found: Fingerprint) -> tuple[Module, list[str]]:
    """With the names that it exports."""
    module = Module(machine.host(), interruptible=True, places=found.places)
    define_group(module, group, found.callees)
    exports = ["places", *(f"function.{k}" for k in range(len(group)))]
    if group[0].is_entry:
        exports += define_python_entry(module, group[0], "@function.0")
    return module, exports


def _changed(before: Mapping[str, Any], function: Function) -> _Settled:
    return {k: v for k, v in vars(function).items() if k != "body" and v is not before[k]}

"""Building ahead of time: LLVM IR, assembly, an object, an executable or a C library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import llvmlite.binding as llvm

from esque.base.stack import with_big_stack
from esque.ir.nodes import Function
from esque.runtime import c, linker, machine, targets
from esque.targets.cpu import gemm
from esque.targets.cpu.interfaces.c_interface import Library, program_text
from esque.targets.cpu.module import Module
from esque.targets.target import Target


@dataclass(frozen=True)
class Build:
    """The same entries and options give the same bytes, from any folder."""

    entries: Mapping[str, Function]  # in loop form, by the name to export
    kind: Literal["exe", "shared", "obj"]  # an object whose only entry is `main` is a program
    stem: str  # the prefix of exported names
    cpu: str | None = None
    target: str | None = None
    debug: bool = False
    root: str = ""  # files are named relative to this folder
    docs: Mapping[str, str] = field(default_factory=dict)  # each entry's comment in the header

    def llvm(self) -> str:
        with machine.LOCK:
            return str(self._optimized())

    def assembly(self) -> str:
        with machine.LOCK:
            return str(self._machine().emit_assembly(self._optimized()))

    def object(self) -> bytes:
        with machine.LOCK:
            return bytes(self._machine().emit_object(self._optimized()))

    def linked(self) -> bytes:
        return linker.link(self.object(), self._target, self.kind == "shared", self.debug)

    def header(self) -> str:
        return Library(self.entries, self.stem).header(self.docs)

    @property
    def _target(self) -> Target:
        return targets.choose(self.target, self.cpu)

    def _machine(self) -> Any:
        return machine.machine_for(self._target, 0 if self.debug else 2)

    def _optimized(self) -> Any:
        target = self._target
        module = Module(target, debug=self.debug, root=self.root)
        if self.kind == "exe" or (self.kind == "obj" and list(self.entries) == ["main"]):
            text = with_big_stack(program_text, module, *self.entries.values())
        else:
            text = with_big_stack(Library(self.entries, self.stem).text, module)
        context = llvm.create_context()
        whole = machine.optimize(machine.parse(text, target, context), target, module.effort)
        public = {function.name for function in whole.functions if not function.is_declaration}
        for scalar in module.products:
            text = gemm.module(scalar, target)
            whole.link_in(machine.optimize(machine.parse(text, target, context), target, "by hand"))
        whole.link_in(machine.parse(c.bitcode(target), target, context))
        for function in whole.functions:
            if not function.is_declaration and function.name not in public:
                function.linkage = "internal"
        return machine.optimize(whole, target, "none")  # which drops what is not used

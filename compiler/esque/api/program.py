"""A file with its imports: what the Python API and the command line both ask questions of."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from esque import pipeline
from esque.base.forking import delaying_forks
from esque.base.stack import with_big_stack
from esque.frontend.types import Signature
from esque.ir import nodes
from esque.passes import Options, Switches
from esque.pipeline import Entry
from esque.semantics import Semantics, diagnostics, stages
from esque.semantics.diagnostics import Problem

if TYPE_CHECKING:
    from esque.runtime.jit import Native

P = ParamSpec("P")
R = TypeVar("R")

BUDGET_VARIABLE = "ESQUE_CHECKPOINT_BUDGET"


class CompileError(Exception):
    """The source has errors. `diagnostics` lists them, with any warnings."""

    def __init__(self, diagnostics: Sequence[Problem]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(problem.rendered for problem in self.diagnostics)


def parse_bytes(amount: int | str) -> int:
    """Reads `1048576`, `"64MB"` or `"1.5G"`. A kilobyte is 1,024 bytes."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *(?:([KMGT])I?)?B?", str(amount).strip().upper())
    if not match:
        raise ValueError(f"{amount!r} is not an amount of memory, such as 64MB")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def checkpoint_budget(setting: int | str | None) -> int | None:
    """The bytes that a loop may save: the setting, the environment's, or None for the default."""
    if setting is not None:
        return parse_bytes(setting)
    try:
        return parse_bytes(text) if (text := os.environ.get(BUDGET_VARIABLE)) else None
    except ValueError as error:
        raise ValueError(f"{BUDGET_VARIABLE}: {error}") from None


def _switches() -> Switches:
    if not (text := os.environ.get("ESQUE_PASSES")):
        return ()
    from esque.passes.manager import parse_switches

    return parse_switches(text)


class Program:
    """Safe to use from any thread. `texts` stand in for files on disk."""

    def __init__(
        self, path: str, texts: Mapping[str, str] | None = None, budget: int | None = None
    ) -> None:
        self._db = Semantics()
        self._lock = threading.RLock()
        self.path = self._db.normal(path)
        self.budget = budget
        self.options = Options(switches=_switches())
        if budget is not None:
            self.options = replace(self.options, checkpoint_budget=budget)
        self._texts: dict[str, str] | None = None
        for name, text in (texts or {}).items():
            self._db.set_text(name, text)

    def ask(
        self, question: Callable[Concatenate[Semantics, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        # The lock is the worker's, which runs on if the caller is interrupted.
        def locked() -> R:
            with self._lock:
                return question(self._db, *args, **kwargs)

        return with_big_stack(locked)

    def check(self) -> list[Problem]:
        """The warnings, or CompileError."""
        problems = self.ask(diagnostics.of_program, [self.path])
        if any(problem.severity == "error" for problem in problems):
            raise CompileError(problems)
        return problems

    def text(self) -> str | None:
        return self._db.read(self.path)

    def texts(self) -> dict[str, str]:
        """Of the file and all that it imports."""

        def read(db: Semantics) -> dict[str, str]:
            # By the paths that imports spell too, since a link may later lead elsewhere.
            paths = (*db.modules(self.path), *db.routes(self.path))
            return {path: found.text for path in paths if (found := db.source(path))}

        self._texts = self._texts or self.ask(read)
        return self._texts

    def adopt(self, texts: dict[str, str]) -> bool:
        """Whether an earlier answer of `texts` is still right. If so, it holds from now on."""
        with self._lock:
            if any(self._db.read(path) != text for path, text in texts.items()):
                return False
            for path, text in texts.items():
                self._db.set_text(path, text)
            self._texts = texts
            return True

    def functions(self) -> dict[str, Signature]:
        """Those that the file itself declares, in order."""
        return self.ask(Semantics.functions, self.path)

    # The later stages are imported when they are needed, so that checking starts quickly.

    def gradient_text(self, entry: Entry) -> str:
        return self.ask(stages.gradient_file, entry)

    @delaying_forks()
    def compile(self, entry: Entry) -> Native:
        from esque.api import native

        def lowered() -> nodes.Function:
            return self.ask(pipeline.lowered, entry)[0]

        return native.of_sources(ascii((self.texts(), entry)), lowered, self.options)

    @delaying_forks()
    def native(self, function: nodes.Function) -> Native:
        """Like `compile`, for a lowered function that no declaration stands for."""
        from esque.api import native

        return native.of_function(function, self.options)

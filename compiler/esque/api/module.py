"""Loading a file or a string as a module."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import Any

from esque import semantics
from esque.api.function import Function
from esque.api.interface import interface_of
from esque.api.problems import warn
from esque.api.program import Program, checkpoint_budget
from esque.api.records import python_name
from esque.frontend.types import Derivation, Ref
from esque.semantics.diagnostics import Problem
from esque_syntax.source import decode


def load(
    path: str | os.PathLike[str],
    *,
    debug_nans: bool = False,
    checkpoint_budget: int | str | None = None,
) -> Module:
    """Check a file and its imports, and return its functions, structs and enums as a module.

    Each warning about the source is a `CompileWarning`, shown through Python's `warnings`.
    With `debug_nans`, a result that is not finite raises a RunError where that began.
    `checkpoint_budget` is the memory that a loop may save for its gradient, such as `"256MB"`.
    """
    with open(path, "rb") as file:
        text = decode(file.read()).text
    return _module(os.path.abspath(path), text, debug_nans, checkpoint_budget)


def compile(
    source: str, *, debug_nans: bool = False, checkpoint_budget: int | str | None = None
) -> Module:
    """Like `load`, for source text."""
    if not isinstance(source, str):
        raise TypeError(f"`compile` takes text, not a {type(source).__name__}: `load` takes a path")
    return _module("<string>", source.removeprefix("\ufeff"), debug_nans, checkpoint_budget)


def _module(path: str, text: str, debug_nans: bool, budget: int | str | None) -> Module:
    program = Program(path, {path: text}, checkpoint_budget(budget))
    session = Session(program, debug_nans)
    session.warn(session.interface.warnings)
    return Module(session, program.path)


class Session:
    """What a module, the modules that it imports and all their functions share."""

    def __init__(self, program: Program, debug_nans: bool) -> None:
        self.interface = interface_of(program)
        self.warnings = list(self.interface.warnings)  # and later those of its derivatives
        self._shown: dict[Any, Any] = {}  # where `warnings` notes what it need not show again
        self.program = program
        self.debug_nans = debug_nans
        self.definitions = self.interface.definitions
        self._functions: dict[tuple[Ref, Derivation | None], Function] = {}

    def warn(self, problems: list[Problem]) -> None:
        self.warnings += [problem for problem in problems if problem not in self.warnings]
        warn(problems, self._shown)

    def function(self, ref: Ref, derivation: Derivation | None = None) -> Function:
        key = ref, derivation
        return self._functions.get(key) or self._functions.setdefault(key, Function(self, *key))

    def __reduce__(self) -> tuple[Any, ...]:
        program = self.program
        texts = tuple(program.texts().items())
        return _restore, (program.path, texts, program.budget, self.debug_nans)


# A worker that is sent one function again and again compiles it once.
@lru_cache(16)
def _restore(
    path: str, texts: tuple[tuple[str, str], ...], budget: int | None, debug_nans: bool
) -> Session:
    return Session(Program(path, dict(texts), budget), debug_nans)


class Module:
    """A checked file. What it declares or imports, and the variants of its enums, are attributes.

    `__warnings__` lists the program's warnings, and those of `grad` and `value_and_grad`.
    """

    def __init__(self, session: Session, path: str) -> None:
        self.__file__ = path
        self.__warnings__: list[Problem] = session.warnings
        self.__session = session
        self.__names = session.interface.names[path]

    def __getattr__(self, name: str) -> Any:
        found = self.__names.get(name)
        found = found or next((v for k, v in self.__names.items() if python_name(k) == name), None)
        if found is None:
            raise AttributeError(f"{self.__file__} declares no {name!r}", name=name, obj=self)
        return self.__dict__.setdefault(name, self.__member(found))

    def __member(self, found: semantics.Global) -> Any:
        session = self.__session
        match found:
            case semantics.Module(path):
                return Module(session, path)
            case semantics.Member(_, owner, name):
                return getattr(session.definitions.enum_class(owner), name)
            case semantics.Item("struct" | "enum", ref):
                return session.definitions.class_of(ref)
            case semantics.Item("function", ref):
                return session.function(ref)
        assert isinstance(found, semantics.Item)
        number = session.interface.numbers.get(found.ref)
        return session.function(found.ref)() if number is None else number

    def __dir__(self) -> list[str]:
        return [python_name(name) for name in self.__names]

    def __repr__(self) -> str:
        return f"<esque module {self.__file__!r}: {', '.join(self.__names)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self.__session, self.__file__)

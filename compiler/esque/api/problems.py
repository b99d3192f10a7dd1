"""Problems with esque source, as Python's warnings."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from esque.semantics.diagnostics import Place, Problem, Remark

__all__ = ["CompileWarning", "Place", "Problem", "Remark", "warn"]  # pickles look for them here


class CompileWarning(UserWarning):
    """A warning about esque source, as Python's `warnings` gives it. `problem` has the details."""

    problem: Problem


def warn(problems: Iterable[Problem], registry: dict[Any, Any]) -> None:
    """Each is placed at its line of the esque file, and its text starts with its code."""
    for problem in problems:
        notes = (f"note: {_placed(note)}" for note in problem.notes)
        help = [f"help: {problem.help}"] * bool(problem.help)
        warning = CompileWarning("\n  ".join([f"{problem.code}: {problem.message}", *notes, *help]))
        warning.problem = problem
        warnings.warn_explicit(
            warning, CompileWarning, problem.file, problem.line, "esque", registry
        )


def _placed(note: Remark) -> str:
    return f"{note.message} ({note.place.file}:{note.place.line})" if note.place else note.message

"""The stages after checking, as queries. Ask them only of a program without errors.

Each imports its stage when first asked, so showing a gradient loads neither LLVM nor NumPy. With
`ESQUE_VERIFY=1` in the environment, what each stage makes is verified.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from esque.base.collector import collecting_seldom
from esque.base.query import query
from esque.frontend.database import Database
from esque.ir.nodes import Function
from esque.ir.walk import reachable
from esque.lower import Entry, fixed_at_f32, lower

if TYPE_CHECKING:
    from esque.ir.labels import Status, Variable
    from esque.passes import Options
    from esque.unparse import Unparsed

__all__ = [
    "Entry",
    "activity",
    "differentiated",
    "gradient_source",
    "lowered",
    "optimized",
    "prepared",
]


@query
def lowered(db: Database, *entries: Entry) -> list[Function]:
    """CEIR for each entry, which may still ask for derivatives. Entries share their callees."""
    return _verified(lower(db, entries))


@query
def differentiated(db: Database, *entries: Entry) -> list[Function]:
    """Simplified CEIR with every derivative written out."""
    from esque.autodiff import differentiate

    return _verified(differentiate(lowered(db, *entries)))


@query
@collecting_seldom()
def optimized(db: Database, options: Options, *entries: Entry) -> list[Function]:
    """CEIR in the loop form that the back end compiles."""
    from esque.autodiff import differentiate

    if options.debug:
        return _loop_form(_verified(differentiate(_kept_apart(db, entries))), options)
    return _loop_form(differentiated(db, *entries), options)


def prepared(function: Function, options: Options) -> Function:
    """A lowered function after the steps that need the whole program."""
    from esque.autodiff import differentiate
    from esque.passes.manager import prepare_program

    return prepare_program(_verified(differentiate([function])), options)[0]


@query
def activity(db: Database, entry: Entry) -> dict[Variable, Status]:
    """Which variables carry a derivative. It only lowers, and differentiates nothing."""
    from esque.autodiff import variable_activity

    return variable_activity(lowered(db, entry))


@query
def gradient_source(db: Database, entry: Entry) -> Unparsed:
    """A self-contained esque file that defines the entry without differentiation."""
    from esque.unparse import unparse

    names = ", ".join(fixed_at_f32(db, entry))
    note = names and f"Shown with f32 for {names}. Each other type gets code of its own."
    return unparse(differentiated(db, entry)[0], note, activity=activity(db, entry))


def _loop_form(program: list[Function], options: Options) -> list[Function]:
    from esque.passes.manager import optimize
    from esque.runtime.machine import host

    return optimize(program, options, options.target or host())


def _kept_apart(db: Database, entries: tuple[Entry, ...]) -> list[Function]:
    """Lowered afresh, with `@noinline` on each of the program's own functions."""
    functions = lower(db, entries)
    for function in reachable(*functions):
        if function.inline is None and not function.in_library:
            function.inline = False
    return functions


def _verified(functions: list[Function]) -> list[Function]:
    if os.environ.get("ESQUE_VERIFY") == "1":
        from esque.ir.verify import verify

        verify(*functions)
    return functions

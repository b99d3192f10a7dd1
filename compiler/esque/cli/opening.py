"""What the commands that compile one file do first."""

from __future__ import annotations

from argparse import Namespace

from esque.api.program import Program, checkpoint_budget
from esque.cli import files, formats, terminal
from esque.cli.terminal import Failure, UsageError
from esque.frontend.types import Signature
from esque.semantics import Item
from esque.semantics.diagnostics import of_program


def new_program(path: str, options: Namespace) -> Program:
    files.require_file(path)
    try:
        return Program(path, budget=checkpoint_budget(getattr(options, "checkpoint_budget", None)))
    except ValueError as error:
        raise UsageError(str(error)) from None


def checked_program(options: Namespace, format: str = "human", deny: bool = False) -> Program:
    """Reports the diagnostics of `options.file`, and fails if it has errors."""
    program = new_program(options.file, options)
    with terminal.progress(f"checking {options.file}"):
        problems = program.ask(of_program, [program.path], formats.wants_colour(format))
    if not formats.report(problems, format, deny):
        raise Failure
    return program


def find_function(program: Program, name: str, file: str) -> Signature:
    """`name` may be qualified by an import."""
    found = program.ask(lambda db: db.resolve(program.path, name))
    if isinstance(found, Item) and found.kind == "function" and found.ref.module in program.texts():
        return program.ask(lambda db: db.signature(found.ref))
    names = list(program.functions())
    listed = f"it has {', '.join(names[:20]) or 'none'}{', ...' * (len(names) > 20)}"
    hint = terminal.suggestion(name, names) or listed
    raise UsageError(f"{file} has no function `{name}`: {hint}")

"""`esque grad`."""

from __future__ import annotations

from argparse import Namespace

from esque import pipeline
from esque.cli import files, terminal
from esque.cli.opening import checked_program, find_function
from esque.cli.terminal import Status, UsageError
from esque.semantics.functions import takes_function
from esque.semantics.stages import stage_text


def main(options: Namespace) -> Status:
    program = checked_program(options)
    signature = find_function(program, options.name, options.file)
    if takes_function(signature):
        raise UsageError(f"`{options.name}` takes a function: name one that calls it")
    files.protect(program.texts(), options.output)
    with terminal.progress(f"differentiating {options.name}"):
        if options.emit == "ceir":
            text = program.ask(stage_text, "ceir", [signature.ref])
        else:
            text = program.gradient_text(pipeline.Entry(signature.ref))
    files.write_text(options.output, text)
    derivatives = [name for name, s in program.functions().items() if s.derivation]
    if not signature.derivation:
        others = ", ".join(derivatives[:10]) or "none; declare one with `@grad`"
        terminal.say(
            f"note: `{options.name}` is not declared as a derivative, so this is the function"
            f" itself, with any `grad(...)` in it written out. The file's derivatives: {others}"
        )
    return Status.OK

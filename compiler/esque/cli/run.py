"""`esque run`."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace

from esque import pipeline
from esque.api.program import Program
from esque.cli import files, terminal
from esque.cli.opening import checked_program, find_function
from esque.cli.terminal import Failure, Status, UsageError
from esque.frontend.types import Signature, show_signature


def main(options: Namespace) -> int:
    if not options.entry and (options.values or options.output):
        raise UsageError("`main` takes no values and has no result: name a function with --entry")
    program = checked_program(options)
    if options.entry:
        return _run_entry(program, find_function(program, options.entry, options.file), options)
    functions = program.functions()
    if "main" not in functions:
        example = next(reversed(functions), "NAME")
        raise Failure(f"{options.file} has no `main`: name a function, as in --entry {example}")
    entry = pipeline.Entry(functions["main"].ref)
    if options.debug_nans:  # `main` shows its floats by printing, which only the interpreter sees
        from esque.ir import interpret

        (function,) = program.ask(pipeline.differentiated, entry)
        results = interpret.run(function, [], debug_nans=True)
    else:
        with terminal.progress(f"compiling {options.file}"):
            native = program.compile(entry)
        results = native.call([])
    return int(results[0]) % 256 if results else Status.OK


def _run_entry(program: Program, signature: Signature, options: Namespace) -> Status:
    from esque.api.arrays import OverflowWarning
    from esque.api.module import Session
    from esque.cli import values

    texts = _named(options.values, signature)
    if options.output:
        values.require_writable(options.output)
        files.protect(program.texts(), options.output)
    function = Session(program, options.debug_nans).function(signature.ref)
    given = {g.name: values.generic(texts[g.name]) for g in signature.generics if g.name in texts}
    arguments = [values.read(p.name, texts[p.name], p.type) for p in signature.params]
    try:
        with warnings.catch_warnings(action="error", category=OverflowWarning):
            instance, flat = function._prepare(arguments, given)
    except (TypeError, ValueError, OverflowWarning) as error:
        raise UsageError(str(error)) from None
    with terminal.progress(f"compiling {options.entry}"):
        _ = instance.native
    result = instance.call_watching_nans(flat) if options.debug_nans else instance.call(flat)
    if options.output:
        values.write(options.output, result)
    else:
        sys.stdout.write(values.as_json(result) + "\n")
    return Status.OK


def _named(words: list[str], signature: Signature) -> dict[str, str]:
    """The text of each `NAME=VALUE`."""
    params = [param.name for param in signature.params]
    texts: dict[str, str] = {}
    usage = f"\n  {show_signature(signature)}"
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            hint = "quote a value that holds spaces, as in 'w=[1, 2]'"
            raise UsageError(f"`{word}` is not NAME=VALUE; {hint}{usage}")
        if name not in params and all(generic.name != name for generic in signature.generics):
            hint = terminal.suggestion(name, params)
            raise UsageError(f"there is no parameter `{name}`; {hint}".rstrip("; ") + usage)
        if name in texts:
            raise UsageError(f"`{name}` is given twice")
        texts[name] = text
    if missing := [f"{name}=..." for name in params if name not in texts]:
        raise UsageError(f"missing a value: {' '.join(missing)}{usage}")
    return texts

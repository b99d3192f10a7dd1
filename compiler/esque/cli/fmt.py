"""`esque fmt`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from esque.base.stack import with_big_stack
from esque.cli import files, terminal
from esque.cli.terminal import Status
from esque_syntax import parse_file
from esque_syntax.formatter import format_source
from esque_syntax.render import render
from esque_syntax.source import Source, decode


def main(options: Namespace) -> Status:
    status = Status.OK
    for path in files.find_sources(options.paths):
        with open(path, "rb") as file:
            data = file.read()
        decoded = decode(data)
        with terminal.progress(f"formatting {path}"):
            text = with_big_stack(format_source, decoded.text)
        if text == decoded.text:
            status = Status.ERRORS if _report_syntax_errors(Source(path, text)) else status
        elif options.check:
            print(f"would reformat {path}")
            status = Status.ERRORS
        elif not os.access(path, os.W_OK):
            terminal.error(f"{path} is read-only, so it is left as it is")
            status = Status.ERRORS
        else:
            files.replace({path: decoded.encode(text)})
            terminal.say(f"formatted {path}")
    return status


def _report_syntax_errors(source: Source) -> bool:
    """The formatter leaves a file with any as it is."""
    parsed = with_big_stack(parse_file, source.text, source.name)
    errors = [found for found in parsed.diagnostics if found.is_error]
    for found in errors:
        terminal.say(render(found, lambda _: source, terminal.has_colour(sys.stderr)) + "\n")
    if errors:
        terminal.error(f"{source.name} has syntax errors, so it is left as it is")
    return bool(errors)

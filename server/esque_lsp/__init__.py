"""esque's language server.

`shell` speaks LSP. `features` works out what to show, in paths and offsets. Both learn all that
they know of a program from `esque.semantics`.
"""

from __future__ import annotations

import argparse
import logging
import sys

from esque import __version__


def main() -> None:
    parser = argparse.ArgumentParser(prog="esque-lsp", description="The esque language server.")
    add = parser.add_argument
    add("--stdio", action="store_true", help="use standard input and output, as always")
    add("--log", metavar="FILE", help="log to this file, with each request's time")
    add("--version", action="version", version=f"esque-lsp {__version__}")
    add("--clientProcessId", type=int, metavar="PID", help="exit when this process does")
    options = parser.parse_args()
    try:
        logging.basicConfig(filename=options.log, format="%(asctime)s %(levelname)s %(message)s")
    except OSError as error:
        parser.error(f"cannot write {options.log}: {error.strerror}")
    if options.log:
        logging.getLogger(__name__).setLevel(logging.DEBUG)

    from esque_lsp.shell import serve

    sys.exit(serve(options.clientProcessId))

"""Every subcommand's flags. Building these imports nothing of the compiler."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence

from esque import __version__
from esque.cli.terminal import suggestion

Add = Callable[..., object]  # a parser's `add_argument`
EMITS = ("exe", "shared", "obj", "ast", "ceir", "ceir-opt", "llvm", "asm")


def _format(add: Add) -> None:
    choices = ("human", "json", "github", "sarif")
    add("--format", choices=choices, default="human", help="how to write diagnostics")
    add("--deny-warnings", action="store_true", help="fail on warnings too")


def _paths(add: Add) -> None:
    add("paths", nargs="+", metavar="PATH", help="files, or folders to search")


def _budget(add: Add) -> None:
    about = "memory that a loop may save for its gradient before it recomputes (default 64MB)"
    add("--checkpoint-budget", metavar="SIZE", help=about)


def _check(add: Add) -> None:
    _paths(add)
    _format(add)
    add("--watch", action="store_true", help="check again whenever a file changes")


def _build(add: Add) -> None:
    add("file", metavar="FILE")
    add("-o", "--output", metavar="OUT", help="default: here, named after FILE; text is printed")
    add("--emit", choices=EMITS, help="default: exe if there is a `main`, and otherwise shared")
    add("--keep-obj", action="store_true", help="keep the object file, as OUT.o")
    add("-g", dest="debug", action="store_true", help="add debug information")
    add("--cpu", metavar="NAME", help="`native` or an LLVM name; default: any recent CPU")
    add("--target", metavar="TRIPLE", help="cross-compile, as for aarch64-linux-gnu")
    _format(add)
    _budget(add)


def _run(add: Add) -> None:
    add("file", metavar="FILE")
    add("values", nargs="*", default=[], metavar="NAME=VALUE", help="JSON, or a .npy or .csv file")
    add("--entry", metavar="NAME", help="the function to call; its result is printed as JSON")
    add("-o", "--output", metavar="OUT", help="write the result to a .npz, .npy or .json file")
    add("--debug-nans", action="store_true", help="say where a NaN or infinity in the result began")
    _budget(add)


def _grad(add: Add) -> None:
    add("file", metavar="FILE")
    add("name", metavar="NAME", help="a function that is or takes a derivative")
    add("--emit", choices=("source", "ceir"), default="source")
    add("-o", "--output", metavar="OUT", help="write a file instead of printing")


def _test(add: Add) -> None:
    _paths(add)
    add("--only", action="append", metavar="NAME", help="run just this one; may be repeated")
    add("--list", action="store_true", help="list what would run")
    add("--format", choices=("human", "json", "github"), default="human")
    add("--junit", metavar="FILE", help="also write a JUnit XML report")
    add("--seed", type=int, default=0, help="for the generated inputs (default 0)")
    _budget(add)


def _fmt(add: Add) -> None:
    _paths(add)
    add("--check", action="store_true", help="change nothing; fail if a file would")


def _explain(add: Add) -> None:
    add("code", nargs="?", metavar="CODE", help="such as E0401")


COMMANDS: dict[str, tuple[Callable[[Add], None], str]] = {
    "check": (_check, "report errors and warnings"),
    "build": (_build, "make an executable, or a shared library and its C header"),
    "run": (_run, "compile in memory, and run `main` or any other function"),
    "grad": (_grad, "print a derivative as esque source"),
    "test": (_test, "run @test functions, and check derivatives against finite differences"),
    "fmt": (_fmt, "format files in place"),
    "explain": (_explain, "explain a diagnostic's code, or list the codes"),
}

_STATUSES = """\
exit status: 0 success, 1 errors in the input or a failed test, 2 wrong usage,
101 a run-time error, 70 a fault in the compiler; otherwise that of `main`."""


def parse(argv: Sequence[str]) -> tuple[str, Namespace]:
    """The subcommand and its options. Help, the version and wrong usage raise SystemExit."""
    command, *rest = argv or [""]
    if command == "help":
        command, rest = (rest[0], ["--help"]) if rest else ("--help", [])
    if command not in COMMANDS:
        parser = _overview()
        parser.parse_known_args(["--version" if command == "version" else command])
        parser.error(_unknown(command))
    add_flags, summary = COMMANDS[command]
    parser = ArgumentParser(f"esque {command}", description=summary, allow_abbrev=False)
    add_flags(parser.add_argument)
    # Scripts written for `esquec` may use Go's one-dash spelling.
    rest = [f"-{word}" if word.startswith(("-emit", "-keep-obj")) else word for word in rest]
    return command, (parser.parse_args if "--" in rest else parser.parse_intermixed_args)(rest)


def _overview() -> ArgumentParser:
    rows = {name: row[1] for name, row in COMMANDS.items()} | {"version": "print the version"}
    table = "commands:" + "".join(f"\n  {name:9}{summary}" for name, summary in rows.items())
    usage, as_written = "esque COMMAND [--help] ...", RawDescriptionHelpFormatter
    parser = ArgumentParser("esque", usage, table, _STATUSES, formatter_class=as_written)
    parser.add_argument("-V", "--version", action="version", version=f"esque {__version__}")
    return parser


def _unknown(command: str) -> str:
    choices = f"choose from {', '.join(COMMANDS)}"
    if not command:
        return f"a command is needed: {choices}"
    if command.endswith(".esq"):
        return f"a command comes first, as in `esque run {command}`"
    return f"there is no command `{command}`: {suggestion(command, COMMANDS) or choices}"

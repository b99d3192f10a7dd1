"""`esque test`."""

from __future__ import annotations

import os
import re
import sys
import textwrap
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from xml.etree import ElementTree

from esque.cli import files, formats, terminal
from esque.cli.github import annotation
from esque.cli.opening import new_program
from esque.cli.terminal import Status, UsageError
from esque.semantics.diagnostics import Place
from esque.testing.cases import Case, Outcome, find, run

_MARKS = {
    "passed": ("ok", terminal.GREEN),
    "failed": ("FAILED", terminal.RED),
    "inconclusive": ("inconclusive", terminal.YELLOW),
    "skipped": ("skipped", terminal.YELLOW),
}


def main(options: Namespace) -> Status:
    paths = files.find_sources(options.paths)
    files.protect(paths, options.junit)
    cases = _chosen([c for p in paths for c in find(new_program(p, options))], options.only)
    if options.list:
        if options.format == "json":
            formats.print_json([_as_json(case) for case in cases])
        else:
            print("".join(f"{_title(case)}\n" for case in cases), end="")
        return Status.OK
    results = [(case, _run(case, options)) for case in cases]
    if options.junit:
        files.write_text(options.junit, _junit(results))
    counts = Counter[str](outcome.status for _, outcome in results)
    if options.format == "json":
        formats.print_json([_as_json(case) | outcome._asdict() for case, outcome in results])
    else:
        summary = ", ".join(f"{counts[status]} {status}" for status in _MARKS if counts[status])
        print(summary or "found no @test function, derivative or custom rule")
    return Status.ERRORS if counts["failed"] else Status.OK


def _chosen(cases: list[Case], names: list[str] | None) -> list[Case]:
    """A file that does not compile is always reported, as it may hold what was asked for."""
    if not names:
        return cases
    known = [name for case in cases for name in (case.name, case.declared_as)]
    for name in names:
        if name not in known and all(case.kind != "check" for case in cases):
            hint = terminal.suggestion(name, known) or "--list shows them"
            raise UsageError(f"there is no test, derivative or rule `{name}`: {hint}")
    return [c for c in cases if c.kind == "check" or c.name in names or c.declared_as in names]


def _run(case: Case, options: Namespace) -> Outcome:
    is_json = options.format == "json"
    prints = _prints_to_stderr() if is_json else nullcontext()
    with terminal.progress(f"testing {case.name}"), prints:
        outcome = run(case, options.seed)
    if not is_json:
        mark = terminal.paint(*_MARKS[outcome.status], sys.stdout)
        print(f"{_title(case)} ... {mark}", flush=True)
        if details := _details(outcome):
            print(textwrap.indent(details, "    | ", lambda line: True), flush=True)
    if options.format == "github" and outcome.status != "passed":
        level = "error" if outcome.status == "failed" else "warning"
        end = case.column + len(case.declared_as)
        place = Place(case.file, case.line, case.column, case.line, end)
        print(annotation(level, f"{case.kind} {case.name}", outcome.message, place), flush=True)
    return outcome


def _details(outcome: Outcome) -> str:
    """Of a pass, only what it left out or warns of."""
    return outcome.message.partition("\n")[2] if outcome.status == "passed" else outcome.message


def _title(case: Case) -> str:
    return f"{case.file}:{case.line}: {case.kind} {case.name}"


def _as_json(case: Case) -> dict[str, object]:
    return {key: getattr(case, key) for key in ("file", "name", "kind", "line", "column")}


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Native code writes to descriptor 1 itself."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _junit(results: Sequence[tuple[Case, Outcome]]) -> str:
    def totals(outcomes: list[Outcome]) -> dict[str, str]:
        counts = Counter(outcome.status for outcome in outcomes)
        numbers = {"tests": len(outcomes), "failures": counts["failed"], "errors": 0}
        numbers["skipped"] = counts["skipped"] + counts["inconclusive"]
        seconds = sum(outcome.seconds for outcome in outcomes)
        return {key: str(n) for key, n in numbers.items()} | {"time": f"{seconds:.3f}"}

    root = ElementTree.Element("testsuites", totals([o for _, o in results]), name="esque")
    for file in dict.fromkeys(case.file for case, _ in results):
        own = [(case, outcome) for case, outcome in results if case.file == file]
        suite = ElementTree.SubElement(root, "testsuite", totals([o for _, o in own]), name=file)
        for case, outcome in own:
            status, message, seconds = outcome
            where = {"classname": file, "file": file, "line": str(case.line)}
            where |= {"name": case.name, "time": f"{seconds:.3f}"}
            test = ElementTree.SubElement(suite, "testcase", where)
            if status == "inconclusive":
                message = f"inconclusive: {message}"
            if status != "passed":
                tag = "failure" if status == "failed" else "skipped"
                ElementTree.SubElement(test, tag, message=message.partition("\n")[0]).text = message
            elif details := _details(outcome):
                ElementTree.SubElement(test, "system-out").text = details
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    # XML has no way at all to write these characters.
    text = re.sub("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'

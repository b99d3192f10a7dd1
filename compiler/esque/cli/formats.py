"""Diagnostics for people, and for the tools that CI feeds them to."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from esque import __version__
from esque.base.wording import counted
from esque.cli import terminal
from esque.cli.github import annotation
from esque.semantics.diagnostics import Place, Problem


def wants_colour(format: str) -> bool:
    return format == "human" and terminal.has_colour(sys.stderr)


def report(problems: Sequence[Problem], format: str, deny_warnings: bool = False) -> bool:
    """Write the problems, and tell whether they let the command go on."""
    errors = sum(problem.severity == "error" for problem in problems)
    if format == "json":
        print_json([problem.as_json() for problem in problems])
    elif format == "sarif":
        print_json(_sarif(problems))
    elif format == "github":
        for p in problems:
            print(annotation(p.severity, p.code, _whole_message(p), p.place))
    elif problems:
        counts = {"error": errors, "warning": len(problems) - errors}
        summary = " and ".join(counted(n, noun) for noun, n in counts.items() if n)
        denied = ", which --deny-warnings refuses" if deny_warnings and not errors else ""
        terminal.say("\n\n".join([*(p.rendered for p in problems), f"Found {summary}{denied}."]))
    sys.stdout.flush()
    return not (problems if deny_warnings else errors)


def print_json(value: object) -> None:
    import json

    print(json.dumps(value))


def _whole_message(problem: Problem) -> str:
    notes = (f"{at.file}:{at.line}: {text}" if at else text for text, at in problem.notes)
    help = [f"help: {problem.help}"] if problem.help else []
    return "\n".join([problem.message, *(f"note: {note}" for note in notes), *help])


def _sarif(problems: Sequence[Problem]) -> dict[str, Any]:
    codes = sorted({problem.code for problem in problems})
    rules = list(map(_sarif_rule, codes))
    results = [
        {
            "ruleId": problem.code,
            "ruleIndex": codes.index(problem.code),
            "level": problem.severity,
            "message": _sarif_message(_whole_message(problem)),
            "locations": [_sarif_location(problem.place)],
            "relatedLocations": [
                {"id": k, "message": _sarif_message(text), **_sarif_location(place)}
                for k, (text, place) in enumerate(problem.notes)
                if place
            ],
        }
        for problem in problems
    ]
    tool = {"driver": {"name": "esque", "version": __version__, "rules": rules}}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": tool, "columnKind": "unicodeCodePoints", "results": results}],
    }


def _sarif_rule(code: str) -> dict[str, Any]:
    """GitHub requires all three texts, and takes 1,024 characters of a description."""
    from esque import explain

    page = explain.explain(code) or code
    heading, _, body = page.partition("\n\n")
    title, opening = heading.partition(": ")[2] or code, body.partition("\n\n")[0]
    is_prose = opening and not opening.startswith(("|", "```"))
    return {
        "id": code,
        "shortDescription": {"text": title},
        "fullDescription": {"text": " ".join(opening.split())[:1024] if is_prose else title},
        "help": {"text": page, "markdown": page},
    }


def _sarif_message(text: str) -> dict[str, str]:
    """SARIF reads `{0}` as a placeholder, and `[a](b)` as a link."""
    text = re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _sarif_location(place: Place) -> dict[str, Any]:
    from pathlib import Path
    from urllib.parse import quote

    path = Path(place.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), place[1:]))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}

"""CEIR as an esque file that a person might have written. This is how users read gradients.

`program` finds what to declare, and `prepare` rewrites each function into operations that have a
spelling. `functions`, `control`, `calls` and `operations` write them, while `variables` decides
what is folded, what is named and what is mutable, from the facts in `flow`. Their output is a
`document`, which `names` and `comments` finish.
"""

from __future__ import annotations

from dataclasses import dataclass

from esque.ceir.nodes import Function, Origin
from esque.stack import with_big_stack
from esque.unparse import comments, functions, types
from esque.unparse.document import lay_out
from esque.unparse.names import name_locals
from esque.unparse.program import Program

__all__ = ["Unparsed", "unparse"]


@dataclass(frozen=True)
class Unparsed:
    """Lines are numbered from 0, as in `text.split("\\n")`."""

    text: str
    # For each line, the source expressions behind it. The first is the one that it is most about.
    origins: tuple[tuple[Origin, ...], ...]
    # The lines of each function by its printed name, the entry first.
    functions: dict[str, range]


def unparse(entry: Function, note: str = "") -> Unparsed:
    """A self-contained file that defines `entry`, which holds no `Vjp` or `Jvp`.

    A `note` becomes a comment at its top.
    """
    return with_big_stack(_unparse, entry, note)


def _unparse(entry: Function, note: str) -> Unparsed:
    program = Program(entry)
    text = [f"# {comments.printable(note)}", ""] if note else []
    origins: list[tuple[Origin, ...]] = []
    ranges = {}
    for definition in program.definitions:
        doc = types.declaration(program, definition)
        name_locals(doc, program.taken)
        text += [*(line.text for line in lay_out(doc)), ""]
    origins += [()] * len(text)
    for function in program.bodies:
        lines = lay_out(functions.declaration(program, function))
        ranges[program.names[function]] = range(len(text), len(text) + len(lines))
        text += [*comments.annotate(lines, entry.origin.file), ""]
        origins += [*map(comments.origins, lines), ()]
    return Unparsed("\n".join(text), tuple(origins), ranges)

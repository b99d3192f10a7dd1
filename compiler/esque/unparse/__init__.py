"""CEIR as an esque file that a person might have written. This is how users read gradients.

`outline` finds what to declare, and `legalize` rewrites each function into operations that have a
spelling. `functions`, `control`, `calls` and `operations` write them, while `variables` decides
what is folded, what is named and what is mutable, from the facts in `def_use`. Their output is a
`document`, which `names` and `comments` finish.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from esque.base.stack import with_big_stack
from esque.ir.labels import DerivativeKind, Label, Status, Variable
from esque.ir.nodes import Function
from esque.ir.walk import defined_in
from esque.unparse import comments, functions, types
from esque.unparse.document import Source, lay_out
from esque.unparse.names import name_locals
from esque.unparse.outline import Outline


@dataclass
class Derivation:
    """What became of one source variable in a derivative."""

    status: Status
    # Those that compute or add to its adjoint, and to its tangent.
    lines: dict[DerivativeKind, list[int]] = field(default_factory=dict)
    # The variables whose derivative is handed to it unchanged, which takes no line.
    passed_from: set[Variable] = field(default_factory=set)


@dataclass(frozen=True)
class Unparsed:
    """Lines are numbered from 0, as in `text.split("\\n")`."""

    text: str
    # For each line, the source expressions behind it. The first is the one that it is most about.
    origins: tuple[tuple[Source, ...], ...]
    # The lines of each function by its printed name, the entry first.
    functions: dict[str, range]
    # By printed name, those that `is_declared` chose.
    declared: dict[str, Function]
    # For each variable of the `activity` that was given.
    derivations: dict[Variable, Derivation]


def unparse(
    entry: Function,
    note: str = "",
    is_declared: Callable[[Function], bool] = lambda _: False,
    avoided: Collection[str] = (),
    activity: Mapping[Variable, Status] = {},
) -> Unparsed:
    """A self-contained file that defines `entry`, which holds no `Vjp` or `Jvp`.

    A `note` becomes a comment at its top. The rest is for text that is to join another file: a
    function that `is_declared` there keeps its signature, and no variable takes an `avoided` name.
    """
    return with_big_stack(lambda: _unparse(Outline(entry, is_declared, avoided), note, activity))


def _unparse(outline: Outline, note: str, activity: Mapping[Variable, Status]) -> Unparsed:
    text = [f"# {comments.printable(note)}", ""] if note else []
    origins: list[tuple[Source, ...]] = []
    ranges, labels = {}, list[tuple[int, Label]]()
    for definition in outline.definitions:
        doc = types.declaration(outline, definition)
        name_locals(doc, outline.taken)
        text += [*(line.text for line in lay_out(doc)), ""]
    origins += [()] * len(text)
    for function in outline.bodies:
        lines = lay_out(functions.declaration(outline, function))
        ranges[outline.names[function]] = range(len(text), len(text) + len(lines))
        for number, line in enumerate(lines, len(text)):
            labels += [(number, label) for mark in line.marks for label in mark.origin.labels]
        text += [*comments.annotate(lines, outline.entry.origin.file), ""]
        origins += [*map(comments.origins, lines), ()]
    declared = {outline.names[function]: function for function in outline.declared}
    derivations = _derivations(outline, activity, labels)
    return Unparsed("\n".join(text), tuple(origins), ranges, declared, derivations)


def _derivations(
    outline: Outline, activity: Mapping[Variable, Status], labels: Sequence[tuple[int, Label]]
) -> dict[Variable, Derivation]:
    found = {variable: Derivation(status) for variable, status in activity.items()}
    for number, (variable, kind, passed_from) in labels:
        if kind and not passed_from and variable in found:
            lines = found[variable].lines.setdefault(kind, [])
            lines += [number] * (number not in lines[-1:])
    for var in (var for body in outline.bodies.values() for var in defined_in(body)):
        for variable, _, passed_from in var.labels:
            if variable in found:
                found[variable].passed_from |= passed_from & found.keys()
    return found

"""A check's verdict in words: the worst element, the rule at fault, and what was left out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from esque.errors import RunError
from esque.ir.control import Vjp
from esque.semantics.diagnostics import describe_run_error
from esque.testing.differences import distance
from esque.testing.points import Mismatch, Point
from esque.testing.subjects import MODE_NAMES
from esque.testing.vectors import element_name, named_parts

Status: TypeAlias = Literal["passed", "failed", "inconclusive", "skipped"]

_MOST_SHOWN = 20
_BRANCH_HINT = "a branch or a kink that cancels, as in `if x == 0`, can hide a slope"
NAN_HINT = (
    "`esque run --debug-nans` names the expression where a NaN or an infinity begins\n"
    "an unused row of NaN, as from a mask that hides a whole row, still spoils the gradient of a\n"
    'matrix product: see "Where there is no slope" in docs/differentiation.md'
)


class Verdict(NamedTuple):
    status: Status
    message: str

    def noting(self, left_out: Iterable[str]) -> Verdict:
        notes = (f"left out: {note}" for note in dict.fromkeys(left_out))
        return self._replace(message="\n".join([self.message, *notes]))


class Fault:
    """A mismatch, and what each rule has to do with it."""

    def __init__(self, point: Point, mismatch: Mismatch) -> None:
        self.point, (self.probe, self.measured) = point, mismatch
        claimed = self.probe.claimed
        near = min(distance(claimed, self.measured), max(abs(self.measured), abs(claimed))) / 100
        near = near if math.isfinite(near) else abs(self.measured) / 100
        claims = {r: point.claim_without([r], self.probe) for r in point.subject.rules(point.mode)}
        self.mended_by = [r for r in claims if distance(claims[r], self.measured) <= near]
        # With two wrong rules, or a body that cannot be differentiated, no one removal mends it.
        self.rules = self.mended_by or [
            rule for rule, claim in claims.items() if not np.isclose(claim, claimed, 0, near, True)
        ]
        self.is_in_solver = any(rule.is_for_solver for rule in self.rules)

    def stands(self) -> bool:
        """At an input with ties or zeros, a derivative may be a convention that has no slope to
        match. It is not one if the function has a slope, or if its own body finds that."""
        is_mended = bool(self.mended_by) and math.isfinite(self.probe.claimed)
        return is_mended or self.point.is_differentiable()

    def describe(self, where: str = "the input") -> str:
        point, probe = self.point, self.probe
        name, outputs = input_name(point, int(probe.moved[0])), np.flatnonzero(probe.weights)
        # With one output, the slopes themselves say more than a random multiple of them.
        unit = probe.direction[0] * (probe.weights[outputs[0]] if outputs.size == 1 else 1)
        if outputs.size == 1 < point.y.size:
            name += f", in {output_name(point, int(outputs[0]))}"
        names = " or ".join(f"`{rule.name}`" for rule in self.rules)
        cause = f" because of the rule {names}" if names else ""
        lines = [
            f"differs from finite differences{cause}; the worst element is {name}",
            f"  derivative:         {probe.claimed / unit + 0:.9g}",
            f"  finite differences: {self.measured / unit + 0:.9g}",
            f"  mode:               {MODE_NAMES[point.mode]}",
            *(f"  rule:               {rule}" for rule in self.rules),
            *[f"  result's weights:   {_shown(probe.weights)}"] * (outputs.size > 1),
            inputs_shown(point, where),
        ]
        if not self.rules and not math.isfinite(probe.claimed):
            lines.append(NAN_HINT)
        elif not self.rules and point.is_isolated(probe, self.measured):
            lines.append(_BRANCH_HINT)
        return "\n".join(lines)


def input_name(point: Point, position: int) -> str:
    subject = point.subject
    return element_name([subject.params[k] for k in subject.wrt], point.varied, position)


def output_name(point: Point, position: int) -> str:
    subject = point.subject
    return element_name([subject.results[k] for k in subject.of], point.results, position)


def derivative_name(point: Point, position: int) -> str:
    """Of an element of the gradient, or of the tangent."""
    return (input_name if point.mode is Vjp else output_name)(point, position)


def derivative_fails(point: Point, error: RunError) -> Verdict:
    cause = describe_run_error(error)
    message = f"the function runs, but its derivative fails: {cause}\n{inputs_shown(point)}"
    return Verdict("failed", message)


def inputs_shown(point: Point, where: str = "the input") -> str:
    parts = named_parts(point.subject.params, point.arguments)
    lines = [f"  {name} = {_shown(v)}" for name, v in itertools.islice(parts, _MOST_SHOWN)]
    return "\n".join([f"at {where}", *lines, *["  ..."] * any(parts)])


def _shown(value: Any) -> str:
    text = np.array2string(np.asarray(value), separator=", ", threshold=24, edgeitems=2)
    return " ".join(text.split())

"""Runs the passes in order, and times, prints, skips and verifies them on request."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from esque.autodiff import checkpoint_loops
from esque.ir.nodes import Function, MalformedIR
from esque.ir.text import format_function
from esque.ir.walk import Effects, call_groups, callees, is_recursive, reachable
from esque.passes import Options, Switches, loops, memory, schedule, tensor
from esque.passes.context import Context
from esque.passes.tensor.inline import inline_calls
from esque.passes.tensor.outline import outline
from esque.targets.target import Target

PHASES = {
    "tensors": tensor.PASSES,
    "loops": loops.PASSES,
    "schedule": schedule.PASSES,
    "memory": memory.PASSES,
}
_WHOLE_PROGRAM = ("inline", "checkpoint", "outline")
_ACTIONS = ("time", "before", "after", "skip")


def optimize(entries: Sequence[Function], options: Options, target: Target) -> list[Function]:
    """A copy of the program in loop form."""
    copies = prepare_program(entries, options)
    for group in call_groups(copies):
        optimize_group(group, options, target)
    return copies


def prepare_program(entries: Sequence[Function], options: Options) -> list[Function]:
    """A copy of the program, after the passes that add or remove functions.

    Its call groups can be optimised apart, callees first.
    """
    functions = reachable(*entries)
    with _running("inline", functions, options):
        copies = inline_calls(entries)
        functions[:] = reachable(*copies)
    with _running("checkpoint", functions, options):
        for function in functions:
            function.body = checkpoint_loops(function.body, options.checkpoint_budget)
        functions[:] = reachable(*copies)
    if not options.debug and ("skip", "outline") not in options.switches:
        with _running("outline", functions, options):
            outline(functions)
            functions[:] = reachable(*copies)
    effects = Effects()
    for function in functions:
        function.has_effects = effects.of(function)
    for entry in set(copies).difference(*map(callees, functions)):
        entry.is_entry = True
    return copies


def optimize_group(group: Sequence[Function], options: Options, target: Target) -> None:
    """Puts one call group of a prepared program in loop form. Other functions need no bodies."""
    context = Context(options, target, group, is_recursive(group))
    for name, run, _ in (step for phase in PHASES.values() for step in phase):
        for function in group:
            if ("skip", name) not in options.switches:
                with _running(name, [function], options):
                    run(function, context)


def parse_switches(text: str) -> Switches:
    """Reads `time,after=fuse,skip=loops`. A phase stands for its passes, and no name for all."""
    phases = {phase: [step.name for step in steps] for phase, steps in PHASES.items()}
    every = [*_WHOLE_PROGRAM, *(name for names in phases.values() for name in names)]
    meanings = phases | {name: [name] for name in every}
    optional = {"outline", *(p.name for steps in PHASES.values() for p in steps if not p.required)}
    switches: set[tuple[str, str]] = set()
    for item in text.replace(",", " ").split():
        action, _, name = item.partition("=")
        if action not in _ACTIONS:
            raise ValueError(f"ESQUE_PASSES: `{action}` is not a switch; try {', '.join(_ACTIONS)}")
        if name and name not in meanings:
            raise ValueError(f"ESQUE_PASSES: `{name}` is no pass; try {', '.join(meanings)}")
        if action == "skip" and name in every and name not in optional:
            raise ValueError(f"ESQUE_PASSES: `{name}` cannot be skipped, as the back end needs it")
        names = meanings.get(name, every)
        switches.update((action, n) for n in names if action != "skip" or n in optional)
    return tuple(sorted(switches))


@contextmanager
def _running(name: str, functions: list[Function], options: Options) -> Iterator[None]:
    """Surrounds one run of a pass, which leaves its results in `functions`."""
    bodies = {function.body for function in functions}
    _print("before", name, functions, options)
    start = time.perf_counter()
    yield
    if ("time", name) in options.switches:
        elapsed = 1000 * (time.perf_counter() - start)
        print(f"{elapsed:9.1f} ms  {name} of {functions[-1].name}", file=sys.stderr)
    _print("after", name, functions, options)
    if os.environ.get("ESQUE_VERIFY") == "1":
        from esque.ir.verify import verify_function

        for function in (f for f in functions if f.body not in bodies):
            try:
                verify_function(function)
            except MalformedIR as fault:
                raise MalformedIR(f"after the pass `{name}`: {fault}") from None


def _print(when: str, name: str, functions: list[Function], options: Options) -> None:
    if (when, name) in options.switches:
        text = "".join(map(format_function, reversed(functions)))
        print(f"# {when} {name}\n{text}", file=sys.stderr)

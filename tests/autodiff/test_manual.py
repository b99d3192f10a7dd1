"""docs/internals/autodiff.md shows what each step really does to the program above it.

A block `ceir input=STEP` or `ceir output=STEP` quotes the IR around the first run of that step
that changes something. To fill in the stale ones, run with UPDATE_SNAPSHOTS=1 and read the diff.
"""

import os
import re
from functools import cache
from pathlib import Path

import pytest

from esque import pipeline
from esque.autodiff import differentiate, expand
from esque.autodiff.forward import ForwardMode
from esque.autodiff.prepare import steps
from esque.autodiff.reverse.halves import ReverseMode
from esque.base.stack import with_big_stack
from esque.ir.builder import Copier
from esque.ir.nodes import Function
from esque.ir.text import format_function, format_program
from esque.simplify import prune
from passes.examples import quotes
from support.programs import Program

PAGE = Path(__file__).parents[2] / "docs/internals/autodiff.md"
BLOCK = re.compile(r"^```(?:esque|\w+ (input|output)=(\w+))\n(.*?)^```", re.M | re.S)


def shown():
    source = ""
    for block in BLOCK.finditer(PAGE.read_text("utf-8")):
        if block[1]:
            yield source, block
        else:
            source = block[3]


def text_of(block, size_count):
    types = tuple(result.type for result in block.results)
    function = Function("f", block.params, types, size_count)
    function.body = block
    return format_function(function)


@cache
def trace(source):
    """By step, its input and its output."""
    program, found = Program(text=source), {}
    entry = program.lowered("df")

    def recorded(name, step, before, after=prune):
        def run(*args):
            old, count = before(*args)
            texts = text_of(old, count), text_of(after(new := step(*args)), count)
            if texts[0] != texts[1] and texts[1] != text_of(prune(old), count):
                found.setdefault(name, texts)
            return new

        return run

    def of_function(*args):
        function = next(arg for arg in args if isinstance(arg, Function))
        return function.body, function.size_count

    with pytest.MonkeyPatch.context() as patch:
        for listed in ("FIRST", "IN_ROUNDS"):
            each = [recorded(step.__name__, step, of_function) for step in getattr(steps, listed)]
            patch.setattr(steps, listed, each)
        for name, mode in (("vjp", ReverseMode), ("jvp", ForwardMode)):
            run = recorded(name, getattr(mode, name), of_function, Copier().copy_block)
            patch.setattr(mode, name, run)
        run = recorded(
            "clean_up", expand.clean_up, lambda body, *_: (prune(body), entry.size_count)
        )
        patch.setattr(expand, "clean_up", run)
        result = with_big_stack(differentiate, [entry])
    printed = with_big_stack(pipeline.gradient_source, program.db, program.entry("df"))
    found["differentiate"] = format_program(entry), format_program(*result)
    found["unparse"] = format_program(*result), printed.text
    return found


def real(source, block):
    return trace(source)[block[2]][block[1] == "output"].rstrip() + "\n"


def test_the_page_shows_real_ir():
    blocks = [(block, real(source, block)) for source, block in shown()]
    stale = [(b, text) for b, text in blocks if not (b[3].strip() and quotes(b[3], text))]
    if stale and os.environ.get("UPDATE_SNAPSHOTS"):
        page = PAGE.read_text("utf-8")
        for block, text in reversed(stale):
            page = page[: block.start(3)] + text + page[block.end(3) :]
        PAGE.write_text(page, "utf-8")
    assert not stale, "\n".join(f"{b[1]}={b[2]} is now\n{text}" for b, text in stale)


def test_the_page_shows_every_step_of_the_preparation():
    listed = {step.__name__ for step in (*steps.FIRST, *steps.IN_ROUNDS)} - {"dce"}
    assert listed <= {block[2] for _, block in shown()}

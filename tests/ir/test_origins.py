"""An origin says where code came from, and decides nothing about it."""

import random
from pathlib import Path

import pytest

from esque.autodiff import differentiate
from esque.base.stack import with_big_stack
from esque.ir.nodes import NOWHERE, Origin
from esque.ir.ops import Elementwise
from esque.ir.text import format_program
from esque.ir.walk import defined_in, instrs_in, reachable
from esque.lower import lower
from esque.passes import Options
from esque.passes.manager import optimize
from esque.runtime.machine import host
from support.programs import Program

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def loop_form(program, name, origin=None):
    (entry,) = lower(program.db, [program.entry(name)])
    for function in reachable(entry, rules=True) if origin else ():
        for code in (function, *instrs_in(function.body.instrs)):
            code.origin = origin()
        for var in defined_in(function.body):
            var.labels = frozenset()
    return optimize(differentiate([entry]), Options(), host())[0]


@pytest.mark.parametrize("name", ["kmeans", "gmm", "attention", "ode"])
def test_origins_and_labels_do_not_change_the_code(name):
    program, draw = Program(next(BENCHMARKS.rglob(f"{name}.esq"))), random.Random(0).randrange

    def scrambled():
        return Origin("other.esq", draw(3), draw(3), in_library=not draw(2))

    def text(origin):
        found = format_program(with_big_stack(loop_form, program, "gradient", origin))
        return found.replace(", takes_caller", "")  # which only says whose place an error names

    assert text(None) == text(scrambled) == text(lambda: NOWHERE)


CALLS = """\
fn inner(x: f32) -> f32 = sin(x)
fn outer(x: f32) -> f32 = inner(x) * sigmoid(x)
fn f(x: f32) -> f32 = outer(x)
@grad(x) fn d(x: f32) -> f32 = outer(x)
"""


@pytest.mark.parametrize(
    ("name", "primitive", "lines"),
    [("f", "sin", [1, 2, 3]), ("d", "cos", [1, 2, 4, 4]), ("f", "exp", [2, 3])],
)
def test_an_origin_knows_the_calls_that_it_was_inlined_at(name, primitive, lines):
    entry = with_big_stack(loop_form, Program(text=CALLS), name)
    origin = next(i.origin for i in instrs_in(entry.body.instrs) if i.op == Elementwise(primitive))
    chain = []
    while origin:
        chain.append(origin.line)
        origin = origin.caller
    assert chain == lines

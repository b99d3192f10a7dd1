"""What a reader sees. To accept a change, run with UPDATE_SNAPSHOTS=1 and read the diff."""

import os
from functools import cache
from pathlib import Path

import pytest

from esque import pipeline
from esque.base.scalars import F32
from esque.base.stack import with_big_stack
from esque.frontend.types import Ref
from esque.ir.builder import Builder
from esque.ir.nodes import Function, Origin
from esque.ir.values import Var
from esque.unparse import unparse
from support.programs import Program

HERE = Path(__file__).parent


@cache
def models():
    return Program(HERE / "models.esq")


def printed(program, name):
    entry = pipeline.Entry(Ref(program.path, name))
    return with_big_stack(pipeline.gradient_source, program.db, entry)


def code(text):
    return [line for whole in text.split("\n") if (line := whole.split("#")[0].strip())]


def test_the_first_example():
    assert code(printed(models(), "dloss_dw").text)[1:-1] == [
        "let pred = +/(w .* x)",
        "let err = pred - y",
        "let d_err = 2.0 * err",
        "d_err .* x",
    ]


@pytest.mark.parametrize(
    "name", ["network", "recurrent", "convolution", "tree", "root", "directional", "hinge"]
)
def test_snapshot(name):
    text, path = printed(models(), name).text, HERE / "snapshots" / f"{name}.esq"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, "utf-8")
    assert text == path.read_text("utf-8")


@pytest.mark.parametrize("type", ["f32", "f32[3]"])
def test_the_slope_of_softplus_reads_as_sigmoid(type):
    program = Program(text=f"@grad(x) fn d(x: {type}) -> {type} = sum(softplus(x))")
    assert code(printed(program, "d").text)[1:] == ["sigmoid(x)", "}"]


def test_each_line_knows_its_source():
    unparsed = printed(models(), "dloss_dw")
    steps = [(found[0].line, found[0].derivative) for found in unparsed.origins[1:] if found]
    assert steps == [(2, None), (3, None), (4, "adjoint"), (2, "adjoint")]
    assert len(unparsed.origins) == len(unparsed.text.split("\n"))


def test_each_function_knows_its_lines():
    unparsed = printed(models(), "tree")
    lines = unparsed.text.split("\n")
    assert next(iter(unparsed.functions)) == "tree"
    assert len(unparsed.functions) == 3
    for name, span in unparsed.functions.items():
        assert f" {name}[" in lines[span[0]]
        assert lines[span[-1]] == "}"


def test_a_file_name_cannot_leave_its_comment():
    def text_from(file):
        b = Builder(Origin(file, 2, 1))
        function = Function("f", (Var("x", F32),), (F32,))
        function.body = b.block(function.params, lambda x: [b.apply("sin", x)])
        return unparse(function).text

    assert code(text_from("a\nfn b\r/*\u2028.esq")) == code(text_from("a.esq"))
    assert "# a.esq line 2" in text_from("a.esq")


def test_a_note_is_one_comment_at_the_top():
    unparsed = unparse(models().lowered("loss"), "Q is f32\nhere")
    assert unparsed.text.startswith("# Q is f32?here\n\nfn loss")
    assert unparsed.functions["loss"].start == 2

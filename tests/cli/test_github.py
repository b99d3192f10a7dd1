"""Under `--format github`, nothing that a user wrote becomes a workflow command."""

import json
import re

from esque import explain
from esque.cli import formats
from esque.semantics.diagnostics import Problem
from support.command import ESQUE, spawn, write


def commands(ran):
    """The lines that GitHub's runner would act on."""
    lines = (ran.out + ran.err).split("\n")  # `spawn` has turned each carriage return into this
    return [line for line in lines if re.match(r"\s*::", line) or "##[" in line]


def test_what_tests_print_and_their_file_names():
    write(
        "::notice::x.esq",
        r"""@test @io fn talks() -> bool {
            print("::error::one"); print("a\r  ::add-mask::two\n\t::warning::three ##[error]four");
            assert(false, "five\n::error::six");
            true
        }""",
    )
    ran = spawn(*ESQUE, "test", ".", "--format=github")
    (ours,) = commands(ran)
    assert ran.status == 1 and ours.startswith("::error file=%3A%3Anotice%3A%3Ax.esq,line=1,")
    assert "::error::one\n" in ran.out and "four" in ran.out and ran.out.endswith("1 failed\n")


def test_messages_about_files():
    for command in ("check", "test", "build"):
        ran = spawn(*ESQUE, command, "gone\n::error::##[error].esq", "--format=github")
        assert ran.status == 2 and "no such file" in ran.err and not commands(ran)


def test_every_sarif_rule_has_the_texts_that_github_requires(capsys):
    codes = explain.titles()
    formats.report([Problem("f", "error", c, "m", 1, 1, 1, 1, "", (), "") for c in codes], "sarif")
    rules = json.loads(capsys.readouterr().out)["runs"][0]["tool"]["driver"]["rules"]
    assert [rule["shortDescription"]["text"] for rule in rules] == list(codes.values())
    for rule in rules:
        assert 0 < len(rule["fullDescription"]["text"]) <= 1024
        assert rule["help"]["text"] == explain.explain(rule["id"])

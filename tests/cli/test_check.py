import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import redirect_stderr
from pathlib import Path

import pytest

from esque import __version__
from esque.cli import github, terminal
from esque.semantics.diagnostics import Place
from support.command import ESQUE, EXAMPLE, ROOT, esque, spawn, succeeds, write

BAD = EXAMPLE.replace("@grad(w)", "@grad(q)")
WARNS = "@grad(x) fn d(x: f32, y: f32) -> f32 = y * y\n"


def test_a_good_file_is_silent():
    assert esque("check", "model.esq") == (0, "", "")
    assert esque("check", "--format", "json", ".") == (0, "[]\n", "")


def test_human_diagnostics_go_to_standard_error():
    status, out, err = esque("check", write("bad.esq", BAD))
    assert (status, out) == (1, "")
    assert "bad.esq:7:7" in err and "@grad(q)" in err and "\x1b" not in err
    assert err.endswith("Found 1 error.\n")


def test_json_columns_are_in_characters():
    write("bad.esq", "fn θ() -> f32 = /* 😀 */ nope\n")
    (found,) = json.loads(esque("check", "bad.esq", "--format=json").out)
    place = [found[key] for key in ("file", "line", "column", "end_line", "end_column")]
    assert place == ["bad.esq", 1, 25, 1, 29]
    assert found.keys() >= {"severity", "code", "message", "help", "notes"}


def test_folders_are_searched_and_a_shared_import_is_reported_once():
    write("src/lib/shared.esq", "fn f() -> i32 = nope\n")
    write("src/a.esq", "import lib.shared\nfn a() -> i32 = shared.f()\n")
    write("src/b.esq", "import lib.shared\nfn b() -> i32 = shared.f()\n")
    write("src/.hidden/c.esq", "junk")
    for paths in (["src"], ["src/a.esq", "src/b.esq"]):
        found = json.loads(esque("check", *paths, "--format=json").out)
        assert [problem["file"] for problem in found] == ["src/lib/shared.esq"]


def test_deny_warnings():
    write("w.esq", WARNS)
    assert esque("check", "w.esq").status == 0
    assert esque("check", "w.esq", "--deny-warnings").status == 1


def test_github_annotations():
    status, out, _ = esque("check", write("a,b.esq", BAD), "--format=github")
    assert status == 1 and out.count("\n") == 1
    assert out.startswith("::error file=a%2Cb.esq,line=7,endLine=7,col=7,endColumn=8,title=E")
    line = github.annotation("error", "a:b", "5%\r\n::stop", Place("f", 1, 1, 2, 1))
    assert line == "::error file=f,line=1,endLine=2,title=a%3Ab::5%25%0D%0A::stop"


def test_sarif():
    log = json.loads(esque("check", write("a b#.esq", BAD), "--format=sarif").out)
    (run,) = log["runs"]
    (result,) = run["results"]
    assert log["version"] == "2.1.0" and result["level"] == "error"
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b%23.esq"},
        "region": {"startLine": 7, "startColumn": 7, "endLine": 7, "endColumn": 8},
    }


def test_checking_imports_nothing_heavy():
    script = (
        "import sys, esque.cli; esque.cli.main(['check', 'model.esq']);"
        "esque.cli.main(['grad', 'model.esq', 'dloss_dw', '-o', 'g.esq']);"
        "print({'numpy', 'llvmlite', 'pygls'} & set(sys.modules))"
    )
    assert succeeds(spawn(sys.executable, "-c", script)) == "set()\n"
    assert Path("g.esq").exists()


def test_watch_follows_edits_and_new_imports():
    write("model.esq", "import later\nfn f() -> i32 = later.g()\n")
    command = [*ESQUE, "check", "model.esq", "--watch", "--format=json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert json.loads(child.stdout.readline())
            write("new", "fn g() -> i32 = 1\n").rename("later.esq")
            assert json.loads(child.stdout.readline()) == []
            write("new", BAD).rename("model.esq")
            assert json.loads(child.stdout.readline())[0]["line"] == 7
            child.send_signal(signal.SIGINT)
            assert b"Traceback" not in child.communicate(timeout=30)[1]
            assert child.returncode == 130
        finally:
            child.kill()


@pytest.mark.parametrize(("no_colour", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_colour, coloured):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_colour, "TERM": "xterm"}
    subprocess.run([*ESQUE, "check", write("bad.esq", BAD)], stderr=theirs, env=environment)
    os.close(theirs)
    shown = os.read(ours, 10_000).replace(b"\x1b[K", b"")
    os.close(ours)
    assert b"bad.esq" in shown and (b"\x1b[" in shown) == coloured


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "a command is needed"),
        (["chek"], "did you mean `check`"),
        (["model.esq"], "esque run model.esq"),
        (["check"], "PATH"),
        (["check", "nowhere.esq"], "nowhere.esq: no such file"),
        (["check", "model.esq", "--format=xml"], "sarif"),
        (["check", ROOT / ".github"], "no .esq files"),
        (["build", "."], "folder"),
        (["grad", "model.esq", "dloss_w"], "did you mean `dloss_dw`"),
        (["explain", "E99999"], "no code"),
        (["build", "model.esq", "--checkpoint-budget=lots"], "64MB"),
    ],
)
def test_wrong_usage(words, message):
    status, out, err = esque(*words)
    assert (status, out) == (2, "") and message in err


def test_version_and_help():
    assert esque("version") == esque("--version") == (0, f"esque {__version__}\n", "")
    assert "explain" in succeeds(esque("--help"))
    assert "--keep-obj" in succeeds(esque("help", "build"))


def test_explain():
    code = json.loads(esque("check", write("bad.esq", BAD), "--format=json").out)[0]["code"]
    assert "@grad" in succeeds(esque("explain", code.lower()))
    assert code in succeeds(esque("explain"))


def test_a_compiler_fault_is_a_few_lines(monkeypatch):
    monkeypatch.delenv("ESQUE_TRACEBACK", raising=False)
    monkeypatch.setattr("esque.frontend.database.Database.diagnostics", lambda *_: [][0])
    status, _, err = esque("check", "model.esq")
    assert status == 70 and "IndexError" in err and "Traceback" not in err
    assert err.count("\n") <= 5


def test_progress_is_for_a_terminal_and_wipes_itself(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0)
    with redirect_stderr(Terminal()) as shown, terminal.progress("building"):
        while not shown.getvalue():
            time.sleep(0.01)
    assert "building" in shown.getvalue() and shown.getvalue().endswith("\r\x1b[K")
    with redirect_stderr(io.StringIO()) as log, terminal.progress("building"):
        time.sleep(0.05)
    assert log.getvalue() == ""


def test_no_standard_output_at_all():
    assert spawn(*ESQUE, "check", "model.esq", preexec_fn=lambda: os.close(1)) == (0, "", "")


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*ESQUE, "explain"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_watch_says_when_its_file_has_gone():
    command = [*ESQUE, "check", "model.esq", "--watch"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert "No errors" in child.stderr.readline()
            os.rename("model.esq", "away")
            assert "Failed: model.esq: no such file" in child.stderr.readline()
            os.rename("away", "model.esq")
            assert "No errors" in child.stderr.readline()
        finally:
            child.kill()

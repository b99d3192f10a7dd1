import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.command import ESQUE, esque, spawn, succeeds, write

GRADIENT = ["run", "model.esq", "--entry", "dloss_dw"]
DATA = """
struct Dense[N] { w: f32[N], b: f32 }
enum Tree { Nil, Leaf(f32), Node(Tree, Tree) }
fn echo[N](p: Dense[N], t: Tree, s: string) -> (Dense[N], Tree, string) = (p, t, s)
fn twice[N](p: Dense[N]) -> Dense[N] = p .+ p
fn ramp[T: Float, N](step: T) -> T[N] = tabulate(N, |i| i as T * step)
fn ratio(x: f32) -> f32 = 1.0 + x / x
"""


def test_the_example():
    assert esque(*GRADIENT, "w=[1,2]", "x=[3,4]", "y=1") == (0, "[60.0, 80.0]\n", "")
    assert esque("run", "--entry=loss", "model.esq", "y=1", "w=[1,2]", "x=[3,4]").out == "100.0\n"


def test_the_printed_gradient_runs():
    write("model.esq", succeeds(esque("grad", "model.esq", "dloss_dw")))
    assert "@grad" not in Path("model.esq").read_text()
    assert esque(*GRADIENT, "w=[1,2]", "x=[3,4]", "y=1").out == "[60.0, 80.0]\n"


def test_the_gradient_as_ceir():
    text = succeeds(esque("grad", "model.esq", "dloss_dw", "--emit=ceir"))
    assert text.startswith("fn dloss_dw[N]") and "yield" in text and "vjp" not in text


def test_data_files():
    np.save("w.npy", [1, 2])
    write("x.CSV", "\ufeffx\r\n3\r\n4\r\n")
    write("y.json", "1")
    note = "note: x.CSV (for `x`): skipped the header row 1: `x`\n"
    assert esque(*GRADIENT, "w=w.npy", "x=x.CSV", "y=y.json", "-o", "out.npz") == (0, "", note)
    assert np.load("out.npz")["result"].tolist() == [60, 80]


def test_archives_of_numpy():
    np.savez("one.npz", anything=[1, 2])
    np.savez("all.npz", x=[3, 4], y=1)
    status, out, err = esque(*GRADIENT, "w=one.npz", "x=all.npz", "y=all.npz")
    assert (status, out) == (0, "[60.0, 80.0]\n") and "all.npz (for `x`): skipped `y`" in err
    status, _, err = esque(*GRADIENT, "w=all.npz", "x=[1]", "y=1")
    assert status == 1 and "it holds `x`, `y`: save one array, or name one `w`" in err
    write(
        "d.esq",
        "struct P { result: f32 }\nfn f(p: (P, f32)) -> (P, f32) = p\n"
        "fn g(p: (f32, f32)) -> f32 = p.1",
    )
    succeeds(esque("run", "d.esq", "--entry=f", 'p=[{"result": 1}, 2]', "-o", "p.npz"))
    assert esque("run", "d.esq", "--entry=f", "p=p.npz").out == '[{"result": 1.0}, 2.0]\n'
    np.savez("pair.npz", 1, 2)
    assert esque("run", "d.esq", "--entry=g", "p=pair.npz").out == "2.0\n"


def test_structs_and_enums_are_json():
    p, t = {"w": [0.1], "b": 2.0}, {"Node": [{"Leaf": 1.0}, "Nil"]}
    values = [f"p={json.dumps(p)}", f"t={json.dumps(t)}", "s=a.csv"]
    printed = succeeds(esque("run", write("d.esq", DATA), "--entry", "echo", *values))
    assert json.loads(printed) == [p, t, "a.csv"]


def test_a_saved_result_can_be_read_back():
    twice = ["run", write("d.esq", DATA), "--entry", "twice"]
    succeeds(esque(*twice, 'p={"w": [1, 2], "b": 3}', "-o", "p.npz"))
    assert list(np.load("p.npz")) == ["result.w", "result.b"]
    assert json.loads(esque(*twice, "p=p.npz").out) == {"w": [4, 8], "b": 12}


def test_generics_by_name():
    ran = esque("run", write("d.esq", DATA), "--entry", "ramp", "step=0.5", "N=3", "T=f32")
    assert ran.out == "[0.0, 0.5, 1.0]\n"


def test_debug_nans():
    ratio = ["run", write("d.esq", DATA), "--entry", "ratio", "x=0"]
    assert esque(*ratio).out == "NaN\n"
    status, _, err = esque(*ratio, "--debug-nans")
    assert status == 101 and "d.esq:7:" in err
    write("d.esq", DATA + "@io fn main() -> unit { print(ratio(1.0)); print(ratio(0.0)); }")
    status, out, err = esque("run", "d.esq", "--debug-nans")
    assert (status, out) == (101, "2\n") and "d.esq:7:" in err


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_npy_is_never_unpickled():
    np.save("w.npy", np.array([Trap()]), allow_pickle=True)
    status, _, err = esque(*GRADIENT, "w=w.npy", "x=[1]", "y=1")
    assert status == 1 and "pickled" in err and not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("values", "status", "message"),
    [
        ("w=[1] x=[1]", 2, "missing a value: y="),
        ("w=[1] x=[1] y=1 y=2", 2, "twice"),
        ("ww=[1]", 2, "did you mean `w`"),
        ("w=[1, 2]", 2, "quote"),
        ("w=[1,] x=[1] y=1", 2, "JSON"),
        ("w=[1,2] x=[1] y=1", 2, "`x` has shape (1,)"),
        ("w=gone.npy x=[1] y=1", 2, "gone.npy: no such file"),
        ("w=[1] x=[1] y=1 -o out.txt", 2, ".npz"),
        ("w=gap.csv x=[1] y=1", 1, "gap.csv (for `w`): row 1, column 2 is empty"),
        ("w=[1] x=[1] y=1e50", 2, "`y` holds 1e+50, which is too large for f32"),
        ("w=large.npy x=[1] y=1", 2, "`w` holds -1e+300, which is too large for f32"),
        ("w=[1e999] x=[1] y=1", 2, "1e999 is too large for f64"),
        ("w=[1] x=[1] y=1.e999", 2, "1.e999 is too large for f64"),
        ('w={"a":1,"a":2} x=[1] y=1', 2, 'the key "a" is given twice'),
        ("w=deep.json x=[1] y=1", 2, "`w` is nested more than 64 deep"),
        ("w=cut.npy x=[1] y=1", 1, "cut short"),
        ("w=text.npy x=[1] y=1", 1, "not a NumPy file"),
    ],
)
def test_bad_values(values, status, message):
    write("gap.csv", "1,,3")
    write("text.npy", "1,2")
    write("deep.json", "[" * 1000 + "]" * 1000)
    np.save("large.npy", [-1e300])
    np.save("cut.npy", np.zeros(9))
    os.truncate("cut.npy", 140)
    ran = esque(*GRADIENT, *values.split())
    assert ran.status == status and message in ran.err


def test_main_needs_no_toolchain():
    write("m.esq", "@io fn main() -> i64 { print_i32(7); 256 + 42 }")
    assert spawn(*ESQUE, "run", "m.esq", env=os.environ | {"PATH": ""}) == (42, "7\n", "")


def test_a_file_without_main():
    status, _, err = esque("run", "model.esq")
    assert status == 1 and "--entry dloss_dw" in err


def test_a_run_time_error():
    write("m.esq", "fn at(i: i32) -> i32 = [1, 2][i]\nfn main() -> i32 = at(2)")
    status, _, err = esque("run", "m.esq")
    assert status == 101 and err.startswith("error: m.esq:1:") and "index 2" in err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_a_running_program(stop):
    write(
        "m.esq",
        """@io fn main() -> i32 {
            each(0..9000, |i| print_i32(i));  # enough to fill a buffer
            iterate(100_000_000_000_i64, 0.5, |x| 3.9 * x * (1.0 - x)) as i32
        }""",
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*ESQUE, "run", "m.esq"], **pipes) as child:
        try:
            assert child.stdout.readline() == b"0\n"
            child.send_signal(stop)
            assert child.communicate(timeout=30)[1] == b""
            assert child.returncode == 128 + stop
        finally:
            child.kill()


def test_numbers_as_people_type_them():
    assert esque(*GRADIENT, "w=[1]", "x=[1]", "y=.5").out == "[1.0]\n"
    assert esque(*GRADIENT, "w=[1]", "x=[1]", "y=nan").out == "[NaN]\n"
    assert "write w=[1,2]" in esque(*GRADIENT, "w=1,2", "x=[3,4]", "y=1").err


def test_the_gradient_of_a_plain_function_says_what_it_is():
    status, _, err = esque("grad", "model.esq", "loss")
    assert status == 0 and "not declared as a derivative" in err and "dloss_dw" in err
    assert esque("grad", "model.esq", "dloss_dw").err == ""

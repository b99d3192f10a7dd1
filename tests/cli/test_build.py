import os
import re
import shutil
from pathlib import Path

import pytest

from support.command import ESQUE, EXAMPLE, esque, needs, spawn, succeeds, write

pytestmark = needs("cc")

PROGRAM = f"""{EXAMPLE}
@io fn main() -> i32 {{
    each(dloss_dw([1.0, 2.0], [3.0, 4.0], 1.0), |g| print_f32(g));
    7
}}
"""
PRINTED = "60.000000\n80.000000\n"

LIBRARY = f"""{EXAMPLE}
# Ends a comment: */ and a line: \\
fn at[N](x: f32[N], int: i32) -> f32 = x[int]
fn total[T: Float, N](x: T[N]) -> (T, bool) = (+/x, N > 1)
struct Hidden {{ x: f32 }}
fn hidden(h: Hidden) -> f32 = h.x
"""

CALLER = r"""
#include <stdio.h>
#include "model.h"
#include "other.h"
int main(void) {
    const float w[] = {1, 2}, x[] = {3, 4};
    const double d[] = {0.5, 0.25};
    float g[2], y;
    double sum;
    bool many;
    if (model_dloss_dw(2, w, x, 1, g) || model_total_f64(2, d, &sum, &many)) return 1;
    if (!model_at(2, w, 5, &y) || other_at(2, w, 0, &y)) return 2;
    printf("%g %g %g %d %g\n%s\n", g[0], g[1], sum, many, y, model_last_error());
    return 0;
}
"""


def test_an_executable():
    assert esque("build", "--keep-obj", write("src/app.esq", PROGRAM)) == (0, "", "")
    assert spawn("./app", env={}) == (7, PRINTED, "")
    assert sorted(os.listdir()) == ["app", "app.o", "model.esq", "src"]


def test_a_run_time_error_in_an_executable():
    write("m.esq", "fn at(i: i32) -> i32 = [1, 2][i]\nfn main() -> i32 = at(2)")
    succeeds(esque("build", "m.esq", "-o", "out/m", "--cpu", "native"))
    status, _, err = spawn("out/m")
    assert status == 101 and "m.esq:1:" in err


@needs("c++", "nm")
@pytest.mark.parametrize("emit", ["shared", "obj"])
def test_two_libraries_in_one_c_or_cpp_program(emit):
    write("model.esq", LIBRARY)
    write("other.esq", "fn at[N](x: f32[N], i: i32) -> f32 = -x[i]")
    for source in ("model.esq", "other.esq"):
        succeeds(esque("build", source, f"--emit={emit}"))
    built = ["libmodel.so", "libother.so"] if emit == "shared" else ["model.o", "other.o"]
    for compiler, name, standard in (("cc", "a.c", "c99"), ("c++", "a.cpp", "c++17")):
        strict = [f"-std={standard}", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        succeeds(spawn(compiler, *strict, write(name, CALLER), *built, "-lm", "-Wl,-rpath,."))
        numbers, error = succeeds(spawn("./a.out")).splitlines()
        assert numbers == "60 80 0.75 1 -1"
        assert error.startswith("model.esq:11:") and "index 5" in error
    listed = succeeds(spawn("nm", "-D" if emit == "shared" else "-g", "--defined-only", built[0]))
    names = ["at", "dloss_dw", "last_error", "loss", "total_f32", "total_f64"]
    assert [line.split()[-1] for line in listed.splitlines()] == [f"model_{n}" for n in names]


@needs("readelf")
def test_a_library_needs_only_libc():
    succeeds(esque("build", "model.esq", "-o", "lib/libnamed.so"))
    needed = re.findall(r"NEEDED.*\[([\w-]+)", succeeds(spawn("readelf", "-d", "lib/libnamed.so")))
    assert all(name in ("libc", "libm") or name.startswith("ld-") for name in needed)
    declaration = (
        "int model_dloss_dw(int64_t N, const float *w, const float *x, float y, float *out);"
    )
    assert declaration in Path("lib/named.h").read_text()


@pytest.mark.parametrize("source", [PROGRAM + "fn main2(i: i32) -> i32 = [1][i]", LIBRARY])
def test_builds_are_reproducible_in_any_folder(source):
    def build(folder, seed):
        write(f"{folder}/m.esq", source)
        environment = os.environ | {"PYTHONHASHSEED": seed}
        succeeds(spawn(*ESQUE, "build", "m.esq", "--keep-obj", cwd=folder, env=environment))
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}

    assert build("one", "1") == build("another/place", "2")


@pytest.mark.parametrize(
    ("emit", "expected"),
    [
        ("ast", "dloss_dw"),
        ("ceir", "reduce"),
        ("ceir-opt", "for<"),
        ("llvm", "define"),
        ("asm", "ret"),
    ],
)
def test_text_forms(emit, expected):
    text = succeeds(esque("build", f"--emit={emit}", "model.esq"))
    assert expected in text and os.listdir() == ["model.esq"]
    assert esque("build", "model.esq", "--emit", emit, "-o", "text") == (0, "", "")
    assert Path("text").read_text() == text


@pytest.mark.parametrize(
    ("source", "flags", "message", "expected"),
    [
        ("fn main() -> i32 = nope", [], "nope", 1),
        (EXAMPLE, ["--emit=exe"], "no `main`", 1),
        (PROGRAM, ["--cpu=abacus"], "abacus", 2),
        (PROGRAM, ["--target=abacus"], "abacus", 2),
    ],
)
def test_a_failed_build_leaves_the_old_output(source, flags, message, expected):
    old = write("app", "old")
    status, _, err = esque("build", write("app.esq", source), *flags)
    assert status == expected and message in err
    assert old.read_text() == "old" and sorted(os.listdir()) == ["app", "app.esq", "model.esq"]


def test_a_failed_link_leaves_the_old_output(monkeypatch):
    old = write("app", "old")
    monkeypatch.setenv("CC", shutil.which("false"))
    assert esque("build", write("app.esq", PROGRAM)).status == 1
    assert old.read_text() == "old"


def test_the_source_is_never_overwritten():
    assert esque("build", "model.esq", "-o", "./model.esq").status == 2
    assert esque("build", write("app", PROGRAM)).status == 2
    assert (Path("model.esq").read_text(), Path("app").read_text()) == (EXAMPLE, PROGRAM)


def test_the_link_extra_stands_in_for_a_c_compiler(monkeypatch):
    pytest.importorskip("ziglang")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    succeeds(esque("build", write("app.esq", PROGRAM)))
    assert spawn("./app") == (7, PRINTED, "")


@needs("gdb")
def test_gdb_steps_through_the_source_and_its_gradient():
    source = """\
fn f(x: f64) -> f64 {
    let square = x * x
    let wave = sin(square)
    wave * x
}
@grad(x) fn df(x: f64) -> f64 = f(x)
@io fn main() -> i32 {
    let x: f64 = 3
    print(f(x));
    print(df(x));
    0
}
"""
    succeeds(esque("build", "-g", write("app.esq", source)))
    steps = ["break app.esq:2", "run", "print x", "next", "print square", "continue", "backtrace"]
    commands = [word for step in steps for word in ("-ex", step)]
    session = succeeds(spawn("gdb", "-nx", "-batch", *commands, "./app"))
    assert "$1 = 3" in session and "let wave = sin(square)" in session and "$2 = 9" in session
    assert re.search(r"#0 .*app\.esq:2", session) and re.search(r"#\d.* df ", session)


def test_a_handwritten_header_is_kept():
    header = write("model.h", "int mine(void);\n")
    status, _, err = esque("build", "model.esq", "--emit=obj")
    assert status == 1 and "did not write model.h" in err
    assert header.read_text() == "int mine(void);\n" and not os.path.exists("model.o")
    header.unlink()
    succeeds(esque("build", "model.esq", "--emit=obj"))
    succeeds(esque("build", "model.esq", "--emit=obj"))


def test_the_header_of_a_versioned_library():
    succeeds(esque("build", "model.esq", "-o", "out/libmodel.so.1.2"))
    assert sorted(os.listdir("out")) == ["libmodel.so.1.2", "model.h"]


def test_an_instance_whose_name_is_taken_is_still_exported():
    write("m.esq", "fn g[T: Float](x: T) -> T = x\nfn g_f32(n: i32) -> i32 = n\n")
    succeeds(esque("build", "m.esq", "--emit=obj"))
    header = Path("m.h").read_text()
    assert "m_g_f32(int32_t n" in header and "m_g_f32_(float x" in header

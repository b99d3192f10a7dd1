"""Built programs: under valgrind, on a closed pipe, on another architecture, and their headers."""

import os
import shutil
import subprocess

import pytest

from esque.runtime import aot
from support.native import executable, loop_form

# Trees, large and small tensors, recursion, threads and a matrix product; then `ending`.
BUSY = """
enum Tree { Leaf(f32[200]), Node(Tree, Tree) }
fn grow(n: i32) -> Tree = if n == 0 { Leaf(ones(200)) } else { Node(grow(n - 1), grow(n - 1)) }
fn weigh(t: Tree, i: i32) -> f32 =
    match t { Leaf(v) => v[i], Node(a, b) => weigh(a, i) + weigh(b, i) }
fn endless(t: Tree) -> f32 = weigh(t, 0) + endless(t)
@noinline fn square(n: i32) -> f32[n, n] = tabulate(n, n, |i, j| ((i + j) % 2) as f32)
@noinline fn waves(n: i32, last: i32) -> f32 = {
    let m = square(20)
    +/tabulate(n, |i| iterate(9, m[0, if i == n - 1 { last } else { 0 }], |v| sin(v)))
}
@io fn main() -> i32 {
    let tree = grow(6)
    let m = square(170)
    print_f32(weigh(tree, 0) + sum(m @ m) + waves(4000, 0));
    (ENDING + m[0, 0] + weigh(tree, 1)) as i32
}
"""
ENDINGS = {
    "1.0": (65, ""),
    "weigh(tree, 200)": (101, "index 200 is out of bounds for size 200"),
    "waves(4000, 20)": (101, "index 20 is out of bounds for size 20"),
    "square(2000000000)[1, 1]": (101, "out of memory"),
}


def check(command, status, message):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (status, "1228314.000000\n"), done.stderr
    assert message in done.stderr


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
@pytest.mark.parametrize("ending", ENDINGS)
def test_no_invalid_access_and_no_leak(ending, tmp_path):
    program = executable(BUSY.replace("ENDING", ending), tmp_path / "busy")
    flags = ["-q", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=all"]
    check(["valgrind", *flags, "--show-leak-kinds=all", program], *ENDINGS[ending])


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and os.path.isdir("/usr/aarch64-linux-gnu")),
    reason="qemu-user or the arm64 C library is not installed",
)
def test_stack_overflow_on_arm(tmp_path):
    source = BUSY.replace("ENDING", "endless(grow(0))")
    program = executable(source, tmp_path / "busy", target="aarch64-linux-gnu")
    check(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", program], 101, "stack overflow")


def test_a_closed_pipe_ends_a_program_that_ignores_the_signal(tmp_path):
    source = "@io fn main() -> i32 = iterate(2000000000, 0, |n| print_i32(n))"
    program = executable(source, tmp_path / "yes")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [program], stdout=writer, stderr=subprocess.PIPE, restore_signals=False, timeout=60
    )
    os.close(writer)
    assert done.returncode == 101
    assert b"cannot write to standard output" in done.stderr


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c99"], ["c++", "-xc++"]])
def test_a_header_keeps_any_names_and_comments_harmless(compiler):
    source = "fn f[I](int: f32[I], θ: bool, out: (u8, i64), int8_t: f64, _X: i8) -> f32[I] = int"
    entry = loop_form(source, "f")
    entries = {"last_error": entry, "naïve": entry}
    build = aot.Build(entries, "shared", "2 cats", docs={"naïve": "*/ oops /* ??/\nend \\"})
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "-"]
    subprocess.run([*compiler, *flags], input=build.header().encode(), check=True)


def test_an_object_for_macos():
    entries = {"main": loop_form(BUSY.replace("ENDING", "1.0"), "main")}
    code = aot.Build(entries, "obj", "", target="arm64-apple-darwin").object()
    assert code.startswith(bytes.fromhex("cffaedfe"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a full device")
def test_little_address_space_and_a_full_disk(tmp_path):
    source = """
    fn depth(n: i32) -> i32 = if n == 0 { 0 } else { depth(n - 1) + 1 }
    @io fn main() -> i32 = print_i32(depth(100000)) - 99993"""
    program = executable(source, tmp_path / "deep")
    assert subprocess.run(["sh", "-c", 'ulimit -v 100000; "$0"', program]).returncode == 7
    assert subprocess.run(["sh", "-c", '"$0" > /dev/full', program]).returncode == 101

"""The compiled run-time library that is shipped."""

import os
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from esque.runtime import aot, c, machine
from esque.runtime.c import build
from esque.targets.cpu import runtime
from esque.targets.cpu.interfaces.python_interface import define_python_entry
from esque.targets.cpu.module import Module
from support.command import EXAMPLE, spawn, succeeds
from support.native import compiled, executable, loop_form


def content(path, data):
    """Bitcode also records which release of LLVM wrote it."""
    return str(llvm.parse_bitcode(data, llvm.create_context())) if path.suffix == ".bc" else data


def test_the_compiled_files_are_what_their_source_gives():
    built = build.build()
    assert {*built} == {*c.COMPILED.iterdir(), runtime.DECLARATIONS}
    stale = [
        path.name
        for path, data in built.items()
        if content(path, data) != content(path, path.read_bytes())
    ]
    assert not stale, "run `python -m esque.runtime.c.build`"
    for folder in (build.SOURCES, Path.home()):
        assert not any(os.fsencode(folder) + b"/" in data for data in built.values())


def test_a_struct_that_differs_from_the_c_stops_the_build(monkeypatch, capfd):
    swapped = runtime.CStruct("Place", "i32 column line, ptr file")
    monkeypatch.setattr(runtime, "PLACE", swapped)
    with pytest.raises(subprocess.CalledProcessError):
        build.build()
    assert "offsetof(Place, column) == 0" in capfd.readouterr().err


@pytest.mark.parametrize("system", ["linux", "macos"])
@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_a_build_holds_the_library_and_exports_none_of_it(architecture, system):
    entries = {"all": loop_form(EXAMPLE, "dloss_dw")}  # the library has a `free_all` of its own
    built = aot.Build(entries, "obj", "free", target=f"{architecture}-{system}")
    text = built.llvm()
    exported = re.findall(r"^define (?!internal)[^@]*@(\w+)", text, re.MULTILINE)
    assert exported == ["free_all", "free_last_error"]
    assert not re.search(r"^declare .*@esque", text, re.MULTILINE)
    assert built.object()


@pytest.mark.skipif(sys.platform != "linux", reason="it runs a program for Linux")
def test_the_library_for_linux_links_with_musl(tmp_path):
    source = """
    fn depth(n: i32) -> i32 = if n == 0 { 0 } else { depth(n - 1) + 1 }
    @noinline fn square(n: i32) -> f32[n, n] = tabulate(n, n, |i, j| ((i + j) % 2) as f32)
    @io fn main() -> i32 { let m = square(200); print(depth(1000000) + sum(m @ m) as i32); 0 }"""
    program = executable(source, tmp_path / "app", target=f"{os.uname().machine}-linux-musl")
    assert succeeds(spawn(program)) == "3000000\n"


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [((4, 2, 2), 8), ((4, 3, 2), None), ((4, 2, 3), None), ((5, 2, 2), None)],
)
def test_a_direct_call_checks_every_length(lengths, expected):
    source = "fn f[N](a: f32[2 * N], b: f32[N], c: f32[N]) -> f32 = +/a + +/b + +/c"
    direct = compiled(source).native.fast_call(lambda *args: None)
    assert direct(*(np.ones(length, np.float32) for length in lengths)) == expected


def test_more_arrays_in_a_struct_mean_no_more_code():
    def lines(count):
        fields = ", ".join(f"w{k}: f32[N, 3]" for k in range(count))
        source = f"struct P[N] {{ {fields} }}\nfn f[N](p: P[N]) -> f32 = sum(p.w0)"
        module = Module(machine.host())
        assert define_python_entry(module, loop_form(source, "f"), "@f") == [
            "call",
            "direct",
            "flat",
        ]
        return sum(text.count("\n") for text in module.definitions)

    assert 0 < lines(100) == lines(2)

"""A masked read keeps its place before a store, also in a built library and for other CPUs."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

from esque.base.scalars import F32
from esque.runtime import aot, machine
from esque.targets.cpu import gemm
from esque.targets.cpu.module import Module
from esque.targets.cpu.program import define_program
from esque.targets.target import Target
from support.native import loop_form

SOURCE = (Path(__file__).parents[1] / "programs/regressions/masked_read_then_store.esq").read_text()


def call(function, *args):
    """With sizes and arrays, of which the last are the outputs."""
    passed = (ctypes.c_int64(arg) if isinstance(arg, int) else arg.ctypes for arg in args)
    assert function(*passed) == 0


@pytest.mark.parametrize("cpu", [None, "native"])
def test_a_built_library(cpu, tmp_path):
    entries = {name: loop_form(SOURCE, name) for name in ("dfill", "drain", "take")}
    path = tmp_path / "libmasks.so"
    path.write_bytes(aot.Build(entries, "shared", "masks", cpu).linked())
    library = ctypes.CDLL(str(path))
    for m in (2, 8, 11, 37):
        x = np.arange(1, 3 * m + 1, dtype=np.float32).reshape(3, m)
        rows, totals = np.empty_like(x), np.empty(3, np.float32)
        call(library.masks_dfill, 3, m, x, totals.copy(), np.eye(m, dtype="f"), rows, totals)
        assert (totals == m).all() and not rows.any()
        call(library.masks_drain, 3, m, x, totals, rows)
        assert (totals == x.sum(1)).all() and not rows.any()
        call(library.masks_take, m, x[0], x[0] % 2, rows[0], rows[1])
        assert (rows[0] == np.where(x[0] % 2, x[0], 7)).all() and (rows[1] == 9).all()


@pytest.mark.parametrize("features", ["+avx2,+fma", "+avx2,+fma,+avx512f"])
def test_nothing_but_a_freeze_uses_a_masked_read(features):
    target = Target.of_cpu(machine.host().triple, "generic", features)
    gathers = "fn f[N](x: f32[N], k: i32[N]) -> f32 = +/tanh(x[clamp(k, 0, N - 1)])"
    texts = []
    for source, name in (SOURCE, "dfill"), (gathers, "f"):
        define_program(module := Module(target), [loop_form(source, name)])
        texts.append(module.text())
    texts.append(gemm.module(F32, target))
    for text in texts:
        reads = re.findall(r"(%\S+) = call .*@llvm\.masked\.(?:load|gather).*\n(.*)", text)
        assert reads
        assert all(" = freeze " in after and after.endswith(read) for read, after in reads)

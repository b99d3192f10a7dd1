import re
import runpy
import sys

import numpy as np
import pytest
from scipy.optimize import curve_fit

from support.command import ROOT, esque, needs, spawn, succeeds

INTEROP = ROOT / "examples" / "interop"


def test_scipy_fit(tmp_path):
    example = runpy.run_path(INTEROP / "scipy_fit.py")
    t, y = example["samples"]()
    result = example["fit"](t, y)

    def curve(t, a, b, c, d):
        return a * np.exp(-b * t) * np.cos(c * t + d)

    assert result.success and result.nhev > 0
    assert result.x == pytest.approx(curve_fit(curve, t, y, example["TRUTH"])[0], abs=1e-4)
    example["plot"](t, y, result.x, tmp_path / "fit.png")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_torch_layer():
    pytest.importorskip("torch")
    assert runpy.run_path(INTEROP / "torch_layer.py")["train"]() > 0.95


@needs("cc")
def test_c_training(tmp_path):
    succeeds(esque("build", INTEROP / "regression.esq", "-o", tmp_path / "libregression.so"))
    flags = ["-Wall", "-Werror", "-I.", "-L.", "-lregression", "-Wl,-rpath,.", "-o", "train"]
    succeeds(spawn("cc", INTEROP / "train.c", *flags, cwd=tmp_path))
    printed = succeeds(spawn("./train", cwd=tmp_path))
    assert printed == "w = 2.000 -3.000 0.500, b = 1.000, loss = 0.000000\n"


def test_dask_gives_the_result_of_one_process():
    printed = succeeds(spawn(sys.executable, INTEROP / "dask_training.py"))
    cluster, alone, difference = map(float, re.findall(r": (\S+)", printed))
    assert cluster == pytest.approx(alone) and difference < 1e-9
    assert alone < 2900  # least squares reaches 2860


def test_their_derivatives_agree_with_finite_differences():
    assert succeeds(esque("test", INTEROP)).endswith("\n3 passed\n")

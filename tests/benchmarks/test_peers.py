"""Every peer computes what esque does, so the benchmarks compare like with like."""

import shutil
from importlib import import_module

import jax
import pytest

from peers import with_c
from workloads import LARGEST, PROGRAMS, Case, check_agreement

# Odd sizes, some just past a block of the C peers.
TINY = {
    "dot": {"N": 67},
    "mlp": {"B": 5, "IN": 7, "H": 6, "OUT": 3},
    "lse": {"N": 19},
    "llsq": {"N": 70, "M": 5},
    "gmm": {"N": 35, "K": 3, "D": 4},
    "lstm": {"L": 2, "D": 3, "T": 5},
    "ode": {"N": 9, "STEPS": 3},
    "kmeans": {"K": 3, "N": 37, "D": 5},
    "det": {"N": 4},
    "tree": {"N": 7, "D": 3},
    "attention": {"T": 5, "D": 3},
}


@pytest.fixture(scope="module", params=LARGEST)
def solved(request):
    case = Case(request.param, TINY[request.param])
    return case, case.esque_call()()


def test_every_program_is_a_workload():
    assert {path.stem for path in PROGRAMS.glob("*.esq")} == set(LARGEST)


@pytest.fixture(autouse=True)
def jax_precision_restored():
    before = jax.config.jax_enable_x64
    yield
    jax.config.update("jax_enable_x64", before)


@pytest.mark.parametrize("tool", ["jax", "torch", "c"])
def test_peer_agrees(solved, tool):
    if tool == "torch":
        pytest.importorskip(tool)
    if tool == "c" and not (shutil.which("cc") and with_c.openblas()):
        pytest.skip("needs a C compiler, and the OpenBLAS of NumPy's Linux wheel")
    case, expected = solved
    call = import_module(f"peers.with_{tool}").prepare(case)
    for _ in range(2):  # the second call meets the scratch memory that the first left
        check_agreement(case, expected, call())

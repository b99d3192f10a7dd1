"""Running the `esque` command, and finding the programs that tests of built output need."""

import contextlib
import io
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from esque.cli import main

ROOT = Path(__file__).parents[2]
ESQUE = [sys.executable, "-m", "esque"]

EXAMPLE = """\
fn loss[N](w: f32[N], x: f32[N], y: f32) -> f32 {
let pred = +/(w .* x)
let err = pred - y
err * err
}

@grad(w)
fn dloss_dw[N](w: f32[N], x: f32[N], y: f32) -> f32[N] = loss(w, x, y)
"""


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def esque(*words):
    """In this process, which is quick, but misses what native code prints."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main([str(word) for word in words])
    return Ran(status, out.getvalue(), err.getvalue())


def spawn(*words, **options):
    """Any command, in a process of its own."""
    done = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, timeout=300, **options
    )
    return Ran(done.returncode, done.stdout, done.stderr)


def succeeds(ran):
    """The output of a command that must have worked."""
    assert ran.status == 0, ran.out + ran.err
    return ran.out


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")

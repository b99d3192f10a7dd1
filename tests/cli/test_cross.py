"""The test programs, built for AArch64 and run under QEMU, print what they print in memory here.

A slice runs by default. `ESQUE_ALL_PROGRAMS=1` runs them all.
"""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from support.command import ROOT, esque, needs, spawn, succeeds, write

pytestmark = [
    needs("qemu-aarch64"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-compiles from x86-64"),
]

PROGRAMS = ROOT / "tests" / "programs"
SLICE = ["core/arithmetic.esq", "data/enums.esq", "kernels/loops.esq", "gradients/forms.esq"]
ALL = sorted(str(path.relative_to(PROGRAMS)) for path in PROGRAMS.glob("*/*.esq"))
NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")


def write_driver(source):
    """A program that prints the result of each case whose call is also valid as esque."""
    calls = re.findall(r"^\s*#> (.*?) == ", source.read_text("utf-8"), re.MULTILINE)
    text = re.sub(r"\bmain\b", "old_main", source.read_text("utf-8")).rstrip() + "\n"
    first = text.count("\n") + 1
    cases = [f"@io fn case_{k}() -> unit {{ print({call}); }}\n" for k, call in enumerate(calls)]
    write(source, text + "".join(cases))
    problems = json.loads(esque("check", source, "--format=json").out)
    invalid = {problem["line"] - first for problem in problems if problem["severity"] == "error"}
    valid = [k for k in range(len(cases)) if k not in invalid]
    main = f"@io fn main() -> i32 {{ {''.join(f'case_{k}(); ' for k in valid)}7 }}"
    write(source, text + "".join(cases[k] for k in valid) + main)
    return len(valid)


@pytest.mark.parametrize("name", ALL if os.environ.get("ESQUE_ALL_PROGRAMS") else SLICE)
def test_aarch64(name, capfd):
    source = Path(shutil.copytree(PROGRAMS, "programs"), name)
    count = write_driver(source)
    assert count or name not in SLICE
    assert esque("run", source).status == 7
    expected = NUMBER.split(capfd.readouterr().out)
    succeeds(esque("build", source, "--target", "aarch64-linux-gnu", "-o", "app"))
    status, out, err = spawn("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "app")
    found = NUMBER.split(out)
    assert (status, err) == (7, "") and out.count("\n") >= count
    assert found[::2] == expected[::2]
    # Vector widths differ, and so does the order of a sum.
    assert [*map(float, found[1::2])] == pytest.approx([*map(float, expected[1::2])], 1e-5, 2e-6)

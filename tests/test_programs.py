"""Runs the cases in every file under `programs/`. `support.programs` describes them."""

from functools import lru_cache
from pathlib import Path

import pytest

from support.programs import Program

ROOT = Path(__file__).parent / "programs"
NAMES = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.rglob("*.esq"))

load = lru_cache(1)(Program)


@pytest.mark.parametrize("machine", ["interpreter", "native"])
@pytest.mark.parametrize("name", NAMES)
def test_program(name, machine, capfd):
    program = load(ROOT / name)
    if machine == "interpreter":
        program.check_interpreted()
    else:
        program.check_native(capfd)

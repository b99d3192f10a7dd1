"""docs/internals/frontend.md shows real output, and its recipes work."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import esque

PAGE = (Path(__file__).parents[2] / "docs/internals/frontend.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.esq").write_text(blocks("esque")[0])


def test_the_python_session():
    session = doctest.DocTestParser().get_doctest("".join(blocks("pycon")), {}, "page", None, 0)
    failed, tried = doctest.DocTestRunner().run(session)
    assert tried and not failed


def patch(package, hunk):
    name, *lines = hunk.splitlines()
    above = "".join(f"\n{line[1:]}" for line in lines if line[0] == " ") + "\n"
    added = "".join(f"{line[1:]}\n" for line in lines if line[0] == "+")
    path = package / name
    text = path.read_text("utf-8") if path.exists() else ""
    if above.strip():
        assert text.count(above) == 1, hunk
    path.write_text(text.replace(above, above + added) if above.strip() else text + added, "utf-8")


def test_the_commands_after_the_recipes(tmp_path):
    package = shutil.copytree(Path(esque.__file__).parent, tmp_path / "esque")
    for hunk in re.split("(?m)^--- ", "".join(blocks("diff")))[1:]:
        patch(package, hunk)
    # Python finds the copy first, since it is in the working directory.
    shell = 'esque() { "$PYTHON" -m esque "$@" 2>&1; }; '
    environment = os.environ | {"PYTHON": sys.executable}
    for step in re.split(r"(?m)^\$ ", "".join(blocks("console")))[1:]:
        command, _, shown = step.partition("\n")
        ran = subprocess.run(shell + command, shell=True, env=environment, capture_output=True)
        assert ran.stdout.decode().strip() == shown.strip(), command

"""Each way of installing gives a working product, without the checkout or a C toolchain."""

import os
import sys
import venv

import pytest

from esque import __version__
from support.command import EXAMPLE, ROOT, spawn, succeeds

USES_THE_API = """
import esque, pathlib, sys
assert pathlib.Path(esque.__file__).is_relative_to(sys.prefix)
assert pathlib.Path(esque.__file__).with_name("py.typed").exists()
print(esque.load("model.esq").dloss_dw([1, 2], [3, 4], 1).tolist())
print(esque.compile("fn f(x: f32) -> f32 = relu(x)").f(-1))
"""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The wheel is built from the sdist, so it shows anything that the sdist lacks."""
    folder = tmp_path_factory.mktemp("dist")
    succeeds(spawn(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT))
    return folder


@pytest.mark.parametrize("form", ["*.whl", "*.tar.gz", "git"])
def test_installed(form, dist, tmp_path):
    if form == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    source = f"git+{ROOT.as_uri()}" if form == "git" else next(dist.glob(form))
    scripts = tmp_path / "env" / "bin"
    venv.create(scripts.parent, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    succeeds(spawn(*pip, "install", "--quiet", "--no-compile", source, cwd=tmp_path))
    (tmp_path / "model.esq").write_text(EXAMPLE)

    def run(command, *words):
        bare = {"PATH": str(scripts), "HOME": str(tmp_path), "LANG": os.environ.get("LANG", "C")}
        return spawn(scripts / command, *words, cwd=tmp_path, env=bare)

    values = ["w=[1,2]", "x=[3,4]", "y=1"]
    assert run("esque", "run", "model.esq", "--entry", "dloss_dw", *values).out == "[60.0, 80.0]\n"
    assert succeeds(run("python", "-c", USES_THE_API)) == "[60.0, 80.0]\n0.0\n"
    assert __version__ in succeeds(run("esque-lsp", "--version"))
    assert "E0001" in succeeds(run("esque", "explain", "E0001"))
    succeeds(run("esque", "build", "model.esq", "--emit=obj"))
    status, _, err = run("esque", "build", "model.esq")
    assert status == 1 and "install" in err and "link" in err

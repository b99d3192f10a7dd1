"""Headless Neovim, set up exactly as the manual says."""

import json
import re
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def test_neovim(tools, tmp_path):
    manual = (HERE.parents[1] / "docs/editor.md").read_text(encoding="utf-8")
    (tmp_path / "init.lua").write_text(re.search(r"```lua\n(.*?)```", manual, re.S)[1])
    shutil.copy(HERE / "model.esq", tmp_path)
    private = {f"XDG_{name}_HOME": str(tmp_path / "home") for name in ("STATE", "CACHE", "DATA")}
    done = subprocess.run(
        [tools.find("nvim"), "--clean", "--headless", "-l", HERE / "neovim.lua", "init.lua"],
        cwd=tmp_path,
        env=tools.environment | private,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert "has no parameter `q`" in seen["diagnostic"]
    assert seen["hint"] == ": f32"
    assert "d_err .* x" in seen["hover"]
    assert "fn dloss_dw" in seen["gradient"] and "d_err .* x" in seen["gradient"]
    assert seen["origin"] == 2
    assert "cos(err)" in seen["edited"]

"""The packaged extension in real VS Code: code-server, driven through Chromium by vscode.mjs.

With `SCREENSHOTS=FOLDER` in the environment, a picture of each step is kept there.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import esque

HERE = Path(__file__).parent
SETTINGS = {
    "chat.disableAIFeatures": True,
    "editor.fontSize": 15,
    "editor.minimap.enabled": False,
    "esque.server.python": sys.executable,
    "extensions.autoCheckUpdates": False,
    "files.autoSave": "off",
    "telemetry.telemetryLevel": "off",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}


def run(tools, *command, **options):
    options = {"env": tools.environment, "timeout": 300} | options
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def packaged(tools):
    tools.require((tools.extension / "node_modules").is_dir(), "node_modules")
    run(tools, tools.find("npm"), "run", "package", cwd=tools.extension)
    return tools.extension / "esque.vsix"


def assert_complete(vsix):
    with zipfile.ZipFile(vsix) as package:
        names = {name.removeprefix("extension/") for name in package.namelist()}
        manifest = package.read("extension/package.json").decode()
        readme = package.read("extension/readme.md").decode()
    mentioned = re.findall(r'"\./([^"]+)"', manifest) + re.findall(r"\]\((images/.*?)\)", readme)
    assert set(mentioned) <= names
    assert f"dist/wheel/esque_lang-{esque.__version__}-py3-none-any.whl" in names
    assert json.loads(manifest)["version"] == esque.__version__


@contextmanager
def code_server(tools, vsix, home):
    """Yields its address. It keeps all of its state under `home`, and goes nowhere else."""
    (home / "user/User").mkdir(parents=True)
    (home / "user/User/settings.json").write_text(json.dumps(SETTINGS))
    program = Path(tools.find("code-server"))
    folders = tools.environment["PATH"].split(os.pathsep)
    folders = [folder for folder in folders if not Path(folder, "esque-lsp").exists()]
    environment = tools.environment | {
        # It needs the Node.js that came with it. With no server in sight, the extension installs
        # its own, which borrows our dependencies instead of downloading them.
        "PATH": os.pathsep.join([str(program.parent), *folders]),
        "PYTHONPATH": sysconfig.get_path("purelib"),
        **{f"PIP_{name}": "1" for name in ("NO_DEPS", "NO_INDEX", "IGNORE_INSTALLED")},
        "EXTENSIONS_GALLERY": "{}",
        **{f"XDG_{name}_HOME": str(home / "xdg") for name in ("CONFIG", "DATA", "CACHE")},
    }
    command = [program, "--user-data-dir", home / "user", "--extensions-dir", home / "extensions"]
    # Several of the built-in extensions send telemetry whatever they are told, so none is loaded.
    (home / "builtin").mkdir()
    for theme in (
        program.resolve().parents[1].glob("*/code-server*/lib/vscode/extensions/theme-defaults")
    ):
        shutil.copytree(theme, home / "builtin" / theme.name, dirs_exist_ok=True)
    command += ["--builtin-extensions-dir", home / "builtin"]
    run(tools, *command, "--install-extension", vsix, env=environment)
    command += ["--bind-addr", "127.0.0.1:0", "--auth", "none"]
    command += [f"--disable-{x}" for x in ("telemetry", "update-check", "workspace-trust", "proxy")]
    with open(log := home / "code-server.log", "w") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 60
        while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield address[0]
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_vscode(tools, tmp_path):
    assert_complete(vsix := packaged(tools))
    (folder := tmp_path / "project").mkdir()
    shutil.copy(HERE / "model.esq", folder)
    (folder / "hello.esq").write_text("@io fn main() -> i32 = print_i32(6 * 7) - 42\n")
    (folder / ".later/bin").mkdir(parents=True)  # which a later step renames to .venv
    (folder / ".later/bin/esque-lsp").symlink_to(tools.find("esque-lsp"))
    (folder / "broken.esq").write_text("fn f() -> f32 = missing\n")
    chromium = tools.find("chromium", "chromium-browser", "google-chrome")
    pictures = os.environ.get("SCREENSHOTS") or tmp_path / "screenshots"
    with code_server(tools, vsix, tmp_path / "home") as address:
        url = f"{address}/?folder={folder}"
        printed = run(tools, tools.find("node"), HERE / "vscode.mjs", chromium, url, pictures)
    assert printed.endswith("all steps passed\n")

"""Turning an object file into an executable or a shared library, which llvmlite cannot do."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from esque.runtime import machine
from esque.runtime.targets import BuildError, architecture_of
from esque.targets.target import Target


def link(code: bytes, target: Target, shared: bool, debug: bool) -> bytes:
    driver = _driver(target)
    flags = ["-shared"] if shared else []
    if not debug and "ziglang" in driver:
        flags.append("-s")  # its start-up files would bring debug information, with their paths
    with tempfile.TemporaryDirectory(prefix="esque-") as folder:
        Path(folder, "esque.o").write_bytes(code)
        command = [*driver, *flags, "esque.o", "-o", "esque.out", "-lm", "-pthread"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
        except OSError as error:
            raise BuildError(f"cannot run the linker `{driver[0]}`: {error.strerror}") from None
        if done.returncode or not Path(folder, "esque.out").exists():
            raise BuildError(f"the linker `{shlex.join(driver)}` failed\n{done.stderr}".rstrip())
        return Path(folder, "esque.out").read_bytes()


def _short_name(triple: str) -> str:
    system = "macos" if "apple" in triple else f"linux-{triple.rpartition('-')[2]}"
    return f"{architecture_of(triple)}-{system}"


def _driver(target: Target) -> list[str]:
    name = _short_name(target.triple)
    is_native = name == _short_name(machine.host().triple)
    if is_native and (chosen := shlex.split(os.environ.get("CC", ""))):
        found = shutil.which(chosen[0])
        return [os.path.abspath(found) if found else chosen[0], *chosen[1:]]
    for command in ("cc", "gcc", "clang") if is_native else (f"{name}-gcc",):
        if found := shutil.which(command):
            return [os.path.abspath(found)]
    if find_spec("ziglang"):
        return [sys.executable, "-m", "ziglang", "cc", "-target", name]
    compiler = "a C compiler (`cc`)" if is_native else f"`{name}-gcc`"
    raise BuildError(
        f"no linker was found; install {compiler}, or run `pip install ziglang` "
        "(the `link` extra); `esque run` and `--emit=obj` need no linker"
    )

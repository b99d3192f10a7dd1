"""Finding source files, and writing outputs so that a failure loses nothing."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress

from esque.cli.terminal import UsageError
from esque.semantics import Semantics


def require_file(path: str) -> None:
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder, and this command takes one file")
    if not os.path.exists(path):
        raise UsageError(f"{path}: no such file")
    if not os.access(path, os.R_OK):
        raise UsageError(f"{path}: permission denied")


def find_sources(paths: Iterable[str]) -> list[str]:
    """The files that are named, and the `.esq` files in the folders, hidden ones aside."""
    found: dict[str, str] = {}
    for path in paths:
        files = _walk(path) if os.path.isdir(path) else [path]
        if not files:
            raise UsageError(f"there are no .esq files in {path}")
        for file in files:
            require_file(file)
            found.setdefault(Semantics.normal(os.path.abspath(file)), file)
    return list(found.values())


def _walk(top: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error

    files = []
    for folder, folders, names in os.walk(top, onerror=refuse):
        is_environment = "pyvenv.cfg" in names and folder != top
        folders[:] = sorted(f for f in folders if f[0] != "." and f != "node_modules")
        if is_environment:
            folders.clear()
        sources = (name for name in sorted(names) if name.endswith(".esq") and name[0] != ".")
        files += [os.path.normpath(os.path.join(folder, name)) for name in sources]
    return files


def protect(inputs: Iterable[str], *outputs: str | None) -> None:
    """Refuse outputs that cannot be written, or that would overwrite an input."""
    sources = [path for path in inputs if os.path.exists(path)]
    for output in filter(None, outputs):
        if os.path.isdir(output) or not os.path.basename(output):
            raise UsageError(f"{output} is a folder: name the file to write with -o")
        if os.path.isfile(output) and any(os.path.samefile(output, path) for path in sources):
            raise UsageError(f"writing {output} would overwrite an input: choose another -o")


def write_text(path: str | None, text: str) -> None:
    """To standard output if there is no path."""
    if path is None or path == "-":
        sys.stdout.write(text)
    else:
        replace({path: text.encode("utf-8", "backslashreplace")})


def replace(contents: Mapping[str, bytes], executable: str | None = None) -> None:
    """Write every file beside its place, and only then move them all in."""
    staged: dict[str, str] = {}
    try:
        for path, data in contents.items():
            try:
                _stage(path, data, path == executable, staged)
            except OSError as error:
                raise OSError(error.errno, f"cannot write it: {error.strerror}", path) from None
        for temporary, target in staged.items():
            os.replace(temporary, target)
    finally:
        for temporary in staged:
            with suppress(FileNotFoundError):
                os.unlink(temporary)


def _stage(path: str, data: bytes, executable: bool, staged: dict[str, str]) -> None:
    old = os.stat(path) if os.path.exists(path) else None
    if old and not stat.S_ISREG(old.st_mode):  # a device or a pipe is written to, not replaced
        with open(path, "wb") as file:
            file.write(data)
        return
    target = os.path.realpath(path)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    temporary = os.path.join(os.path.dirname(target), f".esque-{os.urandom(6).hex()}.tmp")
    staged[temporary] = target
    mode = 0o777 if executable else 0o666
    with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if old and not executable:
            with suppress(PermissionError, AttributeError):
                os.chown(temporary, old.st_uid, old.st_gid)
            os.chmod(temporary, stat.S_IMODE(old.st_mode))
        file.write(data)
        file.flush()
        os.fsync(file.fileno())

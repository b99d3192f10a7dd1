"""Object code and interfaces kept on disk, each under a hash of all that went into it.

The cache only ever saves time: whatever goes wrong with it, the code is compiled afresh.
"""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import esque_syntax
from esque.base.forking import delaying_forks

MOST_BYTES = 256 << 20
_SUFFIX = ".code"
_CHECKSUM_BYTES = 32
# Files are spread over folders by their first digit, and a write tidies only its own folder.
_FOLDERS = 16


def directory() -> Path:
    if chosen := os.environ.get("ESQUE_CACHE_DIR"):
        return Path(chosen)
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "esque")


@cache
def compiler() -> str:
    """Tells this compiler from any other, by its files' names, sizes and times."""
    found, folders = (
        [sys.version],
        [os.path.dirname(os.path.dirname(__file__)), *esque_syntax.__path__],
    )
    for folder in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file():  # as an editor's lock, a dangling link, is not
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        found.append(f"{entry.path} {status.st_size} {status.st_mtime_ns}")
                elif entry.name != "__pycache__" and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return digest("\n".join(sorted(found)))


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    return read(key) or write(key, make())


def read(key: str) -> bytes | None:
    name = digest(key)
    with suppress(OSError), open(_path(name), "rb") as file:
        checksum, data = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == _checksum(name, data):
            with suppress(OSError):
                os.utime(file.fileno())
            return data
    return None


def write(key: str, data: bytes) -> bytes:
    """Returns the data."""
    name = digest(key)
    with delaying_forks(), suppress(OSError):  # `tempfile` has a lock
        _write(path := _path(name), _checksum(name, data) + data)
        _trim(path.parent)
    return data


def digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


def _path(name: str) -> Path:
    return directory() / name[0] / (name + _SUFFIX)


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _write(path: Path, data: bytes) -> None:
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(exist_ok=True)
    # What a killed process leaves behind has the suffix too, so it is trimmed in time.
    descriptor, temporary = tempfile.mkstemp(_SUFFIX, "partial-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _trim(folder: Path) -> None:
    """Removes the files that were used longest ago, until the folder is within its share."""
    with os.scandir(folder) as entries:
        files = [(entry.stat(), entry.path) for entry in entries if entry.name.endswith(_SUFFIX)]
    room = MOST_BYTES // _FOLDERS
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        room -= max(status.st_size, 4096)
        if room < 0:
            os.unlink(path)

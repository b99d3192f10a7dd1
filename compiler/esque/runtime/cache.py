"""Object code kept on disk, under a hash of all that went into it.

The cache only ever saves time: whatever goes wrong with it, the code is compiled afresh.
"""

from __future__ import annotations

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 256 << 20
_SUFFIX = ".code"
_DIGEST_BYTES = 32
# Files are spread over folders by their first digit, and a write tidies only its own folder.
_FOLDERS = 16


def directory() -> Path:
    if chosen := os.environ.get("ESQUE_CACHE_DIR"):
        return Path(chosen)
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(usual), "esque")


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    name = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    path = directory() / name[0] / (name + _SUFFIX)
    with suppress(OSError):
        stored = path.read_bytes()
        data = stored[_DIGEST_BYTES:]
        if stored[:_DIGEST_BYTES] == _digest(name, data):
            with suppress(OSError):
                path.touch()
            return data
    data = make()
    with suppress(OSError):
        _write(path, _digest(name, data) + data)
        _trim(path.parent)
    return data


def _digest(name: str, data: bytes) -> bytes:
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

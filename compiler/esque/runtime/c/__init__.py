"""The run-time library: its source in C, and `compiled/`, which `build` makes from that.

Each platform has an object file, for calls from Python, and bitcode, for `esque build`.
"""

from __future__ import annotations

from pathlib import Path

from esque.targets.target import Target

COMPILED = Path(__file__).with_name("compiled")


def object_file(target: Target) -> bytes:
    return _compiled(target, "o")


def bitcode(target: Target) -> bytes:
    return _compiled(target, "bc")


def _compiled(target: Target, suffix: str) -> bytes:
    architecture = "x86_64" if target.is_x86 else "aarch64"
    system = "macos" if target.is_apple else "linux"
    return (COMPILED / f"{architecture}-{system}.{suffix}").read_bytes()

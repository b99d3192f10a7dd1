"""The run-time library: its source in C, and `compiled/`, which `build` makes from that.

Each platform has an object file, for calls from Python, and bitcode, for `esque build`. Calls from
Python also get the matrix kernels ready made, for each family of CPUs.
"""

from __future__ import annotations

from pathlib import Path

from esque.targets.target import Target

COMPILED = Path(__file__).with_name("compiled")

# For each architecture, the features that each family needs. The first that a CPU has is used.
FAMILIES: dict[str, dict[str, list[str]]] = {
    "x86_64": {
        "avx512": ["avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl"],
        "avx2": ["avx2", "fma"],
        "sse2": [],
    },
    "aarch64": {"neon": []},
}


def object_file(target: Target) -> bytes:
    return _compiled(target, ".o")


def bitcode(target: Target) -> bytes:
    return _compiled(target, ".bc")


def kernels_file(target: Target) -> bytes:
    """An object file that exports `runtime.kernel` for each float type."""
    features = {feature.removeprefix("+") for feature in target.features.split(",")}
    families = FAMILIES[_architecture(target)].items()
    family = next(name for name, needed in families if features.issuperset(needed))
    return _compiled(target, f"-gemm-{family}.o")


def _architecture(target: Target) -> str:
    return "x86_64" if target.is_x86 else "aarch64"


def _compiled(target: Target, suffix: str) -> bytes:
    system = "macos" if target.is_apple else "linux"
    return (COMPILED / f"{_architecture(target)}-{system}{suffix}").read_bytes()

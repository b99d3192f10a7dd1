"""The machine that `--target` and `--cpu` ask for."""

from __future__ import annotations

import os
import tempfile
from functools import cache

from esque.runtime import machine
from esque.targets.target import Target


class BuildError(Exception):
    """The program is fine, but it cannot be built as asked. The message says what to do."""


# For each architecture, a CPU that any recent one can stand in for.
_BASELINES = {"x86_64": "x86-64-v3", "aarch64": "generic"}
_ARCHITECTURES = {"amd64": "x86_64", "x86-64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}
_SYSTEMS = {
    **dict.fromkeys(("", "linux", "linux-gnu"), "unknown-linux-gnu"),
    "linux-musl": "unknown-linux-musl",
    **dict.fromkeys(("darwin", "macos", "macosx"), "apple-macosx11.0.0"),
}

# Compiles to instructions that show what an x86 CPU has.
_PROBE = """
define <16 x float> @probe(<16 x float> %a, <16 x float> %b, <16 x i32> %c, ptr %p) {
  %d = add <16 x i32> %c, %c
  store <16 x i32> %d, ptr %p
  %e = call <16 x float> @llvm.fmuladd(<16 x float> %a, <16 x float> %b, <16 x float> %a)
  ret <16 x float> %e
}
"""


@cache
def choose(triple: str | None, cpu: str | None) -> Target:
    host = machine.host()
    triple = host.triple if triple in (None, "native") else _normal(str(triple))
    architecture = architecture_of(triple)
    if cpu == "native":
        if architecture != architecture_of(host.triple):
            raise BuildError(f"`--cpu native` is this machine's CPU, which cannot run `{triple}`")
        return Target.of_cpu(triple, host.cpu, host.features)
    target = Target.of_cpu(triple, cpu or _BASELINES[architecture], "")
    if cpu and not _is_known(target):
        raise BuildError(
            f"`{cpu}` is not a CPU of `{architecture}`; "
            f"try `native`, `{_BASELINES[architecture]}` or a name from `llc -mcpu=help`"
        )
    return Target.of_cpu(triple, target.cpu, _x86_features(target) if target.is_x86 else "")


def architecture_of(triple: str) -> str:
    name = triple.partition("-")[0]
    return _ARCHITECTURES.get(name, name)


def _normal(triple: str) -> str:
    spelt = triple.lower().replace("x86-64", "x86_64")
    rest = [part for part in spelt.split("-")[1:] if part not in ("unknown", "pc", "apple")]
    architecture, system = architecture_of(spelt), _SYSTEMS.get("-".join(rest))
    if architecture not in _BASELINES or system is None:
        raise BuildError(
            f"cannot build for `{triple}`; a target is `x86_64` or `aarch64`, then `-linux-gnu`, "
            "`-linux-musl` or `-apple-darwin`"
        )
    return f"{architecture}-{system}"


def _is_known(target: Target) -> bool:
    """LLVM tells of an unknown CPU only on standard error, and may abort if it is then used."""
    if not target.cpu.replace("-", "").replace("_", "").replace(".", "").isalnum():
        return False
    with machine.LOCK, tempfile.TemporaryFile() as complaints:
        usual = os.dup(2)
        try:
            os.dup2(complaints.fileno(), 2)
            machine.machine_for.__wrapped__(target)  # not from the cache, which would be silent
        finally:
            os.dup2(usual, 2)
            os.close(usual)
        return not complaints.seek(0, os.SEEK_END) and target.cpu not in _ONLY_32_BITS


_ONLY_32_BITS = frozenset(
    """i386 i486 i586 i686 pentium pentium-mmx pentium_mmx pentiumpro pentium_pro pentium2
    pentium_ii pentium3 pentium3m pentium_iii pentium_iii_no_xmm_regs pentium-m pentium_m
    pentium4 pentium4m pentium_4 pentium_4_sse3 lakemont yonah prescott k6 k6-2 k6-3 athlon
    athlon-tbird athlon-4 athlon-xp athlon-mp geode winchip-c6 winchip2 c3 c3-2""".split()  # noqa: SIM905
)


def _x86_features(target: Target) -> str:
    with machine.LOCK:
        assembly = machine.machine_for(target).emit_assembly(machine.parse(_PROBE, target))
    adds = [line for line in assembly.splitlines() if "vpaddd" in line]
    signs = {
        "avx2": any("ymm" in line or "zmm" in line for line in adds),
        "avx512f": "zmm" in assembly,
        "fma": "vfmadd2" in assembly or "vfmadd1" in assembly,
    }
    return ",".join(f"+{feature}" for feature, is_shown in signs.items() if is_shown)

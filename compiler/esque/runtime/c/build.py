"""Compiles the library for every platform: `python -m esque.runtime.c.build`.

It needs the pinned `ziglang`, whose bitcode the pinned llvmlite can read. The same sources give the
same bytes, in any folder.
"""

from __future__ import annotations

import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import llvmlite.binding as llvm

from esque import errors
from esque.base.scalars import F32, F64
from esque.runtime.c import COMPILED, FAMILIES
from esque.targets.cpu import gemm, runtime, storage
from esque.targets.cpu.gemm.blocks import SCRATCH_BYTES
from esque.targets.target import Target

SOURCES = Path(__file__).parent

# Each system's file in `system/`, and the oldest version to build for. What is built against
# glibc's headers also links with musl.
SYSTEMS = {"linux": "linux-gnu.2.17", "macos": "macos.11.0"}
ARCHITECTURES = {"x86_64": [], "aarch64": ["-mno-outline-atomics"]}

CORE = ["large_blocks.c", "blocks.c", "sums.c", "text.c", "calls.c", "threads.c", "products.c"]
FOR_PYTHON = ["python_arguments.c", "from_python.c"]
FOR_C = ["from_c.c"]

FLAGS = [
    *("-O2", "-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"),
    *("-fPIC", "-fomit-frame-pointer", "-g0", "-fno-ident"),
    *("-fno-unwind-tables", "-fno-asynchronous-unwind-tables"),
]
C_FLAGS = [
    *("-std=gnu11", "-fno-strict-aliasing", "-Wall", "-Wextra", "-Wshadow", "-Werror"),
    # These would need more of the system than its C library, or object to a change of stack.
    *("-fno-stack-protector", "-fno-stack-check", "-U_FORTIFY_SOURCE", "-fno-sanitize=undefined"),
    f'-DOUT_OF_MEMORY="{errors.worded(errors.OUT_OF_MEMORY)}"',
    f'-DSTACK_OVERFLOW="{errors.worded(errors.STACK_OVERFLOW)}"',
    f"-DSCRATCH_BYTES={SCRATCH_BYTES}",
    *("-mcpu=baseline", "-I", str(SOURCES)),
]


def build() -> dict[Path, bytes]:
    """The contents of every generated file."""
    files = {}
    for architecture, system in itertools.product(ARCHITECTURES, SYSTEMS):
        stem, target = f"{architecture}-{system}", ["-target", f"{architecture}-{SYSTEMS[system]}"]
        flags = [*target, *C_FLAGS, *ARCHITECTURES[architecture]]
        core = _includes([f"system/{system}.c", *CORE])
        source = core + _includes(FOR_PYTHON) + _assertions()
        files[f"{stem}.o"] = _compile("runtime.c", source, flags)
        bitcode = _compile("runtime.c", core + _includes(FOR_C), [*flags, "-emit-llvm"])
        files[f"{stem}.bc"] = _for_any_cpu(bitcode)
        for family, features in FAMILIES[architecture].items():
            flags = [*target, "-Wno-override-module", "-mcpu=" + "+".join(["baseline", *features])]
            source = _kernels(architecture, features)
            files[f"{stem}-gemm-{family}.o"] = _compile("gemm.ll", source, flags)
    declarations = _declarations([data for name, data in files.items() if name.endswith(".bc")])
    compiled = {COMPILED / name: data for name, data in files.items()}
    return compiled | {runtime.DECLARATIONS: declarations.encode()}


def _includes(names: list[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def _compile(name: str, source: str, flags: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_text(source, "utf-8")
        clang = [sys.executable, "-m", "ziglang", "cc", *FLAGS, *flags]
        subprocess.run([*clang, "-c", name, "-o", "out.o"], cwd=folder, check=True)
        return Path(folder, "out.o").read_bytes()


def _kernels(architecture: str, features: list[str]) -> str:
    target = Target.of_cpu(architecture, "generic", ",".join(f"+{name}" for name in features))
    context = llvm.create_context()
    both, other = (llvm.parse_assembly(gemm.module(s, target), context) for s in (F32, F64))
    both.link_in(other)
    return str(both)


def _for_any_cpu(bitcode: bytes) -> bytes:
    """`esque build` chooses the CPU. Clang's lists of its features are most of the bitcode, too."""
    text = str(llvm.parse_bitcode(bitcode, llvm.create_context()))
    text = re.sub(r' "(target-cpu|target-features|tune-cpu)"="[^"]*"', "", text)
    return bytes(llvm.parse_assembly(text, llvm.create_context()).as_bitcode())


def _assertions() -> str:
    """That the structs are laid out as generated code and Python take them to be."""
    pairs = [("sizeof(Block)", storage.HEADER_BYTES), ("offsetof(Block, tag)", storage.TAG_OFFSET)]
    for struct in vars(runtime).values():
        if isinstance(struct, runtime.CStruct):
            pairs += [(f"offsetof({struct.name}, {f})", at) for f, at in struct.offsets.items()]
            if struct is not runtime.CONTEXT:
                pairs.append((f"sizeof({struct.name})", struct.size))
    return "".join(f'_Static_assert({fact} == {n}, "");\n' for fact, n in pairs)


def _declarations(modules: list[bytes]) -> str:
    """Of the functions that every platform defines, with the same types."""
    defined, used = [], set()
    for module in map(llvm.parse_bitcode, modules):
        symbols = [*module.functions, *module.global_variables]
        public = [s for s in symbols if s.linkage == llvm.Linkage.external and "." not in s.name]
        used |= {s.name.removeprefix("\x01_") for s in public if s.is_declaration}
        defined.append({_declaration(f) for f in public if not f.is_declaration})
    return (
        "; Generated by `python -m esque.runtime.c.build`.\n"
        + "".join(sorted(set.intersection(*defined)))
        + "".join(f"declare void {runtime.kernel(scalar).name}()\n" for scalar in (F32, F64))
        + f"; They use {' '.join(f'@{name}' for name in sorted(used))}\n"
    )


def _declaration(function: llvm.ValueRef) -> str:
    returns, _, params = str(function.global_value_type).partition(" ")
    known = b" ".join(function.attributes).decode().split()
    attributes = [name for name in ("cold", "noreturn", "nounwind") if name in known]
    return f"declare {returns} @{function.name}{params} {' '.join(attributes)}\n"


if __name__ == "__main__":
    for path, data in build().items():
        path.write_bytes(data)

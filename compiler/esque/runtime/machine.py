"""The one place that drives LLVM's optimiser and code generator."""

from __future__ import annotations

import os
import threading
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from esque.llvm.module import Effort
from esque.llvm.target import Target

# LLVM's objects are not safe to share, and a compilation is many calls.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

# Most code comes out of `esque.llvm` in its final shape. LLVM's whole pipeline doubles its compile
# time and makes it no faster.
_PASSES = {
    "none": (),
    "by hand": ("sroa", "simplify_cfg", "loop_rotate"),
    "light": ("sroa", "sccp", "instruction_combine", "simplify_cfg"),
}


@cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name implies them
        features = ""
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@cache
def machine_for(target: Target, level: int = 2) -> Any:
    if target.triple != host().triple:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, reloc="pic", codemodel="small"
    )


def parse(text: str, target: Target, beside: Any = None) -> Any:
    # A context of its own keeps the names of types, and so the output, free of history.
    module = llvm.parse_assembly(text, beside._context if beside else llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine_for(target).target_data)
    module.verify()
    return module


def optimize(module: Any, target: Target, effort: Effort) -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_interleaving = False  # `llvm.vectors` has done that
    options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine_for(target), options)
    if effort == "thorough":
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        for name in ("always_inliner", "global_dead_code_eliminate", *_PASSES[effort]):
            getattr(passes, f"add_{name}_pass")()
    passes.run(module, builder)
    return module


def compile_object(text: str, target: Target, effort: Effort) -> bytes:
    with LOCK:
        module = optimize(parse(text, target), target, effort)
        return bytes(machine_for(target, 0 if effort == "none" else 2).emit_object(module))

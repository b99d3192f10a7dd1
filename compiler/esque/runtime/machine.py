"""The one place that drives LLVM's optimiser and code generator."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from esque.llvm.target import Target

# LLVM's objects are not safe to share, and a compilation is many calls.
LOCK = threading.RLock()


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


def optimize(module: Any, target: Target, level: int = 2) -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine_for(target), options)
    builder.getModulePassManager().run(module, builder)
    return module


def tidy(module: Any, target: Target) -> Any:
    """The few passes that code needs if it was written in its final shape."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    options = llvm.create_pipeline_tuning_options()
    passes.run(module, llvm.create_pass_builder(machine_for(target), options))
    return module


def compile_object(text: str, target: Target, is_final: bool = False, level: int = 2) -> bytes:
    with LOCK:
        module = (tidy if is_final else optimize)(parse(text, target), target)
        return bytes(machine_for(target, level).emit_object(module))

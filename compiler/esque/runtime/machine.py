"""The one place that drives LLVM's optimiser and code generator."""

from __future__ import annotations

import ctypes
import threading
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.utils import get_library_name

from esque.base.forking import hold_across_forks
from esque.targets.cpu.module import Effort
from esque.targets.target import Target

# LLVM's objects are not safe to share, and a compilation is many calls.
LOCK = threading.RLock()
hold_across_forks(LOCK)

# Most code leaves the back end in its final shape. LLVM's whole pipeline doubles its compile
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
    return Target.of_cpu(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@cache
def machine_for(target: Target, level: int = 2) -> Any:
    if target.triple != host().triple:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, reloc="pic", codemodel="small"
    )


def parse(source: str | bytes, target: Target, context: Any = None) -> Any:
    """A module, from its text or its bitcode. Those to be linked share a `context`."""
    # A context of its own keeps the names of types, and so the output, free of history.
    context = context or llvm.create_context()
    module = (llvm.parse_assembly if isinstance(source, str) else llvm.parse_bitcode)(
        source, context
    )
    module.triple, module.data_layout = target.triple, str(machine_for(target).target_data)
    module.verify()
    return module


def optimize(module: Any, target: Target, effort: Effort) -> Any:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_interleaving = False  # the back end has done that
    options.slp_vectorization = True
    builder = llvm.create_pass_builder(machine_for(target), options)
    if effort == "thorough":
        passes = builder.getModulePassManager()
    else:
        passes = llvm.create_new_module_pass_manager()
        for name in ("always_inliner", "global_dead_code_eliminate", *_PASSES[effort]):
            getattr(passes, f"add_{name}_pass")()
    passes.run(module, builder)
    module.verify()  # or a fault in a pass would abort the process later
    return module


class Job:
    """Compiles a module to an object. Most of the time goes to the last step, in another thread.

    The earlier steps are many short calls, after each of which that thread would wait for the GIL.
    """

    def __init__(self, text: str, target: Target, effort: Effort) -> None:
        with LOCK:
            self._module = optimize(parse(text, target), target, effort)
            self._machine = machine_for.__wrapped__(target, 0 if effort == "none" else 2)
            self._emit = _unlocked_emit()
        self._buffer, self._error = None, ffi.OutputString()
        self._thread = threading.Thread(target=self._generate, name="esque", daemon=False)
        try:
            self._thread.start()
        except RuntimeError:  # the process may have no more threads
            self._generate()

    def _generate(self) -> None:
        self._buffer = self._emit(self._machine, self._module, True, self._error)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def result(self) -> bytes:
        """Ask once."""
        if self.is_running:
            self._thread.join()
        if not self._buffer:
            raise RuntimeError(str(self._error))
        start = ffi.lib.LLVMPY_GetBufferStart(self._buffer)
        code = ctypes.string_at(start, ffi.lib.LLVMPY_GetBufferSize(self._buffer))
        ffi.lib.LLVMPY_DisposeMemoryBuffer(self._buffer)
        self._module.close()
        self._machine.close()
        return code


@cache
def _unlocked_emit() -> Any:
    """llvmlite lets one thread into LLVM at a time. A job has a context and a machine of its own,
    so it needs no such care, and calls llvmlite's shared library directly."""
    library = ctypes.CDLL(str(Path(llvm.__file__).with_name(get_library_name())))
    direct = library.LLVMPY_TargetMachineEmitToMemory
    locked = ffi.lib.LLVMPY_TargetMachineEmitToMemory
    direct.argtypes, direct.restype = locked.argtypes, locked.restype
    return direct

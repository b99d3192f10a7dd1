"""Compiles LLVM IR text on its own, for this CPU or for a plainer one of its family."""

import platform
from typing import NamedTuple

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Cpu(NamedTuple):
    name: str
    features: str

    @property
    def fma(self):
        return "+fma" in self.features.split(",") or platform.machine() != "x86_64"


HOST = Cpu(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
CPUS = {"host": HOST}
if platform.machine() == "x86_64":
    CPUS["sse2"] = Cpu("x86-64", "")
    if "+avx512f" in HOST.features:
        CPUS["avx2"] = Cpu("haswell", "+avx2,+fma")


class Compiled:
    def __init__(self, text, cpu, exports):
        target = llvm.Target.from_default_triple()
        machine = target.create_target_machine(cpu.name, cpu.features, opt=3, reloc="pic")
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
        builder.getModulePassManager().run(module, builder)
        self.optimised = module
        library = llvm.JITLibraryBuilder().add_object_img(machine.emit_object(module))
        for name in exports:
            library.export_symbol(name)
        self._jit = llvm.create_lljit_compiler()
        self.addresses = library.add_current_process().link(self._jit, "library")

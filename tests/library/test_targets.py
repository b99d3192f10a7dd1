"""The hand-written IR compiles for CPUs other than the one that runs the tests."""

import llvmlite.binding as llvm
import pytest

from esque.base.scalars import F32, F64
from esque.targets.cpu import gemm, mathlib
from esque.targets.target import Target

TARGETS = {
    "aarch64-linux-gnu": ("+neon", "fmla"),
    "arm64-apple-macos": ("+neon", "fmla"),
    "riscv64-linux-gnu": ("+m,+f,+d", "fmadd"),
}


@pytest.mark.parametrize("triple", TARGETS)
def test_cross_compiles_to_fused_arithmetic(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features, instruction = TARGETS[triple]
    machine = llvm.Target.from_triple(triple).create_target_machine(features=features)
    functions = mathlib.definitions([(name, F64, 2) for name in mathlib.VECTOR], fma=True)
    for text in (functions, gemm.module(F32, Target.of_cpu(triple, "", features))):
        assert instruction in machine.emit_assembly(llvm.parse_assembly(text))

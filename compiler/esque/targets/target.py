"""What code generation needs to know about the machine."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Target:
    triple: str
    cpu: str
    features: str  # as LLVM spells them: "+avx2,-avx512f"

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_apple(self) -> bool:
        return "apple" in self.triple

    @property
    def vector_bits(self) -> int:
        return 512 if self.has("avx512f") else 256 if self.has("avx2") else 128

    @property
    def has_fma(self) -> bool:
        return self.has("fma") or not self.is_x86

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has("avx512f") else 32

"""The one description of a machine, which the passes and the back end both read."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Target:
    """The passes read only the numbers, so they need not know what kind of machine this is."""

    triple: str
    cpu: str
    features: str  # as LLVM spells them: "+avx2,-avx512f"

    vector_bits: int  # of the lanes that run in lockstep: a register, or a GPU's warp
    vector_registers: int
    has_fma: bool
    has_free_masks: bool  # a masked operation is as fast as a plain one
    chunk_work: int  # that is worth waking a thread for, in lanes of instructions

    # Costs, in simple instructions.
    latency: int = 4  # of a step that waits for the one before
    gather_cost: float = 5.5  # for each lane
    scatter_cost: float = 8  # for each lane
    reduce_cost: int = 8  # of combining a vector's lanes
    widest_shuffle: int = 4  # up to this stride, shuffling whole vectors beats a gather

    cache_line: int = 64  # bytes

    @staticmethod
    def of_cpu(triple: str, cpu: str, features: str) -> Target:
        is_x86, listed = triple.startswith("x86_64"), features.split(",")
        bits = 512 if "+avx512f" in listed else 256 if "+avx2" in listed else 128
        return Target(
            triple,
            cpu,
            features,
            vector_bits=bits,
            vector_registers=16 if is_x86 and bits < 512 else 32,
            has_fma="+fma" in listed or not is_x86,
            has_free_masks=bits == 512,
            chunk_work=(bits // 32) << 18,  # some 50 microseconds
        )

    def lanes(self, bits: int = 32) -> int:
        """How many numbers of this size a vector holds."""
        return self.vector_bits // bits

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_apple(self) -> bool:
        return "apple" in self.triple

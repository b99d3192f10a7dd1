"""The matrix product `C = A·B` or `C += A·B`, as a module of LLVM IR for each float type.

A block of B is packed into panels that stay in the second-level cache. A few rows of A at a time
then meet each panel in a tile of C that is held in registers. The order in which an element's terms
are added depends on the inner size alone, so no way of sharing the work changes a bit of it.
"""

from __future__ import annotations

from esque.base.scalars import Scalar
from esque.targets.cpu import runtime
from esque.targets.cpu.gemm import blocks, packing, tiles
from esque.targets.cpu.gemm.plan import Plan
from esque.targets.target import Target


def module(scalar: Scalar, target: Target) -> str:
    """It exports `runtime.kernel(scalar)`, whose parameters are:

    - `m, n, k`: C is `m` by `n`, and `k` is the inner size. Any may be 0.
    - `a, a_row, a_column`, `b, b_row, b_column`, `c, c_row`: each matrix, with the number of
      elements from one row or column to the next.
    - `accumulate`: whether to add to C, which is otherwise never read.
    - `scratch`: `SCRATCH_BYTES` of memory that nothing else is using.
    - `part, parts`: which of `parts` disjoint pieces of C to compute.
    """
    plan, symbol = Plan(scalar, target), runtime.kernel(scalar).name
    return "".join([*packing.define(plan), *tiles.define(plan), *blocks.define(plan, symbol)])

"""Names that are spelt almost like one of esque's, and mean something else."""

from __future__ import annotations

import re

# From NumPy, SciPy, PyTorch and JAX, where the rule in `could_be_mistyped` does not cover them.
_FOREIGN = """
acosh ai_zeros argrelmax argrelmin avg_pool2d bi_zeros bitwise_and bitwise_xor butter can_cast celu
dft dgamma digamma elu emath euler expm finfo gamma gengamma geqrf glu huber igamma igammac iinfo
info insert interpolate inverse invgamma is_neg isnat iterable ivp jacobi jn_zeros jv jve kvp
log1mexp logcumsumexp loggamma long lp_pool2d mgrid median mvn ogrid pdist pinverse psi resample
rgamma rint scatter_apply scatter_max scatter_min scatter_mul scatter_reduce scatter_sub selu sem
sgn shape short smm softmin sub tau welch yn_zeros yvp cov exp1 ulong ushort
"""


def could_be_mistyped(name: str, ours: str) -> bool:
    """Whether `name` may be a slip of the finger for a name of the library.

    One that adds to it, like `erfc` or `nanmax`, or has other digits, like `conv3d`, is not.
    """
    if re.sub(r"(.)\1+", r"\1", name) == re.sub(r"(.)\1+", r"\1", ours):
        return True
    digits = (sorted(re.findall(r"\d", each)) for each in (name, ours))
    return ours not in name and next(digits) == next(digits) and name not in _FOREIGN.split()


def missing_type(name: str) -> str | None:
    """Advice for a type of number that other languages have."""
    if re.fullmatch(r"(b?f|fp|b?float)(8|16|80|128)|half|longdouble", name):
        return "the floats are `f32` and `f64`"
    if re.fullmatch(r"(i|u|u?int)(1|2|4|128|256)", name):
        return "the integers have 8, 16, 32 or 64 bits"
    if re.fullmatch(r"c(32|64|128)|complex\d*", name):
        return "there are no complex numbers: keep the two parts in a struct"
    return None

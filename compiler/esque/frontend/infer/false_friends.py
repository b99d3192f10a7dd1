"""Names that are spelt almost like one of esque's, and mean something else."""

from __future__ import annotations

import re

# From NumPy, SciPy, PyTorch and JAX, where the rule in `could_be_mistyped` does not cover them.
_FOREIGN = """
argrelmax argrelmin bitwise_and bitwise_xor can_cast cov dft emath exp1 expm glu iinfo info
interpolate is_neg isin isnat iterable jacobi jv jve log1mexp logcumsumexp loggamma max_unpool2d
median mvn nanargmin nbdtr nbdtrc nbdtri ncfdtr nctdtr nditer pdist resample rrelu scatter_apply
scatter_max scatter_min scatter_mul scatter_reduce scatter_sub sem short smm softmin sub tau
"""


def could_be_mistyped(name: str, ours: str) -> bool:
    """Whether `name` may be a slip of the finger for a name of the library.

    One that adds to it, like `erfc`, starts otherwise, like `selu`, or has other digits, like
    `conv3d`, is not.
    """
    if name in _FOREIGN.split():
        return False
    if {*name.lower()} == {*ours.lower()}:  # letters are swapped or doubled
        return True
    digits = [sorted(re.findall(r"\d", each)) for each in (name, ours)]
    is_alike = name[0].lower() == ours[0].lower() and digits[0] == digits[1]
    return is_alike and ours not in name


def missing_type(name: str) -> str | None:
    """Advice for a type of number that other languages have."""
    if re.fullmatch(r"(b?f|fp|b?float)(8|16|80|128)|half|longdouble", name):
        return "the floats are `f32` and `f64`"
    if re.fullmatch(r"(i|u|u?int)(1|2|4|128|256)", name):
        return "the integers have 8, 16, 32 or 64 bits"
    if re.fullmatch(r"c(32|64|128)|complex\d*", name):
        return "there are no complex numbers: keep the two parts in a struct"
    return None

"""The ways to write an expression. Each takes the generator and a type, and returns text."""

from fuzz.productions import (  # noqa: F401
    arithmetic,
    control,
    effects,
    equalities,
    functions,
    idioms,
    kernels,
    library,
    models,
    overwrites,
    spellings,
    tensors,
    views,
)

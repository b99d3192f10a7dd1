"""Automatic differentiation on CEIR. docs/internals/autodiff.md follows a program through it.

`expand` finds each derivative to take, has `prepare` rewrite the function, and hands that to
`forward` or `reverse`, whose result goes through `cleanup`. They share a `context` of `analysis`,
the `partials` of the primitives, `custom_rules`, and the zeros and sums in `spaces`.
`checkpoints` runs later, after inlining.
"""

from esque.autodiff.analysis.activity import variable_activity
from esque.autodiff.checkpoints import checkpoint_loops
from esque.autodiff.expand import differentiate

__all__ = ["checkpoint_loops", "differentiate", "variable_activity"]

"""Automatic differentiation on CEIR. docs/internals/autodiff.md explains the design."""

from esque.autodiff.checkpoints import checkpoint_loops
from esque.autodiff.expand import differentiate
from esque.autodiff.flow import variable_activity

__all__ = ["checkpoint_loops", "differentiate", "variable_activity"]

"""Automatic differentiation on CEIR. docs/internals/autodiff.md explains the design."""

from esque.autodiff.checkpoints import checkpoint_loops
from esque.autodiff.expand import differentiate

__all__ = ["checkpoint_loops", "differentiate"]

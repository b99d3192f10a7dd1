"""The last phase: decides where tensors live, and when they are copied and freed."""

from esque.passes.context import Pass

PASSES: tuple[Pass, ...] = ()

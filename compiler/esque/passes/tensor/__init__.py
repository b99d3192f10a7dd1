"""The first phase: from calls and operations on whole tensors to loops over scalars."""

from esque.passes.context import Pass
from esque.passes.tensor.expand import Expand

PASSES = (Pass("expand", Expand.run, required=True),)

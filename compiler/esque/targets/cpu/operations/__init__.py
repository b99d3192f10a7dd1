"""The code of each operation. Importing a file registers its rules with the emitter."""

from esque.targets.cpu.operations import branches, loops, tensors
from esque.targets.cpu.operations.calls import declaration, define_function

__all__ = ["branches", "declaration", "define_function", "loops", "tensors"]

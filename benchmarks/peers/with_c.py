"""Builds and calls the hand-derived gradients in `c/`.

Each file has its sizes as macros, and one function, `gradient`. That takes the inputs, less the
counts, and then an output shaped like each differentiated input.
"""

import ctypes
import platform
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from workloads import Tree

SOURCES = Path(__file__).parent / "c"
OUTPUTS = {"mlp": 4, "gmm": 4, "lstm": 3, "attention": 3}
# Without -ffast-math, neither sums nor calls of `exp` become vector code.
FLAGS = ["-O3", "-march=native", "-ffast-math"]
if platform.machine() == "x86_64":
    FLAGS.append("-mprefer-vector-width=512")


def openblas():
    """The copy in NumPy's Linux wheels, if this NumPy is one."""
    return next((Path(np.__file__).parent.parent / "numpy.libs").glob("*openblas64*"), None)


def build(case):
    macros = [f"-D{name}={size}" for name, size in case.sizes.items()]
    with tempfile.TemporaryDirectory() as folder:
        code, library = f"{folder}/peer.o", f"{folder}/peer.so"
        source = SOURCES / f"{case.name}.c"
        subprocess.run(["cc", *FLAGS, *macros, "-fPIC", "-c", source, "-o", code], check=True)
        # Linking with -ffast-math would flush subnormals to zero for every side in the process.
        subprocess.run(["cc", "-shared", code, openblas(), "-lm", "-o", library], check=True)
        return ctypes.PyDLL(library).gradient


def aligned(array):
    """A copy that starts on a cache line, as the arrays of JAX and PyTorch do."""
    space = np.empty(array.nbytes + 64, np.uint8)
    copy = space[-space.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def convert(x):
    if isinstance(x, Tree):
        return convert(x.leaves) + convert(np.concatenate(x.levels))
    if isinstance(x, np.ndarray):
        return [aligned(x).ctypes.data_as(ctypes.c_void_p)]
    return [ctypes.c_float(x)] if isinstance(x, float) else []


def prepare(case):
    inputs, gradient = case.inputs(), build(case)
    gradient.restype = None
    outputs = tuple(aligned(np.zeros_like(x)) for x in inputs[: OUTPUTS.get(case.name, 1)])
    arguments = (
        *(part for x in inputs for part in convert(x)),
        *(output.ctypes.data_as(ctypes.c_void_p) for output in outputs),
    )
    return lambda: gradient(*arguments) or outputs

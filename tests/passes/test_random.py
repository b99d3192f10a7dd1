"""Random programs and their gradients mean the same after every pass, and as native code."""

import pytest

from support.loop_form import Optimized
from support.random_loops import random_program


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("name", ["f", "g"])
def test_random_program(seed, name):
    f = Optimized(random_program(seed, depth=3), name)
    for sizes in [(3, 2, 4), (0, 2, 1), (1, 0, 2), (2, 1, 0)]:
        f.check(f.arguments(sizes, seed), native=seed % 2 == 0)

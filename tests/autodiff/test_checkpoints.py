"""With any memory budget, a loop's gradient is the one that saving everything gives."""

import numpy as np
import pytest

from esque import pipeline
from esque.autodiff import checkpoint_loops
from esque.base.stack import with_big_stack
from esque.ir import interpret
from esque.ir.verify import verify
from esque.ir.walk import map_functions, reachable
from support.programs import Program

BODIES = {
    "iterate": "+/iterate(n, x, |s| sin(s) .* x .+ 0.1)",
    "until": "+/iterate_until(x, |s| s .+ 0.1 .* cos(s .* x), |s| s[0] > 9.0, n)",
    "offset": "+/fold(x, |s, i| tanh(s .* x[i % 3]) .+ x, 5..5 + n)",
    "outputs": "sum(sin(scan_with(x, |s, v| (sin(s .* v), s .* s), ramp(x, n)).1))",
    "nested": "+/iterate(n, x, |s| iterate(n, s, |t| sin(t) .* x))",
}


@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize("budget", [1, 200, 1 << 20])
def test_the_gradient_does_not_depend_on_the_budget(kind, budget):
    program = Program(
        text="fn ramp(x: f64[3], n: i32) -> f64[n] = tabulate(n, |i| x[1] + i as f64)\n"
        f"@grad(x) fn d(x: f64[3], n: i32) -> f64[3] = {BODIES[kind]}"
    )
    (plain,) = with_big_stack(pipeline.differentiated, program.db, program.entry("d"))
    (bounded,) = map_functions([plain], lambda function: checkpoint_loops(function.body, budget))
    verify(bounded)
    assert "segment" in [function.name for function in reachable(bounded)]
    for steps in (0, 1, 7, 16):
        args = [np.array([0.3, 0.8, 1.1]), steps]
        np.testing.assert_allclose(interpret.run(bounded, args), interpret.run(plain, args), 1e-12)

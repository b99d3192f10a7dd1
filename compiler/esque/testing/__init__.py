"""What `esque test` runs: `@test` functions, and checks of derivatives and custom rules.

`cases` finds and runs them. One of the `subjects` is checked on a copy that `widen` makes in f64,
against that copy's `differences`, at `points` that the user gives to `check_grad` or that
`random_checks` draws. `reports` names the worst element by its `paths`, and the `rules` at fault.
At a given input, `precision` tells whether f32 comes close to the copy.
"""

from esque.testing.cases import Case, Outcome, find, run

__all__ = ["Case", "Outcome", "find", "run"]

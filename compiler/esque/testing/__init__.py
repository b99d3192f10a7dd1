"""What `esque test` runs: `@test` functions, and checks of derivatives and custom rules.

`cases` finds and runs them. One of the `subjects` is checked on a copy that `widen` makes in f64,
at `points` that are `given` by the user or `drawn` from its signature, against the `differences`
of that copy. `reports` names the worst element by its `paths`, and the one of the `rules` at fault.
At a given input, `precision` tells whether f32 comes close to the copy.
"""

from esque.testing.cases import Case, Outcome, find, run

__all__ = ["Case", "Outcome", "find", "run"]

"""What `esque test` runs: `@test` functions, and checks of derivatives and custom rules.

`cases` finds and runs them. Each of a function's `derivatives` is checked on a copy that `widen`
makes in f64, at `inputs` drawn from its signature, against the `differences` of that copy.
"""

from esque.testing.cases import Case, Outcome, find, run

__all__ = ["Case", "Outcome", "find", "run"]

"""What `esque test` runs: `@test` functions, and checks of derivatives and custom rules.

`cases` finds and runs them. A derivative is checked on a copy of its function that `widen` makes
in f64, at inputs that `inputs` draws from its signature, against the `differences` of that copy.
"""

from esque.testing.cases import Case, Outcome, find, run

__all__ = ["Case", "Outcome", "find", "run"]

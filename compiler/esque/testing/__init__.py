"""What `esque test` runs: `@test` functions, and checks of derivatives and custom rules.

`cases` finds and runs them. One of the `subjects` is checked on a copy that `widen` makes in f64,
against that copy's `differences`, at `points` that the user gives to `check_grad` or that
`random_checks` draws. `reports` names the worst element of the `vectors`, and the `rules` at fault.
"""

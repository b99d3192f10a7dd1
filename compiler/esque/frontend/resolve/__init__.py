"""Name resolution. A name refers to one of the `targets`.

Local names are in `scopes`. Top-level ones are found by `names`, in the file, the prelude and then
`builtins`. `constants` evaluates those that sizes may mention, since types depend on them.
"""

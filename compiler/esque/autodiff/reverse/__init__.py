"""Reverse mode.

`halves` splits a function into a forward and a backward half, by a `sweep` over its body and its
`loops`. That gathers `adjoints`, and `residuals` gets it the forward values that it reads.
"""

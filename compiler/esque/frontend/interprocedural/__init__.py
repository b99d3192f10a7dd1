"""The checks that follow calls, and so need the bodies of several declarations.

`callgraph` checks purity and recursion, `rules` custom derivatives, `zero_gradients` that a
gradient can flow, and `code_size` that monomorphisation stays within the limits.
"""

"""The Python API.

`program` is a checked file, which any thread may ask the questions of `esque.semantics`. `module`
and `function` are what users hold. A call goes straight to native code when its arguments need no
work; otherwise `generics` and `sizes` infer what the call leaves out, `pack` flattens the
arguments, and `unpack` rebuilds the result.
"""

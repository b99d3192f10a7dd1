"""The Python API.

`program` is a checked file, and is all that the command line needs to check and build. `module`
and `function` are what users hold. A call goes straight to native code when its arguments need no
work; otherwise `generics` and `sizes` infer what the call leaves out, `pack` flattens the
arguments, and `unpack` rebuilds the result.
"""

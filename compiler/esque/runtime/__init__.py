"""LLVM IR to machine code: `jit` runs it in this process, and `aot` builds files.

`c/` is the run-time library that both link with.
"""

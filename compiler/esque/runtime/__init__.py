"""LLVM IR to machine code: in this process, or in a file.

`machine` drives LLVM. `separate` compiles each function, through `cache`; `loader` links them,
and `jit` calls them, with `marshal` for their values. `aot`, `targets` and `linker` build files.
`c/` is the run-time library that both link with.
"""

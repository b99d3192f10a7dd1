"""Loop-form CEIR to LLVM IR text. Nothing here needs llvmlite; `esque.runtime` compiles the text.

`program` fills a `module` with functions. The `emitter` walks each one, with the rules in
`operations/`, `values/` and `vectors/`, and `code` writes the instructions. `mathlib/` and `gemm/`
are routines written by hand. `interfaces/` wraps entries for C and Python, and `runtime` is the
run-time library as generated code sees it.
"""

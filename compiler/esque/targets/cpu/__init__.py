"""Loop-form CEIR to LLVM IR text. Nothing here needs llvmlite; `esque.runtime` compiles the text.

`function` compiles one function, with the rules in `scalars`, `tensors`, `enums` and `loops`.
`c_interface` and `python_interface` wrap entries for their callers. `support/` is the run-time
library.
"""

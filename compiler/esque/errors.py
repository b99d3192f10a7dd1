"""The error that a running program raises, in the interpreter and in native code alike."""

from __future__ import annotations


class RunError(Exception):
    """A run-time error. Lines and columns count from 1; line 0 means the place is unknown."""

    def __init__(self, message: str, file: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(message, file, line, column)
        self.message = message
        self.file = file
        self.line = line
        self.column = column

    def __str__(self) -> str:
        if not self.line:
            return self.message
        return f"{self.file}:{self.line}:{self.column}: {self.message}".removeprefix(":")


# The wording of each run-time error. Its values go between the parts.
BAD_INDEX = ("index ", " is out of bounds for size ", "")
BAD_SLICE = ("slice ", "..", " is out of bounds for size ", "")
NEGATIVE_SIZE = ("size ", " is negative")
WRONG_SIZE = ("expected size ", ", found ", "")
BAD_RESHAPE = ("cannot reshape ", " elements into ", "")
SIZE_OVERFLOW = ("a size does not fit in ", "")
SIZE_DIVIDED_BY_ZERO = ("a size is divided by zero",)
DIVISION_BY_ZERO = ("integer division of ", " by zero")
WRONG_VARIANT = ("expected variant ", ", found ", "")
OUT_OF_MEMORY = ("out of memory: a tensor is too large to allocate",)
STACK_OVERFLOW = ("stack overflow: the recursion is too deep",)
ASSERTION_FAILED = "assertion failed: "  # and then the program's own words


def worded(parts: tuple[str, ...], *values: object) -> str:
    return "".join(f"{part}{value}" for part, value in zip(parts, [*values, ""]))

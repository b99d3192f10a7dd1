"""esque: a pure tensor language with shapes in its types and gradients you can read.

    model = esque.load("model.esq")
    model.dloss_dw(w, x, 1.0)

The names here load on first use, so the checker and the language server start without NumPy.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from esque.base.forking import delaying_forks

__version__ = "0.1.0"

if TYPE_CHECKING:
    from esque.api.function import Function, grad, value_and_grad
    from esque.api.module import Module, compile, load
    from esque.api.problems import CompileWarning
    from esque.api.program import CompileError
    from esque.api.records import Struct, Variant
    from esque.errors import RunError
    from esque.testing.check_grad import check_grad

_HOMES = {
    "CompileError": "api.program",
    "CompileWarning": "api.problems",
    "Function": "api.function",
    "Module": "api.module",
    "RunError": "errors",
    "Struct": "api.records",
    "Variant": "api.records",
    "check_grad": "testing.check_grad",
    "compile": "api.module",
    "grad": "api.function",
    "load": "api.module",
    "value_and_grad": "api.function",
}

__all__ = [
    "CompileError",
    "CompileWarning",
    "Function",
    "Module",
    "RunError",
    "Struct",
    "Variant",
    "check_grad",
    "compile",
    "grad",
    "load",
    "value_and_grad",
]


def __getattr__(name: str) -> object:
    if name == "torch":
        return importlib.import_module("esque.torch")
    if name not in _HOMES:
        raise AttributeError(f"module 'esque' has no attribute {name!r}")
    with delaying_forks():
        return getattr(importlib.import_module(f"esque.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

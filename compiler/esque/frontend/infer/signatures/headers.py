"""A function's header: its signature, and the signatures that its attributes make from it."""

from __future__ import annotations

from esque.base.scalars import BOOL
from esque.frontend.context import Context
from esque.frontend.infer.core.annotations import (
    declare_generics,
    parameter_type,
    refuse_repeat,
    value_type,
)
from esque.frontend.infer.core.kernels import require_kernel
from esque.frontend.infer.signatures.attributes import check_attributes
from esque.frontend.infer.signatures.derivations import derive
from esque.frontend.inputs.sources import is_prelude
from esque.frontend.types import ERROR, UNIT, Fn, Param, Signature
from esque.frontend.types.solver import INTEGER, narrow
from esque_syntax import ast


def header(cx: Context, node: ast.Function) -> dict[str, Signature]:
    """The signature as written, under the declaration's own name, and any that it generates.

    Binds the generics and the parameters.
    """
    cx.is_kernel = node.is_kernel
    attributes, allows = check_attributes(cx, node)
    generics = declare_generics(cx, node)
    params = _params(cx, node)
    result = value_type(cx, node.result) if node.result else UNIT
    if node.signature_broken and not node.result:
        result = ERROR
    written = Signature(
        cx.ref, generics, params, result, attributes, allows, node.is_kernel, None,
        node.signature_broken,
    )  # fmt: skip
    if not node.signature_broken and not is_prelude(cx.ref.module):
        _check_entry(cx, node, written)
    return derive(cx, node, written)


def _params(cx: Context, node: ast.Function) -> tuple[Param, ...]:
    bindings = []
    for param in node.params:
        refuse_repeat(cx, param.name)
        binding = cx.bind("parameter", param.name, ERROR, node.name.span.end)
        binding.mutable = param.by_ref
        bindings.append(binding)
    # Plain names first, since an integer parameter may be a size of one that comes before it.
    pairs = sorted(zip(node.params, bindings), key=lambda p: not isinstance(p[0].type, ast.Name))
    for param, binding in pairs:
        binding.type, binding.annotated = parameter_type(cx, param.type), True
        if param.by_ref and not node.is_kernel:
            require_kernel(cx, "a `&mut` parameter", param.span)
        elif param.by_ref and isinstance(binding.type, Fn):
            cx.report("E0312", "a function cannot be assigned, so it cannot be `&mut`", param.span)
    return tuple(Param(b.symbol, b.type, b.mutable) for b in bindings)


def _check_entry(cx: Context, node: ast.Function, written: Signature) -> None:
    """`main` and tests are called from outside, with nothing."""
    if "test" in written.attributes:
        if written.params or written.generics or written.result not in (BOOL, ERROR):
            message = "a test takes nothing and returns `bool`"
            help = f"declare it as `fn {node.name.text}() -> bool`"
            cx.report("E0211", message, node.signature, help=help)
    elif node.name.text == "main":
        is_status = written.result == UNIT or narrow(written.result, INTEGER)
        if written.params or written.generics or not is_status:
            message = "`main` takes nothing and returns an integer or `unit`"
            help = "an integer is the exit status; to see another value, `print` it"
            cx.report("E0211", message, node.signature, help=help)

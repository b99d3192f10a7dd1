"""What someone who knows NumPy writes, and what to write instead."""

from __future__ import annotations

from esque.check import names, tree
from esque.check.context import Context
from esque.check.lookup import ADVICE, RENAMED, describe, local_function, peek
from esque.check.sizes import combined_size
from esque.check.types import ERROR, Tensor, Type, dims_of
from esque_syntax import ast
from esque_syntax.diagnostics import Fix
from esque_syntax.source import Span

_FOLDS = {"sum": "+/", "prod": "*/", "max": "max/", "min": "min/"}


def _instead(cx: Context, message: str, span: Span, text: str, why: str = "") -> tree.Expr:
    shown = text if len(text) < 60 and text.isprintable() else "it as a function"
    fix = Fix.replace(f"Change to `{shown}`", span, text)
    return cx.report("E0209", message, span, help=f"{why}write `{shown}`", fixes=[fix])


def attribute_habit(cx: Context, node: ast.Field, type: Type) -> tree.Expr | None:
    """`x.T`, `x.shape`"""
    name, dims = node.name.text, dims_of(type)
    if not dims:
        return None
    message, why = f"a tensor has no `.{name}`", "sizes are in the type, and are values too: "
    if name in ("T", "mT"):
        return _instead(cx, message, node.span, f"transpose({node.base.span.of(cx.text)})")
    texts = {
        "shape": f"({', '.join(map(cx.show, dims))})",
        "size": _grouped(cx.show(combined_size("*", dims))),
        "ndim": str(len(dims)),
        "len": _grouped(cx.show(dims[0])),
        "length": _grouped(cx.show(dims[0])),
    }
    return _instead(cx, message, node.span, texts[name], why) if name in texts else None


def _grouped(size: str) -> str:
    return size if size.isalnum() else f"({size})"


def shape_habit(cx: Context, node: ast.Index) -> tree.Expr | None:
    """`x.shape[0]`"""
    match node:
        case ast.Index(
            base=ast.Field(base=ast.Name() as owner, name=ast.Name(text="shape")),
            args=[ast.IntLit(value=axis)],
        ) if (local := cx.local(owner.text)) and axis < len(dims := dims_of(local.type)):
            cx.use(local, owner.span)
            why = "sizes are in the type, and are values too: "
            text = _grouped(cx.show(dims[axis]))
            return _instead(cx, "a tensor has no `.shape`", node.span, text, why)
    return None


def length_habit(cx: Context, node: ast.Call) -> tree.Expr | None:
    """`len(x)`"""
    match node:
        case ast.Call(callee=ast.Name(text="len") as name, args=[arg]):
            if peek(cx, name) or local_function(cx, "len"):
                return None
            if isinstance(type := cx.type_of(cx.infer(arg.value)), Tensor):
                why = "a tensor's length is in its type, and is a value too: "
                text = _grouped(cx.show(type.dims[0]))
                return _instead(cx, "esque has no `len`", node.span, text, why)
            return cx.report("E0209", "esque has no `len`", name.span, help=ADVICE["len"])
    return None


def method_habit(cx: Context, node: ast.Call, method: ast.Field) -> tree.Expr:
    """`x.sum()`"""
    type = cx.type_of(cx.infer(method.base))
    if type is ERROR or not method.name.text:
        return tree.Invalid(node.span, ERROR)
    name, value = RENAMED.get(method.name.text, method.name.text), method.base.span.of(cx.text)
    args = [arg.value.span.of(cx.text) for arg in node.args]
    if any(isinstance(arg.value, ast.Error) for arg in node.args):
        return tree.Invalid(node.span, ERROR)
    message = f"esque has no methods, so `.{method.name.text}()` cannot be called"
    dims = dims_of(type)
    if name in _FOLDS and dims and (args or name != "sum") and len(args) < 2:
        if args or len(dims) == 1:
            text = f"{_FOLDS[name]}{f'[axis={args[0]}] ' if args else ''}{value}"
        else:
            text = " ".join([_FOLDS[name]] * len(dims)) + value
    elif name in ("len", "size") and dims:
        text = _grouped(cx.show(dims[0]))
    elif name in ("astype", "to") and len(args) == 1:
        target = args[0].rpartition(".")[2]
        text = f"({value} as {RENAMED.get(target, target)})"
    elif name in ("flatten", "ravel") and dims:
        text = f"reshape({value}, {cx.show(combined_size('*', dims))})"
    elif name in ("copy", "clone", "item"):
        text = value
    elif (found := names.resolve(cx.db, cx.ref.module, name)) and describe(found) == "a function":
        text = f"{name}({', '.join([value, *args])})"
    else:
        help = ADVICE.get(name, "call a function as `f(x)`, or pipe into it with `x |> f`")
        return cx.report("E0209", message, method.name.span, help=help)
    return _instead(cx, message, node.span, text)

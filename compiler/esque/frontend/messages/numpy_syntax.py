"""What someone who knows NumPy writes, and what to write instead."""

from __future__ import annotations

from collections.abc import Callable

from esque.frontend.context import Context
from esque.frontend.context.paths import is_path, peek
from esque.frontend.messages.fixes import library_name
from esque.frontend.messages.numpy_functions import ATTRIBUTES, FUNCTIONS, Idiom, Parts
from esque.frontend.messages.numpy_names import ADVICE, LIBRARIES, RENAMED
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import STD, describe
from esque.frontend.types import ERROR, Tensor, Type, dims_of, is_aggregate, tree
from esque_syntax import ast
from esque_syntax.rewriting import commas, spell
from esque_syntax.source import Span

# Infers an argument's type, which is None for what is not a value.
TypeOf = Callable[[ast.Arg], Type | None]

_SIZES_ARE_VALUES = "sizes are in the type, and are values too: "
_DIFFERENT = "esque's `{}` differs in its arguments or its axes: see the library reference"


def _instead(
    cx: Context, message: str, span: Span, parts: Parts, why: str = "", otherwise: str = ""
) -> tree.Expr:
    if parts is None:
        return cx.report("E0209", message, span, help=otherwise)
    text = spell(cx.source.text, parts)
    shown = f"`{text}`" if len(text) < 60 and text.isprintable() else "it as a function"
    fix = cx.source.rewrite(f"Change to {shown}", span, *parts)
    return cx.report("E0209", message, span, help=f"{why}write {shown}", fixes=[fix])


def advise_attribute(cx: Context, node: ast.Field, type: Type) -> tree.Expr | None:
    """`x.T`, `x.shape`"""
    name = node.name.text
    if not dims_of(type) or name not in ATTRIBUTES:
        return None
    parts = ATTRIBUTES[name](Idiom(cx, name, node.base.span, type, []))
    why, otherwise = ("", "") if name.endswith("T") else (_SIZES_ARE_VALUES, ADVICE["len"])
    return _instead(cx, f"a tensor has no `.{name}`", node.span, parts, why, otherwise)


def advise_shape(cx: Context, node: ast.Index) -> tree.Expr | None:
    """`x.shape[0]`"""
    match node:
        case ast.Index(base=ast.Field(base=owner, name=ast.Name(text="shape")), args=[axis]):
            if is_path(cx, node.base):
                return None
            type = cx.type_of(value := cx.infer(owner))
            if isinstance(type, Tensor) and not is_aggregate(type):
                parts = FUNCTIONS["size"](Idiom(cx, "size", owner.span, type, [axis]))
                message = "a tensor has no `.shape`"
                return _instead(cx, message, node.span, parts, _SIZES_ARE_VALUES, ADVICE["len"])
            cx.checked_early[owner] = value
    return None


def advise_call(cx: Context, node: ast.Call, type_of: TypeOf) -> tree.Expr | None:
    """`len(x)`, and calls such as `np.sum(x)`."""
    match node:
        case ast.Call(callee=ast.Name(text="len") as name, args=[arg]):
            if peek(cx, name) or cx.scope.function("len"):
                return None
            if isinstance(type := cx.type_of(cx.infer(arg.value)), Tensor):
                why = "a tensor's length is in its type, and is a value too: "
                parts = FUNCTIONS["len"](Idiom(cx, "len", arg.value.span, type, []))
                return _instead(cx, "esque has no `len`", node.span, parts, why, ADVICE["len"])
            return cx.report("E0209", "esque has no `len`", name.span, help=ADVICE["len"])
        case ast.Call(callee=ast.Field() as callee, args=[_, *_]):
            return _advise_library_call(cx, node, callee, type_of)
    return None


def _advise_library_call(
    cx: Context, node: ast.Call, callee: ast.Field, type_of: TypeOf
) -> tree.Expr | None:
    """None where dropping the prefix is all that it takes, which `lookup` says."""
    root = names.root_of(callee)
    if not isinstance(root, ast.Name) or root.text not in LIBRARIES or peek(cx, root):
        return None
    name = callee.name.text
    ours = RENAMED.get(name, name)
    is_hidden = library_name(cx, ours) != ours and names.member(cx.db, STD, ours)
    if name not in FUNCTIONS and not is_hidden:
        return None
    first, *rest = node.args
    type, *others = (type_of(arg) for arg in node.args)
    if type is ERROR or ERROR in others:
        return tree.Invalid(node.span, ERROR)
    idiom = Idiom(cx, name, first.value.span, type or ERROR, [arg.value for arg in rest], False)
    parts = FUNCTIONS[name](idiom) if name in FUNCTIONS else idiom.as_call(ours)
    message = f"esque has no `{cx.quote(callee.base.span)}`: its library needs no prefix"
    parts = parts if not first.label and _is_positional(rest) else None
    return _instead(cx, message, node.span, parts, otherwise=_advice(cx, ours))


def advise_method(cx: Context, node: ast.Call, method: ast.Field, type_of: TypeOf) -> tree.Expr:
    """`x.sum()`"""
    name, type = method.name.text, cx.type_of(cx.infer(method.base))
    is_conversion = name in ("astype", "to")  # whose argument is a type
    others = [] if is_conversion else [type_of(arg) for arg in node.args]
    if type is ERROR or not name or ERROR in others:
        return tree.Invalid(node.span, ERROR)
    idiom = Idiom(cx, name, method.base.span, type, [arg.value for arg in node.args])
    ours, parts = RENAMED.get(name, name), None
    own = names.declared(cx.db, cx.ref.module).get(name)
    is_own = bool(own and describe(own) == "a function") or bool(cx.scope.function(name))
    if name in FUNCTIONS and not (is_own and is_aggregate(type)):
        parts = FUNCTIONS[name](idiom)
    elif is_own:
        parts = [f"{name}(", *commas([idiom.x, *(arg.span for arg in idiom.args)]), ")"]
    elif (found := names.member(cx.db, STD, ours)) and describe(found) == "a function":
        parts = idiom.as_call(ours)
    message = f"esque has no methods, so `.{name}()` cannot be called"
    if parts is None or not _is_positional(node.args):
        help = _advice(cx, ours) or "call a function as `f(x)`, or pipe into it with `x |> f`"
        return cx.report("E0209", message, method.name.span, help=help)
    return _instead(cx, message, node.span, parts)


def _is_positional(args: list[ast.Arg]) -> bool:
    """Whether the order of the arguments says all, as it does if only a lone axis is named."""
    labels = [arg.label.text for arg in args if arg.label]
    return not labels or (len(args) == 1 and labels[0] in ("axis", "dim"))


def _advice(cx: Context, name: str) -> str:
    return ADVICE.get(name) or (_DIFFERENT.format(name) if names.member(cx.db, STD, name) else "")

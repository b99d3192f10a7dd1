"""Written types and sizes, and the generics that they may mention."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from esque.base.dims import Dim
from esque.base.query import query
from esque.base.scalars import I64, SCALARS
from esque.base.wording import counted, listed
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.context.paths import is_path, peek
from esque.frontend.infer.core.lookup import lookup
from esque.frontend.infer.core.sizes import size_of_variable
from esque.frontend.inputs.sources import Sources, parsed
from esque.frontend.messages.typos import nearest
from esque.frontend.messages.unknown_names import misspelt, repeated
from esque.frontend.resolve import constants, names
from esque.frontend.resolve.targets import Binding, Item, describe
from esque.frontend.types import ERROR, UNIT, Size, Type, tensor, tree
from esque.frontend.types.limits import MAX_SIZE
from esque.frontend.types.sizes import combine
from esque.frontend.types.solver import BOUNDS, INTEGER, narrow
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Fix
from esque_syntax.source import Span

_BOUNDS = ("nat", "Numeric", "Integer", "Float", "Differentiable")


def declare_generics(
    cx: Context, node: ast.Function | ast.Struct | ast.Enum
) -> tuple[types.Generic, ...]:
    """Bind a declaration's generics. One with no bound is a size, unless it is used as a type."""
    unbounded = any(param.bound is None for param in node.generics)
    used = _used_as_types(cx.db, cx.ref.module, node, deep=True) if unbounded else set()
    return tuple(declare_generic(cx, param, param.name.text in used) for param in node.generics)


def declare_generic(cx: Context, param: ast.GenericParam, is_type: bool = False) -> types.Generic:
    name, bound = param.name, param.bound
    refuse_repeat(cx, name)
    if bound is not None and bound.text not in _BOUNDS:
        help = f"the bounds are {listed(_BOUNDS)}"
        misspelt(cx, "E0203", f"unknown bound `{bound.text}`", bound, _BOUNDS, help)
        guess = nearest(bound.text, _BOUNDS) or "nat"
        if guess != "nat":
            cx.bind("type", name, ERROR)
            return types.TypeParam(name.text, "Any")
    if (bound is None and is_type) or (bound is not None and bound.text in _BOUNDS[1:]):
        found = types.TypeParam(name.text, cast(types.Bound, bound.text) if bound else "Any")
        cx.bind("type", name, found)
        return found
    return cx.bind("shape", name, I64).symbol


def refuse_repeat(cx: Context, name: ast.Name, since: int = 0) -> None:
    """Names bound together, which is after the time `since`, must differ."""
    if name.text not in ("", "_") and (old := cx.scope.get(name.text)) and old.symbol.order > since:
        repeated(cx, name, old.span)


def _used_as_types(db: Sources, path: str, node: ast.Decl | None, deep: bool) -> set[str]:
    written: list[ast.Type | None] = []
    if isinstance(node, ast.Function):
        written = [node.result, *(param.type for param in node.params)]
    elif isinstance(node, ast.Struct):
        written = [field.type for field in node.fields]
    elif isinstance(node, ast.Enum):
        written = [field for variant in node.variants for field in variant.fields]

    def visit(type: ast.Type | None) -> Iterator[str]:
        if isinstance(type, ast.Name):
            yield type.text
        elif isinstance(type, ast.Index):
            yield from visit(type.base)
            owner = names.global_at(db, path, type.base) if deep else None
            if isinstance(owner, Item) and owner.kind in ("struct", "enum"):
                for is_type, arg in zip(_plainly_types(db, owner.ref), type.args):
                    yield from visit(arg if is_type else None)
        elif isinstance(type, ast.Paren | ast.Tuple | ast.FnType):
            for part in ast.children(type):
                yield from visit(cast(ast.Type, part))

    return {name for type in written for name in visit(type)}


@query
def _plainly_types(db: Sources, ref: types.Ref) -> tuple[bool, ...]:
    """Which of a struct's or enum's generics are types, judged without looking at any other."""
    node = parsed(db, ref).node
    assert isinstance(node, ast.Struct | ast.Enum)
    used = _used_as_types(db, ref.module, node, deep=False)
    return tuple(p.bound.text != "nat" if p.bound else p.name.text in used for p in node.generics)


@query
def generics_of(db: Sources, ref: types.Ref) -> tuple[types.Generic, ...]:
    """Of a struct or an enum. Its fields may need this, so it is found without them."""
    node = parsed(db, ref).node
    assert isinstance(node, ast.Struct | ast.Enum)
    return declare_generics(Context(db, ref), node)


def parameter_type(cx: Context, node: ast.Type) -> Type:
    """Like `value_type`, but it may be a function's."""
    if not isinstance(node := unwrap(node), ast.FnType):
        return value_type(cx, node)
    params = tuple(value_type(cx, param) for param in node.params)
    return types.Fn(params, value_type(cx, node.result) if node.result else UNIT)


def value_type(cx: Context, node: ast.Type) -> Type:
    match node := unwrap(node):
        case ast.Name(text="unit") if not _is_declared(cx, node):
            return UNIT
        case ast.Name() if node.text in SCALARS:
            return SCALARS[node.text]
        case ast.Name() | ast.Field():
            return _named(cx, node, None)
        case ast.Tuple():
            return types.Tuple(tuple(value_type(cx, item) for item in node.items))
        case ast.Index():
            return cx.limit(_indexed(cx, node))
        case ast.FnType():
            stored_function(cx, node.span)
        case ast.Error():
            pass
        case _:
            cx.report("E0203", "expected a type", node.span)
    return ERROR


def stored_function(cx: Context, span: Span) -> tree.Expr:
    help = "a function can be called, bound by `let`, or passed to a declared function"
    return cx.report("E0312", "a function cannot be returned or stored", span, help=help)


def names_type(cx: Context, node: ast.Expr) -> bool:
    """Whether something in a callee's brackets is a type, and not a size."""
    if isinstance(node, ast.Index):
        return names_type(cx, node.base)
    if isinstance(node, ast.Name) and (local := cx.scope.get(node.text)):
        return local.kind == "type"
    is_scalar = isinstance(node, ast.Name) and node.text in SCALARS
    return is_scalar or isinstance(node, ast.Tuple) or _is_declared(cx, node)


def _is_declared(cx: Context, node: ast.Expr) -> bool:
    found = peek(cx, node)
    return isinstance(found, Item) and found.kind in ("struct", "enum")


def _indexed(cx: Context, node: ast.Index) -> Type:
    base = node.base
    local = cx.scope.get(base.text) if isinstance(base, ast.Name) else None
    is_builtin = isinstance(base, ast.Name) and base.text in SCALARS
    if not is_builtin and not (local and local.kind == "type") and _is_declared(cx, base):
        owner = peek(cx, base)
        if isinstance(owner, Item) and generics_of(cx.db, owner.ref):
            return _named(cx, base, node)
    element = value_type(cx, base)
    dims = [dimension(cx, arg) for arg in node.args] if element is not ERROR else [None]
    return ERROR if None in dims else tensor(element, tuple(d for d in dims if d is not None))


def _named(cx: Context, node: ast.Expr, applied: ast.Index | None) -> Type:
    target = lookup(cx, node, "type")
    if isinstance(target, Binding) and target.kind == "type":
        return target.type
    if not isinstance(target, Item) or target.kind not in ("struct", "enum"):
        if target is not None:
            message = f"`{cx.quote(node.span)}` is {describe(target)}, not a type"
            cx.report("E0203", message, node.span)
        return ERROR
    generics, written = generics_of(cx.db, target.ref), applied.args if applied else []
    if len(written) != len(generics):
        name, takes = target.ref.name, counted(len(generics), "argument")
        message = f"`{name}` takes {takes}, but has {len(written)} here"
        help = f"it is declared as `{name}{types.show_generics(generics)}`"
        cx.report("E0305", message, (applied or node).span, help=help)
        return ERROR
    args = [generic_argument(cx, generic, arg) for generic, arg in zip(generics, written)]
    if any(arg is ERROR for arg in args):
        return ERROR
    return types.Named(target.ref, tuple(args))


def generic_argument(cx: Context, generic: types.Generic, node: ast.Expr) -> Type | Size:
    if isinstance(generic, types.Symbol):
        return written_size(cx, node) or ERROR
    type = value_type(cx, node)
    if narrow(type, BOUNDS[generic.bound]):
        return type
    message = f"`{generic.name}` must be {generic.bound}, which `{cx.show(type)}` is not"
    return cx.report("E0304", message, node.span).type


def dimension(cx: Context, node: ast.Expr) -> Size | None:
    size = written_size(cx, node)
    if size is not None and (size.as_int or 0) < 0 and not cx.values.has_folded_size:
        cx.report("E0309", f"a size cannot be negative, and this is {size}", node.span)
        return None
    return size


def written_size(cx: Context, node: ast.Expr) -> Size | None:
    """None has been reported."""
    match node := unwrap(node):
        case ast.IntLit() if node.value <= MAX_SIZE:
            return Dim.constant(node.value)
        case ast.IntLit():
            cx.report("E0309", "this size does not fit in an `i64`", node.span)
        case ast.Name() | ast.Field() if is_path(cx, node):
            return _size_named(cx, node)
        case ast.Unary() if node.op.text == "-":
            found = written_size(cx, node.operand)
            return found and -found
        case ast.Cast() if narrow(value_type(cx, node.type), INTEGER):
            return written_size(cx, node.value)
        case ast.Sum() | ast.Product():
            return _arithmetic(cx, node)
        case ast.Error():
            pass
        case _:
            _not_a_size(cx, node.span)
    return None


def _arithmetic(cx: Context, node: ast.Chain) -> Size | None:
    total, *operands = [written_size(cx, operand) for operand in node.operands]
    for op, right in zip(node.ops, operands):
        if total is None or right is None:
            return None
        if (total := combine(total, op.text, right)) is not None:
            continue
        if op.text not in "+-*/":
            _not_a_size(cx, node.span)
        elif op.text == "/" and right.as_int == 0:
            cx.report("E0309", "this size divides by zero", node.span)
        else:
            cx.report("E0506", "this size is too large", node.span)
    return total


def _not_a_size(cx: Context, span: Span) -> None:
    message = "a size in a type is made of integers, names and `+ - * /`"
    cx.report("E0309", message, span, help="bind this with `let`, and use its name here")


def _size_named(cx: Context, node: ast.Expr) -> Size | None:
    if isinstance(node, ast.Name) and node.text and not cx.scope.get(node.text):
        hidden = peek(cx, node)
        if hidden is None or (describe(hidden) == "a function" and node.text[0].isupper()):
            _undeclared_size(cx, node)
            return None
    target = lookup(cx, node)
    if isinstance(target, Binding) and target.kind != "type":
        is_pending = target.kind == "parameter" and not target.annotated  # so it is no scalar
        if not target.mutable and not is_pending and narrow(target.type, INTEGER):
            return None if target.type is ERROR else size_of_variable(cx, target.symbol)
        why = "it is mutable" if target.mutable else "it is not an integer"
    elif isinstance(target, Item) and target.kind == "dim":
        symbol = constants.named_size(cx.db, target.ref)
        return symbol and Dim.of(symbol)
    elif isinstance(target, Item) and target.kind == "const":
        found = constants.number(cx.db, target.ref)
        if found and not found.is_float and abs(found.value) <= MAX_SIZE:
            return Dim.constant(int(found.value))
        if target.ref in constants.circular(cx.db, target.ref.module):
            return None
        why = "its value is not arithmetic on integers"
    elif target is None:
        return None
    else:
        why = f"it is {describe(target)}"
    cx.report("E0309", f"`{cx.quote(node.span)}` cannot be a size, because {why}", node.span)
    return None


def _undeclared_size(cx: Context, name: ast.Name) -> None:
    """The usual cause is a shape parameter that is not in the brackets."""
    node = cx.source.node
    message = f"unknown size `{name.text}`"
    if any(found.message == message for found in cx.results.diagnostics):
        return
    is_typo = nearest(name.text, cx.scope.visible)
    if is_typo or not isinstance(node, ast.Function | ast.Struct | ast.Enum):
        misspelt(cx, "E0201", message, name, cx.scope.visible)
        return
    at = node.generics[-1].span.end if node.generics else node.name.span.end
    text = f", {name.text}" if node.generics else f"[{name.text}]"
    fix = Fix.replace(f"Declare `{name.text}`", Span(at, at), text)
    declared = ", ".join([*(param.name.text for param in node.generics), name.text])
    help = f"declare it as a shape parameter: `{node.name.text}[{declared}]`"
    cx.report("E0201", message, name.span, help=help, fixes=[fix])

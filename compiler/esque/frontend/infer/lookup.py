"""Finds what a name means inside a declaration, and says what to write when it means nothing."""

from __future__ import annotations

from esque.base.scalars import SCALARS
from esque.frontend.infer.context import Context
from esque.frontend.infer.false_friends import could_be_mistyped, missing_type
from esque.frontend.infer.spelling import listed, nearest
from esque.frontend.resolve import names
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.facts import STD, Binding, Global, Item, Member, Module, Target
from esque.frontend.resolve.sources import exists, heads, parsed
from esque.frontend.types import Fn, Named, element_of
from esque_syntax import ast
from esque_syntax.diagnostics import Fix

_LIBRARIES = ("np", "numpy", "jnp", "jax", "torch", "math", "F", "nn")
# What other languages call the things that esque has.
RENAMED = {
    "True": "true", "False": "false", "pi": "PI", "inf": "INF", "nan": "NAN",
    "where": "select", "maximum": "max", "minimum": "min", "power": "pow", "clip": "clamp",
    "concatenate": "concat", "cat": "concat", "rev": "reverse",
    "isnan": "is_nan", "ln": "log", "gammaln": "lgamma", "expit": "sigmoid",
    "isfinite": "is_finite", "arctan2": "atan2", "absolute": "abs", "fabs": "abs", "vmap": "map",
    "identity": "eye", "detach": "stop_gradient", "println": "print", "average": "mean",
    "float": "f32", "float32": "f32", "float64": "f64", "double": "f64", "int": "i32",
    "int32": "i32", "int64": "i64", "usize": "i64", "str": "string", "void": "unit",
    "int8": "i8", "int16": "i16", "uint8": "u8", "uint16": "u16", "uint32": "u32", "uint64": "u64",
    "long": "i64", "print_i64": "print", "print_f64": "print", "sgn": "sign", "rint": "round",
    "bitwise_and": "bit_and", "bitwise_or": "bit_or", "bitwise_xor": "bit_xor",
    "left_shift": "shift_left", "right_shift": "shift_right",
}  # fmt: skip
ADVICE = {
    "len": "a tensor's length is in its type: name it, as in `fn f[N](x: f32[N])`, and use `N`",
    "flip": "`reverse(x)` flips the leading axis",
    "range": "write a range as `0..n`",
    "arange": "write a range as `0..n`",
    "array": "write a tensor as `[1.0, 2.0]`",
    "tensor": "write a tensor as `[1.0, 2.0]`",
    "matmul": "write a matrix product as `a @ b`",
    "prod": "`*/x` multiplies along the last axis",
    "std": "write `sqrt(mean(pow(x .- mean(x), 2)))`",
    "var": "write `mean(pow(x .- mean(x), 2))`",
    "any": "write `sum(mask as i32) > 0`",
    "all": "write `sum(!mask as i32) == 0`",
    "stack": "write `[a, b]`",
    "full": "write `x .* ones(n)`",
    "square": "write `x .* x`",
    "ones_like": "write `zeros_like(x) .+ 1`",
    "linspace": "write `a .+ (b - a) .* (0..n) as f32 ./ (n - 1) as f32`",
    "diag": "write `tabulate(N, |i| m[i, i])` for a diagonal, or `eye(N) .* v` for a matrix",
    "trace": "write `+/tabulate(N, |i| m[i, i])`",
    "tril": "write `tabulate(N, N, |i, j| if j <= i { m[i, j] } else { 0 })`",
    "triu": "write `tabulate(N, N, |i, j| if j >= i { m[i, j] } else { 0 })`",
    "inv": "write `solve(m, eye(N))`, or `solve(m, v)` for the inverse times a vector",
    **dict.fromkeys(
        ("det", "logdet", "slogdet"),
        "if `m` is positive definite, its determinant's logarithm is "
        "`let l = cholesky(m) in 2 * +/tabulate(N, |i| log(l[i, i]))`",
    ),
    "diff": "write `v[1..N] .- v[0..N-1]`",
    "roll": "write `concat(v[N-k..], v[..N-k])`, or read `v[(i + N - k) % N]` in a `tabulate`",
    "pad": "write `concat(zeros(k), v, zeros(k))`",
    **dict.fromkeys(
        ("conv1d", "convolve", "correlate"),
        "write `tabulate(N - K + 1, |i| dot(v[i..i+K], w))`, which does not flip `w`",
    ),
    "einsum": "write the sum out, as in `tabulate(N, |i| +/tabulate(N, |j| m[i, j] * v[j]))`",
    "cross": "write `a[[1, 2, 0]] .* b[[2, 0, 1]] .- a[[2, 0, 1]] .* b[[1, 2, 0]]`",
    "cumprod": "write `scan(1, mul, v)`",
    "log2": "write `log(x) ./ log(2)`",
    "log10": "write `log(x) ./ log(10)`",
    "exp2": "write `pow(2, x)`",
    "rsqrt": "write `1 ./ sqrt(x)`",
    "sinh": "write `(expm1(x) .- expm1(-x)) ./ 2`",
    "cosh": "write `(exp(x) .+ exp(-x)) ./ 2`",
    **dict.fromkeys(("atanh", "arctanh"), "write `(log1p(x) .- log1p(-x)) ./ 2`"),
    **dict.fromkeys(("asinh", "arcsinh"), "write `log(x .+ sqrt(x .* x .+ 1))`"),
    **dict.fromkeys(("asin", "arcsin"), "write `atan2(x, sqrt(1 .- x .* x))`"),
    **dict.fromkeys(("acos", "arccos"), "write `atan2(sqrt(1 .- x .* x), x)`"),
    **dict.fromkeys(("atan", "arctan"), "write `atan2(x, 1)`"),
    "silu": "write `x .* sigmoid(x)`",
    "leaky_relu": "write `max(x, 0.01 .* x)`",
    "elu": "write `select(x .> 0, x, expm1(min(x, 0)))`",
    "relu6": "write `clamp(x, 0, 6)`",
    "softmin": "write `softmax(-x)`",
    "logit": "write `log(x) .- log1p(-x)`",
    **dict.fromkeys(("log_sigmoid", "logsigmoid", "log_expit"), "write `-softplus(-x)`"),
    **dict.fromkeys(("acosh", "arccosh"), "write `log(x .+ sqrt((x .- 1) .* (x .+ 1)))`"),
    **dict.fromkeys(("digamma", "psi"), "write `polygamma(0, x)`"),
    "trigamma": "write `polygamma(1, x)`",
    "gamma": "for a positive argument, write `exp(lgamma(x))`",
    "erfc": "write `2 .* ndtr(-sqrt(2) .* x)`",
    "sinc": "write `select(x .== 0, 1, sin(PI .* x) ./ (PI .* x))`",
    "xlogy": "write `mul_zero(x, log(v))`",
    "exp10": "write `pow(10, x)`",
    **dict.fromkeys(("amax", "amin"), "`max/x` and `min/x` take the extreme along the last axis"),
    "median": "for an odd length, write `sort(v)[N / 2]`",
    "inverse": "write `solve(m, eye(N))`, or `solve(m, v)` for the inverse times a vector",
    **dict.fromkeys(
        ("expm", "logm", "sqrtm"),
        "the library has no functions of whole matrices: its own work element by element",
    ),
}
_WORDS = {
    "None": "add an axis with `reshape` or `broadcast`; for a missing value, declare an enum",
    "while": "loop with `iterate_until(init, step, done, max)`, or with `for` in a kernel",
    "break": "loops have no `break`: use `return`, or `iterate_until`",
    "continue": "loops have no `continue`: put the rest of the body in an `if`",
    "and": "write `&&`",
    "or": "write `||`",
    "not": "write `!`",
}


def is_path(cx: Context, node: ast.Expr, is_called: bool = False) -> bool:
    """Whether this is a name, or a dotted name that leads through modules and enums."""
    if isinstance(node, ast.Name):
        return True
    if not isinstance(node, ast.Field):
        return False
    if not isinstance(root := _root(node), ast.Name):
        return False
    if local := cx.local(
        root.text
    ):  # a variable `std` hides the module only where it could be meant
        has_fields = isinstance(element_of(cx.solver.resolve(local.type)), Named)
        return peek(cx, node) is not None and (is_called or not has_fields)
    owner = peek(cx, node.base)
    if owner is None:
        return peek(cx, root) is None
    return isinstance(owner, Module) or (isinstance(owner, Item) and owner.kind == "enum")


def _root(node: ast.Expr) -> ast.Expr:
    while isinstance(node, ast.Field):
        node = node.base
    return node


def peek(cx: Context, node: ast.Expr) -> Global | None:
    """What a name or a dotted name means at the top level. Nothing is reported or recorded."""
    if isinstance(node, ast.Name):
        return names.resolve(cx.db, cx.ref.module, node.text)
    if isinstance(node, ast.Field) and (owner := peek(cx, node.base)):
        return names.member_of(cx.db, owner, node.name.text)
    return None


def local_function(cx: Context, name: str) -> Binding | None:
    """The innermost function of this name: a call skips locals that are not functions."""
    local = cx.scope.get(name)
    while local and not isinstance(local.binding.type, Fn):
        local = local.shadowed
    return local.binding if local else None


def lookup(cx: Context, node: ast.Expr, wanted: str = "value") -> Target | None:
    """What a path means, as a "value", "function", "type" or a member's "owner".

    None has been reported.
    """
    if isinstance(node, ast.Field):
        return _member(cx, node)
    assert isinstance(node, ast.Name)
    local = cx.local(node.text)
    if wanted == "function":
        local = local_function(cx, node.text) or (None if peek(cx, node) else local)
    elif wanted == "type" and local and local.kind != "type" and peek(cx, node):
        local = None
    if local:
        cx.use(local, node.span)
        return local
    if (found := peek(cx, node)) is None:
        _unknown(cx, node, wanted)
    else:
        cx.facts.references[node.span] = found
    return found


def _member(cx: Context, node: ast.Field) -> Target | None:
    base, name = node.base, node.name
    root = _root(node)
    if isinstance(root, ast.Name) and root.text in _LIBRARIES and not peek(cx, root):
        _foreign(cx, node)
        return None
    if not isinstance(base, ast.Name | ast.Field):
        cx.report("E0203", "this is not a module or an enum", base.span)
        return None
    is_unknown = isinstance(base, ast.Name) and not cx.local(base.text) and not peek(cx, base)
    if (owner := lookup(cx, base, "owner" if is_unknown else "type")) is None:
        return None
    found = None if isinstance(owner, Binding) else names.member_of(cx.db, owner, name.text)
    if found is not None:
        cx.facts.references[name.span] = found
    elif isinstance(owner, Module):
        if owner.path == STD or exists(cx.db, owner.path):
            message, is_std = f"`{cx.quote(base.span)}` has no `{name.text}`", owner.path == STD
            if is_std and name.text in RENAMED:
                _renamed(cx, "E0201", message, name)
            elif is_std and name.text in ADVICE:
                cx.report("E0201", message, name.span, help=ADVICE[name.text])
            else:
                known = _meant(cx, name.text) if is_std else names.declared(cx.db, owner.path)
                cx.misspelt("E0201", message, name, known)
    else:
        declared = parsed(cx.db, owner.ref).node if isinstance(owner, Item) else None
        variants = declared.variants if isinstance(declared, ast.Enum) else []
        message = f"`{cx.quote(base.span)}` has no variant `{name.text}`"
        cx.misspelt("E0208", message, name, [variant.name.text for variant in variants])
    return found


def _meant(cx: Context, name: str) -> list[str]:
    """The name in the library that this one may be a misspelling of, if there is one."""
    near = nearest(name, (ours for ours in names.library(cx.db) if ours[0] != "_"))
    return [near] if near and could_be_mistyped(name, near) else []


def _renamed(cx: Context, code: str, message: str, name: ast.Name) -> None:
    new, is_bare = RENAMED[name.text], cx.text[name.span.start - 1] != "."
    new = cx.library_name(new) if is_bare and names.member(cx.db, STD, new) else new
    fix = Fix.replace(f"Change to `{new}`", name.span, new)
    cx.report(code, message, name.span, help=f"esque calls this `{new}`", fixes=[fix])


def _foreign(cx: Context, node: ast.Field) -> None:
    """`np.exp`"""
    name = RENAMED.get(node.name.text, node.name.text)
    message = f"esque has no `{cx.quote(node.base.span)}`: its library needs no prefix"
    if name in SCALARS or names.member(cx.db, STD, name):
        name = name if name in SCALARS else cx.library_name(name)
        fix = Fix.replace(f"Change to `{name}`", node.span, name)
        cx.report("E0209", message, node.span, help=f"write `{name}`", fixes=[fix])
    else:
        cx.report("E0209", message, node.span, help=ADVICE.get(name) or missing_type(name) or "")


def _unknown(cx: Context, name: ast.Name, wanted: str) -> None:
    own = names.declared(cx.db, cx.ref.module)
    code, noun = ("E0203", "type") if wanted == "type" else ("E0201", "name")
    message = f"unknown {noun} `{name.text}`"
    if name.text in SCALARS:
        help = f"to convert a value, write `x as {name.text}`"
        cx.report("E0204", f"`{name.text}` is a type, not a value", name.span, help=help)
    elif parts := _separate_gradients(cx, name.text):
        message = f"`{name.text}` cannot be called: its `@grad`s define only {listed(parts)}"
        help = "to have it too, declare its result as the tuple of the gradients"
        cx.report(code, message, name.span, help=help)
    elif name.text in RENAMED:
        _renamed(cx, code, message, name)
    elif owner := _imported_from(cx, name.text, own):
        fix = Fix.replace(f"Change to `{owner}.{name.text}`", name.span, f"{owner}.{name.text}")
        cx.report(code, message, name.span, help=f"write `{owner}.{name.text}`", fixes=[fix])
    elif advice := (ADVICE if wanted == "function" else {}).get(name.text, _WORDS.get(name.text)):
        cx.report("E0209", f"esque has no `{name.text}`", name.span, help=advice)
    elif wanted == "type" and (advice := missing_type(name.text)):
        cx.report(code, message, name.span, help=advice)
    elif wanted == "type":
        generics = [n for n, local in cx.scope.items() if local.binding.kind == "type"]
        types = [n for n, found in own.items() if describe(found) in ("a struct", "an enum")]
        help = f"a type parameter is declared in brackets, as in `fn f[{name.text}: Float]`"
        known = [*SCALARS, "unit", *generics, *types]
        cx.misspelt(code, message, name, known, help if len(name.text) == 1 else "")
    else:
        help = f"if it is a module, write `import {name.text}`" if wanted == "owner" else ""
        cx.misspelt(
            code, message, name, [*cx.scope, *own, *([] if help else _meant(cx, name.text))], help
        )


def _separate_gradients(cx: Context, name: str) -> tuple[str, ...]:
    found = (head for _, head in heads(cx.db, cx.ref.module) if head and head.name == name)
    return next((head.members for head in found if head.kind == "function"), ())


def _imported_from(cx: Context, name: str, own: dict[str, Global]) -> str | None:
    modules = ((alias, found) for alias, found in own.items() if isinstance(found, Module))
    return next((alias for alias, m in modules if names.member(cx.db, m.path, name)), None)


def describe(target: Target) -> str:
    if isinstance(target, Binding):
        return {"shape": "a shape parameter", "type": "a type"}.get(target.kind, "a variable")
    if isinstance(target, Module):
        return "a module"
    if isinstance(target, Builtin):
        return "a function" if "(" in target.signature else "a constant"
    if isinstance(target, Member):
        return f"a {target.kind}"
    nouns = {"enum": "an enum", "const": "a constant", "dim": "a named size"}
    return nouns.get(target.kind, f"a {target.kind}")

"""What NumPy, PyTorch, JAX and other languages call things, and what esque writes instead."""

from __future__ import annotations

import re

ALONG_LAST_AXIS = "argmax argmin cumsum norm logsumexp softmax log_softmax sort argsort"
LIBRARIES = ("np", "numpy", "jnp", "jax", "torch", "math", "F", "nn")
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
KEYWORDS = {
    "None": "add an axis with `reshape` or `broadcast`; for a missing value, declare an enum",
    "while": "loop with `iterate_until(init, step, done, max)`, or with `for` in a kernel",
    "break": "loops have no `break`: use `return`, or `iterate_until`",
    "continue": "loops have no `continue`: put the rest of the body in an `if`",
    "and": "write `&&`",
    "or": "write `||`",
    "not": "write `!`",
}


def missing_type(name: str) -> str | None:
    """Advice for a type of number that other languages have."""
    if re.fullmatch(r"(b?f|fp|b?float)(8|16|80|128)|half|longdouble", name):
        return "the floats are `f32` and `f64`"
    if re.fullmatch(r"(i|u|u?int)(1|2|4|128|256)", name):
        return "the integers have 8, 16, 32 or 64 bits"
    if re.fullmatch(r"c(32|64|128)|complex\d*", name):
        return "there are no complex numbers: keep the two parts in a struct"
    return None


def arity_advice(name: str, given: int) -> str:
    """For a function of the library that is called as its namesake is."""
    if name in ("max", "min") and given == 1:
        return f"for the {name}imum along a tensor's last axis, write `{name}/v`"
    if name in ("sum", "mean") and given == 2:
        return "to sum along one axis, write `+/[axis=0] x`" + ", and divide" * (name == "mean")
    if name in ("concat", "reshape"):
        return "give the arguments one by one, not in a list or a tuple"
    if name in ALONG_LAST_AXIS.split():
        return "it works along the last axis; `transpose` brings another one there"
    return ""

"""The names that the prelude cannot define: the primitives, and those with rules of their own.

Each reaches the typed tree as a `tree.Builtin` with the arguments written here, except that:

- a size (`m, n, ...`) is an `i64` expression whose value the result's type already gives;
- an axis is a `Literal`, and `transpose` always has its whole permutation;
- a function is a `Lambda` or the `Use` of one;
- those in `REWRITTEN` never appear, as the checker spells them with other things.
"""

# ruff: noqa: E501
from __future__ import annotations

from typing import NamedTuple

from esque.base import primitives


class Builtin(NamedTuple):
    name: str
    group: str  # its heading in the library reference
    signature: str
    doc: str
    file: str  # where its row is


# In a signature, `T[..]` is a scalar or a tensor of any rank, and `D` is any Differentiable.
_TABLE = """
Whole tensor
sum(x: T[..]) -> T :: The sum over all axes, or of all the floats in a Differentiable.
mean(x: T[..]) -> T :: The mean of floats over all axes.

Shape
zeros(m, n, ...) -> T[m, n, ...] :: All 0 or `false`. `T` is what its use needs, by default `f32`.
ones(m, n, ...) -> T[m, n, ...] :: All 1. `T` is what its use needs, by default `f32`.
zeros_like(x: T) -> T :: A value of the same type, shape and variant, with 0 for every number.
broadcast(x: T[..], axis, m, n, ...) -> T[..] :: Repeats `x` along new axes inserted at `axis`.
transpose(a: T[..], axis, ...) -> T[..] :: Puts the axes in this order; by default swaps the last two.
reshape(a: T[..], m, n, ...) -> T[m, n, ...] :: The same elements in row-major order, in a new shape.
concat(a: T[M, ..], b: T[N, ..]) -> T[M+N, ..] :: Joins two or more tensors along their leading axis.
reverse(a: T[N, ..]) -> T[N, ..] :: Flips the leading axis.
scatter_add(base: T[N, ..], indices: I[K], values: T[K, ..]) -> T[N, ..] :: `base` with each `values[k]` added at `indices[k]`. Repeats add up.

Loops
tabulate(n, ..., f: fn(i32, ...) -> A) -> A[n, ...] :: `[f(0), ..., f(n-1)]`, with an axis for each size.
map(v: A[N], ..., f: fn(A, ...) -> B) -> B[N] :: Applies `f` along the leading axis of one tensor or several.
fold(init: S, f: fn(S, A) -> S, v: A[N]) -> S :: The last running value of `f(state, element)`.
scan(init: S, f: fn(S, A) -> S, v: A[N]) -> S[N] :: Every running value of `f(state, element)`, without `init`.
scan_with(init: S, f: fn(S, A) -> (S, B), v: A[N]) -> (S, B[N]) :: The last state and all the outputs of `f`.
iterate(n: I, init: S, f: fn(S) -> S) -> S :: `f` applied `n` times.
iterate_until(init: S, step: fn(S) -> S, done: fn(S) -> bool, max: I) -> S :: Steps, then tests, until `done` holds or `max` steps are taken.
each(v: A[N], f: fn(A) -> B) -> unit :: Calls `f` on each element in turn.

Differentiation
grad(f: fn(D) -> T, x: D) -> D :: The gradient of `f` at `x`.
value_and_grad(f: fn(D) -> T, x: D) -> (T, D) :: `f(x)` and its gradient. `f` may return `(loss, extra)`.
jvp(f: fn(D) -> E, x: D, dx: D) -> (E, E) :: `f(x)` and its derivative along `dx`, in forward mode.
vjp(f: fn(D) -> E, x: D, dy: E) -> (E, D) :: `f(x)` and `dy` pulled back through `f`, in reverse mode.
jacobian(f: fn(T[..]) -> U[..], x: T[..]) -> U[..] :: Every partial derivative: the result's axes, then those of `x`.
hessian(f: fn(T[..]) -> U, x: T[..]) -> T[..] :: Every second derivative: the axes of `x`, twice.
check_grad(f: fn(D) -> E, x: D) -> bool :: Whether the derivatives of `f` at `x` agree with finite differences. Only `esque test` runs it.
stop_gradient(x: T) -> T :: `x`, treated as a constant by differentiation.

Other
uniform(seed: I, m, n, ...) -> T[m, n, ...] :: Floats from 0 up to 1, the same for the same seed.
normal(seed: I, m, n, ...) -> T[m, n, ...] :: Standard normal floats, the same for the same seed.
PI: T :: 3.14159..., in the float type that its use needs.
INF: T :: Infinity, in the float type that its use needs.
NAN: T :: Not a number, in the float type that its use needs.
assert(condition: bool, why: string) -> unit :: A run-time error unless `condition` holds. `why` is optional.
fail(why: string) -> T :: A run-time error, of whatever type is needed.
print(x: T) -> T :: Prints any value on a line and returns it. It is `@io`.
print_i32(x: i32) -> i32 :: Prints an integer on a line and returns it. It is `@io`.
print_f32(x: f32) -> f32 :: Prints a float with six decimals on a line and returns it. It is `@io`.
print_str(x: string) -> string :: Prints a string with no newline and returns it. It is `@io`.
"""


def _read(table: str) -> dict[str, Builtin]:
    found = {}
    for section in table.strip().split("\n\n"):
        group, *lines = section.split("\n")
        for line in lines:
            signature, doc = line.split(" :: ")
            name = signature.split("(")[0].split(":")[0]
            found[name] = Builtin(name, group, signature, doc, __file__)
    return found


BUILTINS = {
    name: Builtin(name, "Element-wise", primitive.signature, primitive.doc, primitives.__file__)
    for name, primitive in primitives.PRIMITIVES.items()
    if primitive.doc
} | _read(_TABLE)

TRANSFORMS = frozenset({"grad", "value_and_grad", "jvp", "vjp", "jacobian", "hessian"})
# `uniform(seed, m, n)` is `reshape(_uniform[T, m*n](seed as u64), m, n)`, and likewise `normal`.
REWRITTEN = frozenset({"add", "mul", "mean", "uniform", "normal", "PI", "INF", "NAN"})

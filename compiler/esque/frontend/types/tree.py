"""The typed tree: a checked function with nothing left to resolve or infer.

Spans are relative to the declaration. Operands are evaluated left to right. Pipelines, folds,
constants, named axes and labelled arguments are gone, and a function that is passed by name has
become a lambda that calls it.

Every symbol in a size is one of these, so its value can be found when the program runs:

- a shape parameter, of the function or of a `VariantPattern`;
- an immutable integer variable that a parameter, `Bind` or `For` binds;
- a named size, which carries its `value`.

An opaque size is a variable that the checker made: `zeros(f(x))` holds
`Block([Let(Bind(s), f(x))], SizeValue(s))`. So a variable stays readable in sizes after its `Block`
ends, until the end of the branch, loop body or lambda around it, and a node's own sizes can be
computed once its operands have been.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from esque.frontend.types import Derivation, Ref, Size, Symbol, Type
from esque_syntax.ast import Node
from esque_syntax.source import Span


class Typed(Node):
    type: Type


class Literal(Typed):
    """A scalar. A number is an `int` or a `float` as written, whatever its type is."""

    value: int | float | bool | str


class Use(Typed):
    symbol: Symbol


class SizeValue(Typed):
    """A size as a number of any type. An integer type that cannot hold it is a run-time error."""

    size: Size


class MakeTuple(Typed):
    """A tuple, `unit`, or a struct with its fields in declaration order."""

    items: list[Expr]


class MakeVariant(Typed):
    variant: int
    sizes: tuple[Size, ...]  # the variant's own
    items: list[Expr]


class MakeTensor(Typed):
    """Stacks its items, which may be tensors, along a new leading axis."""

    items: list[Expr]


class Range(Typed):
    """`start, start + 1, ...`: the type says how many."""

    start: Expr


class Field(Typed):
    """Of a tuple or a struct; of a tensor of structs, that field of them all."""

    value: Expr
    position: int


class At(Node):
    """One position, of any integer type, which removes its axis."""

    index: Expr


class Slice(Node):
    start: Expr | None  # None for a whole axis, `..`
    length: Size


class Gather(Node):
    """Replaces its axis by the axes of an integer tensor. An `Index` has at most one."""

    indices: Expr


class Index(Typed):
    value: Expr
    axes: list[At | Slice | Gather]  # for the leading axes; the others are kept whole


class Unary(Typed):
    op: str  # "-" or "!", element-wise; "-" also leaf by leaf
    operand: Expr


class Step(Typed):
    """One operator of a `Chain`. Its type and span are those of the chain up to here."""

    op: str  # without its dot: + - * / % == != < <= > >= && || @
    operand: Expr


class Chain(Typed):
    """Operators from left to right. `&&` and `||` short-circuit.

    Arithmetic and comparisons broadcast: one side's axes are the other's trailing axes. Arithmetic
    on a tuple, struct, enum or `Differentiable` works leaf by leaf. The other side then has the
    same type, or is a float scalar, which is converted to each leaf's type. Leaves that are not
    floats come from the first such operand, and enums whose variants differ are a run-time error.

    `@` follows NumPy: a vector on either side loses its axis, and leading batch axes are equal or
    missing from one side.
    """

    first: Expr
    steps: list[Step]


class Cast(Typed):
    """Converts each element to this type's element type."""

    value: Expr


class Resize(Typed):
    """The same value, once each size in its type is found equal to this type's at run time."""

    value: Expr


class Reduce(Typed):
    """Removes `axis` of a tensor, or with `keep` repeats the result along it."""

    op: str  # "+", "*", "max" or "min"
    value: Expr
    axis: int
    keep: bool


class Fold(Typed):
    """Like `Reduce`, but strictly from the left, by a function of two elements.

    Without `init` it starts from the first element, and an empty axis is a run-time error.
    """

    function: Expr
    init: Expr | None  # one element, whatever the rank of `value`
    value: Expr
    axis: int
    keep: bool


class Lambda(Typed):
    """Captures variables by value, as they are where it is written."""

    params: list[Pattern]
    body: Expr


class MutRef(Typed):
    """`&mut a`, as an argument of a `Call`, which assigns the variable when it returns."""

    symbol: Symbol


class Call(Typed):
    """A call of a declared function, or the use of a constant that is not a plain number.

    `generics` gives an argument for each of the signature's. A shape argument below 0 is a
    run-time error. An argument that the signature's sizes mention ends in a `SizeValue`.

    An `@elementwise` function whose arguments are not all scalars has `lifting == "elementwise"`:
    they combine as in a `Chain`, and `generics` holds their element type, or the whole type where
    that is worked on leaf by leaf. A `@batched` one has `lifting == "batched"` when some arguments,
    marked in `batched`, have the extra leading axes `batch`.
    """

    function: Ref
    generics: tuple[Type | Size, ...]
    args: list[Expr]
    lifting: str | None
    batch: tuple[Size, ...]
    batched: tuple[bool, ...]


class Apply(Typed):
    """A call of a function value: a `Lambda`, or the `Use` of a parameter or `let` that is one."""

    function: Expr
    args: list[Expr]


class Builtin(Typed):
    """A call of a primitive, with its arguments as `builtins.BUILTINS` describes them."""

    name: str
    args: list[Expr]


class IfArm(Node):
    condition: Expr
    body: Expr


class If(Typed):
    arms: list[IfArm]
    otherwise: Expr  # `unit` where the source has no `else`


class MatchArm(Node):
    pattern: Pattern
    guard: Expr | None
    body: Expr


class Match(Typed):
    """Takes the first arm that fits. If none does, that is a run-time error."""

    subject: Expr
    arms: list[MatchArm]


class Block(Typed):
    statements: list[Statement]
    value: Expr


class Return(Typed):
    """Leaves the innermost lambda or function, also from inside a `For`.

    Like `fail`, it has whatever type its place needs.
    """

    value: Expr


class Invalid(Typed):
    """Something that has been reported. A program without errors has none."""


class Bind(Typed):
    symbol: Symbol


class Wildcard(Typed):
    pass


class TuplePattern(Typed):
    items: list[Pattern]


class VariantPattern(Typed):
    variant: int
    sizes: tuple[Symbol, ...]  # binds each of the variant's own sizes, named in the source or not
    items: list[Pattern]


class Let(Node):
    """Binds, or with a `Wildcard` only evaluates. A misfit is a run-time error."""

    pattern: Pattern
    value: Expr
    mutable: bool


class Assign(Node):
    """`target op= value`. The value is computed first, and is broadcast as in a `Chain`.

    The target is the `Use` of a mutable variable under any `Field`s and `Index`es (with no
    `Gather`), or for a plain `=` a `MakeTuple` of targets and `Wildcard`s.
    """

    target: Expr
    op: str | None  # "+", "-", "*", "/" or "%"; None for `=`
    value: Expr


class For(Node):
    """Runs over `start..stop`, whose type the variable has; no steps if `stop <= start`."""

    variable: Bind
    start: Expr
    stop: Expr
    reverse: bool
    body: Expr
    inclusive: bool  # `start..=stop`


class Body(Node):
    """A function's body, in which its signature's symbols are bound.

    With a `derivation` the function returns that derivative of `value`. One gradient is returned
    bare and several as a tuple, and "value_and_grad" puts the value first in one flat tuple.
    """

    value: Expr
    derivation: Derivation | None
    # The floats that are `f32` only because nothing needs another type, grouped by shared type.
    defaulted: tuple[tuple[Typed, ...], ...]


Expr: TypeAlias = (
    Literal | Use | SizeValue | MakeTuple | MakeVariant | MakeTensor | Range | Field | Index | Unary
    | Chain | Cast | Resize | Reduce | Fold | Lambda | MutRef | Call | Apply | Builtin | If | Match
    | Block | Return | Wildcard | Invalid
)  # fmt: skip
Pattern: TypeAlias = Bind | Wildcard | Literal | TuplePattern | VariantPattern
Statement: TypeAlias = Let | Assign | For


def tail(expr: Expr) -> Expr:
    """The expression that gives a block its value."""
    while isinstance(expr, Block):
        expr = expr.value
    return expr


def binary(span: Span, type: Type, left: Expr, op: str, right: Expr) -> Chain:
    return Chain(span, type, left, [Step(span, type, op, right)])


Path: TypeAlias = tuple[int, ...]  # a part of a tuple or a struct, by the position at each level


def variables(target: Node, out_of: Path = ()) -> Iterator[tuple[Symbol, Path, Path]]:
    """Those of a pattern or a target: each, its part that is set, and the value's that sets it."""
    into: Path = ()
    while isinstance(target, Field | Index):
        into = (target.position, *into) if isinstance(target, Field) else into
        target = target.value
    if isinstance(target, Bind | Use):
        yield target.symbol, into, out_of
    elif isinstance(target, TuplePattern | VariantPattern | MakeTuple):
        for position, item in enumerate(target.items):
            yield from variables(item, (*out_of, position))

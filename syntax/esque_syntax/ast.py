"""The syntax tree of one declaration.

Spans are offsets into the declaration's own text, so a tree stays valid when the declaration
moves. Nodes are never changed after parsing, and they compare and hash by identity.

Operator chains, `else if` arms and `let ... in` runs are flat, so long programs make shallow trees.
Types are expressions (`f32[N]` is an `Index` of a `Name`), because only the checker can tell what
`x[...]` means. A part that did not parse is an `Error`, and a name that is missing has empty text;
both have been reported already.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias, dataclass_transform

from esque_syntax.source import Span


@dataclass_transform(eq_default=False)
class _NodeClass(type):
    """Makes slots and a constructor from annotations, at a tenth of a dataclass's import time."""

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> _NodeClass:
        own = tuple(body.get("__annotations__", ()))
        fields = (*(vars(bases[0])["__match_args__"] if bases else ()), *own)
        stores = "; ".join(f"self.{field} = {field}" for field in fields)
        exec(f"def __init__(self, {', '.join(fields)}): {stores}", {}, body)
        return super().__new__(
            mcs, name, bases, {**body, "__slots__": own, "__match_args__": fields}
        )


class Node(metaclass=_NodeClass):
    span: Span

    def __repr__(self) -> str:
        shown = ", ".join(repr(value) for _, value in fields(self))
        return f"{type(self).__name__}({shown})"


class Name(Node):
    """An identifier, where it is used or where it is bound."""

    text: str


class Op(Node):
    """An operator as written: `.*`, `+/`, `..=`, `+=`."""

    text: str
    options: FoldOptions | None  # only on a reduction or a `/`


class FoldOptions(Node):
    """The `[axis=0, keep]` after a reduction or a fold's `/`."""

    axis: Expr | None
    keep: bool


class Error(Node):
    """An expression, type or pattern that did not parse."""

    parts: list[Expr]  # the whole expressions found in it, for the editor


# Expressions


class IntLit(Node):
    value: int  # negative only in a pattern
    suffix: str | None  # an integer type's name; `1_f64` is a FloatLit


class FloatLit(Node):
    value: float
    digits: str  # the exact decimal text, without `_` or suffix
    suffix: str | None


class CharLit(Node):
    value: int


class BoolLit(Node):
    value: bool


class StringLit(Node):
    value: str


class TensorLit(Node):
    items: list[Expr]


class Tuple(Node):
    """`(a, b)` or `(a,)`; `()` is the unit value or type."""

    items: list[Expr]


class Paren(Node):
    inner: Expr


class Unary(Node):
    op: Op  # `-` or `!`
    operand: Expr


class Reduce(Node):
    op: Op  # `+/`, `-/`, `*/` or `//`
    operand: Expr


class Chain(Node):
    """Operators of one precedence, grouping from the left; `ops[i]` follows `operands[i]`."""

    operands: list[Expr]
    ops: list[Op]


class Pipe(Chain):
    """`|>`"""


class Logic(Chain):
    """All `||`, or all `&&`."""


class Sum(Chain):
    """`+ - .+ .-`"""


class Product(Chain):
    """`* / % .* ./ .%`. It may hide folds such as `max/v`: see `folds.group_folds`."""


class MatMul(Chain):
    """`@`"""


class Fold(Node):
    """`function / operand` or `function / init / operand`. Only `group_folds` makes one."""

    function: Expr
    op: Op
    init: Expr | None
    operand: Expr


class Compare(Node):
    left: Expr
    op: Op  # plain or dotted
    right: Expr


class Range(Node):
    """`a..b` or `a..=b`. Only directly inside an `Index` may an end be missing."""

    start: Expr | None
    op: Op
    end: Expr | None


class Cast(Node):
    value: Expr
    op: Op
    type: Type


class Arg(Node):
    label: Name | None  # `w` in `Dense(w: w)`
    value: Expr


class Call(Node):
    callee: Expr
    args: list[Arg]


class Index(Node):
    """`base[args]`: indexing, slicing, explicit shape or type arguments, or a tensor type."""

    base: Expr
    args: list[Expr]


class Field(Node):
    """`layer.w`, `layers.dense`, `Tree.Leaf`. In a half-typed `p.` the name is empty."""

    base: Expr
    name: Name


class Project(Node):
    """`t.0`"""

    base: Expr
    index: IntLit


class MutRef(Node):
    """`&mut a` as an argument."""

    target: Expr


class LambdaParam(Node):
    pattern: Pattern
    type: Type | None


class Lambda(Node):
    params: list[LambdaParam]
    result: Type | None  # `|x| -> f32 { ... }`
    body: Expr


class IfArm(Node):
    condition: Expr
    body: Block


class If(Node):
    arms: list[IfArm]
    otherwise: Block | None


class MatchArm(Node):
    pattern: Pattern
    guard: Expr | None
    body: Expr  # a bare assignment or `for` is wrapped in a Block


class Match(Node):
    subject: Expr
    arms: list[MatchArm]


class Block(Node):
    """`{ statements value }`, and also `let a = x in let b = y in value`."""

    statements: list[Statement]
    value: Expr | None  # an Error when a broken block has no value


class Return(Node):
    value: Expr | None


class FnType(Node):
    params: list[Type]
    result: Type | None


# Patterns. A bare `Name` binds, unless the checker finds that it names a variant.


class Wildcard(Node):
    pass


class TuplePattern(Node):
    items: list[Pattern]


class VariantPattern(Node):
    """`Leaf(v)`, `Tree.Empty`, `trees.Tree.Node[K](kids)`."""

    path: list[Name]
    sizes: list[Name]  # may be `_`
    fields: list[Pattern] | None  # None without parentheses


# Statements


class Let(Node):
    mutable: Span | None  # where `mut` is
    pattern: Pattern
    type: Type | None
    value: Expr


class Assign(Node):
    target: Expr  # any expression: the checker decides what can be assigned
    op: Op  # `=`, `+=`, `.+=` and so on
    value: Expr


class For(Node):
    pattern: Pattern
    iterable: Expr
    body: Block


class ExprStatement(Node):
    value: Expr
    semicolon: bool


# Declarations


class AttributeArg(Node):
    """`w` in `@grad(w)`, or `x = v` in `@jvp(x = v)`. A dotted name's text holds its dots."""

    name: Name
    value: Name | None


class Attribute(Node):
    name: Name  # without the `@`, which the attribute's own span includes
    args: list[AttributeArg] | None  # None without parentheses


class GenericParam(Node):
    name: Name
    bound: Name | None  # `nat`, `Float`, ...


class Param(Node):
    name: Name
    by_ref: bool  # `a: &mut f32[N]`
    type: Type


class FieldDecl(Node):
    name: Name
    type: Type


class Variant(Node):
    name: Name
    generics: list[GenericParam]
    fields: list[Type]


class Declaration(Node):
    attributes: list[Attribute]
    name: Name


class Function(Declaration):
    is_kernel: bool
    generics: list[GenericParam]
    params: list[Param]
    result: Type | None  # None without `->`
    body: Expr
    signature: Span  # from `fn` to the end of the result type
    signature_broken: bool  # parameters may be missing, so calls cannot be checked against it


class Struct(Declaration):
    generics: list[GenericParam]
    fields: list[FieldDecl]


class Enum(Declaration):
    generics: list[GenericParam]
    variants: list[Variant]


class Const(Declaration):
    type: Type | None
    value: Expr


class DimDecl(Declaration):
    value: Expr


class Import(Declaration):
    path: list[Name]  # `name` is the last of these


Literal: TypeAlias = IntLit | FloatLit | CharLit | BoolLit | StringLit
Expr: TypeAlias = (
    Literal | Name | TensorLit | Tuple | Paren | Unary | Reduce | Pipe | Logic | Sum | Product
    | MatMul | Fold | Compare | Range | Cast | Call | Index | Field | Project | MutRef | Lambda
    | If | Match | Block | Return | FnType | Error
)  # fmt: skip
Type: TypeAlias = Expr  # in type position: Name, Field, Index, Tuple, Paren, FnType or Error
Pattern: TypeAlias = Literal | Name | Wildcard | TuplePattern | VariantPattern | Error
Statement: TypeAlias = Let | Assign | For | ExprStatement
Decl: TypeAlias = Function | Struct | Enum | Const | DimDecl | Import


def fields(node: Node) -> list[tuple[str, Any]]:
    """The node's fields by name, without its own span."""
    return [(name, getattr(node, name)) for name in vars(type(node))["__match_args__"][1:]]


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in node.__match_args__:
        if isinstance(value := getattr(node, name), Node):
            found.append(value)
        elif type(value) is list:
            found += value
    return found


def walk(node: Node, skip: type[Node] | None = None) -> Iterator[Node]:
    """Every node under `node`, parents first, but none inside a `skip`. It does not recurse."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += () if type(node) is skip else reversed(children(node))


def structure(root: Node) -> tuple[object, ...]:
    """A flat value that is equal for two trees exactly when they differ in nothing but spans."""

    def summary(value: object) -> object:
        if isinstance(value, list):
            return len(value)
        return ... if isinstance(value, Node | Span) else value

    return tuple((type(n), *(summary(value) for _, value in fields(n))) for n in walk(root))


def unwrap(node: Expr) -> Expr:
    while isinstance(node, Paren):
        node = node.inner
    return node

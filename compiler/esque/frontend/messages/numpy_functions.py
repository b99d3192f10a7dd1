"""NumPy's and PyTorch's functions of a tensor, as esque that computes the same.

Many share a name with one of ours, but take other arguments or work along other axes. A rule gives
None where it knows no exact equivalent.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from esque.base.scalars import SCALARS
from esque.frontend.context import Context
from esque.frontend.messages.fixes import can_write, library_name
from esque.frontend.messages.numpy_names import ALONG_LAST_AXIS, RENAMED
from esque.frontend.types import Size, Type, dims_of, element_of
from esque.frontend.types.sizes import combined_size
from esque.frontend.types.solver import FLOAT, sorts
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.rewriting import Part
from esque_syntax.source import Span

Parts: TypeAlias = Sequence[Part] | None


class Idiom(NamedTuple):
    """`x.name(args)` or `np.name(x, args)`"""

    cx: Context
    name: str
    x: Span
    type: Type
    args: list[ast.Expr]
    is_method: bool = True

    @property
    def dims(self) -> tuple[Size, ...]:
        return dims_of(self.type)

    @property
    def items(self) -> list[ast.Expr]:
        """The arguments, whether they are given one by one or in brackets."""
        only = unwrap(self.args[0]) if len(self.args) == 1 else None
        return only.items if isinstance(only, ast.Tuple | ast.TensorLit) else self.args

    def axes(self) -> list[int] | None:
        """The arguments as axes, if they are all numbers of axes."""
        rank, numbers = len(self.dims), map(_number, self.items)
        axes = [n % rank for n in numbers if n is not None and -rank <= n < rank]
        return axes if len(axes) == len(self.items) and bool(axes) == bool(self.args) else None

    def sizes(self, sizes: Iterable[Size], before: str = "", after: str = "") -> Parts:
        sizes = list(sizes)
        text = before + ", ".join(map(self.cx.show, sizes)) + after
        return [text] if can_write(self.cx, *sizes) else None

    def call(self, name: str, *args: Parts) -> Parts:
        if None in args:
            return None
        listed = [part for arg in args for part in (", ", *(arg or ()))]
        return [f"{library_name(self.cx, name)}(", *listed[1:], ")"]

    def as_call(self, name: str) -> Parts:
        return self.call(name, [self.x], *([arg.span] for arg in self.args))


def _number(node: ast.Expr) -> int | None:
    match unwrap(node):
        case ast.IntLit(value=value):
            return value
        case ast.Unary(op=ast.Op(text="-"), operand=ast.IntLit(value=value)):
            return -value
    return None


def _reduced(idiom: Idiom, name: str) -> Parts:
    if (axes := idiom.axes()) is None or len(set(axes)) < len(axes):
        return None
    if name == "sum" and not axes:
        return idiom.call(name, [idiom.x])
    fold = {"sum": "+", "prod": "*"}.get(name) or library_name(idiom.cx, name)
    folds = [f"{fold}/[axis={axis}] " for axis in sorted(axes)]
    return ["".join(folds) or " ".join([f"{fold}/"] * len(idiom.dims)), idiom.x]


def _reduction(idiom: Idiom) -> Parts:
    name = {"amax": "max", "amin": "min"}.get(idiom.name, idiom.name)
    if len(idiom.args) > 1:
        return None
    if name in ("max", "min") and idiom.args:
        (arg,) = idiom.args
        other = idiom.cx.results.types.get(arg.span)
        is_operand = other is not None and "integer" not in sorts(idiom.cx.solver.resolve(other))
        if (is_operand and not isinstance(unwrap(arg), ast.Tuple)) or not idiom.dims:
            return idiom.as_call(name) if idiom.dims or idiom.is_method else None
    return _reduced(idiom, name)


def _mean(idiom: Idiom) -> Parts:
    if not idiom.args:
        return idiom.call("mean", [idiom.x])
    if len(idiom.args) > 1 or not (total := _reduced(idiom, "sum")):
        return None
    size = combined_size("*", (idiom.dims[axis] for axis in idiom.axes() or ()))
    brackets = ("", "") if idiom.cx.show(size).isalnum() else ("(", ")")
    count = idiom.sizes([size], *brackets)
    convert = "" if sorts(element_of(idiom.type)) == FLOAT else " as f32"
    return count and [*total, f"{convert} ./ ", *count]


def _flat(idiom: Idiom) -> Parts:
    if len(idiom.dims) == 1:
        return [idiom.x]
    return idiom.call("reshape", [idiom.x], idiom.sizes([combined_size("*", idiom.dims)]))


def _along_last_axis(idiom: Idiom) -> Parts:
    if idiom.args:
        is_last = len(idiom.args) == 1 and idiom.axes() == [len(idiom.dims) - 1]
        return idiom.call(idiom.name, [idiom.x]) if is_last and idiom.name != "norm" else None
    if idiom.name in ("sort", "argsort"):
        return idiom.call(idiom.name, [idiom.x])
    if idiom.name.endswith("softmax") and len(idiom.dims) > 1:
        return None
    return idiom.call(idiom.name, _flat(idiom))


def _permuted(idiom: Idiom, order: list[int]) -> Parts:
    plain = list(range(len(idiom.dims)))
    if order == plain:
        return [idiom.x]
    if order == [*plain[:-2], *plain[:-3:-1]]:
        return idiom.call("transpose", [idiom.x])
    is_whole = sorted(order) == plain
    return idiom.call("transpose", [idiom.x], *([str(n)] for n in order)) if is_whole else None


def _swap(idiom: Idiom, axes: list[int] | None) -> Parts:
    if axes is None or len(axes) != 2:
        return None
    swapped = dict(zip(axes, axes[::-1]))
    return _permuted(idiom, [swapped.get(axis, axis) for axis in range(len(idiom.dims))])


def _transpose(idiom: Idiom) -> Parts:
    if (axes := idiom.axes()) is None:
        return None
    if len(axes) == len(idiom.args) == 2 and idiom.name == "transpose":
        # PyTorch swaps these two axes, and NumPy puts the axes in this order.
        return None if axes == [0, 1] and len(idiom.dims) == 2 else _swap(idiom, axes)
    return _permuted(idiom, axes or list(range(len(idiom.dims)))[::-1])


def _reshape(idiom: Idiom) -> Parts:
    numbers = [_number(item) for item in idiom.items]
    if numbers == [-1]:
        return _flat(idiom)
    if not numbers or -1 in numbers:
        return None
    return idiom.call("reshape", [idiom.x], *([item.span] for item in idiom.items))


def _flip(idiom: Idiom) -> Parts:
    is_leading = idiom.axes() == [0] or (not idiom.args and len(idiom.dims) == 1)
    return idiom.call("reverse", [idiom.x]) if is_leading else None


def _product(idiom: Idiom) -> Parts:
    if len(idiom.args) != 1:
        return None
    other = idiom.cx.results.types.get(span := idiom.args[0].span)
    ranks = len(idiom.dims), len(dims_of(idiom.cx.solver.resolve(other))) if other else 0
    if idiom.name in ("dot", "outer") and ranks == (1, 1):
        return idiom.as_call(idiom.name)
    if idiom.name == "outer" or 0 in ranks or (idiom.name == "dot" and ranks[1] > 2):
        return None
    return [idiom.x, " @ ", span]


def _convert(idiom: Idiom) -> Parts:
    written = idiom.args[0].span.of(idiom.cx.source.text) if len(idiom.args) == 1 else ""
    name = written.strip("\"'").rpartition(".")[2]
    name = RENAMED.get(name, name)
    return [idiom.x, f" as {name}"] if name in SCALARS and name != "bool" else None


def _plain(rule: Rule) -> Rule:
    """For a form that takes no further arguments."""
    return lambda idiom: None if idiom.args else rule(idiom)


_shape = _plain(lambda idiom: idiom.sizes(idiom.dims, "(", ")" if idiom.dims[1:] else ",)"))
_count = _plain(lambda idiom: idiom.sizes([combined_size("*", idiom.dims)]))
_length = _plain(lambda idiom: idiom.sizes(idiom.dims[:1]))
_rank = _plain(lambda idiom: [str(len(idiom.dims))])


def _size(idiom: Idiom) -> Parts:
    if not idiom.args:
        return _shape(idiom) if idiom.is_method and idiom.dims[1:] else _count(idiom)
    axes = idiom.axes()
    return idiom.sizes([idiom.dims[axes[0]]]) if axes and len(axes) == 1 else None


def _where(idiom: Idiom) -> Parts:
    if len(idiom.args) != 2:
        return None
    first, second = (arg.span for arg in idiom.args)
    order = (first, idiom.x, second) if idiom.is_method else (idiom.x, first, second)
    return idiom.call("select", *([span] for span in order))


Rule: TypeAlias = Callable[[Idiom], Parts]

ATTRIBUTES: dict[str, Rule] = {
    "T": _transpose,
    "mT": lambda idiom: idiom.as_call("transpose") if idiom.dims[1:] else None,
    "shape": _shape,
    "size": _count,
    "ndim": _rank,
    **dict.fromkeys(("len", "length"), _length),
}
_OF_TENSORS: dict[str, Rule] = {
    ALONG_LAST_AXIS: _along_last_axis,
    "transpose permute t": _transpose,
    "swapaxes": lambda idiom: _swap(idiom, idiom.axes()),
    "flatten ravel": _plain(_flat),
    "reshape view": _reshape,
    "flip": _flip,
    "dot matmul mm outer": _product,
    "shape": _shape,
    "size": _size,
    "numel": _count,
    "len": _length,
    "ndim dim": _rank,
}
_OF_SCALARS_TOO: dict[str, Rule] = {
    "sum prod max min amax amin": _reduction,
    "mean average": _mean,
    "astype to": _convert,
    "where": _where,
    "copy clone": _plain(lambda idiom: [idiom.x]),
    "item": lambda idiom: None if idiom.args or idiom.dims else [idiom.x],
    "round": _plain(lambda idiom: idiom.as_call("round")),
    # The same names, for other things or with the arguments in another order.
    "select uniform normal layer_norm scatter_add polygamma solve_triangular": lambda _: None,
}


def _needs_tensor(rule: Rule) -> Rule:
    return lambda idiom: rule(idiom) if idiom.dims else None


FUNCTIONS: dict[str, Rule] = {
    **{name: _needs_tensor(rule) for key, rule in _OF_TENSORS.items() for name in key.split()},
    **{name: rule for key, rule in _OF_SCALARS_TOO.items() for name in key.split()},
}

"""Functions that are generated to walk an enum, which may hold itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from esque.base.dims import Dim
from esque.base.scalars import I64, Scalar
from esque.ir.layout import Variant
from esque.ir.nodes import Function
from esque.ir.values import Atom, Enum, Var, sizes
from esque.lower.frame import Frame


def walk_enum(
    f: Frame,
    verb: str,
    value: Atom,
    results: tuple[Scalar, ...],
    arm: Callable[[Variant, Sequence[Var]], list[Atom]],
    inline: bool | None = None,
) -> list[Var]:
    """Calls the function that matches an enum with `arm`, which may call it again."""
    type = value.type
    assert isinstance(type, Enum)
    enum = type.definition
    key = verb, enum, results
    if key not in f.unit.walkers:
        dims = [Var(var.name, I64) for var in enum.sizes]
        subject = Var("value", Enum(enum, tuple(map(Dim.of, dims))))
        function = Function(f"{verb}_{enum.name}", (*dims, subject), results, 0, f.origin)
        f.unit.walkers[key], function.inline = function, inline
        function.body = f.block(function.params, lambda *_: f.match(subject, arm))
    return f.call(f.unit.walkers[key], [*sizes(type.sizes), value])

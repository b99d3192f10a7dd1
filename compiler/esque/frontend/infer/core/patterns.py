"""Literals, and patterns, which may hold them."""

from __future__ import annotations

from esque.base.dims import Dim
from esque.base.scalars import BOOL, I32, I64, SCALARS, STRING
from esque.base.wording import counted, listed
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.context.paths import peek
from esque.frontend.infer.core.annotations import generics_of, refuse_repeat
from esque.frontend.infer.core.definitions import definition, positions
from esque.frontend.infer.core.expectations import expect
from esque.frontend.infer.core.lookup import lookup
from esque.frontend.messages.typos import nearest
from esque.frontend.messages.unknown_names import misspelt
from esque.frontend.resolve import constants
from esque.frontend.resolve.targets import BindingKind, Item, Member, describe
from esque.frontend.types import ERROR, Size, Type, tree
from esque.frontend.types.solver import ANY, BOUNDS, FLOAT, INTEGER, NUMERIC
from esque_syntax import ast
from esque_syntax.source import Span


def literal(cx: Context, node: ast.Literal, _: Type | None = None) -> tree.Literal:
    type: Type
    if isinstance(node, ast.IntLit):
        type = SCALARS[node.suffix] if node.suffix else types.Unknown(NUMERIC, I32)
    elif isinstance(node, ast.FloatLit):
        type = SCALARS[node.suffix] if node.suffix else types.Unknown(FLOAT)
    else:
        type = {ast.CharLit: I32, ast.BoolLit: BOOL, ast.StringLit: STRING}[node.__class__]
    return tree.Literal(node.span, type, node.value)


def constant(number: constants.Number, span: Span) -> tree.Literal:
    sorts = FLOAT if number.is_float else INTEGER if number.is_divided else NUMERIC
    default = None if number.is_float else I32 if number.value in I32.range else I64
    return tree.Literal(span, number.type or types.Unknown(sorts, default), number.value)


def unknown_for(cx: Context, generic: types.Generic) -> Type | Size:
    if isinstance(generic, types.Symbol):
        return cx.unknown_size(generic.name)
    return types.Unknown(BOUNDS[generic.bound])


def pattern(
    cx: Context,
    node: ast.Pattern,
    type: Type,
    kind: BindingKind,
    since: int,
    *,
    annotated: bool = False,
    mutable: bool = False,
    visible: int | None = None,
) -> tree.Pattern:
    """Check a pattern against a type, and bind its names, which must be new after `since`."""
    first = len(cx.results.bindings)
    found = _Patterns(cx, kind, since).check(node, type)
    for binding in cx.results.bindings[first:]:
        binding.annotated, binding.mutable = annotated, mutable and binding.kind != "shape"
        if visible is not None:
            binding.scope = binding.scope._replace(start=visible)
    return found


class _Patterns:
    def __init__(self, cx: Context, kind: BindingKind, since: int) -> None:
        self.cx = cx
        self.kind: BindingKind = kind
        self.since = since

    def check(self, node: ast.Pattern, type: Type) -> tree.Pattern:
        cx = self.cx
        type = cx.results.types[node.span] = cx.solver.resolve(type)
        match node:
            case ast.Wildcard() | ast.Error() | ast.Name(text="_"):
                return tree.Wildcard(node.span, type)
            case ast.Name():
                return self._name(node, type)
            case ast.TuplePattern():
                return self._tuple(node, type)
            case ast.VariantPattern():
                return self._variant(node, type)
        expect(cx, found := literal(cx, node), type)
        return found

    def _definition(self, type: Type) -> types.Struct | types.Enum | None:
        return definition(self.cx.db, type.ref) if isinstance(type, types.Named) else None

    def _name(self, node: ast.Name, type: Type) -> tree.Pattern:
        cx = self.cx
        if self.kind == "pattern":  # only in a `match` can a bare name be a test
            enum, meant = self._definition(type), peek(cx, node)
            variants = positions(cx.db, enum.ref) if isinstance(enum, types.Enum) else {}
            is_variant = isinstance(meant, Member) and (bool(variants) or node.text[0].isupper())
            is_variant |= node.text in variants
            if is_variant or (node.text[:1].isupper() and nearest(node.text, variants)):
                return self._variant(ast.VariantPattern(node.span, [node], [], None), type)
            is_const = describe(meant) == "a constant" if meant else False
            if is_const and isinstance(meant, Item) and node.text not in cx.scope.visible:
                cx.results.references[node.span] = meant
                if (number := constants.number(cx.db, meant.ref)) is None:
                    message = f"`{node.text}` is not a plain number, so it cannot be a pattern"
                    cx.report("E0315", message, node.span, help=f"write `x if x == {node.text}`")
                    return tree.Wildcard(node.span, type)
                expect(cx, found := constant(number, node.span), type)
                return found
        refuse_repeat(cx, node, self.since)
        return tree.Bind(node.span, type, cx.bind(self.kind, node, type).symbol)

    def _tuple(self, node: ast.TuplePattern, type: Type) -> tree.Pattern:
        cx = self.cx
        items: tuple[Type, ...] = tuple(types.Unknown(ANY) for _ in node.items)

        def blame() -> None:
            what = f"a tuple of {len(items)}" if items else "`unit`"
            message = f"this pattern is for {what}, but the value is `{cx.show(type)}`"
            cx.report("E0315", message, node.span)

        if not cx.solver.require(types.Tuple(items), type, blame):
            items = (ERROR,) * len(items)
        return tree.TuplePattern(node.span, type, list(map(self.check, node.items, items)))

    def _variant(self, node: ast.VariantPattern, type: Type) -> tree.Pattern:
        cx, name = self.cx, node.path[-1].text
        owner = self._owner(node, type)
        if owner is not None and not (isinstance(type, types.Named) and type.ref == owner):
            args = tuple(unknown_for(cx, generic) for generic in generics_of(cx.db, owner))
            message = f"this pattern is for `{owner.name}`, but the value is `{cx.show(type)}`"
            if cx.solver.require(types.Named(owner, args), type, lambda: None):
                type = cx.solver.resolve(type)
            else:
                type = cx.report("E0315", message, node.span).type
        found = self._definition(type) if owner else None
        if found is None or not isinstance(type, types.Named):
            return self._skip(node)
        position, sizes = 0, tuple[types.Symbol, ...]()
        if isinstance(found, types.Struct):
            fields = found.fields_of(type)
        else:
            position = positions(cx.db, found.ref)[name]
            sizes = self._sizes(node, found.variants[position].sizes)
            fields = found.fields_of(type, position, tuple(map(Dim.of, sizes)))
        written = node.fields or []
        if len(written) != len(fields):
            has = counted(len(fields), "field")
            help = f"write `{name}({', '.join('_' * len(fields))})`" if fields else ""
            message = f"`{name}` has {has}, but this pattern has {len(written)}"
            cx.report("E0315", message, node.span, help=help)
            fields = (ERROR,) * len(written)
        items = list(map(self.check, written, fields))
        if isinstance(found, types.Struct):
            return tree.TuplePattern(node.span, type, items)
        return tree.VariantPattern(node.span, type, position, sizes, items)

    def _owner(self, node: ast.VariantPattern, type: Type) -> types.Ref | None:
        """The enum or struct that a pattern is of. The value's own enum need not be in scope."""
        cx, (name, *rest) = self.cx, node.path
        enum = self._definition(type)
        if not rest and isinstance(enum, types.Enum):
            variants = positions(cx.db, enum.ref)
            if name.text in variants:
                cx.results.references[name.span] = Member("variant", enum.ref, name.text)
                return enum.ref
            message = f"`{enum.ref.name}` has no variant `{name.text}`"
            misspelt(cx, "E0208", message, name, variants, f"its variants are {listed(variants)}")
            return None
        path: ast.Expr = name
        for part in rest:
            path = ast.Field(name.span.to(part.span), path, part)
        if type is ERROR and not peek(cx, path):
            return None
        target = lookup(cx, path, "function")
        if isinstance(target, Member):
            return target.owner
        if isinstance(target, Item) and target.kind == "struct":
            return target.ref
        if target is not None:
            message = f"`{cx.quote(path.span)}` is {describe(target)}, not a variant"
            cx.report("E0315", message, path.span)
        return None

    def _sizes(
        self, node: ast.VariantPattern, own: tuple[types.Symbol, ...]
    ) -> tuple[types.Symbol, ...]:
        cx = self.cx
        named = self._bind_sizes(node)
        if node.sizes and len(node.sizes) != len(own):
            binds = counted(len(own), "size")
            message = f"`{node.path[-1].text}` binds {binds}, but this names {len(node.sizes)}"
            cx.report("E0315", message, node.span)
        return tuple(named.get(k) or cx.scope.symbol(size.name) for k, size in enumerate(own))

    def _bind_sizes(self, node: ast.VariantPattern) -> dict[int, types.Symbol]:
        found = {}
        for position, name in enumerate(node.sizes):
            if name.text != "_":
                refuse_repeat(self.cx, name, self.since)
                found[position] = self.cx.bind("shape", name, I64).symbol
        return found

    def _skip(self, node: ast.VariantPattern) -> tree.Pattern:
        """Bind the names of a pattern that is wrong, so that their uses are not errors too."""
        self._bind_sizes(node)
        for field in node.fields or []:
            self.check(field, ERROR)
        return tree.Wildcard(node.span, ERROR)

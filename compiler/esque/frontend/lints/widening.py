"""An `f32` that only the default made one, and that is then converted to a wider type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from esque.base.graphs import reachable
from esque.base.query import query
from esque.base.scalars import F32, F64
from esque.base.wording import listed
from esque.frontend import types
from esque.frontend.infer.declarations import checked, signature
from esque.frontend.inputs import sources
from esque.frontend.inputs.sources import Sources, parsed
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import Dataflow, dataflow, left_of
from esque.frontend.lints.literals import rounds
from esque.frontend.resolve import constants, names
from esque.frontend.resolve.targets import Item
from esque.frontend.types import Type, dims_of, element_of, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Edit, Fix, Note


class Untyped(NamedTuple):
    """Anchors a note at a constant that needs a type. The fix edits other declarations than the
    one at fault, so it is written only when the diagnostic is placed in its file."""

    constant: types.Ref
    all: frozenset[types.Ref]  # which need one together; empty if that would not be enough


class _Origin(NamedTuple):
    """Of a value that is made from nothing but numbers and constants without a type."""

    constants: frozenset[types.Ref] = frozenset()
    is_rounded: bool = False


def widened_defaults(flow: Dataflow) -> Iterator[Diagnostic]:
    casts = [cast for cast in flow.all(tree.Cast) if _widens(cast)]
    groups = {node: group for group in flow.body.defaulted for node in group} if casts else {}
    known: dict[ast.Node, _Origin | None] = {}
    for cast in casts:
        target = types.show(element_of(cast.type))
        message = f"this is rounded to `f32` before `as {target}`, so only 7 digits are right"
        found = Diagnostic("W0601", message, cast.span)
        if group := groups.get(cast.value):
            if any(map(rounds, group)):
                yield _about_variable(flow, found, group)
        elif (made := _origin(flow, cast.value, known)) and made.constants and made.is_rounded:
            uses = (n for n in flow.inputs([cast.value]) if _constant(n))
            yield _about_constant(flow.db, found, made, all(_is_widened(flow, n) for n in uses))


def without_widening(db: Sources, ref: types.Ref, found: Diagnostic) -> Diagnostic:
    """A mismatch whose `as f64` would be such a conversion advises a type for the constant."""
    for operand in _mismatched(db, ref, found):
        if (origin := _origin(dataflow(db, ref), operand, {})) and origin.constants:
            return _about_constant(db, found._replace(fixes=()), origin, can_fix=True)
    return found


def _mismatched(db: Sources, ref: types.Ref, found: Diagnostic) -> Iterator[tree.Typed]:
    is_conversion = found.code == "E0301" and "`as f64`" in found.help
    if not is_conversion or ref.name not in checked(db, ref).bodies:
        return
    flow = dataflow(db, ref)
    spans = {found.span, *(note.span for note in found.notes if note.anchor is None)}
    for node, parent in flow.parents.items():
        if node.span in spans and isinstance(node, tree.Typed) and element_of(node.type) is F32:
            if isinstance(node, tree.Step) and isinstance(parent, tree.Chain):
                node = left_of(parent, parent.steps.index(node) + 1)
            yield node


def _widens(node: ast.Node) -> bool:
    if not isinstance(node, tree.Cast) or element_of(node.value.type) is not F32:
        return False
    target = element_of(node.type)
    return target is F64 or (isinstance(target, types.TypeParam) and target.bound == "Float")


def _wider(type: Type) -> str:
    wider = types.rebuild(type, lambda leaf: F64 if leaf is F32 else leaf, lambda size: size)
    return types.show(wider)


def _about_variable(flow: Dataflow, found: Diagnostic, group: tuple[tree.Typed, ...]) -> Diagnostic:
    lets = (flow.parents[node] for node in group if isinstance(node, tree.Bind))
    help = "a float is an `f32` unless something needs another type"
    for let in lets:
        if isinstance(let, tree.Let) and isinstance(bind := let.pattern, tree.Bind):
            name, type = bind.symbol.name, _wider(bind.type)
            can_write = all(writing.size_text(flow, size, let) for size in dims_of(bind.type))
            if can_write and bind.symbol in flow.bindings:
                edit = writing.inserting(bind.span.end, f": {type}")
                fix = Fix(f"Declare `{name}` as `{type}`", (edit,))
                note = Note(f"nothing says what type `{name}` has, so it is an `f32`", bind.span)
                help += f": write `{name}: {type}`"
                return found._replace(help=help, notes=(note,), fixes=(fix,))
    return found._replace(help=f"{help}: give one of its numbers the suffix `_f64`")


def _about_constant(db: Sources, found: Diagnostic, origin: _Origin, can_fix: bool) -> Diagnostic:
    ref = min(origin.constants)
    type = _wider(signature(db, ref).result)
    anchor = Untyped(ref, origin.constants if can_fix else frozenset())
    why = f"`{ref.name}` has no type, so it is computed in `f32`"
    note = Note(why, names.name_span(db, ref), anchor)
    help = f"to have all the digits, give the constant its type: `const {ref.name}: {type} = ...`"
    return found._replace(help=help, notes=(*found.notes, note))


def _constant(node: ast.Node) -> types.Ref | None:
    """The constant, or the function of nothing, that a node uses."""
    return node.function if isinstance(node, tree.Call) and not node.args else None


def _origin(
    flow: Dataflow, node: ast.Node, known: dict[ast.Node, _Origin | None]
) -> _Origin | None:
    """None if something in it is an `f32` on purpose."""
    if node not in known:
        known[node] = _find_origin(flow, node, known)
    return known[node]


def _find_origin(
    flow: Dataflow, node: ast.Node, known: dict[ast.Node, _Origin | None]
) -> _Origin | None:
    inside = list(types.parts(node.type)) if isinstance(node, tree.Typed) else []
    is_struct = any(isinstance(part, types.Named) for part in inside)
    if inside and not is_struct and F32 not in inside:
        return _Origin()
    if isinstance(node, tree.Use | tree.Bind):
        binding = flow.bindings.get(node.symbol)
        if binding and (binding.annotated or binding.kind == "parameter" or binding.mutable):
            return None
        is_local = isinstance(flow.source.node, ast.Const) and node.symbol not in flow.values
        if isinstance(node, tree.Bind) or is_local:  # a constant's lambdas get only its own values
            return _Origin()
        value = flow.values.get(node.symbol)
        return _origin(flow, value, known) if value else None
    if ref := _constant(node):
        return _origin_of_constant(flow.db, ref)
    if isinstance(node, tree.Literal) and _has_written_type(flow, node):
        return None
    if isinstance(node, tree.Call) and F32 in types.parts(signature(flow.db, node.function).result):
        return None
    if is_struct or isinstance(node, tree.Cast | tree.Resize | tree.Apply | tree.Invalid):
        return None
    found = _Origin(is_rounded=rounds(node))
    for child in ast.children(node):
        if (inner := _origin(flow, child, known)) is None:
            return None
        found = _Origin(found.constants | inner.constants, found.is_rounded or inner.is_rounded)
    return found


def _has_written_type(flow: Dataflow, literal: tree.Literal) -> bool:
    if "f32" in (text := writing.text_of(flow, literal)):
        return True
    named = writing.references(flow, literal.span) if text.strip("(-0123456789._e)") else []
    numbers = (constants.number(flow.db, t.ref) for _, t in named if isinstance(t, Item))
    return any(number and number.type for number in numbers)


@query
def _origin_of_constant(db: Sources, ref: types.Ref) -> _Origin | None:
    node = parsed(db, ref).node
    if not isinstance(node, ast.Const) or node.type is not None or checked(db, ref).has_errors:
        return None
    flow = dataflow(db, ref)
    found = _origin(flow, flow.body.value, {})
    return found and found._replace(constants=found.constants | {ref})


def _is_widened(flow: Dataflow, node: ast.Node) -> bool:
    """Whether a value goes only into conversions to a wider type."""
    known: dict[ast.Node, _Origin | None] = {}

    def further(inner: ast.Node) -> list[ast.Node]:
        is_single = isinstance(inner, tree.Typed) and F32 in types.parts(inner.type)
        return flow.consumers(inner) if is_single and _origin(flow, inner, known) else []

    ends = (n for n in reachable([node], further) if not further(n))
    return all(map(_widens, ends))


@query
def annotating(db: Sources, path: str, refs: frozenset[types.Ref]) -> tuple[Fix, ...]:
    """Gives constants the type `f64`, and converts them wherever an `f32` is still needed."""
    if not refs or any(ref.module != path for ref in refs):
        return ()
    edits = []
    own: list[Edit] | None
    for home in sources.declarations(db, path):
        ref, node = home.ref, parsed(db, home.ref).node
        if node is None or ref.name not in checked(db, ref).bodies:
            continue
        if ref in refs:
            own = [writing.inserting(node.name.span.end, f": {_wider(signature(db, ref).result)}")]
        elif (own := _narrowing(dataflow(db, ref), refs)) is None:
            return ()
        edits += [Edit(home.place(span), text) for span, text in own]
    listing = listed(sorted(ref.name for ref in refs))
    return (Fix(f"Compute {listing} in `f64`", tuple(dict.fromkeys(edits))),)


def _narrowing(flow: Dataflow, refs: frozenset[types.Ref]) -> list[Edit] | None:
    errors = flow.results.diagnostics
    edits: list[Edit] = []
    for use in (call for call in flow.all(tree.Call) if _constant(call) in refs):
        mismatched = (e for found in errors for e in _mismatched(flow.db, flow.ref, found))
        if _is_widened(flow, use) or use in flow.inputs(mismatched):
            continue
        if element_of(use.type) is not F32:
            return None
        edits += writing.converted(flow, use, F32)
    return edits

"""The checks that follow calls: purity, and the rules that make compilation end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from esque.base.dims import Dim
from esque.base.graphs import cycles, path_to, reachable
from esque.base.query import firewall, query
from esque.base.scalars import Scalar
from esque.frontend.context.results import Site
from esque.frontend.infer.declarations import checked, signature
from esque.frontend.inputs.sources import Sources, heads, is_prelude, parsed
from esque.frontend.interprocedural.rules import rules, rules_in
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Item
from esque.frontend.types import Fn, Ref, TypeParam, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix, Note
from esque_syntax.source import Span

_MODES = {"jvp": "jvp"}  # every other transform starts in reverse mode


class Edge(NamedTuple):
    """A `Site` without its place, so that most edits to a body leave it the same."""

    callee: Ref | str | int
    is_io: bool
    transforms: frozenset[str]
    handed_to: frozenset[tuple[Ref, int]]
    # If the call needs a copy of the callee for new type or function arguments: which one.
    specialises: object


def _edge(db: Sources, ref: Ref, site: Site, position: int) -> Edge:
    specialises: object = None
    if site.call is not None and not is_prelude(site.call.function.module):
        own = {param.symbol for param in signature(db, ref).params}
        functions = (arg for arg in site.call.args if isinstance(arg.type, Fn))
        types = tuple(g for g in site.call.generics if not isinstance(g, Dim))
        if any(not (isinstance(arg, tree.Use) and arg.symbol in own) for arg in functions):
            specialises = position
        elif not all(isinstance(type, TypeParam | Scalar) for type in types):
            specialises = types
    return Edge(site.callee, site.is_io, site.transforms, site.handed_to, specialises)


def _sites(db: Sources, ref: Ref) -> list[tuple[Site, Edge]]:
    sites = checked(db, names.origin(db, ref)).sites
    return [(site, _edge(db, ref, site, position)) for position, site in enumerate(sites)]


@firewall
def edges(db: Sources, ref: Ref) -> tuple[Edge, ...]:
    """The prelude is trusted, so its bodies are not looked into."""
    if is_prelude(ref.module):
        return ()
    return tuple(dict.fromkeys(edge for _, edge in _sites(db, ref)))


def callees(db: Sources, ref: Ref) -> list[Ref]:
    found = (edge.callee for edge in edges(db, ref))
    return [c for c in found if isinstance(c, Ref) and not is_prelude(c.module)]


class Groups(NamedTuple):
    """For each function that takes part in recursion, a representative of its group."""

    calls: dict[Ref, Ref]
    with_rules: dict[Ref, Ref]  # where a function also leads to its hand-written rules


@query
def _groups(db: Sources, path: str) -> Groups:
    roots = [ref for ref, head in heads(db, path) if head and head.kind in ("function", "const")]

    def calls(ref: Ref) -> list[Ref]:
        return [names.origin(db, c) for c in callees(db, ref) if c.module == path]

    plain = cycles(roots, calls)
    if not (by_name := rules_in(db, path)):
        return Groups(plain, plain)
    ruled = cycles(roots, lambda r: [*calls(r), *filter(None, by_name.get(r.name, ()))])
    return Groups(plain, ruled)


@query
def group(db: Sources, ref: Ref) -> tuple[Ref | None, Ref | None]:
    """The representatives of a function's recursive group, without and with rules."""
    found, ref = _groups(db, ref.module), names.origin(db, ref)
    return found.calls.get(ref), found.with_rules.get(ref)


def may_lead_back(db: Sources, caller: Ref, callee: Ref) -> bool:
    """Whether a query about the callee could come to ask the same about the caller."""
    if callee.module != caller.module:
        return not is_prelude(callee.module) and caller.module in names.modules(db, callee.module)
    return _together(db, caller, callee, 0)


@query
def _transforms_of(db: Sources, ref: Ref, position: int) -> frozenset[str]:
    """The transforms that a function applies to its function parameter, itself or through calls."""

    def uses(param: tuple[Ref, int]) -> list[Edge]:
        return [edge for edge in edges(db, param[0]) if edge.callee == param[1]]

    params = reachable([(ref, position)], lambda p: [to for e in uses(p) for to in e.handed_to])
    return frozenset(t for param in params for edge in uses(param) for t in edge.transforms)


def call_problems(db: Sources, ref: Ref) -> Iterator[Diagnostic]:
    warned: set[Ref] = set()
    for site, edge in _sites(db, ref):
        if isinstance(site.callee, int):  # it is judged where the function is handed over
            continue
        handed_on = (_transforms_of(db, *param) for param in sorted(site.handed_to))
        transforms = site.transforms.union(*handed_on)
        if site.is_io:
            yield from _impure(db, ref, site, bool(transforms))
        if not isinstance(site.callee, Ref) or is_prelude(site.callee.module):
            continue
        name = site.callee.name
        if edge.specialises is not None and _together(db, ref, site.callee, 0):
            message = f"this recursive call gives `{name}` a new type or function argument"
            help = "pass types and functions on unchanged, and carry what varies as a value"
            yield Diagnostic("E0505", message, site.span, "each call would need a new copy", help)
        if transforms and _together(db, ref, site.callee, 1):
            leads = "" if site.callee == ref else f", which leads back to `{ref.name}`"
            message = f"`{ref.name}` differentiates `{name}`{leads}"
            label = "each level would need a higher derivative"
            yield Diagnostic("E0410", message, site.span, label)
        for mode in sorted({_MODES.get(transform, "vjp") for transform in transforms}):
            for target in _bypassable(db, ref.module, mode).get(site.callee, ()):
                if target not in warned:
                    warned.add(target)
                    yield _bypassed(db, site.span, mode, target)


def _together(db: Sources, caller: Ref, callee: Ref, which: int) -> bool:
    own = group(db, caller)[which]
    return own is not None and own == group(db, callee)[which]


def _impure(db: Sources, ref: Ref, site: Site, is_differentiated: bool) -> Iterator[Diagnostic]:
    name = site.callee.name if isinstance(site.callee, Ref) else site.callee
    if is_differentiated:
        chain = " -> ".join(f"`{link}`" for link in [ref.name, *_io_chain(db, site.callee)])
        message = f"this cannot be differentiated, because it reaches `@io`: {chain}"
        help = "print outside the derivative; `value_and_grad` can return what you want to see"
        yield Diagnostic("E0407", message, site.span, f"`{name}` is `@io`", help)
    elif "io" not in signature(db, ref).attributes:
        node = parsed(db, ref).node
        message = f"`{name}` is `@io`, so the pure `{ref.name}` cannot call it"
        if not isinstance(node, ast.Function):
            yield Diagnostic("E0501", message, site.span)
            return
        at = Span(node.signature.start, node.signature.start)
        fix = Fix.replace(f"Mark `{ref.name}` as `@io`", at, "@io ")
        help = f"write `@io` before `{ref.name}`"
        yield Diagnostic("E0501", message, site.span, help=help, fixes=(fix,))
    else:
        for callee, _ in sorted(site.handed_to):
            if "io" not in signature(db, callee).attributes:
                message = f"`{name}` is `@io`, so it cannot be passed to the pure `{callee.name}`"
                yield Diagnostic("E0501", message, site.span, help=f"mark `{callee.name}` as `@io`")


def _io_chain(db: Sources, start: Ref | str | int) -> list[str]:
    """The shortest way to something that prints."""

    def successors(callee: Ref | str | int) -> list[Ref | str | int]:
        return [e.callee for e in edges(db, callee) if e.is_io] if isinstance(callee, Ref) else []

    found = reachable([start], successors)
    end = next((callee for callee in found if isinstance(callee, str)), start)
    chain = [link.name if isinstance(link, Ref) else str(link) for link in path_to(end, found)]
    return chain if len(chain) < 12 else [*chain[:5], "...", *chain[-5:]]


@query
def _bypassable(db: Sources, path: str, mode: str) -> dict[Ref, list[Ref]]:
    """For each function, those that `mode` reaches from it and that lack a rule for it."""
    modules = names.modules(db, path)
    ruled = {Ref(m, name): found for m in modules for name, found in rules_in(db, m).items()}
    targets = [ref for ref, found in ruled.items() if getattr(found, mode) is None]
    callers: dict[Ref, list[Ref]] = {}
    for item in (i for m in modules for i in names.declared(db, m).values()) if targets else ():
        if not isinstance(item, Item) or item.kind != "function":
            continue
        if getattr(ruled.get(item.ref), mode, None) is None:
            for callee in callees(db, item.ref):
                callers.setdefault(callee, []).append(item.ref)
    reached: dict[Ref, list[Ref]] = {}
    for target in targets:
        for ref in reachable([target], lambda callee: callers.get(callee, ())):
            reached.setdefault(ref, []).append(target)
    return reached


def bypassed_rules(db: Sources, ref: Ref, span: Span) -> list[Diagnostic]:
    """For a gradient of `ref` that is asked for from outside the program."""
    targets = _bypassable(db, ref.module, "vjp").get(ref, ())
    return [_bypassed(db, span, "vjp", target) for target in targets]


def _bypassed(db: Sources, span: Span, mode: str, target: Ref) -> Diagnostic:
    other, words = ("vjp", "forward") if mode == "jvp" else ("jvp", "reverse")
    rule = getattr(rules(db, target), other)
    message = f"{words} mode differentiates the body of `{target.name}`, bypassing its rule"
    help = f"give `{target.name}` a `@custom_{mode}` rule too"
    note = Note(f"this `@custom_{other}` is not used", names.name_span(db, rule), rule)
    return Diagnostic("W0402", message, span, help=help, notes=(note,), severity="warning")

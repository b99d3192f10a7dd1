"""Activity analysis on the typed tree: finds gradients that are always zero.

It follows a result backwards to the variables that it is computed from, noting what cuts the way.
Where it is unsure it says that a gradient flows, so a warning is never wrong.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from esque.base.graphs import reachable
from esque.base.primitives import COMPARISONS, INFIX, PRIMITIVES
from esque.base.query import query
from esque.base.scalars import Scalar
from esque.frontend.infer.core.definitions import is_differentiable
from esque.frontend.infer.declarations import checked, signature
from esque.frontend.infer.signatures.attributes import DERIVATIVES
from esque.frontend.inputs.sources import Sources, is_prelude, parsed
from esque.frontend.interprocedural.callgraph import callees, group, may_lead_back
from esque.frontend.interprocedural.rules import rules
from esque.frontend.resolve import names
from esque.frontend.resolve.builtins import TRANSFORMS
from esque.frontend.types import Fn, Ref, Symbol, Type, TypeParam, parts, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix, Note
from esque_syntax.source import Span

_FLAT = {
    **{p.name: f"`{p.name}` is flat between its steps" for p in PRIMITIVES.values() if p.is_flat},
    "stop_gradient": "`stop_gradient` cuts the flow",
    "zeros_like": "`zeros_like` uses only the shape",
}


class Cut(NamedTuple):
    """Why no gradient flows, and where."""

    why: str
    ref: Ref
    span: Span


# For each parameter, what keeps the result's gradient from it, if anything does.
Summary: TypeAlias = tuple[Cut | None, ...]


class GradientFlow:
    """What a body's variables are computed from."""

    def __init__(
        self, db: Sources, ref: Ref, root: tree.Expr, assumed: Mapping[Ref, Summary] = {}
    ) -> None:
        self.db = db
        self.ref = ref
        self.assumed = assumed  # of the functions in its own recursive group
        self.sources: dict[Symbol, list[ast.Node]] = {}
        self.returned: list[ast.Node] = []
        self.is_whole = True  # or else a part did not check, as a call into a missing file
        self.tests: list[ast.Node] = []  # which decide what runs
        for node in ast.walk(root):
            self._note(node)

    def _note(self, node: ast.Node) -> None:
        if isinstance(node, tree.Let):
            self._define(node.pattern, node.value)
        elif isinstance(node, tree.Assign):
            self._define(node.target, node.value)
        elif isinstance(node, tree.Match):
            for arm in node.arms:
                self._define(arm.pattern, node.subject)
                self.tests += [arm.guard] if arm.guard else []
        elif isinstance(node, tree.Call):
            for arg in node.args:
                if isinstance(arg, tree.MutRef):
                    self.sources.setdefault(arg.symbol, []).extend(node.args)
        elif isinstance(node, tree.Return):
            self.returned.append(node.value)
        elif isinstance(node, tree.IfArm):
            self.tests.append(node.condition)
        elif isinstance(node, tree.Invalid):
            self.is_whole = False

    def _define(self, target: ast.Node, value: tree.Expr) -> None:
        for symbol, *_ in tree.variables(target):
            self.sources.setdefault(symbol, []).append(value)

    def reaching(self, results: list[ast.Node]) -> dict[Symbol, Cut | None]:
        """The variables that the results use: None if a gradient flows to one, or else its cut."""
        found: dict[Symbol, Cut | None] = {}
        pending: list[tuple[ast.Node, Cut | None]] = [(test, None) for test in self.tests]
        pending += [(result, None) for result in (*self.returned, *results)]
        while pending:
            node, cut = pending.pop()
            if isinstance(node, tree.Use | tree.MutRef):
                if node.symbol not in found or (cut is None and found[node.symbol] is not None):
                    found[node.symbol] = cut
                    pending += [(source, cut) for source in self.sources.get(node.symbol, ())]
            else:  # the cut that is nearest to the variable is the one to show
                pending += [(operand, own or cut) for operand, own in self.operands(node)]
        return found

    def operands(self, node: ast.Node) -> Iterator[tuple[ast.Node, Cut | None]]:
        """What a node's value is computed from, each with the cut that the node makes."""
        if isinstance(node, tree.Block):
            yield node.value, None
            return
        own = self._cut(node)
        if isinstance(node, tree.Call) and own is None and (cuts := self._summary(node.function)):
            yield from zip(node.args, cuts)
            return
        for child in ast.children(node):
            yield child.operand if isinstance(child, tree.Step) else child, own

    def _carries(self, type: Type) -> bool:
        if isinstance(type, Scalar):
            return type.is_float
        return isinstance(type, Fn) or may_hold_floats(self.db, type)

    def _cut(self, node: ast.Node) -> Cut | None:
        if isinstance(node, tree.Builtin) and node.name in _FLAT:
            return Cut(_FLAT[node.name], self.ref, node.span)
        if not isinstance(node, tree.Typed) or self._carries(node.type):
            return None
        why = "this holds no floats"
        if isinstance(node, tree.Cast):
            why = "a cast to an integer is flat between its steps"
        elif isinstance(node, tree.Chain) and INFIX.get(node.steps[0].op) in COMPARISONS:
            why = "a comparison has no slope"
        elif isinstance(node, tree.Call):
            why = f"`{node.function.name}` returns no floats"
        return Cut(why, self.ref, node.span)

    def _summary(self, callee: Ref) -> Summary | None:
        """None if a gradient may reach every argument, as it does throughout the prelude."""
        db, caller = self.db, self.ref
        if is_prelude(callee.module) or any(rules(db, callee)):
            return None
        is_recursive = may_lead_back(db, caller, callee)
        return self.assumed.get(callee) if is_recursive else summary(db, callee)


def may_hold_floats(db: Sources, type: Type) -> bool:
    generic = (part for part in parts(type) if isinstance(part, TypeParam))
    return is_differentiable(db, type) or any(part.bound != "Integer" for part in generic)


@query
def summary(db: Sources, ref: Ref) -> Summary:
    own = group(db, ref)[0]
    solved = _recursive_summaries(db, own) if own else {}
    return solved[ref] if ref in solved else _summarise(db, ref, {})


@query
def _recursive_summaries(db: Sources, root: Ref) -> dict[Ref, Summary]:
    """Assumes that no gradient flows anywhere in a group, and corrects that until it holds."""
    callers: dict[Ref, list[Ref]] = {}

    def members_called(caller: Ref) -> list[Ref]:
        found = [c for c in callees(db, caller) if c.module == root.module]
        found = [callee for callee in found if group(db, callee)[0] == root]
        for callee in found:
            callers.setdefault(callee, []).append(caller)
        return found

    pending = dict.fromkeys(reachable([root], members_called))
    assumed = {ref: _only_passed_on(db, ref) for ref in pending}
    while pending:
        ref, _ = pending.popitem()
        before, assumed[ref] = assumed[ref], _summarise(db, ref, assumed)
        if before.count(None) < assumed[ref].count(None):
            pending.update(dict.fromkeys(callers.get(ref, ())))
    return assumed


def _only_passed_on(db: Sources, ref: Ref) -> Summary:
    node = parsed(db, names.origin(db, ref)).node
    return tuple(
        Cut(f"`{param.name.text}` is only passed on to the next call", ref, param.span)
        for param in (node.params if isinstance(node, ast.Function) else ())
    )


def _summarise(db: Sources, ref: Ref, assumed: Mapping[Ref, Summary]) -> Summary:
    found, owner = signature(db, ref), names.origin(db, ref)
    results, node = checked(db, owner), parsed(db, owner).node
    is_unsure = found.is_broken or parsed(db, owner).diagnostics or results.has_errors
    if is_unsure or not isinstance(node, ast.Function) or any(p.by_ref for p in found.params):
        return (None,) * len(found.params)
    value = results.bodies[ref.name].value
    if not (flow := GradientFlow(db, ref, value, assumed)).is_whole:
        return (None,) * len(found.params)
    reached = flow.reaching([value])
    tangents = found.derivation.tangents if found.derivation else ()
    return tuple(
        None
        if position in tangents or isinstance(param.type, Fn)
        else reached.get(param.symbol, _unused(ref, param.name, written.span))
        for position, (param, written) in enumerate(zip(found.params, node.params))
    )


def _unused(ref: Ref, name: str, span: Span) -> Cut:
    return Cut(f"`{name}` is unused: the result does not depend on it", ref, span)


def unreached(
    db: Sources, ref: Ref, node: ast.Function, params: Iterable[tuple[ast.Name, int]]
) -> Iterator[Diagnostic]:
    """A warning for each of these parameters, by name and position, that no gradient reaches."""
    for name, position in params:
        if "zero_gradient" not in signature(db, ref).allows and (cut := summary(db, ref)[position]):
            yield _warning(db, node, name.text, name.span, cut)


def zero_gradients(db: Sources, ref: Ref, node: ast.Function) -> Iterator[Diagnostic]:
    found, results = signature(db, ref), checked(db, ref)
    if "zero_gradient" in found.allows:
        return
    if found.derivation is not None:
        args = (arg for a in node.attributes if a.name.text in DERIVATIVES for arg in a.args or [])
        yield from unreached(db, ref, node, zip((arg.name for arg in args), found.derivation.wrt))
    if not any(getattr(target, "name", "") in TRANSFORMS for target in results.references.values()):
        return
    for part in ast.walk(results.bodies[ref.name].value):
        match part:
            case tree.Builtin(args=[tree.Lambda(params=[tree.Bind() as x]) as f, *_]):
                if part.name in TRANSFORMS and (flow := GradientFlow(db, ref, f)).is_whole:
                    reached = flow.reaching([f.body])
                    if cut := reached.get(x.symbol, _unused(ref, x.symbol.name, x.span)):
                        yield _warning(db, node, x.symbol.name, x.span, cut)


def _warning(db: Sources, node: ast.Function, name: str, span: Span, cut: Cut) -> Diagnostic:
    at = Span(node.span.start, node.span.start)
    message = f"the gradient with respect to `{name}` is always zero"
    help = "if that is meant, say so with `@allow(zero_gradient)`"
    note = Note(cut.why, cut.span, names.origin(db, cut.ref))
    fix = Fix.replace("Allow a zero gradient", at, "@allow(zero_gradient)\n")
    return Diagnostic("W0401", message, span, "", help, (note,), (fix,), "warning")

"""Replaces a derivative declaration with the source of its gradient.

The printed gradient is a file of its own, so its names must be fitted to the file that it joins.
"""

from __future__ import annotations

from collections.abc import Iterator

from esque.check.builtins import Builtin
from esque.check.facts import Item, Member, Module, Target
from esque.check.graphs import reachable
from esque.check.sources import Declaration, is_prelude
from esque.check.types import Ref, Signature, Tuple, show, symbols_in
from esque.database import Database
from esque.numbering import Numbering
from esque_lsp.features import views
from esque_lsp.features.cursor import text_of
from esque_lsp.features.derivatives import functions_of
from esque_lsp.features.rename import Refused
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.source import Span

_PRINTED = "<gradient>"


def can_expand(db: Database, ref: Ref) -> bool:
    """Over any `Differentiable` there is no one source: each type has its own."""
    bounds = (getattr(generic, "bound", "") for generic in db.signature(ref).generics)
    return not {"Differentiable", "Any"}.intersection(bounds)


def expand(db: Database, ref: Ref) -> Edit:
    if not can_expand(db, ref):
        raise Refused(f"the source of `{ref.name}` depends on its type arguments")
    declaration, path = db.declaration(ref), ref.module
    taken = {*db.names(path), *db.library(), ref.name}
    pieces: list[str] = []
    for function in functions_of(declaration):
        if why := views.obstacle(db, function):
            raise Refused(f"the gradient cannot be written out, because {why}")
        pieces += _Fitting(db, function, taken).declarations()
    edit = Edit(declaration.span, "\n\n".join(pieces))
    if _error_count(db, path, [edit]) > _error_count(db, path, []):
        raise Refused("the gradient needs types that this file cannot name")
    return edit


def _error_count(db: Database, path: str, edits: list[Edit]) -> int:
    trial = Database() if edits else db
    for module in db.modules(path) if edits else ():
        trial.set_text(module, apply_edits(text_of(db, module), edits * (module == path)))
    return sum(found.is_error for found in trial.diagnostics(path))


class _Fitting:
    def __init__(self, db: Database, function: Ref, taken: set[str]) -> None:
        self.db = db
        self.function = function
        self.printed = Database()
        self.printed.set_text(_PRINTED, views.gradient(db, function).text)
        self.wraps = _has_named_sizes(db.signature(function))
        self.existing: dict[str, str] = {}  # the user's own types, as this file spells them
        self.names: dict[str, str] = {}
        for declaration in self.printed.declarations(_PRINTED):
            name = declaration.ref.name
            is_type = not isinstance(declaration.parsed.node, ast.Function)
            if is_type and (spelling := self._spelling(name)):
                self.names[name] = self.existing[name] = spelling
            elif name == function.name and not self.wraps:
                self.names[name] = name
            else:
                self.names[name] = Numbering().distinct(name, taken)
                taken.add(self.names[name])

    def declarations(self) -> Iterator[str]:
        """The function comes first, to stay under its documentation."""
        if self.wraps:
            yield self._wrapper()
        found = self.printed.declarations(_PRINTED)
        for declaration in sorted(found, key=lambda each: each.ref.name != self.function.name):
            if declaration.ref.name not in self.existing:
                yield self._respelt(declaration)

    def _spelling(self, name: str) -> str:
        def imported(way: tuple[str, str]) -> Iterator[tuple[str, str]]:
            names = self.db.names(way[1]).items()
            return ((f"{way[0]}{n}.", m.path) for n, m in names if isinstance(m, Module))

        used = views.needed(self.db, self.function)
        for prefix, module in reachable([("", self.function.module)], imported):
            found = self.db.names(module).get(name)
            if isinstance(found, Item) and found.kind in ("struct", "enum") and found.ref in used:
                return prefix + name
        return ""

    def _respelt(self, declaration: Declaration) -> str:
        """Without the comments that give source lines, which will move."""
        text, edits = declaration.parsed.text, []
        for span, target in self.printed.checked(declaration.ref).references.items():
            is_declared = isinstance(declaration.parsed.node, ast.Enum) and type(target) is Member
            if text[span.start - 1 : span.start] != "." or text[span.start - 2] == ".":
                new = "" if is_declared else self._new_name(span.of(text), target)
                edits += [Edit(span, new)] if new else []
        return apply_edits(text, edits)

    def _new_name(self, name: str, target: Target) -> str:
        if isinstance(target, Builtin) or (
            isinstance(target, Item) and is_prelude(target.ref.module)
        ):
            return f"std.{name}" if name in self.db.names(self.function.module) else ""
        if isinstance(target, Member) and target.kind == "variant":
            return f"{self.names[target.owner.name]}.{name}"
        return self.names[name] if isinstance(target, Item) else ""

    def _wrapper(self) -> str:
        """The printed gradient has plain numbers for named sizes, so this converts each way."""
        declaration = self.db.declaration(self.function)
        node, text = declaration.parsed.node, declaration.parsed.text
        assert isinstance(node, ast.Function) and node.result
        own, plain = self.db.signature(self.function), self.printed.signature
        args = [
            param.name + f" as {show(other.type)}" * (show(param.type) != show(other.type))
            for param, other in zip(own.params, plain(Ref(_PRINTED, self.function.name)).params)
        ]
        header = Span(node.name.span.end, node.result.span.start).of(text)
        result = node.result.span.of(text) if declaration.ref == own.ref else show(own.result)
        call = f"{self.names[self.function.name]}({', '.join(args)})"
        return f"fn {self.function.name}{header}{result} =\n    {call} as {result}"


def _has_named_sizes(signature: Signature) -> bool:
    types = Tuple((signature.result, *(param.type for param in signature.params)))
    return any(symbol.value is not None for symbol in symbols_in(types))

"""Renaming, which refuses any new name that would change what the program means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.check.builtins import Builtin
from esque.check.facts import Binding, Item, Member, Module
from esque.check.outline import stacked_gradients
from esque.check.sources import is_prelude
from esque.check.types import Ref
from esque.database import Database
from esque.scalars import SCALARS
from esque_lsp.features.cursor import members_of
from esque_lsp.features.derivatives import derivative_attributes
from esque_lsp.features.references import Mention, Subject, mentions, mentions_of
from esque_syntax import ast
from esque_syntax.diagnostics import Edit
from esque_syntax.lexer import tokenize
from esque_syntax.source import Span

Change = tuple[Mention, str]


class Refused(Exception):
    """Says why, for the user."""


def require_renamable(db: Database, subject: Subject) -> None:
    target, name = subject.target, _spelling(subject.mention)
    if isinstance(target, Module):
        raise Refused(f"`{name}` is a module, which takes its name from its file")
    owner = target.ref if isinstance(target, Item) else subject.home
    owner = target.owner if isinstance(target, Member) else owner
    if isinstance(target, Builtin) or is_prelude(owner.module):
        raise Refused(f"`{name}` is part of the library")
    if (maker := db.declaration(owner).ref) != owner:
        raise Refused(
            f"`{name}` is named after `{maker.name}` and a parameter: rename one of those"
        )


def rename(db: Database, subject: Subject, new: str, files: Sequence[str]) -> dict[str, list[Edit]]:
    require_renamable(db, subject)
    tokens, _, problems = tokenize(new)
    if problems or [(token.kind, token.text) for token in tokens] != [("NAME", new)] or new == "_":
        raise Refused(f"`{new}` is not a valid name")
    if new == _spelling(subject.mention):
        return {}
    target, found = subject.target, list(mentions(db, subject, files))
    if isinstance(target, Binding):
        _check_local(db, subject, target, found, new)
    elif isinstance(target, Item):
        _check_global(db, target.ref.module, found, new)
    elif isinstance(target, Member):
        _check_member(db, target, found, new)
    changes = {mention.place: new for mention in found}
    for mention, text in [*_generated(db, subject, new, files), *_tangents(subject, new)]:
        changes[mention.place] = text
    edits: dict[str, list[Edit]] = {}
    for place, text in sorted(changes.items()):
        edits.setdefault(place.path, []).append(Edit(place.span, text))
    return edits


def _spelling(mention: Mention) -> str:
    return mention.span.of(mention.declaration.parsed.text)


def _is_qualified(mention: Mention) -> bool:
    before = mention.declaration.parsed.text[: mention.span.start].rstrip()
    return before.endswith(".") and not before.endswith("..")


def _named(db: Database, ref: Ref, name: str) -> Iterator[tuple[Span, object]]:
    """The places in a declaration where `name` is looked up in scope, and what is found."""
    declaration = db.declaration(ref)
    if name not in declaration.parsed.text:
        return
    for span, target in db.checked(ref).references.items():
        mention = Mention(declaration, span)
        is_field = isinstance(target, Member) and target.kind == "field"
        if _spelling(mention) == name and not is_field and not _is_qualified(mention):
            yield span, target


def _clash(new: str, why: str) -> Refused:
    return Refused(f"`{new}` {why}")


def _check_local(
    db: Database, subject: Subject, own: Binding, uses: list[Mention], new: str
) -> None:
    header = ("shape", "type", "parameter")
    for other in (b for b in db.checked(subject.home).bindings if b.name == new):
        is_sibling = other.scope == own.scope or (other.kind in header and own.kind in header)
        hides = other.scope.start > own.scope.start
        if is_sibling or (hides and any(other.scope.touches(use.span.start) for use in uses)):
            raise _clash(new, f"is already declared in `{subject.home.name}`")
    for span, target in _named(db, subject.home, new):
        is_inner = isinstance(target, Binding) and (
            target.scope.start > own.scope.start or span == target.span
        )
        if own.scope.touches(span.start) and not is_inner:
            raise _clash(new, "is used here already, and would be hidden")
    if isinstance(db.resolve(subject.home.module, new), Member) and own.kind not in header:
        raise _clash(new, "is a variant, so it would match instead of binding")
    if own.kind in ("shape", "type"):
        _check_not_a_type(new)


def _check_not_a_type(new: str) -> None:
    if new in (*SCALARS, "unit"):
        raise _clash(new, "is a built-in type")


def _check_global(db: Database, module: str, uses: list[Mention], new: str) -> None:
    _check_not_a_type(new)
    declarations = db.declarations(module)
    if new in db.names(module) or any(found.ref.name == new for found in declarations):
        raise _clash(new, "is already declared in this file")
    for found in declarations:
        if any(not isinstance(target, Binding) for _, target in _named(db, found.ref, new)):
            raise _clash(new, f"is from the library, and `{found.ref.name}` uses it")
    for use in uses:
        ref = use.declaration.ref
        if not _is_qualified(use) and new in db.checked(ref).visible_at(use.span.start):
            raise _clash(new, f"is a local name in `{ref.name}`")


def _check_member(db: Database, member: Member, uses: list[Mention], new: str) -> None:
    if any(each.name.text == new for each in members_of(db.declaration(member.owner).parsed.node)):
        raise _clash(new, f"is already a {member.kind} of `{member.owner.name}`")
    if member.kind == "field":
        return
    _check_global(db, member.owner.module, uses, new)
    for path in {use.declaration.ref.module for use in uses}:
        for found in db.declarations(path):
            if any(isinstance(target, Binding) for _, target in _named(db, found.ref, new)):
                raise _clash(new, f"is a local name in `{found.ref.name}`")


def _generated(db: Database, subject: Subject, new: str, files: Sequence[str]) -> Iterator[Change]:
    """Stacked gradients are named after their function and their parameter."""
    target = subject.target
    if not isinstance(target, Item | Binding):
        return
    declaration = db.declaration(target.ref if isinstance(target, Item) else subject.home)
    node, module = declaration.parsed.node, declaration.ref.module
    if not isinstance(node, ast.Function):
        return
    references = db.checked(declaration.ref).references
    for old, args in stacked_gradients(node).items():
        words = (node.name, *(arg.name for arg in args))
        made = "_".join(new if references.get(w.span) == target else w.text for w in words)
        if made != old:
            uses = list(mentions_of(db, Item("function", Ref(module, old)), files))
            _check_global(db, module, uses, made)
            yield from ((use, made) for use in uses)


def _tangents(subject: Subject, new: str) -> Iterator[Change]:
    """`@jvp(x)` finds `dx` by its name, so renaming either one spells the pair out."""
    target, declaration = subject.target, subject.mention.declaration
    if not isinstance(target, Binding) or target.kind != "parameter":
        return
    for attribute in derivative_attributes(declaration.parsed.node):
        for arg in attribute.args or [] if attribute.name.text == "jvp" else []:
            pair = [arg.name.text, f"d{arg.name.text}"]
            if arg.value is None and target.name in pair:
                pair[pair.index(target.name)] = new
                yield Mention(declaration, arg.name.span), " = ".join(pair)

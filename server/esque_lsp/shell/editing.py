"""The requests that offer to change a program, or to do something with it."""

from __future__ import annotations

from collections.abc import Iterator

from lsprotocol import types as lsp

from esque.semantics import Binding, references
from esque.semantics.cursor import overlap
from esque.semantics.functions import derivative_at, function_at, functions_of
from esque.semantics.refactor import Refused, rename, scaffolds
from esque.semantics.refactor.expand import can_expand
from esque.semantics.runnables import Runnable, runnable, runnables
from esque_lsp.features import completion
from esque_lsp.features.views import STAGES
from esque_lsp.shell.client import KIND_NAMES
from esque_lsp.shell.commands import command, expansion
from esque_lsp.shell.publishing import to_lsp
from esque_lsp.shell.server import Routes
from esque_lsp.shell.session import AtPosition, Session
from esque_syntax.diagnostics import Edit
from esque_syntax.formatter import format_source
from esque_syntax.source import Span

routes = Routes()

_FIX, _REWRITE = lsp.CodeActionKind.QuickFix.value, lsp.CodeActionKind.RefactorRewrite.value
_SOURCE = "source.esque"  # editors keep these out of the light bulb
_RUN_TITLES = {
    "derivative": "Check gradient",
    "rule": "Check rule",
    "test": "Run test",
    "main": "Run main",
}


@routes.question(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions([".", "@"]))
def on_completion(session: Session, params: lsp.CompletionParams) -> lsp.CompletionList:
    found = completion.complete(session.db, *session.at(params))
    formats = "text_document.completion.completion_item.documentation_format"
    items = [
        lsp.CompletionItem(
            label,
            kind=lsp.CompletionItemKind[KIND_NAMES[each.kind]],
            detail=each.detail or None,
            documentation=session.markup([doc], formats) if (doc := each.documentation) else None,
            sort_text=f"{rank:03}",
        )
        for rank, (label, each) in enumerate(found.items.items())
    ]
    return lsp.CompletionList(found.is_partial, items)


def _renamable(session: Session, params: AtPosition) -> references.Subject | None:
    path, offset = session.at(params)
    if session.views.view_at(path):
        raise Refused("a view is read-only: rename this in its source")
    if subject := references.subject_at(session.db, path, offset):
        rename.require_renamable(session.db, subject)
    return subject


@routes.question(lsp.TEXT_DOCUMENT_PREPARE_RENAME)
def on_prepare_rename(session: Session, params: lsp.PrepareRenameParams) -> lsp.Range | None:
    subject = _renamable(session, params)
    return session.location(subject.mention.place).range if subject else None


@routes.question(lsp.TEXT_DOCUMENT_RENAME)
def on_rename(session: Session, params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    if (subject := _renamable(session, params)) is None:
        return None
    module = rename.owner_of(subject).module
    files = session.workspace(subject.home.module, module)
    edit = session.edit(rename.rename(session.db, subject, params.new_name, files))
    if session.is_outside(module) and not isinstance(subject.target, Binding):
        message = f"{module} is outside the workspace, so other projects' uses are not renamed."
        session.warnings.append(message)
    return edit


@routes.question(lsp.TEXT_DOCUMENT_FORMATTING)
def on_format(session: Session, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit]:
    positions = session.positions(path := session.path(params.text_document.uri))
    old = positions.source.text
    new = old if session.views.view_at(path) else format_source(old)
    return positions.edits([Edit(Span(0, len(old)), new)] * (new != old))


@routes.question(lsp.TEXT_DOCUMENT_CODE_LENS)
def on_lenses(session: Session, params: lsp.CodeLensParams) -> list[lsp.CodeLens]:
    positions = session.positions(path := session.path(params.text_document.uri))
    if session.views.view_at(path) or not session.client.setting("codeLens.enabled", True):
        return []
    return [
        lsp.CodeLens(positions.range(Span(each.declaration.span.start, each.span.end)), offered)
        for each in runnables(session.db, path)
        for offered in _commands(session, each)
    ]


def _commands(session: Session, each: Runnable) -> Iterator[lsp.Command]:
    uri = session.uri(each.declaration.ref.module)
    functions = functions_of(each.declaration) if each.kind == "derivative" else []
    for ref in functions:
        title = f"Show {ref.name}" if functions[1:] else "Show gradient"
        yield command(title, "showView", uri, ref.name, "gradient")
    if session.client.is_trusted:
        name = "run" if each.kind == "main" else "test"
        yield command(_RUN_TITLES[each.kind], name, uri, each.name)


@routes.question(
    lsp.TEXT_DOCUMENT_CODE_ACTION,
    lsp.CodeActionOptions([_FIX, _REWRITE, _SOURCE], resolve_provider=True),
)
def on_actions(
    session: Session, params: lsp.CodeActionParams
) -> list[lsp.CodeAction | lsp.Command]:
    path = session.path(params.text_document.uri)
    span, only = session.positions(path).span(params.range), params.context.only
    found: list[lsp.CodeAction] = []
    for kind, offer in ((_FIX, _fixes), (_REWRITE, _rewrites), (_SOURCE, _views)):
        is_wanted = not only or any(f"{kind}.".startswith(each + ".") for each in only)
        if is_wanted and not session.views.view_at(path):
            found += offer(session, path, span)
    if session.client.can("text_document.code_action.code_action_literal_support"):
        return [*found]
    return [each.command or command(each.title, "applyEdit", each.edit) for each in found]


def _fixes(session: Session, path: str, span: Span) -> Iterator[lsp.CodeAction]:
    for problem in session.diagnostics(path):
        for fix in problem.fixes if overlap(problem.span, span) else ():
            yield lsp.CodeAction(
                fix.title,
                _FIX,
                [to_lsp(session, problem)],
                is_preferred=fix is problem.fixes[0] and problem.is_error,
                edit=session.edit({path: fix.edits}),
            )


def _rewrites(session: Session, path: str, span: Span) -> Iterator[lsp.CodeAction]:
    for fix in scaffolds.offers(session.db, path, span.start):
        yield lsp.CodeAction(fix.title, _REWRITE, edit=session.edit({path: fix.edits}))
    if (ref := derivative_at(session.db, path, span.start)) and can_expand(session.db, ref):
        # This is asked at every move of the cursor, so the edit is made only once it is chosen.
        title = f"Replace `{session.db.declaration(ref).ref.name}` with its source"
        which = [session.uri(path), ref.name]
        if session.client.lists("text_document.code_action.resolve_support.properties", "edit"):
            yield lsp.CodeAction(title, _REWRITE, data=which)
        else:
            yield lsp.CodeAction(title, _REWRITE, command=command(title, "expand", *which))


@routes.question(lsp.CODE_ACTION_RESOLVE)
def on_action_chosen(session: Session, action: lsp.CodeAction) -> lsp.CodeAction:
    if action.data:
        action.edit = expansion(session, *action.data)
    return action


def _views(session: Session, path: str, span: Span) -> Iterator[lsp.CodeAction]:
    """All that lenses and palette commands do, for editors that have neither."""
    if (ref := function_at(session.db, path, span.start)) is None:
        return
    uri, each = session.uri(path), runnable(session.db.declaration(ref))
    offered = list(_commands(session, each)) if each else []
    position = session.positions(path).position(span.start)
    offered.append(command("Reveal adjoint", "revealAdjoint", uri, position))
    for name, stage in STAGES.items():
        if name != "gradient":
            offered.append(command(f"Show {stage.title}", "showView", uri, ref.name, name))
    yield from (lsp.CodeAction(found.title, _SOURCE, command=found) for found in offered)

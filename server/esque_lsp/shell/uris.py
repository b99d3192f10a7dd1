"""Between URIs and the paths by which the database knows files."""

from __future__ import annotations

import os
from urllib.parse import quote, unquote, urlsplit

from esque.semantics import Semantics
from esque_lsp.features.views import View

VIEW_SCHEME = "esque-grad"


def path_of(uri: str) -> str:
    return Semantics.normal(spelt_path(uri))


def spelt_path(uri: str) -> str:
    """All spellings of a URI give one path, with its links. What is not a file keeps its scheme."""
    scheme, _, rest = uri.partition(":")
    if scheme.lower() != "file":
        return Semantics.normal(f"{scheme}:{unquote(rest)}")
    _, host, path, _, _ = urlsplit(uri, allow_fragments=False)
    path = unquote(path, errors="surrogateescape")
    if host and host != "localhost":
        path = f"//{unquote(host)}{path}"
    elif path[2:3] == ":" and path[3:4] in ("/", ""):  # editors differ in a drive letter's case
        path = path[os.name == "nt" : 1] + path[1].lower() + path[2:]
    return os.path.abspath(path)


def uri_of(path: str) -> str:
    if not os.path.isabs(path):
        scheme, _, rest = path.partition(":")
        return f"{scheme}:{_quoted(rest)}"
    path = _quoted(path.replace(os.sep, "/"))
    return f"file:{path}" if path.startswith("//") else f"file:///{path.lstrip('/')}"


def view_path(view: View) -> str:
    """A view is named as if it lay inside its source: `/models/model.esq/dloss_dw.grad.esq`."""
    source = view.ref.module.replace(os.sep, "/")
    # A second leading slash would start a host's name, so a network share's is turned round.
    inside = f"\\{source[2:]}" if source.startswith("//") else source.removeprefix("/")
    return f"{VIEW_SCHEME}:/{inside}/{view.file_name}"


def view_of(path: str) -> View | None:
    if not path.startswith(f"{VIEW_SCHEME}:/"):
        return None
    source, _, file_name = path.removeprefix(f"{VIEW_SCHEME}:/").rpartition("/")
    source = f"/{source[1:]}" if source.startswith("\\") else source
    is_whole = source[:1] != "/" and Semantics.normal(source) == source
    is_whole |= os.name == "nt" and source[1:2] == ":"
    return View.named(Semantics.normal(source if is_whole else f"/{source}"), file_name)


def _quoted(path: str) -> str:
    return quote(path, errors="surrogateescape")

"""The views that the editor has been given.

Each is a virtual document, or for an editor without those a read-only file in a private folder.
"""

from __future__ import annotations

import logging
import os
import shutil
import stat
import tempfile
from contextlib import suppress

from esque.semantics import Semantics
from esque_lsp.features.views import STAGES, Rendered, View, render
from esque_lsp.shell.uris import path_of, uri_of, view_of

log = logging.getLogger(__name__)


class ViewStore:
    def __init__(self, db: Semantics) -> None:
        self._db = db
        self.sent: dict[View, Rendered] = {}  # what the editor is known to have, or to be getting
        self._folder = ""
        self._files: dict[View, str] = {}
        self._views: dict[str, View] = {}

    def view_at(self, path: str) -> View | None:
        return self._views.get(path) or view_of(path)

    def text(self, view: View) -> str:
        last = self.sent.get(view)
        try:
            rendered = render(self._db, view, last.body if last else "")
        except Exception:
            log.exception("The view %s could not be made", view.file_name)
            notice = "This view met an error in the compiler: see the log."
            rendered = Rendered(f"{STAGES[view.stage].comment} {notice}\n", "")
        self.sent[view] = rendered
        return rendered.text

    def write(self, view: View) -> str:
        """Brings a view's file up to date, and returns its path."""
        data = self.text(view).encode("utf-8", "replace")
        if view not in self._files:
            self._folder = self._folder or os.path.realpath(tempfile.mkdtemp(prefix="esque-views-"))
            folder, name = str(len(self._files)), os.path.basename(view.file_name)
            self._files[view] = path_of(uri_of(os.path.join(self._folder, folder, name)))
            self._views[self._files[view]] = view
        path = self._files[view]
        with suppress(OSError), open(path, "rb") as old:
            if old.read() == data:
                return path
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(f"{path}.new", "wb") as file:
            file.write(data)
        os.chmod(file.name, stat.S_IREAD)
        with suppress(FileNotFoundError):
            os.chmod(path, stat.S_IREAD | stat.S_IWRITE)  # or Windows will not replace it
        os.replace(file.name, path)
        return path

    def is_file(self, path: str) -> bool:
        return path in self._views

    def forget(self, path: str) -> None:
        if view := self.view_at(path):
            self.sent.pop(view, None)

    def remove_files(self) -> None:
        for path in list(self._views):
            with suppress(OSError):
                os.chmod(path, stat.S_IWRITE)
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

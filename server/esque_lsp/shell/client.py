"""What the editor can do, and what its user has chosen."""

from __future__ import annotations

from typing import Any, TypeVar

from lsprotocol import types as lsp
from pygls.capabilities import ServerCapabilitiesBuilder

T = TypeVar("T", bool, int)

# By our kinds, the names that LSP gives both to those of symbols and to those of completions.
KIND_NAMES = {
    "function": "Function", "struct": "Struct", "enum": "Enum", "const": "Constant",
    "dim": "Constant", "field": "Field", "variant": "EnumMember", "module": "Module",
    "shape": "TypeParameter", "type": "TypeParameter", "parameter": "Variable",
    "variable": "Variable", "keyword": "Keyword", "attribute": "Property",
}  # fmt: skip


class Client:
    def __init__(self, params: lsp.InitializeParams | None = None) -> None:
        self._capabilities = params.capabilities if params else lsp.ClientCapabilities()
        encoding = ServerCapabilitiesBuilder.choose_position_encoding(self._capabilities)
        self.encoding: str = lsp.PositionEncodingKind(encoding).value
        self._options = params.initialization_options if params else None
        self.settings: object = None  # the `esque` section, which overrides the options

    def can(self, capability: str) -> Any:
        """By its dotted name in snake case. None if the editor does not say."""
        found: Any = self._capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    def lists(self, capability: str, item: str) -> bool:
        return item in (self.can(capability) or ())

    @property
    def has_virtual_documents(self) -> bool:
        return self.can("workspace.text_document_content") is not None

    def setting(self, name: str, default: T) -> T:
        """One of the wrong type counts as missing."""
        for found in (self.settings, self._options):
            for key in name.split("."):
                found = found.get(key) if isinstance(found, dict) else None
            if type(found) is type(default):
                return found
        return default

    @property
    def is_trusted(self) -> bool:
        """Not a setting, since a workspace has a say in those."""
        return not (isinstance(self._options, dict) and self._options.get("trusted") is False)

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class Tools:
    """The environment in which editors run: with our `esque-lsp`, and the installed tools."""

    extension = ROOT / "vscode-extension"

    def __init__(self):
        folders = [Path(sys.executable).parent, ROOT / ".tools/editors/bin", os.environ["PATH"]]
        self.environment = os.environ | {"PATH": os.pathsep.join(map(str, folders))}

    def find(self, *names):
        found = (shutil.which(name, path=self.environment["PATH"]) for name in names)
        return self.require(next(filter(None, found), None), names[0])

    @staticmethod
    def require(found, what):
        if not found:
            pytest.fail(f"{what} is missing: run scripts/test", pytrace=False)
        return found


@pytest.fixture(scope="session")
def tools():
    return Tools()

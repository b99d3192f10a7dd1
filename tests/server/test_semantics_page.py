"""The examples of the page on the semantic layer work, the new request too."""

import re
import sys
import textwrap
from pathlib import Path

from support.editor import started, vscode

PAGE = (Path(__file__).parents[2] / "docs/internals/semantics.md").read_text("utf-8")
QUESTIONS, NEW_QUESTION, NEW_ROUTE = map(
    textwrap.dedent, re.findall(r"```python\n(.*?)```", PAGE, re.S)
)
SERVER = f"""
import esque_lsp
from esque.frontend.types import Named, element_of
from esque.semantics import references
from esque_lsp.shell import reading
vars(references).update(Named=Named, element_of=element_of)
exec({NEW_QUESTION!r}, vars(references))
exec({NEW_ROUTE!r}, vars(reading))
esque_lsp.main()
"""


def test_asking_for_an_adjoint():
    exec(QUESTIONS, {})


async def test_adding_a_request(tmp_path):
    async with started(vscode(), tmp_path, [sys.executable, "-c", SERVER]) as editor:
        document = editor.open("struct P { w: f32 }\nfn f(p: P) -> f32 = p.w")
        assert editor.info.capabilities.type_definition_provider
        assert document.of((await document.ask("typeDefinition", "p.w")).range) == "P"

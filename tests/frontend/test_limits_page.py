"""The manual states the limits that the compiler has."""

from pathlib import Path

from esque.frontend.types import limits as checker
from esque_syntax import limits as parser

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")


def test_every_limit_is_stated():
    limits = {**vars(parser), **vars(checker)}
    for name in limits.keys() - {"MAX_SIZE"}:
        assert not name.startswith("MAX_") or f" {limits[name]:,} " in PAGE, name

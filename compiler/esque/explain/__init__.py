"""The page that explains each diagnostic's code. Its first line is `# CODE: Title`."""

from __future__ import annotations

from pathlib import Path


def _pages() -> dict[str, Path]:
    return {page.stem: page for page in sorted(Path(__file__).parent.glob("*.md"))}


def explain(code: str) -> str | None:
    """A code's page, as Markdown."""
    page = _pages().get(code)
    return page.read_text("utf-8") if page else None


def titles() -> dict[str, str]:
    """Every code, with its page's title."""
    heads = {code: page.read_text("utf-8").partition("\n")[0] for code, page in _pages().items()}
    return {code: head.partition(": ")[2] for code, head in heads.items()}

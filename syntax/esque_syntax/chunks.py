"""Splits a file into the text of each declaration, without parsing it.

This runs at every keystroke, so it looks only at comments, strings and the words that start a
declaration. `fn name` starts one wherever it stands, which is what keeps an unclosed bracket from
swallowing the rest of the file. Every character outside comments and white space lands in some
chunk, so parsing the chunks finds every error.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from esque_syntax.limits import MAX_DECLARATIONS, MAX_FILE_CHARACTERS
from esque_syntax.tokens import CHAR, COMMENT_OPEN, DECLARATION_WORDS, PROSE, STRING, BlockComments


class Chunk(NamedTuple):
    offset: int
    text: str  # from the first attribute to the last token, with no comments around it
    doc: str  # the `#` lines directly above, without their marks


def _word(word: str) -> str:
    """A whole word. The test comes after the letters, so that `re` can search for them quickly."""
    return rf"{word}\b(?<![\w.@]{word})"


_NAME = r"(?!(?:as|in|if|else|let|match|return)\b)[^\W\d]\w*+"
_GAP = r"(?:\s|/\*.*?\*/)"
_SPACE = r"[^\S\r\n]"
_HEADS = (
    rf"{_word('fn')}(?:(?={_GAP}++[^\W\d])|(?<![^\r\n]fn)(?!\s*\())",
    *(rf"{_word(word)}(?={_SPACE}+{_NAME})" for word in sorted(DECLARATION_WORDS)),
)
# Other languages' declarations get a chunk of their own, and so a message of their own.
_FOREIGN = r"\n(?=(?:def|func|function|class|from|use|pub|type) +[^\W\d])"
_FOREIGN_PREFIXES = ("pub ", "from ")
_SLASH_COMMENT = rf"(?:{PROSE}|//(?<![^\r\n]//)[ /])[^\r\n]*"
_AT = r"@(?<![^\s\ufeff]@)"
_LANDMARK = re.compile(
    "|".join([r"#[^\r\n]*", COMMENT_OPEN, STRING, CHAR, _SLASH_COMMENT, _AT, *_HEADS, _FOREIGN])
)
_HEAD = "|".join(_HEADS)
_ATTRIBUTE = re.compile(rf"@(?:[^\W\d]|(?<![^\r\n]@)\s*(?:@|{_word('fn')}))")
_LAST_ATTRIBUTES = rf"(?:@\w*+(?:\([\w\s,=.]*+\))?(?:\s|#[^\r\n]*+)*+){{1,50}}(?:{_HEAD})"
_BLANK = " \t\r\n\f\v\ufeff"


def split(text: str) -> list[Chunk]:
    """A file over the limits is one chunk, which the parser refuses."""
    if len(text) <= MAX_FILE_CHARACTERS:
        chunks = _Splitter(text).run()
        if len(chunks) <= MAX_DECLARATIONS:
            return chunks
    return [Chunk(0, text, "")]


def has_too_many_declarations(text: str) -> bool:
    return len(text) > MAX_DECLARATIONS and len(_Splitter(text).run()) > MAX_DECLARATIONS


class _Splitter:
    def __init__(self, text: str) -> None:
        self.text = text
        self.chunks: list[Chunk] = []
        self.start = 0  # of the chunk being read
        self.doc = ""
        # The next declaration word continues this chunk, which holds only attributes so far.
        self.wants_head = text.startswith(_FOREIGN_PREFIXES)
        self.comments: list[tuple[int, int]] = []  # in or after the chunk
        self.opaque: list[tuple[int, int]] = []  # comments and strings not yet counted for depth
        self.counted = self.depth = 0

    def run(self) -> list[Chunk]:
        text, position = self.text, 0
        block_comments = BlockComments(text)
        while len(self.chunks) <= MAX_DECLARATIONS and (found := _LANDMARK.search(text, position)):
            start, position = found.span()
            first = text[start]
            if first == "#":
                self.comments.append((start, position))
                self.opaque.append((start, position))
            elif found[0] == "/*":
                position = self._block_comment(start, block_comments.end(start))
            elif first in "\"'/":
                self.opaque.append((start, position))
            elif first == "@":
                if not self.wants_head and self._is_attribute(start):
                    self._begin(start, wants_head=True)
            elif first == "\n":
                if not self.wants_head and self._depth_at(position) <= 0:
                    self._begin(position, wants_head=False)
                self.wants_head = text.startswith(_FOREIGN_PREFIXES, position)
            elif self.wants_head:
                self.wants_head = False
                self.doc = self.doc or self._doc_above(start)
            elif first == "f" or text[start - 1] in "\r\n" or self._depth_at(start) <= 0:
                self._begin(start, wants_head=False)
        self._begin(len(text), wants_head=False)
        return self.chunks

    def _block_comment(self, start: int, end: int | None) -> int:
        if end is None:
            # It stays in the chunk, for the lexer to report, and stops at the next declaration.
            following = re.compile(rf"[\r\n](?=@\w|{_HEAD})").search(self.text, start)
            end = following.start() if following else len(self.text)
            self.wants_head = False
        else:
            self.comments.append((start, end))
        self.opaque.append((start, end))
        return end

    def _is_attribute(self, start: int) -> bool:
        if not _ATTRIBUTE.match(self.text, start):
            return False
        # Only inside brackets is the large pattern needed, so most runs never compile it.
        is_outside = self._depth_at(start) <= 0
        return is_outside or bool(re.compile(_LAST_ATTRIBUTES).match(self.text, start))

    def _depth_at(self, end: int) -> int:
        """How many of the chunk's brackets are open. Seldom needed, so counted only on demand."""
        for stop, resume in [*self.opaque, (end, end)]:
            code = self.text[self.counted : stop]
            self.depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
            self.counted = resume
        self.opaque.clear()
        return self.depth

    def _begin(self, start: int, wants_head: bool) -> None:
        """Finish the chunk before `start`, and begin one there."""
        doc = self._doc_above(start) if self.comments else ""
        text, first, end = self.text, self.start, start
        while self.comments and not text[self.comments[-1][1] : end].strip(_BLANK):
            end = self.comments.pop()[0]
        for comment_start, comment_end in self.comments:  # only the file's first chunk has these
            if text[first:comment_start].strip(_BLANK):
                break
            first = comment_end
        if code := text[first:end].lstrip(_BLANK):
            self.chunks.append(Chunk(end - len(code), code.rstrip(_BLANK), self.doc))
        self.start = self.counted = start
        self.doc, self.wants_head, self.depth = doc, wants_head, 0
        self.comments, self.opaque = [], []

    def _doc_above(self, below: int) -> str:
        text, lines = self.text, []
        for start, end in reversed(self.comments):
            if text[start] != "#" or text[end:below].rstrip(" \t") not in ("\n", "\r\n", "\r"):
                break
            before = start
            while before and text[before - 1] in " \t\ufeff":
                before -= 1
            if before and text[before - 1] not in "\r\n":
                break
            lines.append(text[start:end].lstrip("#").removeprefix(" ").rstrip())
            below = start
        return "\n".join(reversed(lines))

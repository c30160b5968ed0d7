"""Packing a document's passages into chunks of a bounded size, none of which spans two sections."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from pydantic import BaseModel

from processing.errors import RequestError

from ..contract.reply import PageReply
from ..wire.scoring_reply import joined
from .page_breaks import across_pages
from .passages import CAPTION, Passage, passages_of

USUAL_CHARACTERS = 2000
FEWEST_CHARACTERS = 100
_GAP = "\n\n"
# Where prose may be cut, the best first: after a sentence or a line, a clause, and a word.
_BREAKS = (
    re.compile(r"""[.!?]["')\]\u2019\u201d]*\s+(?![a-z])|[\u3002\uff01\uff1f]|\n"""),
    re.compile(r"[,;:]\s+|[\uff0c\u3001]"),
    re.compile(r"\s+"),
)


class Chunk(BaseModel):
    """A stretch of one section's Markdown, with the place in its document that it came from."""

    file: str | None
    pages: list[int]
    headings: list[str]  # of the sections that hold it, the outermost first
    text: str


class _Piece(NamedTuple):
    """A passage, or as much of it as one chunk takes."""

    text: str
    pages: list[int]
    kind: str


def chunks_of(
    pages: Iterable[PageReply], file: str | None, max_characters: int = USUAL_CHARACTERS
) -> list[Chunk]:
    """The chunks of a document that was converted to Markdown.

    Only a table's row, a line of code, a formula or a heading can make one longer than the limit.
    """
    if max_characters < FEWEST_CHARACTERS:
        message = f"`max_characters` should be at least {FEWEST_CHARACTERS}."
        raise RequestError("invalid_request", message, "max_characters")
    chunks = []
    for run in _unbroken_runs(pages):
        passages = across_pages([*passages_of(joined([p], "markdown"), p.page)] for p in run)
        packer = _Packer(file, max_characters)
        for passage, following in zip_longest(passages, passages[1:]):
            packer.add(passage, following)
        packer.end_chunk()
        chunks += packer.chunks
    return chunks


def _unbroken_runs(pages: Iterable[PageReply]) -> list[list[PageReply]]:
    """The pages in runs with no gap. A page that failed or was left out may have held a heading."""
    runs: list[list[PageReply]] = []
    for page in pages:
        last = runs[-1][-1] if runs else None
        if not last or last.page != page.page - 1 or last.error or page.error:
            runs.append([])
        runs[-1].append(page)
    return runs


class _Packer:
    """Fills one chunk after another. A heading or a table's caption stays with what follows it."""

    def __init__(self, file: str | None, most: int) -> None:
        self.chunks: list[Chunk] = []
        self._file, self._most = file, most
        self._headings: list[Passage] = []
        self._text, self._pages, self._last_kind = "", set[int](), ""
        self._has_body = False  # whether the chunk holds more than headings and a caption

    def add(self, passage: Passage, following: Passage | None) -> None:
        is_heading, need = passage.kind == "heading", len(passage.text)
        is_caption = False
        if following and following.kind == "table" and CAPTION.match(passage.text):
            is_caption, need = True, need + len(_GAP) + len(following.text)
        if self._has_body:
            must_end = is_heading or need > self._room
        else:
            must_end = need > self._room and (is_heading or self._room < self._most // 2)
        if must_end:
            self.end_chunk()
        if is_heading:
            while self._headings and not self._headings[-1].holds(passage):
                self._headings.pop()
            self._headings.append(passage)
        for piece in _pieces(passage, self._room, self._most):
            if len(piece.text) > self._room:
                self.end_chunk()
            self._append(piece)
        self._has_body |= not (is_heading or is_caption)

    def end_chunk(self) -> None:
        if self._text:
            titles = [heading.title for heading in self._headings]
            pages = sorted(self._pages)
            self.chunks.append(
                Chunk(file=self._file, pages=pages, headings=titles, text=self._text)
            )
        self._text, self._pages, self._last_kind, self._has_body = "", set(), "", False

    @property
    def _room(self) -> int:
        return self._most - (len(self._text) + len(_GAP) if self._text else 0)

    def _append(self, piece: _Piece) -> None:
        if self._text:
            self._text += "\n" if piece.kind == self._last_kind == "item" else _GAP
        self._text += piece.text
        self._pages.update(piece.pages)
        self._last_kind = piece.kind


def _pieces(passage: Passage, room: int, most: int) -> Iterator[_Piece]:
    """The passage in pieces: the first of at most `room` characters, and the rest of `most`."""
    text, opening, closing = passage.text, "", ""
    if len(text) <= room or passage.kind in ("heading", "other"):
        yield _Piece(text, passage.pages(0, len(text)), passage.kind)
        return
    cut = _after_words
    if passage.kind in ("table", "code"):
        cut, (opening, closing) = _after_lines, _frame(passage)
    start, end = len(opening), len(text) - len(closing)
    if start >= end:  # a table with only a head
        yield _Piece(text, passage.pages(0, len(text)), passage.kind)
    while start < end:
        limit = start + room - len(opening) - len(closing)
        stop = end if end <= limit else min(end, cut(text, start, limit))
        body = text[start:stop].rstrip("\n") if opening else text[start:stop].strip()
        if body:
            yield _Piece(opening + body + closing, passage.pages(start, stop), passage.kind)
        start, room = stop, most


def _frame(passage: Passage) -> tuple[str, str]:
    """What each piece repeats, before and after its lines: a table's head, or code's fences."""
    lines = passage.text.split("\n")
    if passage.kind == "table":
        return f"{lines[0]}\n{lines[1]}\n", ""
    is_closed = len(lines) > 1 and not lines[-1].strip("`~ ")
    return f"{lines[0]}\n", f"\n{lines[-1]}" if is_closed else ""


def _after_lines(text: str, start: int, limit: int) -> int:
    """Where the whole lines from `start` that fit the limit end. There is always one."""
    end = text.rfind("\n", start, max(start, limit + 1))
    return (end if end >= 0 else text.find("\n", start)) + 1 or len(text)


def _after_words(text: str, start: int, limit: int) -> int:
    """The best place to cut prose, in the later two thirds of what fits the limit."""
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, start + (limit - start) // 3, limit)):
            return found[-1].end()
    return limit

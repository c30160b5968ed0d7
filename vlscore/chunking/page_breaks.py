"""Joining the paragraphs and the tables that a page's end has parted."""

import re
from collections.abc import Iterable

from processing.layout.prose import across_lines

from .passages import CAPTION, Passage

_FULL_LINE = (
    60  # characters: a shorter text with no full stop is a label, and not a broken sentence
)
_MOST_ASIDES = 8  # footnotes, captions and tables between the two parts of a paragraph
_FOOTNOTE_MARK = r"(?:<sup>.{1,8}</sup>|\[[\d, ]+\]|[\u00b9\u00b2\u00b3\u2070-\u2079]+)"
_CLOSERS = r"""["')\]*_\u00bb\u2019\u201d\u300d\uff09]*"""
_ENDED = re.compile(rf"[.!?:;\u0964\u061f\u3002\uff01\uff1f]{_CLOSERS}{_FOOTNOTE_MARK}?$")
_FOOTNOTE = re.compile(rf"{_FOOTNOTE_MARK}|\d{{1,3}} \S|\\\*|\*[^*]+$")
_PAGE_NUMBER = re.compile(r"(?:.{0,70}\s)?(?:\d{1,4}|[ivx]+)$")  # in a running head or foot
_CELL_END = re.compile(r"(?<!\\)\|")


def across_pages(pages: Iterable[list[Passage]]) -> list[Passage]:
    """The passages of consecutive pages, with those that cross a page's end made whole."""
    whole: list[Passage] = []
    earlier: list[Passage] = []  # those that reach the page before
    for passages in pages:
        joined = _join(earlier, passages)
        whole += passages
        earlier = [joined, *passages] if joined else passages
    return whole


def _join(earlier: list[Passage], later: list[Passage]) -> Passage | None:
    """Move the rest of a broken passage from the `later` page to its start, and return that."""
    if not (earlier and later):
        return None
    if earlier[-1].kind == later[0].kind == "table" and _extend_table(earlier[-1], later[0]):
        del later[0]
        return earlier[-1]
    start, rest = _first_prose(earlier[::-1]), _first_prose(later)
    if start and rest and _goes_on(start, rest, start is earlier[-1] and rest is later[0]):
        _extend_paragraph(start, rest)
        later[:] = [passage for passage in later if passage is not rest]
        return start
    return None


def _first_prose(passages: list[Passage]) -> Passage | None:
    """The first paragraph or item, if only footnotes, captions and tables come before it."""
    for passage in passages[: _MOST_ASIDES + 1]:
        if passage.kind in ("heading", "code", "other"):
            return None
        if passage.kind != "table" and not _is_aside(passage.text):
            return passage
    return None


def _is_aside(text: str) -> bool:
    patterns = _FOOTNOTE, CAPTION, _PAGE_NUMBER
    return not text[0].islower() and any(pattern.match(text) for pattern in patterns)


def _goes_on(start: Passage, rest: Passage, is_adjacent: bool) -> bool:
    """Whether `rest` continues a sentence. A capital may begin a name, so it needs more proof."""
    last_line, first = start.text.rpartition("\n")[2], rest.text.lstrip("(\"'*\u201c\u2018")[:1]
    if rest.kind != "paragraph" or rest.text.startswith(">") or _ENDED.search(last_line[-40:]):
        return False
    if first.islower():
        return len(last_line) >= _FULL_LINE // 2
    is_mid_sentence = last_line[-1] in ",-\uff0c\u3001" or last_line[-1].isalpha()
    is_prose = len(last_line) >= _FULL_LINE and bool(_ENDED.search(rest.text[-40:]))
    return is_adjacent and is_mid_sentence and is_prose and start.kind == "paragraph"


def _extend_paragraph(start: Passage, rest: Passage) -> None:
    last_word, first_word = start.text.rsplit(None, 1)[-1], rest.text.split(None, 1)[0]
    text = start.text.removesuffix(last_word) + across_lines(last_word, first_word)
    start.starts.append((len(text) - len(first_word), rest.starts[0][1]))
    start.text = text + rest.text.removeprefix(first_word)


def _extend_table(table: Passage, rest: Passage) -> bool:
    """Add the rows of `rest`, if it repeats the table's head or has a row of figures for one."""
    head, last_row = table.text.partition("\n")[0], table.text.rpartition("\n")[2]
    first_row, _, *rows = rest.text.split("\n")
    if _cells(first_row) != _cells(head):
        figures = _figures(first_row)
        if not any(figures) or figures != _figures(last_row) or figures == _figures(head):
            return False
        rows.insert(0, first_row)
    if rows:
        table.starts.append((len(table.text) + 1, rest.starts[0][1]))
        table.text = "\n".join([table.text, *rows])
    return True


def _cells(row: str) -> list[str]:
    return [cell.strip(" *") for cell in _CELL_END.split(row.strip())[1:-1]]


def _figures(row: str) -> list[bool]:
    """For each cell, whether it holds more digits than letters."""
    return [sum(map(str.isdigit, cell)) > sum(map(str.isalpha, cell)) for cell in _cells(row)]

"""A line of print in the form in which values are looked up, and the way back to its boxes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import regex

from processing.page import STRIKE, Box, Line, Origin, Word, around

from ..values.text import fold

# Spaces and punctuation are a matter of layout, but 12.50 is not 1250.
SIGNIFICANT = regex.compile(r"[\p{L}\p{N}\p{S}]|(?<=\d)\p{P}(?=\d)")
_SPACED = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_INSIDE_A_WORD = regex.compile(rf"(?V1)(?<={_SPACED}){_SPACED}|(?<=\d)[-.,/:']\d|(?<=\d[-.,/:'])\d")
_SCRIPT = r"[\u00b9\u00b2\u00b3\u2070-\u208e]"
# Where a raised or lowered digit meets an ordinary one: 512² is 512, and never 5122.
_SCRIPT_EDGE = regex.compile(rf"(?<=\d){_SCRIPT}|(?<={_SCRIPT})\d")
_fold_letter = lru_cache(4096)(fold)


def searchable(text: str) -> str:
    """A value's text, folded as a line's is."""
    return fold(_SCRIPT_EDGE.sub(r"^\g<0>", text))


class PrintedLine:
    """Words that stand together, such as a label or a table's cell.

    `text` is folded, and every span counts in it. `key` is its significant characters. `box` is
    upright, and `row` counts the page's rows.
    """

    def __init__(self, line: Line, box: Box, row: int) -> None:
        self.words, self.box, self.row = line.words, box, row
        self.is_ocr = any(word.is_ocr for word in line.words)
        folded = [
            (char, number, at)
            for number, word in enumerate(line.words)
            for char, at in _folded(word)
        ][1:]
        self.text = "".join(char for char, _, _ in folded)
        self._letter_at = [(number, at) for _, number, at in folded]
        self.key_at = [match.start() for match in SIGNIFICANT.finditer(self.text)]
        self.key = "".join(self.text[place] for place in self.key_at)
        self.left: PrintedLine | None = None
        self.right: PrintedLine | None = None
        self.above: PrintedLine | None = None
        self.below: PrintedLine | None = None

    def parts(self, span: range) -> Iterator[tuple[Word, int, int]]:
        """Each word that a span touches, and the start and the stop of what it takes of it."""
        for number, letters in groupby(self._letter_at[span.start : span.stop], lambda at: at[0]):
            places = [at for _, at in letters]
            yield self.words[number], places[0], places[-1] + 1

    def is_edge(self, place: int) -> bool:
        """Whether a word or a number may begin or end here."""
        return not _INSIDE_A_WORD.match(self.text, place)


def _folded(word: Word) -> Iterator[tuple[str, int]]:
    """A space and the word's characters, each with its place. Struck-out ones count as a blot."""
    yield " ", 0
    edges = () if word.text.isascii() else {m.start() for m in _SCRIPT_EDGE.finditer(word.text)}
    for at, letter in enumerate(word.text):
        if at in edges:
            yield "^", at
        if word.text[at + 1 : at + 2] == STRIKE:
            yield "|", at
        elif letter != STRIKE:
            yield from ((char, at) for char in _fold_letter(letter))


class Piece(NamedTuple):
    line: PrintedLine
    span: range


class Match(NamedTuple):
    """Where a value is printed: in several pieces, if it runs over cells or lines."""

    pieces: tuple[Piece, ...]

    @property
    def box(self) -> Box:
        return around(word.part(start, stop) for word, start, stop in self._parts())

    @property
    def text(self) -> str:
        return " ".join(word.text[start:stop] for word, start, stop in self._parts())

    @property
    def origin(self) -> Origin:
        return "ocr" if any(word.is_ocr for word, _, _ in self._parts()) else "text_layer"

    def _parts(self) -> Iterator[tuple[Word, int, int]]:
        return (part for line, span in self.pieces for part in line.parts(span))

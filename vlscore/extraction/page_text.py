"""A page's text, as cells in which a value can be looked up however it is printed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import regex

from processing.words import Box, Letter

from ..values.printed import dates, find_amounts, find_dates, plain

_WIDEST_SPACE = 0.7  # of a line's height. A wider gap parts two cells
# Spaces and punctuation are a matter of layout, but 12.50 is not 1250.
_SIGNIFICANT = regex.compile(r"[\p{L}\p{N}\p{S}]|(?<=\d)\p{P}(?=\d)")
_SPACED = r"[[\p{L}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]]"
_INSIDE_A_WORD = regex.compile(rf"(?V1)(?<={_SPACED}){_SPACED}|(?<=\d)[-.,/:']\d|(?<=\d[-.,/:'])\d")
# Leaders, and the dash of a period such as 1.5.24-31.5.24.
_BEFORE_A_DATE = regex.compile(r"(?<![\p{L}\d])[-.,/](?=\d)|(?<=\d[./]\d+)-(?=\d+[./]\d)")
_plain_letter = lru_cache(4096)(plain)


def around(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


@dataclass(eq=False)
class Cell:
    """Words that stand together on one line, such as a label or a table's cell."""

    letters: list[Letter]

    def __post_init__(self) -> None:
        self.box = around(letter.box for letter in self.letters)
        folded = [
            (char, number)
            for number, letter in enumerate(self.letters)
            for char in " " * (letter.word != self.letters[max(0, number - 1)].word)
            + _plain_letter(letter.text)
        ]
        self.text = "".join(char for char, _ in folded)  # `plain`, and what every span counts in
        self._letter_at = [number for _, number in folded]
        self.key_at = [match.start() for match in _SIGNIFICANT.finditer(self.text)]
        self.key = "".join(self.text[place] for place in self.key_at)

    def letters_in(self, span: range) -> list[Letter]:
        return self.letters[self._letter_at[span[0]] : self._letter_at[span[-1]] + 1]

    def is_edge(self, place: int) -> bool:
        return not _INSIDE_A_WORD.match(self.text, place)


class Piece(NamedTuple):
    cell: Cell
    span: range


class Match(NamedTuple):
    pieces: tuple[Piece, ...]  # several, for a value that runs over cells or lines

    @property
    def box(self) -> Box:
        return around(letter.box for cell, span in self.pieces for letter in cell.letters_in(span))

    @property
    def text(self) -> str:
        letters = (letter for cell, span in self.pieces for letter in cell.letters_in(span))
        words = groupby(letters, lambda letter: letter.word)
        return " ".join("".join(letter.text for letter in word) for _, word in words)


class PageText:
    def __init__(self, letters: Sequence[Letter]) -> None:
        self._cells = [Cell(own) for own in _cells(letters)]
        self._boxes = np.array([cell.box for cell in self._cells]).reshape(-1, 4)
        self._neighbours: dict[Cell, tuple[Cell | None, ...]] = {}
        self._figures: dict[str | None, dict[date | Decimal, list[Match]]] = {}

    def find_figure(self, value: date | Decimal, locale: str | None) -> list[Match]:
        if locale not in self._figures:
            figures = self._figures.setdefault(locale, defaultdict(list))
            for cell in self._cells:
                for span, reading in _figures(cell.text, locale):
                    figures[reading].append(Match((Piece(cell, span),)))
        return self._figures[locale].get(value, [])

    def find_text(self, text: str) -> Iterator[Match]:
        """As whole words, in any letter case and with any spacing, on one line or wrapped."""
        text = plain(text)
        wanted = "".join(_SIGNIFICANT.findall(text))
        tried: set[tuple[Cell, int]] = set()
        for cell, start in self._starts.get(wanted[:1], ()):
            if pieces := self._follow(cell, start, wanted, tried):
                yield Match(tuple(_with_marks(piece, text) for piece in pieces))

    def label(self, match: Match) -> str:
        """The words that lead up to a value: in its cell, to its left, or else above it."""
        cell, span = match.pieces[0]
        left, above, _, _ = self._beside(cell)
        texts = cell.text[: span.start], left and left.text, above and above.text
        return next((text for text in texts if text and regex.search(r"\p{L}{4}", text)), "")

    @cached_property
    def _starts(self) -> dict[str, list[tuple[Cell, int]]]:
        """Where a word begins, by its first letter."""
        starts = defaultdict(list)
        for cell in self._cells:
            for start, place in enumerate(cell.key_at):
                if cell.is_edge(place):
                    starts[cell.key[start]].append((cell, start))
        return starts

    def _follow(
        self, first: Cell, start: int, wanted: str, tried: set[tuple[Cell, int]]
    ) -> tuple[Piece, ...]:
        """A text that goes on past its cell's end does so to the right or on the next line."""
        waiting: list[tuple[Cell, int, int, tuple[Piece, ...]]] = [(first, start, 0, ())]
        while waiting:
            cell, start, done, pieces = waiting.pop()
            length = min(len(cell.key) - start, len(wanted) - done)
            if not length or not cell.key.startswith(wanted[done : done + length], start):
                continue
            span = range(cell.key_at[start], cell.key_at[start + length - 1] + 1)
            pieces, done = (*pieces, Piece(cell, span)), done + length
            if done == len(wanted):
                if cell.is_edge(span.stop):
                    return pieces
            elif (cell, done) not in tried:
                tried.add((cell, done))
                _, _, right, below = self._beside(cell)
                if not wanted[done - 1 : done + 1].isdecimal() or not wanted.isdecimal():
                    waiting += [(other, 0, done, pieces) for other in (right, below) if other]
        return ()

    def _beside(self, cell: Cell) -> tuple[Cell | None, ...]:
        """The nearest cells to the left, above, to the right and below."""
        if cell not in self._neighbours:
            left, top, right, bottom = cell.box
            lefts, tops, rights, bottoms = self._boxes.T
            middles, height = (tops + bottoms) / 2, bottom - top
            in_row, in_column = (top < middles) & (middles < bottom), lefts < right
            in_column &= (rights > left) & (abs(middles - (top + bottom) / 2) < 2.5 * height)
            self._neighbours[cell] = tuple(
                self._cells[np.where(allowed, distances, np.inf).argmin()]
                if allowed.any()
                else None
                for allowed, distances in (
                    (in_row & (lefts < left), -rights),
                    (in_column & (middles <= top), -bottoms),
                    (in_row & (lefts > left), lefts),
                    (in_column & (middles >= bottom), tops),
                )
            )
        return self._neighbours[cell]


def _cells(letters: Sequence[Letter]) -> Iterator[list[Letter]]:
    cell: list[Letter] = []
    for letter in letters:
        if cell and letter.word != cell[-1].word and not _is_next(cell[-1].box, letter.box):
            yield cell
            cell = []
        cell.append(letter)
    if cell:
        yield cell


def _is_next(one: Box, other: Box) -> bool:
    """Whether only a space parts two letters, on a line that may run in any direction."""
    size = max(box[axis + 2] - box[axis] for box in (one, other) for axis in (0, 1))
    across, down = (max(one[i], other[i]) - min(one[i + 2], other[i + 2]) for i in (0, 1))
    return max(across, down) < _WIDEST_SPACE * size and min(across, down) < -size / 2


def _with_marks(piece: Piece, text: str) -> Piece:
    """With the punctuation at its ends that `text` has too, as in "#42" and "B.V."."""
    cell, start, stop = piece.cell, piece.span.start, piece.span.stop
    while start and cell.text[start - 1] != " " and cell.text[start - 1 : start + 2] in text:
        start -= 1
    while cell.text[stop : stop + 1].strip() and cell.text[max(0, stop - 2) : stop + 1] in text:
        stop += 1
    return Piece(cell, range(start, stop))


def _figures(text: str, locale: str | None) -> Iterator[tuple[range, date | Decimal]]:
    dated: set[int] = set()
    for span, days in find_dates(_BEFORE_A_DATE.sub(" ", text), locale):
        dated.update(span)
        yield from product([span], days)
    for span, numbers in find_amounts(text, locale):
        if span[-1] not in dated:
            yield from product([span], {*numbers})
            if len(span) == len("20240131"):
                yield from product([span], dates(text[span.start : span.stop]))

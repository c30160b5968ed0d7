"""A page's visible words as one row of tokens, each with its place and its part of the layout."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from processing.layout.runs import Frame
from processing.page import Box, Cell, Line, Page, Word, around

from .tokens import tokens_of

_OPENERS, _CLOSERS = "([\"'\u201c\u2018", ".,:;!?)]\"'\u201d\u2019\u3002"
_BANDS = 200  # across a page, by which the segments that may hold a word are looked up


class Segment(NamedTuple):
    """A block or a cell of the page's own layout. A line of the margins has no `block`."""

    block: int | None
    cell: Cell | None = None


class PrintedToken(NamedTuple):
    key: str
    start: int  # in `Printed.text`
    stop: int
    segment: int
    box: Box  # on the page
    upright: Box  # with the page turned so that its print is level
    level: int  # the number of its row of print, from the top


class Printed:
    """The tokens in reading order, with those of each segment together.

    A token's index is its place. `owners` has, for each, the model's block that accounts for it.
    """

    def __init__(self, page: Page) -> None:
        self.page = page
        rows = [[ln for ln in row if not ln.words[0].is_hidden] for row in page.rows]
        rows = [row for row in rows if row]
        lines = [line for row in rows for line in row]
        self.segments: list[Segment] = []
        self.tokens: list[PrintedToken] = []
        self._frame = _main_frame(lines)
        self._levels = self._levels_of(rows)
        texts, length = [], 0
        for segment, words in _segmented(page, lines):
            texts.append(self._add(segment, words, length))
            length += len(texts[-1]) + 1
        self.text = "\n".join(texts)
        self.owners: list[int | None] = [None] * len(self.tokens)

    def _levels_of(self, rows: list[list[Line]]) -> dict[Word, int]:
        """Rows of two columns of prose get one level if they stand side by side."""
        boxes = [(self._frame.upright(row[0].words[0].box), row) for row in rows]
        levels: dict[Word, int] = {}
        level, limit = 0, float("-inf")
        for (_, top, _, bottom), row in sorted(boxes, key=lambda pair: pair[0][1] + pair[0][3]):
            if (middle := (top + bottom) / 2) > limit:
                level, limit = level + 1, middle + 0.2 * (bottom - top)
            levels |= {word: level for line in row for word in line.words}
        return levels

    def _add(self, segment: Segment, words: list[Word], offset: int) -> str:
        """Adds a segment's tokens, and gives its text."""
        lines = [[*line] for _, line in groupby(words, self._levels.get)]
        text = "\n".join(" ".join(word.text for word in line) for line in lines)
        word_at = [word for word in words for _ in range(len(word.text) + 1)]
        for key, start, stop in tokens_of(text):
            word = word_at[start]
            place = word.box, self._frame.upright(word.box), self._levels[word]
            token = PrintedToken(key, offset + start, offset + stop, len(self.segments), *place)
            self.tokens.append(token)
        self.segments.append(segment)
        return text

    def is_free(self, place: int) -> bool:
        return 0 <= place < len(self.owners) and self.owners[place] is None

    def claim(self, places: Iterable[int], owner: int | None) -> None:
        for place in places:
            self.owners[place] = owner

    def segment(self, place: int) -> Segment:
        return self.segments[self.tokens[place].segment]

    def are_together(self, place: int, other: int) -> bool:
        """Whether two places are in one block or cell."""
        is_there = min(place, other) >= 0 and max(place, other) < len(self.tokens)
        return is_there and self.tokens[place].segment == self.tokens[other].segment

    def free_stretches(self) -> list[range]:
        """Each run of tokens of one segment that no block accounts for."""
        stretches = []
        for (is_free, _), group in groupby(
            range(len(self.tokens)), lambda at: (self.is_free(at), self.tokens[at].segment)
        ):
            places = [*group]
            if is_free:
                stretches.append(range(places[0], places[-1] + 1))
        return stretches

    def between(self, start: int, stop: int) -> str:
        """Part of `text` on one line, with a word that a line's end has broken made whole."""
        return re.sub(r"(?<=[^\W\d])-\n(?=[a-z])", "", self.text[start:stop]).replace("\n", " ")

    def spelling(self, places: range) -> str:
        return self.between(self.tokens[places[0]].start, self.tokens[places[-1]].stop)

    def whole_words(self, places: range) -> tuple[int, int]:
        """Where some tokens start and stop in `text`, with the punctuation that touches them."""
        start, stop = self.tokens[places[0]].start, self.tokens[places[-1]].stop
        while start and self.text[start - 1] in _OPENERS:
            start -= 1
        while stop < len(self.text) and self.text[stop] in _CLOSERS:
            stop += 1
        return start, stop

    def extent(self, places: Iterable[int]) -> Box:
        return around(self.tokens[place].upright for place in places)


def holds(box: Box, inner: Box) -> bool:
    """Whether the centre of `inner` is in `box`."""
    across, down = (inner[0] + inner[2]) / 2, (inner[1] + inner[3]) / 2
    return box[0] <= across <= box[2] and box[1] <= down <= box[3]


def _main_frame(lines: list[Line]) -> Frame:
    by_turn = defaultdict(list)
    for line in lines:
        by_turn[line.words[0].turn].append(line)
    return Frame.of(max(by_turn.values(), key=len)) if lines else Frame(0)


def _segmented(page: Page, lines: list[Line]) -> list[tuple[Segment, list[Word]]]:
    """Each word goes to the smallest block or cell whose box holds it."""
    boxed: list[tuple[Box, Segment]] = []
    for number, block in enumerate(page.blocks):
        if block.table:
            boxed += [(cell.box, Segment(number, cell)) for cell in block.table.cells if cell.box]
        elif block.box:
            boxed.append((block.box, Segment(number)))
    height = max(page.size[1], 1)

    def band(down: float) -> int:
        return min(max(0, int(down / height * _BANDS)), _BANDS)

    bands = defaultdict(list)
    for box, segment in sorted(boxed, key=lambda pair: area(pair[0])):
        for number in range(band(box[1]), band(box[3]) + 1):
            bands[number].append((box, segment))
    words: dict[Segment, list[Word]] = {segment: [] for _, segment in boxed}
    margins = []
    for line in lines:
        outside: list[Word] = []
        for word in line.words:
            near = bands[band((word.box[1] + word.box[3]) / 2)]
            own = next((words[segment] for box, segment in near if holds(box, word.box)), outside)
            own.append(word)
        margins.append((Segment(None), outside))
    return [pair for pair in (*words.items(), *margins) if pair[1]]


def area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])

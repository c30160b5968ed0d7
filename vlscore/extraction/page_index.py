"""An index of a page's words, in which a value is found however it is printed."""

from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import groupby, pairwise, product

import regex

from processing.layout.runs import Frame
from processing.page import UNKNOWN, Line, Page

from ..values.amounts import find_amounts
from ..values.conventions import Conventions
from ..values.dates import find_dates, read_date
from .printed_line import SIGNIFICANT, Match, Piece, PrintedLine, searchable

_INDEXED = 48  # characters from the start of each word
_NEAR_ROWS, _NEAR_LINES = 3, 2.5  # within which one line is above another
_LABEL_CELLS = 3  # to the left, since a currency or a rate may stand between
# What OCR takes for one another, each as the first of its kind.
_BLUR = str.maketrans("l1|0582cv", "iiiosbzeu")
_RUN_TOGETHER = [("rn", "m"), ("m", "rn"), ("vv", "w"), ("w", "vv")]
_WORD = regex.compile(r"\p{L}{4}")
_WITH_A_DIGIT = regex.compile(r"(?<!\S)\S*\d\S*")

_Start = tuple[PrintedLine, int]  # a place in a line's key


class Query:
    """A text to look for. `key` is its significant characters, as a line's is."""

    def __init__(self, text: str) -> None:
        self.text = searchable(text)
        self.key = "".join(SIGNIFICANT.findall(self.text))
        self.blurred = self.key[:_INDEXED].translate(_BLUR)
        self.prefixes = {self.blurred[:length] for length in range(1, len(self.blurred))}

    @cached_property
    def in_a_number(self) -> list[bool]:
        """For each character of `key`, whether its word has a digit."""
        places = {at for word in _WITH_A_DIGIT.finditer(self.text) for at in range(*word.span())}
        return [match.start() in places for match in SIGNIFICANT.finditer(self.text)]

    @cached_property
    def respellings(self) -> list["Query"]:
        """With two letters run together, or one come apart, in a word that has no digit."""
        words = self.text.split()
        return [
            Query(" ".join([*words[:at], word.replace(old, new), *words[at + 1 :]]))
            for at, word in enumerate(words[:_INDEXED])
            for old, new in _RUN_TOGETHER
            if old in word and word.isalpha() and len(word) > 3
        ]


class PageIndex:
    """A look-up takes time for the places that it finds, and not for the rest of the page."""

    def __init__(self, page: Page, conventions: Conventions) -> None:
        self._conventions = conventions
        by_turn = groupby(sorted(page.lines, key=_turn), _turn)
        frames = {turn: Frame.of(list(lines)) for turn, lines in by_turn}
        rows = [
            [PrintedLine(line, frames[_turn(line)].upright(line.box), number) for line in row]
            for number, row in enumerate(page.rows)
        ]
        _link(rows)
        self.lines = [line for row in rows for line in row]

    @cached_property
    def figures(self) -> dict[date | Decimal, list[Match]]:
        """The places of each amount and date, under each of its readings."""
        figures = defaultdict(list)
        read: dict[str, list[tuple[range, date | Decimal]]] = {}
        for line in self.lines:
            if line.text not in read:
                read[line.text] = list(_figures(line.text, self._conventions))
            for span, reading in read[line.text]:
                # A glyph that is not known may be a digit or a sign.
                if not any(UNKNOWN in word.text for word, _, _ in line.parts(span)):
                    figures[reading].append(Match((Piece(line, span),)))
        return dict(figures)

    def find_text(self, query: Query) -> list[Match]:
        """As whole words, in any letter case and with any spacing, on one line or wrapped.

        Where OCR read the page, its usual confusions are allowed in words that have no digit.
        """
        found = self._find(query)
        if not found and self._has_ocr:
            for spelling in query.respellings:
                found += [match for match in self._find(spelling) if match.origin == "ocr"]
        return found

    def label(self, match: Match) -> tuple[str, bool]:
        """The words that lead up to a value, and whether they are on its row and not above it."""
        line, span = match.pieces[0]
        texts, left = [line.text[max(0, span.start - _INDEXED) : span.start]], line.left
        while left and len(texts) <= _LABEL_CELLS:
            texts.append(left.text)
            left = left.left
        if label := next(filter(_WORD.search, texts), ""):
            return label, True
        return line.above.text if line.above and _WORD.search(line.above.text) else "", False

    @cached_property
    def _has_ocr(self) -> bool:
        return any(line.is_ocr for line in self.lines)

    @cached_property
    def _starts(self) -> dict[str, list[_Start]]:
        """Each word's start, under the blurred text from there on, into the next line."""
        starts = defaultdict(list)
        for line in self.lines:
            endings = {other.key[:_INDEXED] for other in (line.right, line.below) if other} or {""}
            for start, place in enumerate(line.key_at):
                if line.is_edge(place):
                    own = line.key[start : start + _INDEXED]
                    for text in {(own + ending)[:_INDEXED] for ending in endings}:
                        starts[text.translate(_BLUR)].append((line, start))
        return dict(starts)

    @cached_property
    def _sorted_starts(self) -> list[str]:
        return sorted(self._starts)

    def _find(self, query: Query) -> list[Match]:
        texts, blurred = self._sorted_starts, query.blurred
        longer = texts[bisect_left(texts, blurred) : bisect(texts, blurred + "\U0010ffff")]
        candidates = [*longer, *(query.prefixes & self._starts.keys())] if blurred else []
        starts = {start for text in candidates for start in self._starts[text]}
        tried: set[_Start] = set()
        matches = []
        for start in sorted(starts, key=lambda start: (start[0].row, start[0].box, start[1])):
            if pieces := _follow(start, query, tried):
                matches.append(Match(tuple(_with_marks(piece, query.text) for piece in pieces)))
        return matches


def _turn(line: Line) -> int:
    return line.words[0].turn


def _link(rows: list[list[PrintedLine]]) -> None:
    """Tells each line its neighbours."""
    rights = [[line.box[2] for line in row] for row in rows]

    def nearest(line: PrintedLine, step: int) -> PrintedLine | None:
        left, top, right, bottom = line.box
        for number in range(line.row + step, line.row + step * (_NEAR_ROWS + 1), step):
            if 0 <= number < len(rows) and (at := bisect(rights[number], left)) < len(rows[number]):
                other = rows[number][at]
                away = step * (other.box[1] + other.box[3] - top - bottom) / 2
                if other.box[0] < right and 0 < away < _NEAR_LINES * (bottom - top):
                    return other
        return None

    for row in rows:
        for first, second in pairwise(row):
            first.right, second.left = second, first
        for line in row:
            line.above, line.below = nearest(line, -1), nearest(line, 1)


def _follow(first: _Start, query: Query, tried: set[_Start]) -> tuple[Piece, ...]:
    """The pieces that spell the query. Past a line's end it goes on to the right, or below."""
    waiting: list[tuple[PrintedLine, int, int, tuple[Piece, ...]]] = [(*first, 0, ())]
    wanted = query.key
    while waiting:
        line, start, done, pieces = waiting.pop()
        length = min(len(line.key) - start, len(wanted) - done)
        printed, part = line.key[start : start + length], wanted[done : done + length]
        if not length or not (
            printed == part
            or (line.is_ocr and _is_misread(printed, part, query.in_a_number[done:]))
        ):
            continue
        span = range(line.key_at[start], line.key_at[start + length - 1] + 1)
        pieces, done = (*pieces, Piece(line, span)), done + length
        if done == len(wanted):
            if line.is_edge(span.stop):
                return pieces
        elif (line, done) not in tried and not wanted.isdecimal():
            tried.add((line, done))
            waiting += [(other, 0, done, pieces) for other in (line.right, line.below) if other]
    return ()


def _is_misread(printed: str, wanted: str, in_a_number: list[bool]) -> bool:
    """Whether OCR may have made the one of the other: a few letters, and none in a number."""
    differing = [
        at for at, pair in enumerate(zip(printed, wanted, strict=True)) if len({*pair}) > 1
    ]
    return (
        printed.translate(_BLUR) == wanted.translate(_BLUR)
        and len(differing) <= len(wanted) // 4
        and not any(in_a_number[at] for at in differing)
    )


def _with_marks(piece: Piece, text: str) -> Piece:
    """With the punctuation at its ends that `text` has too, as in "#42" and "B.V."."""
    line, start, stop = piece.line, piece.span.start, piece.span.stop
    while start and line.text[start - 1] != " " and line.text[start - 1 : start + 2] in text:
        start -= 1
    while line.text[stop : stop + 1].strip() and line.text[max(0, stop - 2) : stop + 1] in text:
        stop += 1
    return Piece(line, range(start, stop))


def _figures(text: str, conventions: Conventions) -> Iterator[tuple[range, date | Decimal]]:
    if not any(map(str.isdigit, text)):
        return
    dated: set[int] = set()
    for span, days in find_dates(text, conventions):
        dated.update(span)
        yield from product([span], days)
    for span, numbers in find_amounts(text, conventions):
        if span[-1] not in dated:
            yield from product([span], {*numbers})
            if len(span) == len("20240131"):
                yield from product([span], read_date(text[span.start : span.stop]))

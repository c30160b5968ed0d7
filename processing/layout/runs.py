"""Runs: the words of a line that have no wide gap among them, measured with the print upright."""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ..page import STRIKE, Box, Line, Word, around

# In heights of a line.
_CELL_GAP, _TIGHT_CELL_GAP = 0.9, 0.4
_LEAST_SKEW = 0.002  # as a slope
_FIGURE = re.compile(r"\W*(?:[^\W\d]{1,3}\W+|[A-Z]{3})?\d[\d\W]*(?:[^\W\d]{1,5}\W*)?")
_DECIMAL = re.compile(r"\W{0,2}\d[\d.,']*[.,]\d\d+%?")


class Frame(NamedTuple):
    """How print lies on its page: its quarter turns clockwise, and then the slope of its lines."""

    turn: int
    slope: float = 0

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "Frame":
        """The frame of lines that all run one way."""
        level, slopes = cls(lines[0].words[0].turn), []
        for line in lines:
            first, last = (level.upright(line.words[end].box) for end in (0, -1))
            length = (last[0] + last[2] - first[0] - first[2]) / 2
            if length > 4 * (first[3] - first[1]):
                slopes.append((last[1] + last[3] - first[1] - first[3]) / 2 / length)
        slope = median(slopes) if len(slopes) >= 3 else 0
        return level._replace(slope=slope) if abs(slope) > _LEAST_SKEW else level

    def upright(self, box: Box) -> Box:
        """Where a box would be if the page were turned so that its print is level."""
        left, top, right, bottom = box
        for _ in range(self.turn):
            left, top, right, bottom = top, -right, bottom, -left
        across, down = self.slope * (top + bottom) / 2, -self.slope * (left + right) / 2
        return left + across, top + down, right + across, bottom + down


class Run:
    """Words that stand together. `boxes` and the edges are upright, and `box` is the page's."""

    def __init__(self, words: Sequence[Word], boxes: Sequence[Box]) -> None:
        self.words, self.boxes = tuple(words), tuple(boxes)
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        self.left: float = min(lefts)
        self.right: float = max(rights)
        self.top: float = median(tops)
        self.bottom: float = median(bottoms)
        self.height: float = max(0.1, self.bottom - self.top)
        self.middle: float = (self.top + self.bottom) / 2
        self.text = " ".join(word.text for word in words)

    @classmethod
    def joining(cls, runs: Sequence["Run"]) -> "Run":
        words = [word for run in runs for word in run.words]
        return cls(words, [box for run in runs for box in run.boxes])

    @property
    def box(self) -> Box:
        return around(word.box for word in self.words)

    @property
    def is_bold(self) -> bool:
        return all(word.is_bold for word in self.words)

    @property
    def is_figure(self) -> bool:
        """Whether it is a number or a date, with no more beside it than a currency or a unit."""
        return bool(_FIGURE.fullmatch(self.text.replace(STRIKE, "")))

    def split(self, starts: Sequence[int]) -> list["Run"]:
        """Its parts, with a new one at each word in `starts`."""
        ends = pairwise([0, *starts, len(self.words)])
        return [Run(self.words[start:stop], self.boxes[start:stop]) for start, stop in ends]

    def would_take(self, following: "Run", limit: float) -> bool:
        """Whether the next line's first word would have fitted on this one, left of `limit`."""
        left, _, right, _ = following.boxes[0]
        return self.right + right - left + self.height < limit


Row = list[Run]  # the runs that are level with each other, from the left


class Rules:
    """A page's ruled lines, and the edges of its shaded areas."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self._level = sorted((b[1], b[0], b[2]) for b in boxes if b[2] - b[0] > b[3] - b[1])
        self._upright = sorted((b[0], b[1], b[3]) for b in boxes if b[2] - b[0] <= b[3] - b[1])

    def is_between_rows(self, above: Run, below: Run) -> bool:
        """Whether a rule passes over `below`. One that is only as long as `above` underlines it."""
        centre, width = (below.left + below.right) / 2, above.right - above.left
        return any(
            left < centre < right and abs(right - left - width) > 0.3 * above.height
            for _, left, right in _within(self._level, above.middle, below.middle)
        )

    def is_between_columns(self, left: float, right: float, run: Run) -> bool:
        """Whether a rule runs down between two places, at the height of `run`."""
        slack = 0.2 * run.height
        return any(
            top < run.top + slack and run.bottom - slack < bottom
            for _, top, bottom in _within(self._upright, left, right)
        )


def _within(
    rules: list[tuple[float, float, float]], first: float, last: float
) -> list[tuple[float, float, float]]:
    return rules[bisect(rules, (first,)) : bisect(rules, (last,))]


def runs_of(lines: Sequence[Line], frame: Frame, rules: Rules) -> list[Run]:
    """The lines, split at their wide gaps and at rules."""
    runs = []
    for line in lines:
        whole = Run(line.words, [frame.upright(word.box) for word in line.words])
        starts = [
            number
            for number, (left, right) in enumerate(_gaps(whole), 1)
            if right - left > _CELL_GAP * whole.height
            or rules.is_between_columns(left, right, whole)
        ]
        runs += whole.split(starts)
    return runs


def tight_cells(run: Run) -> list[Run]:
    """A run of a row that has cells, split at narrower gaps too. Justified prose stays whole."""
    widths = [right - left for left, right in _gaps(run)]
    least = _TIGHT_CELL_GAP * run.height
    if sum(word.text.isalpha() for word in run.words) >= 4:
        least = max(least, 1.5 * median(widths))
    starts = []
    for number, width in enumerate(widths, 1):
        left, _, right, _ = run.boxes[number]
        monospaced_space = 1.1 * (right - left) / len(run.words[number].text)
        pair = run.words[number - 1 : number + 1]
        are_amounts = all(_DECIMAL.fullmatch(word.text) for word in pair)
        if are_amounts or width > max(least, monospaced_space):
            starts.append(number)
    return run.split(starts)


def _gaps(run: Run) -> Iterator[tuple[float, float]]:
    """Where each gap between two words begins and ends, whichever way the script is read."""
    for first, second in pairwise(run.boxes):
        yield min(first[2], second[2]), max(first[0], second[0])

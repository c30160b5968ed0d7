"""What a page draws besides text and that bears on its meaning: rules, tick boxes and bullets.

They are found in the pixels of the page without its text. So a line, a thin rectangle, a picture
and an annotation all count alike, and one that is hidden does not count.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..page import TICKED, UNTICKED, Box, Line, Word, around
from .visibility import Pixels, distance, under

Mask = NDArray[np.bool_]
_FAINT, _CLEAR = 10, 40  # contrasts, of 255
TICKS = {*"Xx\u00d7\u2713\u2714\u2715\u2716\u2717\u2718\u25cf\u25a0"}  # as typed in a drawn box
_FULL, _MARKED = "full", "marked"  # a box or a ring that may be ticked
_LEAST_RULE = 8  # points
_MOST_STRETCHES = 30_000  # of edge pixels, beyond which a page is a picture


class Symbol(NamedTuple):
    """A drawing of the size of a letter, level with a line. `text` is None if it is not known."""

    text: str | None
    box: Box
    beside: Word
    is_dash: bool = False


class Drawings:
    """The drawings in `bare`, a grey picture with `scale` pixels to a point."""

    def __init__(self, bare: Pixels, scale: float) -> None:
        self._bare, self._scale = bare, scale
        self._across = distance(bare[:-1, 1:], bare[:-1, :-1])
        self._down = distance(bare[1:, :-1], bare[:-1, :-1])
        self._edges = np.maximum(self._across, self._down) >= _CLEAR

    def rules(self) -> list[Box]:
        """Straight edges: ruled lines, and the sides of shaded areas."""
        least, scale = _LEAST_RULE * self._scale, self._scale
        level = _stretches(self._down >= _FAINT, 2 * least) / scale
        upright = _stretches((self._across >= _FAINT).T, least) / scale
        if len(level) + len(upright) > _MOST_STRETCHES:
            return []
        boxes = [(left, y, right, y) for y, left, right in level.tolist()]
        return boxes + [(x, top, x, bottom) for x, top, bottom in upright.tolist()]

    def symbols(self, lines: list[Line], pictures: list[Box]) -> list[Symbol]:
        """Tick boxes, bullets and other small drawings among the lines. They leave `rules`."""
        words = [word for line in lines for word in line.words if _is_text(word)]
        if not words or not self._edges.any():
            return []
        boxes, sizes = np.array([word.box for word in words]), np.array([w.size for w in words])
        is_turned = np.array([word.turn % 2 == 1 for word in words])
        middles = (boxes[:, 0] + boxes[:, 2]) / 2
        found: list[Symbol] = []
        for box in self._blobs(pictures):
            left, top, right, bottom = box
            x, y = (left + right) / 2, (top + bottom) / 2
            off_x = np.maximum(0, np.maximum(boxes[:, 0] - x, x - boxes[:, 2]))
            off_y = np.maximum(0, np.maximum(boxes[:, 1] - y, y - boxes[:, 3]))
            away = np.where(np.where(is_turned, off_x, off_y) == 0, off_x + off_y, np.inf)
            nearest = int(away.argmin())
            holds_words = (left < middles) & (middles < right) & (away < np.inf)
            if 0 < away[nearest] < np.inf and not holds_words.any():
                found += self._symbol(box, words[nearest], away[nearest] / sizes[nearest])
        for symbol in found:
            for edges in self._across, self._down:
                under(symbol.box, edges, self._scale, 1)[:] = 0
        return _with_filled_boxes(found)

    def _blobs(self, pictures: list[Box]) -> list[Box]:
        """The boxes of the drawings that stand free, but for those within a large picture."""
        height, width = (side // 2 * 2 for side in self._edges.shape)
        rows = self._edges[0:height:2] | self._edges[1:height:2]
        coarse, scale = rows[:, 0:width:2] | rows[:, 1:width:2], self._scale / 2
        for picture in pictures:
            area = under(picture, coarse, scale, 1)
            if min(area.shape) > 25 * scale and area.size < coarse.size / 2:
                area[:] = False
        return [
            (left / scale, top / scale, right / scale, bottom / scale)
            for left, top, right, bottom in _connected(coarse)
        ]

    def _symbol(self, box: Box, beside: Word, away: float) -> Iterator[Symbol]:
        """`away` is from the drawing's middle to the word `beside` it, in ems."""
        width, height = (box[2] - box[0]) / beside.size, (box[3] - box[1]) / beside.size
        if beside.turn % 2:
            width, height = height, width
        is_square, gap = 0.75 < width / height < 1.33, away - width / 2
        if height > 2.6 or width < 0.3:
            return
        if height < 0.45 and not is_square:
            axis = 1 - beside.turn % 2
            off = (box[axis] + box[axis + 2] - beside.box[axis] - beside.box[axis + 2]) / 2
            # At the height of a minus, it may be one, or a fraction's bar.
            if abs(off) < 0.25 * beside.size and width < 6 and gap < 2:
                yield Symbol(None, box, beside, is_dash=width < 1.2 and gap < 0.7)
        elif height < 0.62 and is_square:
            if away < 3 and not any(map(str.isdigit, beside.text[:2])):
                yield Symbol("\u2022", box, beside)
        elif is_square and (text := self._tick_box(box)):
            yield Symbol(text, box, beside)
        else:
            may_be_a_word = height < 1.6
            may_be_a_tick = gap < 1.5 and width < 2.6  # one that runs out of its box
            is_stroked = (may_be_a_word or may_be_a_tick) and not self._is_solid(box)
            if is_stroked or max(width, height) < 1.6:
                yield Symbol(None, box, beside)

    def _is_solid(self, box: Box) -> bool:
        """Whether a drawing is a bar or an icon, and not the outlines of a word."""
        patch = under(box, self._bare, self._scale)
        paper = under(box, self._bare, self._scale, 1)[:1, :1]
        return bool((distance(patch, paper) >= _CLEAR).mean() > 0.55)

    def _tick_box(self, box: Box) -> str | None:
        """A square or a ring, with or without a mark in it. A full one may yet be a bullet."""
        patch = under(box, self._bare, self._scale, 1)
        ink = distance(patch, patch[:1, :1]) >= _CLEAR
        rows, columns = np.flatnonzero(ink.any(axis=1)), np.flatnonzero(ink.any(axis=0))
        if len(rows) < 6 or len(columns) < 6:
            return None
        ink = ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        height, width = ink.shape
        y, x = np.meshgrid(np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij")
        sides = ink[:2].any(0), ink[-2:].any(0), ink[:, :2].any(1), ink[:, -2:].any(1)
        is_square = min(side.mean() for side in sides) > 0.75
        radius = np.maximum(abs(x), abs(y)) if is_square else np.hypot(x, y)
        if not is_square:
            sectors = (np.arctan2(y, x) / np.pi * 8).astype(int)[ink & (radius > 0.8)]
            if len(set(sectors.tolist())) < 15 or ink[radius > 1.2].any():
                return None
        inside = ink[radius < 0.6].mean()
        if inside < 0.03:
            return UNTICKED
        is_hollow = ink[radius < 0.75].mean() < 0.7
        return TICKED if is_square and is_hollow else _FULL if inside > 0.97 else _MARKED


def _is_text(word: Word) -> bool:
    return word.text not in TICKS and (
        word.text.isalnum() or len(word.text) > 1 or word.text == "="
    )


def _with_filled_boxes(symbols: list[Symbol]) -> list[Symbol]:
    """A filled box or ring is ticked if the page has empty ones. Else it is a bullet or an icon."""
    has_empty = any(symbol.text == UNTICKED for symbol in symbols)
    meanings = {_FULL: TICKED, _MARKED: TICKED} if has_empty else {_FULL: "\u2022", _MARKED: None}
    return [s._replace(text=meanings.get(s.text or "", s.text)) for s in symbols]


def _stretches(mask: Mask, least: float = 1) -> NDArray[np.int64]:
    """The row, start and end of each unbroken stretch of pixels along a row."""
    rows = np.flatnonzero(np.count_nonzero(mask, axis=1) >= least)
    padded = np.zeros((len(rows), mask.shape[1] + 2), bool)
    padded[:, 1:-1] = mask[rows]
    at, places = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), mask.shape[1] + 1)
    found = np.stack([rows[at[::2]], places[::2], places[1::2]], axis=1)
    return np.asarray(found[found[:, 2] - found[:, 1] >= least])


def _connected(mask: Mask) -> list[Box]:
    """The boxes of a mask's connected parts, but for those that lie in a small one's box."""
    stretches = _stretches(mask).tolist()
    if len(stretches) > _MOST_STRETCHES:
        return []
    parents = list(range(len(stretches)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first = 0  # the first stretch of the row above that may still touch
    for index, (row, start, end) in enumerate(stretches):
        while (stretches[first][0], stretches[first][2]) < (row - 1, start):
            first += 1
        other = first
        while stretches[other][0] == row - 1 and stretches[other][1] <= end:
            parents[root(other)] = root(index)
            other += 1
    parts: dict[int, list[Box]] = {}
    for index, (row, start, end) in enumerate(stretches):
        parts.setdefault(root(index), []).append((start, row, end, row + 1))
    covered, boxes = np.zeros_like(mask), []
    for box in sorted(map(around, parts.values()), key=lambda box: box[0] - box[2]):
        if not (area := under(box, covered, 1)).all():
            boxes.append(box)
            area |= min(area.shape) < 30
    return boxes

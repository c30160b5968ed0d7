"""A picture's words with their boxes, whichever way up it was scanned."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import RequestError
from ..page import Box, Line, Word
from .models import MOST_LINES, Detector, Pixels, Quad, Reading, Recogniser, Span, sides
from .weights import OcrWeights

_FIRST_LOOK_PIXELS = 600_000  # enough to find ordinary print, which is then read at full size
_LEAST_SHORT_SIDE = 448  # at the first look, so that a long receipt's print stays large enough
_MOST_LOOK_PIXELS = 4_000_000
_MOST_ENLARGEMENT = 2.0
_CLEAR_PRINT = 15  # a line's height in the detector's pixels, below which lines run together
_LEAST_ZOOM = 1.5  # for a second look
_MOST_PRINT = 8000  # all lines end to end, in line heights: seven dense pages
_ELONGATED = 2.0  # a line this much longer than high shows which way it runs
_TRIAL_LINES = 5  # that are read both ways up
_SURE = 0.95
_LEAST_CONFIDENCE = 0.6  # below it are specks, logos and handwriting
_LEAST_DENSITY = 0.7  # letters to a line's height: Chinese has about one, and Latin two
_MOST_UNREAD = 0.3  # of all lines' length
_HORNED_SHARE = 0.003  # of a page's characters. A foreign name or two stays below it


class Print(NamedTuple):
    """What OCR made of a picture."""

    lines: list[Line]
    is_whole: bool  # false if much of it is handwriting, or in a script that the model lacks


class Ocr:
    """A loaded OCR model. One thread may use it at a time."""

    def __init__(self, weights: OcrWeights, threads: int) -> None:
        self._detector = Detector(weights.detector, threads)
        self._recogniser = Recogniser(weights.recogniser)
        self._threads = ThreadPoolExecutor(threads)

    def read(
        self, image: Image.Image, size: tuple[float, float], known: Sequence[Box] = ()
    ) -> Print:
        """The lines of an RGB picture, with boxes as if it were of that `size`.

        Print that stands in the boxes of `known` words is left out.
        """
        pixels, scale = _bgr(image), np.divide(size, image.size, dtype=np.float32)
        boxes = np.array(known, np.float32).reshape(-1, 4)
        quads = self._find(pixels)
        angle, length = _slant(quads), sum(max(sides(quad)) for quad in quads)
        quads = [_facing(quad, angle) for quad in quads if not _is_covered(quad * scale, boxes)]
        if len(quads) >= MOST_LINES or sum(map(_shape, quads)) > _MOST_PRINT:
            raise RequestError("too_large", "The page has too much print for OCR.")
        if self._is_upside_down(pixels, quads):
            quads = [_turned(quad, 2) for quad in quads]
        lines, unread = [], 0.0
        for quad, reading in self._threads.map(partial(self._read_line, pixels), quads):
            words = [_word(span, quad * scale) for span in reading.words]
            words = [word for word in words if not _holds(boxes, _corners(word.box).mean(axis=0))]
            if words and reading.confidence >= _LEAST_CONFIDENCE:
                lines.append(Line(tuple(words)))
            unread += sides(quad)[0] * _is_unread(quad, reading)
        return Print(lines, unread <= _MOST_UNREAD * length and not _is_vietnamese(lines))

    def read_words(
        self, image: Image.Image, size: tuple[float, float], words: Sequence[Word]
    ) -> list[str]:
        """What is printed in each word's box, whatever its own text says."""
        scale = np.divide(image.size, size, dtype=np.float32)
        quads = [_turned(_corners(word.box) * scale, -word.turn) for word in words]
        readings = self._threads.map(partial(self._recogniser.read, _bgr(image)), quads)
        return ["".join(span.text for span in reading.words) for reading in readings]

    def _find(self, pixels: Pixels) -> list[Quad]:
        """The detector's time grows with its pixels, so it looks closer only at small print."""
        height, width = pixels.shape[:2]
        most = min(_MOST_ENLARGEMENT, math.sqrt(_MOST_LOOK_PIXELS / (width * height)))
        scale = math.sqrt(_FIRST_LOOK_PIXELS / (width * height))
        scale = min(most, max(scale, _LEAST_SHORT_SIDE / min(width, height)))
        if not (quads := self._detector.find(pixels, scale)):
            return []
        small = float(np.quantile([min(sides(quad)) for quad in quads], 0.25))
        if small * scale < _CLEAR_PRINT and scale < most:
            closer = max(_LEAST_ZOOM * scale, _CLEAR_PRINT / small)
            return self._detector.find(pixels, min(most, closer))
        return quads

    def _is_upside_down(self, pixels: Pixels, quads: list[Quad]) -> bool:
        # Lines of a few words: long enough to tell, and quick to read.
        trial = sorted(quads, key=lambda quad: abs(_shape(quad) - 6))[:_TRIAL_LINES]
        if not trial or (upright := self._confidence(pixels, trial)) >= _SURE:
            return False
        return self._confidence(pixels, [_turned(quad, 2) for quad in trial]) > upright

    def _confidence(self, pixels: Pixels, quads: list[Quad]) -> float:
        readings = self._threads.map(partial(self._recogniser.read, pixels), quads)
        return float(np.mean([reading.confidence for reading in readings]))

    def _read_line(self, pixels: Pixels, quad: Quad) -> tuple[Quad, Reading]:
        """A tall outline holds one narrow letter, or a line that runs up or down the page."""
        turns = (0, 1, 3) if _shape(quad) < 1 / _ELONGATED else (0,)
        ways = [_turned(quad, quarters) for quarters in turns]
        readings = [(way, self._recogniser.read(pixels, way)) for way in ways]
        return max(readings, key=lambda pair: pair[1].confidence)


def _bgr(image: Image.Image) -> Pixels:
    return np.ascontiguousarray(np.asarray(image)[:, :, ::-1])


def _shape(quad: Quad) -> float:
    length, height = sides(quad)
    return length / max(height, 1)


def _is_unread(quad: Quad, reading: Reading) -> bool:
    """The recogniser passes over letters that it does not know, and is sure of the rest."""
    letters = sum(len(span.text) for span in reading.words)
    return reading.confidence < _LEAST_CONFIDENCE or letters < _LEAST_DENSITY * _shape(quad)


def _is_vietnamese(lines: list[Line]) -> bool:
    """The recogniser reads its horned vowels, but drops its doubly accented ones, and is sure."""
    text = "".join(line.text for line in lines).lower()
    return text.count("\u01a1") + text.count("\u01b0") > _HORNED_SHARE * len(text)


def _turned(quad: Quad, quarters: int) -> Quad:
    return np.roll(quad, quarters, axis=0)


def _slant(quads: list[Quad]) -> float:
    """The angle at which most print runs, in radians clockwise, give or take half a turn."""
    lines = [quad for quad in quads if not 1 / _ELONGATED < _shape(quad) < _ELONGATED]
    if not lines:
        return 0.0
    runs = np.array([max(complex(*(q[1] - q[0])), complex(*(q[3] - q[0])), key=abs) for q in lines])
    # Doubled, a line's angle is the same from either end.
    rough = np.angle(np.sum(runs**2 / abs(runs))) / 2
    offsets = np.angle((runs * np.exp(-1j * rough)) ** 2) / 2
    return float(rough + np.quantile(offsets, 0.5, weights=abs(runs), method="inverted_cdf"))


def _turn(angle: float) -> Quad:
    """The matrix that lays print at that angle level."""
    cosine, sine = math.cos(angle), math.sin(angle)
    return np.array([(cosine, -sine), (sine, cosine)], np.float32)


def _facing(quad: Quad, angle: float) -> Quad:
    """The same outline, from the corner where print at that angle starts."""

    def alignment(way: Quad) -> float:
        across, down = (way[1] - way[0]) @ _turn(angle)
        return -abs(math.atan2(down, across))

    return max((_turned(quad, quarters) for quarters in range(4)), key=alignment)


def _corners(box: Box) -> Quad:
    left, top, right, bottom = box
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float32)


def _holds(boxes: NDArray[np.float32], point: NDArray[np.float32], slack: float = 0) -> bool:
    return bool(((boxes[:, :2] - slack <= point) & (point <= boxes[:, 2:] + slack)).all(1).any())


def _is_covered(line: Quad, boxes: NDArray[np.float32]) -> bool:
    """Whether the boxes leave no stretch of the line free that is wider than a space."""
    length, height = sides(line)
    start, end = (line[0] + line[3]) / 2, (line[1] + line[2]) / 2
    points = np.linspace(start, end, math.ceil(2 * _shape(line)) + 2)[1:-1]
    return all(_holds(boxes, point, slack=min(length, height) / 3) for point in points)


def _word(span: Span, line: Quad) -> Word:
    start, *cuts, end = span.edges
    top, bottom = line[1] - line[0], line[2] - line[3]
    corners = [
        point for at in (start, end) for point in (line[0] + at * top, line[3] + at * bottom)
    ]
    box = (*np.min(corners, axis=0).tolist(), *np.max(corners, axis=0).tolist())
    shares = tuple(round((cut - start) / (end - start), 3) for cut in cuts)
    turn = round(math.atan2(top[1], top[0]) / (math.pi / 2)) % 4
    return Word(span.text, box, shares, turn, is_ocr=True)

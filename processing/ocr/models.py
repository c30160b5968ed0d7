"""PP-OCR's two networks on onnxruntime, with RapidOCR's processing around them.

RapidOCR's own pipeline downloads what it lacks, and pads each line to 320 pixels or more. So the
sessions are opened here, and only its pure functions are used.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and is read at import

import math
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import onnxruntime
import yaml
from numpy.typing import NDArray
from rapidocr.ch_ppocr_det.utils import DBPostProcess
from rapidocr.ch_ppocr_rec.utils import CTCLabelDecode

Pixels = NDArray[np.uint8]  # rows of BGR
Quad = NDArray[np.float32]  # four corners, clockwise from where a line's text starts at its top

# The makers' settings for the detector.
_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
_OUTLINING = {"thresh": 0.2, "box_thresh": 0.45, "unclip_ratio": 1.4, "max_candidates": 9000}
MOST_LINES = 3000  # well below the candidates, of which many are specks

_STRIDE = 32  # the detector's input is a multiple of this
_BAND_PIXELS = 800_000  # for one pass of the detector, which takes 250 bytes for each
_BAND_OVERLAP = 2 * _STRIDE
_LINE_HEIGHT = 48
_WIDEST_LINE = 4800
_FRAME_WIDTH = 8  # the recogniser gives a letter, or none, for each such strip
# From one digit to the next, over the usual step: a space for sure, and one if it has some chance.
_WIDE_STEP, _SPACED_STEP, _SOME_CHANCE = 1.9, 1.5, 0.15
_TIME = re.compile(r"\d\d:\d\d")
_Framed = tuple[str, list[int]]  # a word, and the frame of each letter


def _session(file: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # it would keep the largest page's memory for good
    options.enable_mem_pattern = False  # it would keep a plan for each size of input
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def _run(session: onnxruntime.InferenceSession, image: NDArray[np.float32]) -> NDArray[np.float32]:
    batch = np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32)
    return np.asarray(session.run(None, {session.get_inputs()[0].name: batch})[0])


class Detector:
    """Finds the lines of print in a picture."""

    def __init__(self, file: Path, threads: int) -> None:
        cv2.setNumThreads(0)
        self._session, self._outline = _session(file, threads), DBPostProcess(**_OUTLINING)

    def find(self, pixels: Pixels, scale: float) -> list[Quad]:
        """Each line's outline in `pixels`, which are looked at `scale` times their size."""
        height, width = pixels.shape[:2]
        size = [max(1, round(side * scale / _STRIDE)) * _STRIDE for side in (width, height)]
        filtering = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        chances = self._chances(cv2.resize(pixels, size, interpolation=filtering))
        quads, _ = self._outline(chances[None, None], (height, width))
        return list(quads)

    def _chances(self, pixels: NDArray[Any]) -> NDArray[np.float32]:
        """How likely each pixel is to be print. A large picture is taken in overlapping bands."""
        axis = int(pixels.shape[1] > pixels.shape[0])
        length, count = pixels.shape[axis], math.ceil(pixels[..., 0].size / _BAND_PIXELS)
        step = math.ceil(length / count / _STRIDE) * _STRIDE
        bands = []
        for start in range(0, length, step):
            first, end = max(0, start - _BAND_OVERLAP), min(length, start + step)
            band = pixels.take(np.arange(first, min(length, end + _BAND_OVERLAP)), axis)
            chances = _run(self._session, (band - _MEAN) / _DEVIATION)[0, 0]
            bands.append(chances.take(np.arange(start - first, end - first), axis))
        return np.concatenate(bands, axis)


class Span(NamedTuple):
    """A word in a line."""

    text: str
    edges: list[float]  # where each letter starts and the last one ends, in shares of the line


class Reading(NamedTuple):
    words: list[Span]
    confidence: float  # the mean of its letters' probabilities


class Recogniser:
    """Reads one line of print. Several threads may use it at once."""

    def __init__(self, file: Path) -> None:
        self._session = _session(file, threads=1)
        if inside := self._session.get_modelmeta().custom_metadata_map.get("character"):
            alphabet = inside.splitlines()
        else:
            settings = yaml.load(file.with_suffix(".yml").read_bytes(), yaml.CBaseLoader)
            alphabet = settings["PostProcess"]["character_dict"]
        self._decode = CTCLabelDecode(alphabet)
        if len(self._decode.character) != self._session.get_outputs()[0].shape[-1]:
            raise ValueError("the alphabet is another recogniser's")

    def read(self, pixels: Pixels, quad: Quad) -> Reading:
        line = _straightened(pixels, quad)
        chances = _run(self._session, line.astype(np.float32) / 127.5 - 1)
        [(text, confidence)], [letters] = self._decode(chances, return_word_box=True)
        frames = chain.from_iterable(letters.word_cols)
        words = [(word, list(islice(frames, len(word)))) for word in text.split()]
        words = list(_split_at_gaps(words, spaces=chances[0, :, -1]))
        return Reading(_spans(words, chances.shape[1]), confidence)


def sides(quad: Quad) -> tuple[float, float]:
    """A line's length and height."""
    return math.dist(quad[0], quad[1]), math.dist(quad[0], quad[3])


def _straightened(pixels: Pixels, quad: Quad) -> NDArray[np.generic]:
    length, height = (max(1, round(side)) for side in sides(quad))
    corners = np.array([(0, 0), (length, 0), (length, height), (0, height)], np.float32)
    warp = cv2.getPerspectiveTransform(quad, corners)
    line = cv2.warpPerspective(pixels, warp, (length, height), borderMode=cv2.BORDER_REPLICATE)
    width = min(_LINE_HEIGHT * length / height, _WIDEST_LINE)
    size = max(2, round(width / _FRAME_WIDTH)) * _FRAME_WIDTH, _LINE_HEIGHT
    filtering = cv2.INTER_AREA if height > _LINE_HEIGHT else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(line, size, interpolation=filtering))


def _split_at_gaps(words: list[_Framed], spaces: NDArray[np.float32]) -> Iterator[_Framed]:
    """The recogniser often misses the space between two numbers, such as a date and a time.

    `spaces` is how likely it found a space in each frame.
    """
    steps = [step for _, frames in words for step in np.diff(frames)]
    usual = np.median(steps) if steps else 0
    for text, frames in words:
        start = 0
        for at, (before, after) in enumerate(pairwise(frames), 1):
            step = after - before
            is_wide = step >= max(_WIDE_STEP * usual, _LINE_HEIGHT / _FRAME_WIDTH)
            may_be_space = spaces[before:after].max() >= _SOME_CHANCE or _TIME.match(text, at)
            is_likely = step >= _SPACED_STEP * usual and may_be_space
            if text[at - 1 : at + 1].isdecimal() and (is_wide or is_likely):
                yield text[start:at], frames[start:at]
                start = at
        yield text[start:], frames[start:]


def _spans(words: list[_Framed], frame_count: int) -> list[Span]:
    """A letter is read in one frame near its middle, so a word reaches half a letter further."""
    steps = [step for _, frames in words for step in np.diff(frames)]
    reach = float(np.mean(steps)) / 2 if steps else _LINE_HEIGHT / _FRAME_WIDTH / 4
    spans = []
    for text, frames in words:
        between = [(before + after) / 2 for before, after in pairwise(frames)]
        edges = np.array([frames[0] - reach, *between, frames[-1] + reach]) + 0.5
        spans.append(Span(text, np.clip(edges / frame_count, 0, 1).tolist()))
    return spans

"""Struck-out text, found as thin strokes through its letters on the page drawn without text."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..page import STRIKE, Line, Word
from .spelling import ASCENT, DESCENT
from .visibility import Pixels, under

_CONTRAST = 40  # of 255
# In ems. The band runs from the top of a word's box, and ends above where an underline lies.
_BAND, _THICKEST = (0.18, 0.86), 0.16
_CROSSED = 0.75  # of the width of a letter or a word


def with_strikes(line: Line, bare: Pixels, scale: float) -> Line:
    """The line with `STRIKE` after each letter that a stroke runs through."""
    area = under(line.box, bare, scale)
    if not area.size or np.ptp(area) < _CONTRAST:
        return line
    return Line(tuple(_struck(word, under(word.box, bare, scale)) for word in line.words))


def _struck(word: Word, area: Pixels) -> Word:
    strokes = _strokes(np.rot90(area, word.turn).astype(np.int16))
    if not strokes.any():
        return word
    crossed, count = np.asarray(strokes.any(axis=0)), len(word.text)
    edges = [0, *(word.cuts or (n / count for n in range(1, count))), 1]
    if strokes.sum(axis=1).max() > _CROSSED * crossed.sum():
        places = pairwise(min(int(edge * len(crossed)), len(crossed) - 1) for edge in edges)
        struck = [crossed[start : max(end, start + 1)].mean() > _CROSSED for start, end in places]
    else:  # a slanted stroke takes a whole word, or is only passing
        struck = [count > 1 and crossed.mean() > _CROSSED] * count
    text, cuts = "", []
    for letter, is_struck, (start, end) in zip(word.text, struck, pairwise(edges), strict=True):
        text += letter + STRIKE if is_struck else letter
        cuts += [start, end] if is_struck else [start]
    return word._replace(text=text, cuts=tuple(cuts[1:]))


def _strokes(area: NDArray[np.int16]) -> NDArray[np.bool_]:
    """The pixels of the band that are darker, or lighter, than those both above and below."""
    em = len(area) / (ASCENT + DESCENT)
    reach = max(2, round(_THICKEST * em))
    first, last = max(reach, round(_BAND[0] * em)), min(len(area) - reach, round(_BAND[1] * em))
    if last <= first or not area.size or np.ptp(area[first - reach : last + reach]) < _CONTRAST:
        return np.zeros((0, 0), bool)
    band = area[first:last]
    above, below = (band - area[first + step : last + step] for step in (-reach, reach))
    strokes = (np.minimum(above, below) >= _CONTRAST) | (np.maximum(above, below) <= -_CONTRAST)
    # A photo or a pattern has strokes all over.
    is_plain = np.median(np.abs(np.diff(area, axis=1))) < 2 and strokes.mean() < 0.45
    return np.asarray(strokes & is_plain)

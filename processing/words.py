"""The words that a reader can see on a PDF page, each with its box."""

import math
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from .pages import Pages
from .pdfium import check_scans, is_inked, load_page, objects, opened

Box = tuple[float, float, float, float]
_PIXELS = 2_000_000  # of the rendering that tells what is visible
_LEAST_CONTRAST = 16  # of 255
_LEAST_SIZE = 1.5  # points; smaller print is a speck
_FINE = 100  # PDFium maps a page only to whole pixels, so these are hundredths of a point
_BROKEN_WORD = {"\x02": "-", "\ufffe": "-"}  # what PDFium makes of a hyphen that ends a line


class Word(NamedTuple):
    text: str
    box: Box  # left, top, right and bottom, in points from the top left of the upright page
    line: int  # from 0, in the order in which the file draws its text


class _Letter(NamedTuple):
    text: str
    box: Box
    ink: Box  # tight, where `box` has the height of the line
    word: int
    line: int


def page_words(data: bytes, param: str, number: int, max_pixels: int) -> list[Word]:
    """A form's values count. Text that is invisible, covered, clipped or off the page does not.

    The page is drawn with its text and without, and a letter is visible if the two differ there.
    """
    with opened(data, param) as document:
        Pages(((number, number),)).of(len(document), 1, param)
        page = _flattened(document, number)
        check_scans(page, max_pixels, param)
        with closing(page.get_textpage()) as text:
            letters = list(_letters(page, text))
        if not letters:
            return []
        scale = math.sqrt(_PIXELS / math.prod(size := page.get_size()))
        scale = min(scale, 16_000 / max(size))
        drawn = _pixels(page, scale)
        for text_object in objects(page, raw.FPDF_PAGEOBJ_TEXT):
            raw.FPDFPageObj_SetIsActive(text_object, False)
        ink = (np.abs(drawn - _pixels(page, scale)) >= _LEAST_CONTRAST).any(axis=2)

    def is_visible(letter: _Letter) -> bool:
        left, top, right, bottom = (max(0.0, edge * scale) for edge in letter.ink)
        return bool(ink[int(top) : math.ceil(bottom), int(left) : math.ceil(right)].any())

    words = []
    for (_, visible), group in groupby(letters, lambda letter: (letter.word, is_visible(letter))):
        run = list(group)
        box = _around([edge for letter in run for edge in letter.box])
        if visible and min(box[2] - box[0], box[3] - box[1]) > 0 and _is_legible(run[0]):
            # Letters beyond the first plane come as two surrogates.
            spelt = "".join(letter.text for letter in run).encode("utf-16", "surrogatepass")
            words.append(Word(spelt.decode("utf-16", "replace"), box, run[0].line))
    return words


def _is_legible(letter: _Letter) -> bool:
    left, top, right, bottom = letter.box
    return max(right - left, bottom - top) >= _LEAST_SIZE


def _flattened(document: pdfium.PdfDocument, number: int) -> pdfium.PdfPage:
    """With form fields and annotations made part of the page, where their text can be read."""
    page = load_page(document, number)
    if not raw.FPDFPage_GetAnnotCount(page):
        return page
    box = page.get_bbox()  # flattening would take an inherited box for US Letter
    page.set_mediabox(*box)
    page.set_cropbox(*box)
    raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    page.close()
    return document[number - 1]


def _letters(page: pdfium.PdfPage, text: pdfium.PdfTextPage) -> Iterator[_Letter]:
    width, height = (round(side * _FINE) for side in page.get_size())
    to_bitmap = pdfium.PdfPosConv(page, (0, 0, width, height, 0)).to_bitmap

    def upright(box: Box) -> Box:
        return _around([edge / _FINE for edge in (*to_bitmap(*box[:2]), *to_bitmap(*box[2:]))])

    word = line = 0
    for index in range(text.count_chars()):
        letter = chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF))
        if letter.strip("\0").strip() and is_inked(raw.FPDFText_GetTextObject(text, index)):
            boxes = (upright(text.get_charbox(index, loose)) for loose in (True, False))
            yield _Letter(_BROKEN_WORD.get(letter, letter), next(boxes), next(boxes), word, line)
        else:
            word += 1
        if letter == "\n" or letter in _BROKEN_WORD:
            word, line = word + 1, line + 1


def _around(corners: list[float]) -> Box:
    across, down = corners[::2], corners[1::2]
    return min(across), min(down), max(across), max(down)


def _pixels(page: pdfium.PdfPage, scale: float) -> NDArray[np.int16]:
    with closing(page.render(scale=scale, draw_annots=False, may_draw_forms=False)) as bitmap:
        return np.array(bitmap.to_numpy(), np.int16)

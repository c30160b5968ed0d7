"""The words that a reader can see on a PDF page, each with its box."""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import reduce
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from .errors import RequestError
from .pages import Pages
from .pdf.pdfium import check_scans, is_inked, load_page, objects, opened

Box = tuple[float, float, float, float]
_PIXELS = 2_000_000  # of the rendering that tells what is visible
_LEAST_CONTRAST = 16  # of 255
_LEAST_SCAN_CONTRAST = 48  # above a blank sheet's grain
_MOST_LETTERS = 50_000  # several times a page of the smallest print
_LEAST_SIZE = 1.5  # points; smaller print is a speck
_FINE = 100  # PDFium maps a page only to whole pixels, so these are hundredths of a point
_BROKEN_WORD = {"\x02": "-", "\ufffe": "-"}  # what PDFium makes of a hyphen that ends a line


class Word(NamedTuple):
    text: str
    box: Box  # left, top, right and bottom, in points from the top left of the upright page
    line: int  # from 0, in the order in which the file draws its text


class Letter(NamedTuple):
    text: str
    box: Box
    word: int  # letters with no space between them share it


class _Glyph(NamedTuple):
    text: str
    box: Box
    ink: Box  # tight, where `box` has the height of the line
    word: int
    line: int
    is_inked: bool


def page_words(data: bytes, param: str, number: int, max_pixels: int) -> list[Word]:
    """A form's values count. Text that is invisible, covered, clipped or off the page does not."""
    with opened(data, param) as document:
        page = _flattened(document, number, max_pixels, param)
        runs = _readable(page, with_ocr=False)
    return [Word(_spelt(run), _box(run), run[0].line) for run in runs]


def page_letters(data: bytes, param: str, number: int, max_pixels: int) -> list[Letter]:
    """The letters of `page_words`, and on a scan those that OCR has laid over its print."""
    with opened(data, param) as document:
        page = _flattened(document, number, max_pixels, param)
        with closing(page.get_textpage()) as text:
            if text.count_chars() > _MOST_LETTERS:
                message = f"Page {number} of `{param}` has over {_MOST_LETTERS:,} letters."
                raise RequestError("too_large", message, param)
        runs = _readable(page, with_ocr=True)
    letters = []
    for word, run in enumerate(runs):
        glyphs = iter(run)
        for letter in _spelt(run):
            own = list(islice(glyphs, 1 + (letter > "\uffff"))) or run[-1:]
            letters.append(Letter(letter, _box(own), word))
    return letters


def _readable(page: pdfium.PdfPage, with_ocr: bool) -> list[list[_Glyph]]:
    """The page is drawn with its text and without, and a letter is visible where the two differ."""
    with closing(page.get_textpage()) as text:
        glyphs = [glyph for glyph in _glyphs(page, text) if with_ocr or glyph.is_inked]
    if not glyphs:
        return []
    scale = math.sqrt(_PIXELS / math.prod(size := page.get_size()))
    scale = min(scale, 16_000 / max(size))
    drawn = _pixels(page, scale)
    bare = _pixels(_without(page, raw.FPDF_PAGEOBJ_TEXT), scale)
    ink = _contrast(drawn, bare) >= _LEAST_CONTRAST

    def word_and_visibility(glyph: _Glyph) -> tuple[int, bool]:
        return glyph.word, glyph.is_inked and bool(_under(glyph.ink, ink, scale).any())

    runs = [(list(run), seen) for (_, seen), run in groupby(glyphs, word_and_visibility)]
    # A page that has more print of its own than hidden text is no scan, whatever its pictures.
    if with_ocr and 2 * sum(len(run) for run, seen in runs if seen) < len(glyphs):
        scan = _contrast(bare, _pixels(_without(page, raw.FPDF_PAGEOBJ_IMAGE), scale))
        runs = [(run, seen or _has_print(_under(_box(run), scan, scale))) for run, seen in runs]
    return [run for run, seen in runs if seen and _is_legible(run)]


def _contrast(first: NDArray[np.int16], second: NDArray[np.int16]) -> NDArray[np.int16]:
    """In the channel where it is greatest. Numpy's `max` is slow along so short an axis."""
    return np.asarray(reduce(np.maximum, np.abs(first - second).transpose(2, 0, 1)))


def _without(page: pdfium.PdfPage, kind: int) -> pdfium.PdfPage:
    for item in objects(page, kind):
        raw.FPDFPageObj_SetIsActive(item, False)
    return page


def _under(box: Box, pixels: NDArray[Any], scale: float) -> NDArray[Any]:
    left, top, right, bottom = (max(0.0, edge * scale) for edge in box)
    return pixels[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]


def _has_print(patch: NDArray[Any]) -> bool:
    return bool(patch.size and np.ptp(patch) >= _LEAST_SCAN_CONTRAST)


def _spelt(run: list[_Glyph]) -> str:
    """Letters beyond the first plane come as two surrogates."""
    spelt = "".join(glyph.text for glyph in run).encode("utf-16", "surrogatepass")
    return spelt.decode("utf-16", "replace")


def _box(run: list[_Glyph]) -> Box:
    return _around([edge for glyph in run for edge in glyph.box])


def _is_legible(run: list[_Glyph]) -> bool:
    word, letter = ((box[2] - box[0], box[3] - box[1]) for box in (_box(run), run[0].box))
    return min(word) > 0 and max(letter) >= _LEAST_SIZE


def _flattened(
    document: pdfium.PdfDocument, number: int, max_pixels: int, param: str
) -> pdfium.PdfPage:
    """With form fields and annotations made part of the page, where their text can be read."""
    Pages(((number, number),)).of(len(document), 1, param)
    page = load_page(document, number)
    if raw.FPDFPage_GetAnnotCount(page):
        box = page.get_bbox()  # flattening would take an inherited box for US Letter
        page.set_mediabox(*box)
        page.set_cropbox(*box)
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[number - 1]
    check_scans(page, max_pixels, param)
    return page


def _glyphs(page: pdfium.PdfPage, text: pdfium.PdfTextPage) -> Iterator[_Glyph]:
    width, height = (round(side * _FINE) for side in page.get_size())
    to_bitmap = pdfium.PdfPosConv(page, (0, 0, width, height, 0)).to_bitmap

    def upright(box: Box) -> Box:
        return _around([edge / _FINE for edge in (*to_bitmap(*box[:2]), *to_bitmap(*box[2:]))])

    before: Box | None = None
    word, line, inked = 0, 0, True
    for index in range(text.count_chars()):
        letter = chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF))
        if letter.strip("\0").strip() and (owner := raw.FPDFText_GetTextObject(text, index)):
            box, ink = (upright(text.get_charbox(index, loose)) for loose in (True, False))
            was_inked, inked = inked, is_inked(owner)
            word += inked != was_inked or (before is not None and _are_apart(before, box))
            before = box
            yield _Glyph(_BROKEN_WORD.get(letter, letter), box, ink, word, line, inked)
        else:
            word += 1
        if letter == "\n" or letter in _BROKEN_WORD:
            word, line = word + 1, line + 1


def _are_apart(first: Box, second: Box) -> bool:
    """PDFium puts no space between cells of one letter each, which would read as one number."""
    across = max(second[0] - first[2], first[0] - second[2])
    down = max(second[1] - first[3], first[1] - second[3])
    return max(across, down) > 0.6 * max(second[2] - second[0], second[3] - second[1])


def _around(corners: list[float]) -> Box:
    across, down = corners[::2], corners[1::2]
    return min(across), min(down), max(across), max(down)


def _pixels(page: pdfium.PdfPage, scale: float) -> NDArray[np.int16]:
    with closing(page.render(scale=scale, draw_annots=False, may_draw_forms=False)) as bitmap:
        return np.array(bitmap.to_numpy(), np.int16)

"""A PDF's page as Markdown, from its own text, when that text is all that a reader sees."""

import math
import unicodedata
from contextlib import closing
from itertools import groupby

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from .. import page as model
from ..reflow import reflow
from ..words import Word, page_words
from . import undrawable
from .pdfium import check_scans, load_page, opened
from .rendering import is_pdf

_PIXELS = 1_000_000
_CONTRAST = 24  # of 255, between neighbouring pixels
_MOST_UNMAPPED = 0.02  # of the letters; bullets and dingbats are often so
_MOST_UNEXPLAINED = 0.3  # of the fine detail; logos and charts have some
_MOST_LETTERS = 50_000


def page_markdown(data: bytes, param: str, number: int, max_pixels: int) -> str | None:
    """None for a scan, for letters drawn as outlines, and for a font that hides its letters."""
    if not is_pdf(data):
        return None
    with opened(data, param) as document:
        if undrawable.of_document(document, param):
            return None
        page = load_page(document, number)
        check_scans(page, max_pixels, param)
        if _is_garbled(page) or undrawable.of_page(page, number, param):
            return None
        scale = min(math.sqrt(_PIXELS / math.prod(size := page.get_size())), 16_000 / max(size))
        with closing(page.render(scale=scale, grayscale=True)) as bitmap:
            grey = np.array(bitmap.to_pil().convert("L"), np.int16)
    words = page_words(data, param, number, max_pixels)
    return reflow(words) if _explains(words, grey, scale) else None


def read_page(data: bytes, param: str, number: int, max_pixels: int) -> model.Page:
    lines = groupby(page_words(data, param, number, max_pixels), lambda word: word.line)
    rows = [(model.Line(tuple(model.Word(*word[:2]) for word in line)),) for _, line in lines]
    is_sound = page_markdown(data, param, number, max_pixels) is not None
    return model.Page("text_layer", rows=tuple(rows), flaw=None if is_sound else "unread print")


def _is_garbled(page: pdfium.PdfPage) -> bool:
    with closing(page.get_textpage()) as text:
        if (count := text.count_chars()) > _MOST_LETTERS:
            return True
        unmapped = sum(raw.FPDFText_HasUnicodeMapError(text, index) > 0 for index in range(count))
        unmapped += sum(map(_is_no_letter, text.get_text_range()))
    return bool(unmapped > _MOST_UNMAPPED * count)


def _is_no_letter(letter: str) -> bool:
    if letter in "\r\n\t\x02\ufffe":  # PDFium's own marks
        return False
    return letter == "\ufffd" or unicodedata.category(letter) in ("Cc", "Co", "Cn")


def _explains(words: list[Word], grey: np.ndarray, scale: float) -> bool:
    """Whether the words cover the page's fine detail. Rules and fills have edges one way only."""
    across, down = (np.abs(np.diff(grey, axis=axis)) >= _CONTRAST for axis in (1, 0))
    detail = across[:-1] & down[:, :-1]
    if not words:
        return bool(np.ptp(grey) < _CONTRAST)
    total = detail.sum()
    for word in words:
        left, top, right, bottom = (max(0, round(edge * scale)) for edge in word.box)
        detail[max(0, top - 2) : bottom + 2, max(0, left - 2) : right + 2] = False
    return bool(detail.sum() <= _MOST_UNEXPLAINED * total)

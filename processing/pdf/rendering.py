"""PDF pages, rendered at the size that their budget needs."""

import math
from contextlib import closing
from functools import partial

import pypdfium2 as pdfium
from PIL import Image

from ..errors import Notice
from ..pages import Pages
from ..picture import Picture, Size
from . import undrawable
from .pdfium import check_scans, load_page, opened

_PIXELS_A_POINT = 300 / 72  # the finest rendering that is offered to a model
_SCAN_BYTES = 150 * 2**20  # PDFium decodes a scanned page whole, whatever size we ask for


def is_pdf(data: bytes) -> bool:
    """Whether it has a PDF's signature. Text may precede that, but a picture's bytes may not."""
    start = data.find(b"%PDF-", 0, 1024)
    return start >= 0 and b"\0" not in data[:start]


def open_pdf(
    data: bytes, param: str, pages: Pages, max_pages: int, max_pixels: int
) -> tuple[list[Picture], list[Notice]]:
    """The chosen pages, and notices of what cannot be drawn. Decoding a page adds its own."""
    pictures, notices = [], list[Notice]()
    with opened(data, param) as document:
        for number in pages.of(len(document), max_pages, param):
            points = document.get_page_size(number - 1)
            if not all(0 < side < 1e7 for side in points):
                raise pdfium.PdfiumError("impossible page size")
            size = Size(*(max(1, round(side)) for side in points))
            detail = Size(*(math.ceil(side * _PIXELS_A_POINT) for side in points))
            render = partial(_render, data, param, number, max_pixels, notices)
            pictures.append(Picture(size, detail, render, _SCAN_BYTES, number, len(document)))
        notices += undrawable.of_document(document, param)
    return pictures, notices


def stored_text(data: bytes, param: str, numbers: list[int], limit: int) -> str:
    """The first `limit` characters of those pages. It is quick, and includes hidden text."""
    text = ""
    with opened(data, param) as document:
        for number in numbers:
            with closing(document[number - 1]) as page, closing(page.get_textpage()) as letters:
                count = min(letters.count_chars(), limit - len(text))
                text += letters.get_text_range(count=count) + "\n" if count > 0 else ""
    return text.replace("\ufffe", "")  # PDFium's mark for a hyphen that ends a line


def _render(
    data: bytes, param: str, number: int, max_pixels: int, notices: list[Notice], wanted: Size
) -> Image.Image:
    with opened(data, param) as document:
        page = load_page(document, number)
        check_scans(page, max_pixels, param)
        notices += [new for new in undrawable.of_page(page, number, param) if new not in notices]
        width, height = page.get_size()
        scale = math.sqrt(wanted.area / (width * height))
        scale = min(scale, 2 * max(wanted) / max(width, height))
        with closing(page.render(scale=scale, rev_byteorder=True)) as bitmap:
            image: Image.Image = bitmap.to_pil().convert("RGB")
        return image

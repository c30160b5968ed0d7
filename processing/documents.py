"""PDF pages, rendered at the size that their budget needs."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import pypdfium2 as pdfium
from PIL import Image

from .errors import RequestError
from .pages import Pages
from .picture import Picture, Size, check_pixels

_PIXELS_A_POINT = 300 / 72  # the finest rendering that is offered to a model
_SCAN_BYTES = 150 * 2**20  # PDFium decodes a scanned page whole, whatever size we ask for
# PDFium aborts the process if two threads enter it, even to close different files.
_PDFIUM = threading.Lock()


def is_pdf(data: bytes) -> bool:
    """Readers allow some text before the signature; a picture that merely quotes it is no PDF."""
    start = data.find(b"%PDF-", 0, 1024)
    return start >= 0 and b"\0" not in data[:start]


@contextmanager
def _opened(data: bytes, param: str) -> Iterator[pdfium.PdfDocument]:
    with _PDFIUM:
        try:
            with closing(pdfium.PdfDocument(data)) as document:
                yield document
        except pdfium.PdfiumError as error:
            locks = pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY
            if error.err_code in locks:
                message = f"`{param}` is a PDF locked with a password. Send an unlocked copy."
            else:
                message = f"`{param}` is a PDF that is damaged, empty or cut short. Save it again."
            raise RequestError("invalid_image", message, param) from None


def open_pdf(
    data: bytes, param: str, pages: Pages, max_pages: int, max_pixels: int
) -> list[Picture]:
    pictures = []
    with _opened(data, param) as document:
        for number in pages.of(len(document), max_pages, param):
            points = document.get_page_size(number - 1)
            if not all(0 < side < 1e7 for side in points):
                raise pdfium.PdfiumError("impossible page size")
            size = Size(*(max(1, round(side)) for side in points))
            detail = Size(*(math.ceil(side * _PIXELS_A_POINT) for side in points))
            render = partial(_render, data, param, number, max_pixels)
            pictures.append(Picture(size, detail, render, _SCAN_BYTES, number, len(document)))
    return pictures


def _render(data: bytes, param: str, number: int, max_pixels: int, wanted: Size) -> Image.Image:
    with _opened(data, param) as document:
        document.init_forms()  # or a filled form's values would be missing
        page = document[number - 1]
        for scan in page.get_objects(filter=[pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
            check_pixels(Size(*scan.get_px_size()), max_pixels, param)
        width, height = page.get_size()
        scale = math.sqrt(wanted.area / (width * height))
        scale = min(scale, 2 * max(wanted) / max(width, height))
        with closing(page.render(scale=scale, rev_byteorder=True)) as bitmap:
            image: Image.Image = bitmap.to_pil().convert("RGB")
        return image

"""Tells a file's kind, and opens a picture or a PDF with the right decoder."""

import re
from typing import Literal

from .errors import Notice
from .pages import Pages
from .pdf.pdfium import opened
from .pdf.rendering import is_pdf, open_pdf
from .picture import Picture
from .raster.images import count_frames, is_image, open_image

# FFmpeg has no test of a signature alone: it would parse the file, outside a worker.
_CLIP = re.compile(
    rb"....(ftyp|moov|mdat)|\x1aE\xdf\xa3|RIFF....AVI |FLV\x01|OggS\0|0&\xb2u|\0\0\x01\xba"
    rb"|G[\0@].{186}G",
    re.DOTALL,
)


def kind_of(data: bytes) -> Literal["image", "video"] | None:
    """Which field a file belongs in, by its first bytes. A PDF counts as an image."""
    return "image" if is_image(data) or is_pdf(data) else "video" if _CLIP.match(data) else None


def count_pages(data: bytes, param: str) -> int:
    """Count pages or frames without opening any, so that a damaged one spoils no other."""
    if not is_pdf(data):
        return count_frames(data, param)
    with opened(data, param) as document:
        return len(document)


def open_file(
    data: bytes, param: str, pages: Pages, max_pages: int, max_pixels: int
) -> tuple[list[Picture], list[Notice]]:
    """Read the headers alone. `param` names the file in errors. Decoding may add notices."""
    if is_pdf(data):
        return open_pdf(data, param, pages, max_pages, max_pixels)
    return open_image(data, param, pages, max_pages, max_pixels)

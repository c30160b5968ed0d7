"""Tells a file's kind, and opens a picture or a PDF with the right decoder."""

import re
from typing import Literal

from .errors import Notice, RequestError
from .other_kinds import other_kind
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
# A tag after any byte order mark and space. UTF-16 and UTF-32 have zero bytes among their letters.
_XML = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\0{0,2}\xfe\xff)?[\s\0]{0,4096}<\0{0,3}[?!A-Za-z_]")


def kind_of(data: bytes) -> Literal["image", "video"] | None:
    """Which field a file belongs in, by its first bytes. A PDF counts as an image."""
    return "image" if is_image(data) or is_pdf(data) else "video" if _CLIP.match(data) else None


def is_xml(data: bytes) -> bool:
    """Whether a file begins as XML does, in any of its encodings, and is no web page."""
    return bool(_XML.match(data)) and not (kind_of(data) or other_kind(data))


def _refuse_xml(data: bytes, param: str) -> None:
    if is_xml(data):
        message = (
            f"`{param}` is XML, which has no page to look at. To read an e-invoice, send "
            'it alone, with `"preset": "invoice"` and no other question or `each_page`.'
        )
        raise RequestError("invalid_image", message, param)


def count_pages(data: bytes, param: str) -> int:
    """Count pages or frames without opening any, so that a damaged one spoils no other."""
    _refuse_xml(data, param)
    if not is_pdf(data):
        return count_frames(data, param)
    with opened(data, param) as document:
        return len(document)


def open_file(
    data: bytes, param: str, pages: Pages, max_pages: int, max_pixels: int
) -> tuple[list[Picture], list[Notice]]:
    """Read the headers alone. `param` names the file in errors. Decoding may add notices."""
    _refuse_xml(data, param)
    if is_pdf(data):
        return open_pdf(data, param, pages, max_pages, max_pixels)
    return open_image(data, param, pages, max_pages, max_pixels)

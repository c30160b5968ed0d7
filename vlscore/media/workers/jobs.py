"""What a worker does with a file. `FileReader` is the other end of each job."""

from collections.abc import Callable, Iterator
from dataclasses import astuple
from typing import Any

from PIL import Image

from processing.einvoice.reading import read_e_invoice
from processing.files import count_pages, open_file
from processing.pages import Pages
from processing.pdf.page_reading import read_page
from processing.pdf.rendering import stored_text
from processing.picture import Size

from .channel import Message
from .ocr_jobs import OCR_JOBS


def _frame(image: Image.Image, **more: Any) -> Message:
    return {"size": image.size, **more}, image.tobytes()


def count(data: bytes, param: str, max_pixels: int) -> Iterator[Message]:
    yield {"count": count_pages(data, param)}, b""


def probe(data: bytes, pages: Any, **limits: Any) -> Iterator[Message]:
    pictures, notices = open_file(data, pages=Pages(pages), **limits)
    rows = [(p.size, p.detail, p.decode_bytes, p.page, p.page_count) for p in pictures]
    yield {"pictures": rows, "notices": [*map(astuple, notices)]}, b""


def render(data: bytes, targets: Any, exact: bool, **limits: Any) -> Iterator[Message]:
    """Each (page, size) of `targets`, with the notices that drawing it gave."""
    pages = Pages(tuple((page, page) for page, _ in targets))
    pictures, notices = open_file(data, pages=pages, max_pages=len(targets), **limits)
    for picture, (_, size) in zip(pictures, targets, strict=True):
        notices.clear()
        image = picture.decode(Size(*size)).resize(size) if exact else picture.render(Size(*size))
        yield _frame(image, notices=[*map(astuple, notices)])


def page(data: bytes, **which: Any) -> Iterator[Message]:
    yield {"page": read_page(data, **which)}, b""


def text(data: bytes, max_pixels: int, **pages: Any) -> Iterator[Message]:
    yield {"text": stored_text(data, **pages)}, b""


def e_invoice(data: bytes, param: str, max_pixels: int) -> Iterator[Message]:
    yield {"terms": read_e_invoice(data, param)}, b""


def probe_clip(data: bytes, **limits: Any) -> Iterator[Message]:
    from processing.footage import index_clip  # FFmpeg is large, and most services never need it

    yield {"footage": index_clip(data, **limits)}, b""


def render_clip(data: bytes, footage: Any, target: Any, **rest: Any) -> Iterator[Message]:
    from processing.footage import Footage, render_frames

    footage = Footage(Size(*footage[0]), *footage[1:])
    yield from map(_frame, render_frames(data, footage=footage, target=Size(*target), **rest))


JOBS: dict[str, Callable[..., Iterator[Message]]] = {
    job.__name__: job
    for job in (count, probe, render, page, text, e_invoice, probe_clip, render_clip)
} | {job.__name__: job for job in OCR_JOBS}

"""A file of any kind that holds pictures."""

from .documents import is_pdf, open_pdf
from .errors import Notice
from .images import open_image
from .pages import Pages
from .picture import Picture


def open_file(
    data: bytes, param: str, pages: Pages, max_pages: int, max_pixels: int
) -> tuple[list[Picture], list[Notice]]:
    """Read the headers alone. `param` names the file in errors."""
    if is_pdf(data):
        return open_pdf(data, param, pages, max_pages, max_pixels), []
    return open_image(data, param, pages, max_pages, max_pixels)

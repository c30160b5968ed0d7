"""A PDF's page as Markdown, from its own text."""

from ..markdown import write
from .page_reading import read_page


def page_markdown(data: bytes, param: str, number: int, max_pixels: int) -> str | None:
    page = read_page(data, param, number, max_pixels)
    return write(page.blocks, "markdown") if page.is_sound else None

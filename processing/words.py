"""The words that a reader can see on a PDF page, each with its box and its line."""

import math
from typing import NamedTuple

from .page import STRIKE, Box
from .pdf.page_reading import read_page


class PageWord(NamedTuple):
    text: str
    box: Box  # left, top, right and bottom, in points from the top left of the upright page
    line: int  # from 0, in reading order


def page_words(data: bytes, param: str, number: int, max_pixels: int) -> list[PageWord]:
    """A form's values count. Text that is invisible, covered, clipped or off the page does not."""
    page = read_page(data, param, number, max_pixels, most_letters=math.inf)
    return [
        PageWord(word.text.replace(STRIKE, ""), word.box, row_number)
        for row_number, row in enumerate(page.rows)
        for line in row
        for word in line.words
        if not word.is_hidden
    ]

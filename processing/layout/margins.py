"""Running heads and feet: the rows at a page's top and bottom that are no part of its text."""

import re
from collections.abc import Callable

from ..page import Box
from .runs import Row, Run
from .tables import gap

_ZONE, _EDGE = 0.15, 0.08  # shares of the page's height
_MOST_ROWS, _MOST_CELLS = 2, 3
_LEAST_GAP = 0.8  # from the body, in heights of a line
_SMALLER = 0.96  # than the usual print
_PAGE_NUMBER = re.compile(
    r"\b(?:page|seite|p[aá]gina|pag\.|blad|sida|side|strona|sayfa|стр\.?)\W{0,3}\d{1,4}"
    r"(?:\s*(?:/|of|von|van|de|di|sur|av|af|z|из)\s*\d{1,4})?(?![.,]?\d)",
    re.IGNORECASE,
)
_LONE_NUMBER = re.compile(r"(?:[-\u2013] ?(?=.*[-\u2013]$))?(\d{1,3}|[ivx]{1,6})(?: ?[-\u2013])?")
_CHAPTER = re.compile(r"(?i)\b(?:chapter|section|part|kapitel|chapitre) \d\d?\b\.?")
_SHARE = re.compile(r"(\d{1,3}) ?(?:/|of) ?\d{1,3}")
_FIGURE = re.compile(r"(?<![^\W\d])\d|\d\d")  # "DB2" has none, and "INV42" has
_SUM = re.compile(r"(?i)total|amount|balance|sum|betrag|\b(?:no|nr|number)\W*$|[:#$\u00a3\u20ac]$")
_NOTE = re.compile(r"[*\u2020\u2021\u00b9\u00b2\u00b3\u2070-\u2079]")


def find_margins(
    rows: list[Row], sheet: Box, usual: float, number: int, is_repeated: Callable[[str], bool]
) -> tuple[list[Row], list[Row]]:
    """The rows of the running head, and those of the foot.

    Such a row stands apart. It has the page's number, is on the next page too, or is small print
    at the very edge. It never has a figure that the rest of the page lacks.
    """
    if len(rows) < 2:
        return [], []
    lines = [Run.joining(row) for row in rows]
    top, height = sheet[1], sheet[3] - sheet[1]
    inner = [line for line in lines if _ZONE < (line.middle - top) / height < 1 - _ZONE]
    in_body = {word.text.strip(".,:;") for line in inner for word in line.words}

    def is_margin(at: int, is_head: bool) -> bool:
        row, line = rows[at], lines[at]
        depth = (line.middle - top) / height
        depth = depth if is_head else 1 - depth
        if depth > _ZONE or len(row) > _MOST_CELLS or _NOTE.match(line.text):
            return False
        is_small = line.height < _SMALLER * usual
        rest = _without_page_number(row, number, is_small or is_repeated(line.text))
        words = _CHAPTER.sub("", rest).split()
        if any(_FIGURE.search(word) and word.strip(".,:;") not in in_body for word in words):
            return False
        if line.height > 1.3 * usual:
            return False
        if rest != line.text:
            return True
        # A letterhead is on every page, and is the first page's own text.
        if is_head and number <= 1:
            return False
        return (is_small and depth < _EDGE) or is_repeated(line.text)

    def outer_rows(order: range, is_head: bool) -> list[Row]:
        found: list[int] = []
        for count, at in enumerate(order[: min(_MOST_ROWS, len(rows) - 1)], 1):
            if not is_margin(at, is_head):
                break
            above, below = sorted([at, order[count]])
            if gap(lines[above], lines[below]) > _LEAST_GAP or lines[at].text == str(number):
                found = sorted(order[:count])
        return [rows[at] for at in found]

    heads = outer_rows(range(len(rows)), is_head=True)
    feet = outer_rows(range(len(rows) - 1, -1, -1), is_head=False)
    return heads, [row for row in feet if row not in heads]


def _without_page_number(row: Row, number: int, looks_running: bool) -> str:
    """A bare number beside other words may be an amount, so it takes more to be the page's."""
    text = " ".join(run.text for run in row)
    if _PAGE_NUMBER.search(text):
        return _PAGE_NUMBER.sub("", text, count=1)
    if _LONE_NUMBER.fullmatch(text) or (
        (share := _SHARE.fullmatch(text)) and int(share[1]) == number
    ):
        return ""
    for end in (0, -1) if len(row) > 1 else ():
        rest = " ".join(run.text for run in row if run is not row[end])
        is_likely = row[end].text == str(number) or (looks_running and len(rest.split()) > 3)
        if is_likely and _LONE_NUMBER.fullmatch(row[end].text) and not _SUM.search(rest):
            return rest
    return text

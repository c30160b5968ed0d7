"""Finding a document's conventions in its own text."""

from collections.abc import Iterable

import regex

from .amounts import read_amount
from .conventions import Conventions
from .dates import read_date


def conventions_of(texts: Iterable[str], locale: str | None = None) -> Conventions:
    """What the values that read only one way show of how the others are written."""
    marks, orders = set(), set()
    for text in texts:
        if len(days := read_date(text)) == 1 and days[0].day > 12:
            orders.add("dmy" if text.startswith(str(days[0].day)) else "mdy")
        elif len(read_amount(text)) == 1:
            marks.update(regex.findall(r"([.,])\d\d?\b", text))
    mark, order = (shown.pop() if len(shown) == 1 else None for shown in (marks, orders))
    return Conventions(locale, mark, order)

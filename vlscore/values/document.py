"""Finding a document's conventions in its own text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from typing import TypeVar

import regex

from .amounts import currency_names, sizes_by_mark
from .conventions import Conventions
from .currencies import currencies_meant, currencies_named
from .dates import find_dates
from .text import fold

Vote = TypeVar("Vote")

_MAJORITY = 3  # times as many as all the rest, since a page also has versions, times and codes
# In running text only cents show a decimal mark: 1.2 may be a section, and 12.30 Uhr is a time.
_WITH_CENTS = regex.compile(
    r"(?<![\d.,'/:]|\w-)\d[\d.,']{0,24}[.,]\d\d(?![.,/:-]?\d|\.| ?(?:uhr|h|am|pm)\b)"
)
_NUMBER = regex.compile(r"\d(?:[\d.,' ]*\d)?")
# In running text a word such as "all" or "real" is no currency: only a sign or a code is.
_SIGN_OR_CODE = r"(?<![\p{Latin}\p{Sc}])(?<name>[A-Z]{0,3}\p{Sc}|[A-Z]{2,3}(?!\p{L})|円|원)"
_BESIDE_A_NUMBER = regex.compile(rf"{_SIGN_OR_CODE} ?-?\d+[.,]\d|\d[.,]\d{{2,3}} ?{_SIGN_OR_CODE}")
_ETHIOPIC = regex.compile(r"\p{Ethiopic}{2}")
_IN_FIGURES = regex.compile(r"(\d\d?) ?[./-] ?(\d\d?) ?[./-] ?(\d{4}|\d\d)")


def conventions_of(
    texts: Iterable[str], locale: str | None = None, currency: str | None = None
) -> Conventions:
    """What the values that read only one way show of how the others are written.

    A text is one value or a whole page. `currency` is the one that the document is said to be in.
    """
    texts = list(texts)
    known = Conventions(locale, has_ethiopic=any(map(_ETHIOPIC.search, texts)))
    known = known._replace(currencies=_currencies(texts, currency, known))
    folded = list(folded_cells(texts))
    order, years = _date_habits(folded, known)
    marks = [mark for text in folded for mark in _decimal_marks(text)]
    return known._replace(decimal_mark=_prevailing(marks), date_order=order, years=years)


def folded_cells(texts: Iterable[str]) -> Iterator[str]:
    """The texts, folded, and cut at line ends and wide gaps so that no two cells run together."""
    return (fold(cell) for text in texts for cell in regex.split(r"[\n\t]|  +", text))


def _prevailing(votes: Iterable[Vote]) -> Vote | None:
    counts = Counter(votes)
    for vote, count in counts.most_common(1):
        if count >= _MAJORITY * (counts.total() - count):
            return vote
    return None


def _currencies(texts: list[str], stated: str | None, known: Conventions) -> frozenset[str]:
    printed: list[str] = []
    for text in texts:
        printed += currency_names(text) or [at["name"] for at in _BESIDE_A_NUMBER.finditer(text)]
    # A code anywhere says which dollar or krone the signs mean.
    codes = [named for named in map(currencies_named, [stated or "", *printed]) if len(named) == 1]
    known = known._replace(currencies=frozenset().union(*codes))
    meant = filter(None, (currencies_meant(name, known) for name in printed))
    return currencies_meant(stated or "", known) or _prevailing(meant) or frozenset()


def _decimal_marks(text: str) -> Iterator[str]:
    is_one_amount = _NUMBER.fullmatch(text) or currency_names(text)
    for number in (_NUMBER if is_one_amount else _WITH_CENTS).findall(text):
        marks = list(sizes_by_mark(number))
        # 1.234.567 and 192.168.100.200 have no decimals, and say too little.
        if marks in (["."], [","]) and marks[0] in number:
            yield marks[0]


def _date_habits(texts: list[str], known: Conventions) -> tuple[str | None, frozenset[int]]:
    """The order of day and month, and the years of the dates that are beyond doubt."""
    orders, doubtful = [], []
    certain: set[date] = set()
    for text in texts:
        for span, days in find_dates(text, known):
            if not (figures := _IN_FIGURES.fullmatch(text, span.start, span.stop)):
                certain.update(days if len(days) == 1 else ())
                continue
            a, b, year = map(int, figures.groups())
            if max(a, b) <= 12:
                doubtful += [(a, b, year % 100)] * (a != b)
            elif len(days) == 1 and days[0].day in (a, b) and days[0].year % 100 == year % 100:
                orders.append("dmy" if a > 12 else "mdy")
            if year > 1000:
                certain.update(days[:1] if max(a, b) > 12 else ())
    if not orders:  # the same day may also be spelt out
        spelt = {(day.day, day.month, day.year % 100) for day in certain}
        orders += ["dmy" for a, b, year in doubtful if (a, b, year) in spelt]
        orders += ["mdy" for a, b, year in doubtful if (b, a, year) in spelt]
    return _prevailing(orders), frozenset(day.year for day in certain)

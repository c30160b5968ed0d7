"""The value that an answer offers, when it may be framed by a sentence."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import regex

from ..values.amounts import currencies_in, read_amount
from ..values.conventions import UNKNOWN, Conventions
from ..values.currencies import currencies_named
from ..values.dates import split_dates

NUMBER = regex.compile(r"\d+(?:[.,']\d+| \d{3}(?!\d))*")
TIME = regex.compile(r"\d+:\d\d(?::\d\d)?")
PERCENTAGE = regex.compile(r"[\d.,]+ ?%")

_LEAD_IN = regex.compile(
    r"(?:\b(?:is|was|are|reads|says|shows|by|from|called|named)\b:?|: ) ?(?=(?:an? |the )?(.+))"
)
_SEQUEL = regex.compile(r"(.+?) (?:is|was|issued) (?:the|this)\b")
_QUOTED = regex.compile(r'["\u201c]([^"\u201d]+)["\u201d]|\*\*(.+?)\*\*')

_REACH = 12  # characters beside a number, within which its sign and its currency stand
_WORD_EDGE = regex.compile(r"(?<!\p{Latin})|(?!\p{Latin})")
_CURRENCY = regex.compile(r"\p{Sc}|(?<=[(\[]|\bin )[A-Z]{3}\b")  # as in "Total (EUR): 5"
_GLUED = regex.compile(r"\p{Latin}+[-/]?\d(?:[\d.,]*\d)?|\d(?:[\d.,]*\d)?[-/]?\p{Latin}+")
# What a sentence says in its own way, and what an amount would have in its place.
_PROSE = [
    (regex.compile(r"\*"), ""),
    (regex.compile(r"(?<=\p{L}(?<!\b(?:is|was|of))) - "), ": "),  # a dash after a label is no minus
    (regex.compile(r" - (?=\p{L}{4})"), "; "),  # nor is one before a remark
    (regex.compile(r"\((?=[^()]*\) (?:is|was|has) )"), "["),  # nor are the brackets of an aside
    (regex.compile(r"\b(?:minus|negative) "), "-"),
    (regex.compile(r"\b(?:all|top|try)\b"), "_"),  # words, which are also currencies' codes
]


class Amount(NamedTuple):
    """An amount, with what is written beside its digits."""

    readings: list[Decimal]  # two if it reads two ways
    currencies: frozenset[str] = frozenset()  # those that it may be in; none if it names none
    is_percentage: bool = False


def amount_of(text: str, conventions: Conventions = UNKNOWN) -> Amount | None:
    """The amount or the percentage that the whole of `text` is."""
    number = text.strip().removesuffix("%").strip()
    readings = read_amount(number, conventions)
    return Amount(readings, currencies_in(number), "%" in text) if readings else None


def amounts_in(answer: str, conventions: Conventions) -> list[Amount]:
    """Every amount and percentage in an answer, each with its sign and its currency."""
    if whole := amount_of(answer, conventions):
        return [whole]
    text = TIME.sub(" ", split_dates(answer, conventions)[1])
    if not all(map(read_amount, _GLUED.findall(text))):  # INV-123 is not 123
        return []
    for prose, replacement in _PROSE:
        text = prose.sub(replacement, text)
    found = (_amount_around(text, number, conventions) for number in NUMBER.finditer(text))
    elsewhere = frozenset[str]().union(*map(currencies_named, _CURRENCY.findall(answer)))
    return [each._replace(currencies=each.currencies or elsewhere) for each in found if each]


def _amount_around(text: str, number: regex.Match, conventions: Conventions) -> Amount | None:
    """The longest stretch around a number that still reads as one amount."""
    start, end = number.span()
    before = regex.search(r"(?r)\D*$", text[max(start - _REACH, 0) : start])[0]
    after = regex.match(r"\D*", text[end : end + _REACH])[0]
    starts = [at for at in range(start - len(before), start + 1) if _WORD_EDGE.match(text, at)]
    ends = [at for at in range(end, end + len(after) + 1) if _WORD_EDGE.match(text, at)]
    stretches = dict.fromkeys(text[first:last].strip() for first in starts for last in ends)
    amounts = (amount_of(each, conventions) for each in sorted(stretches, key=len, reverse=True))
    return next(filter(None, amounts), None)


def texts_in(answer: str) -> Iterator[str]:
    """The whole of an answer in lower case, and each part that a sentence may give as the value."""
    yield answer
    for match in _LEAD_IN.finditer(answer):
        if ":" not in answer[: match.start()]:  # or it is the last of a list of fields
            yield from (answer[match.end() :], match[1])
    if match := _SEQUEL.match(answer):
        yield match[1]
    if len(quoted := _QUOTED.findall(answer)) == 1:
        yield "".join(quoted[0])

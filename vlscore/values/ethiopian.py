"""The Ethiopian calendar: twelve months of 30 days and a short one, some 8 years behind ours.

Its years look like recent Gregorian ones, and Ethiopian documents use both calendars.
"""

from datetime import date, timedelta
from enum import Enum, auto

import regex

# Each month's usual spellings, in Amharic and in Latin letters.
_MONTHS = (
    "መስከረም meskerem", "ጥቅምት tikimt tikimit tekemt", "ኅዳር ህዳር ሕዳር hidar hedar",
    "ታኅሣሥ ታህሳስ ታኅሳስ ታሕሳስ ታህሣሥ tahsas tahisas", "ጥር tir", "የካቲት yekatit", "መጋቢት megabit",
    "ሚያዝያ ሚያዚያ miazia miyazia miyazya", "ግንቦት ginbot genbot", "ሰኔ sene", "ሐምሌ ሀምሌ hamle",
    "ነሐሴ ነሀሴ nehase nehasse nehasie", "ጳጉሜ ጳጉሜን ጷጉሜ pagume pagumen",
)  # fmt: skip
ETHIOPIAN_MONTHS = {name: at for at, names in enumerate(_MONTHS, 1) for name in names.split()}
_NEW_YEAR_2000 = date(2007, 9, 12)
_FIRST_YEAR = 1950
_FURTHEST_AHEAD = timedelta(366)  # a due date may be so far off
# In folded text. "EC" with no dot is also a payment card, which follows the date on a receipt.
_ETHIOPIAN_MARK = regex.compile(r" ?\(?(?:ዓ[./]? ?ም|e\. ?c\b|(?<bare>ec\b))")
_GREGORIAN_MARK = regex.compile(r" ?\(?(?:እ\.? ?ኤ\.? ?አ|g\.? ?c\b)")


class Calendar(Enum):
    """Whether a date in figures is in the Ethiopian calendar."""

    NOT_ETHIOPIAN = auto()
    MAYBE_ETHIOPIAN = auto()
    ETHIOPIAN = auto()


def calendar_of(text: str, end: int, is_from_ethiopia: bool) -> Calendar:
    """The calendar of the date that ends at `end` in a folded text, by the mark that follows it."""
    if (mark := _ETHIOPIAN_MARK.match(text, end)) and (is_from_ethiopia or not mark["bare"]):
        return Calendar.ETHIOPIAN
    if is_from_ethiopia and not _GREGORIAN_MARK.match(text, end):
        return Calendar.MAYBE_ETHIOPIAN
    return Calendar.NOT_ETHIOPIAN


def ethiopian_day(year: str, month: int, day: int) -> list[date]:
    """The Gregorian day, or nothing if the calendar has no such day or it is years ahead."""
    number = int(year) + (2000 if len(year) == 2 else 0)
    if not (_FIRST_YEAR <= number <= date.today().year and 1 <= month <= 13 and 1 <= day <= 30):
        return []
    found = _new_year(number) + timedelta(30 * (month - 1) + day - 1)
    return [found] if found < min(_new_year(number + 1), date.today() + _FURTHEST_AHEAD) else []


def _new_year(year: int) -> date:
    """The leap day ends each year before a multiple of four."""
    return _NEW_YEAR_2000 + timedelta(365 * (year - 2000) + (year - 2000) // 4)

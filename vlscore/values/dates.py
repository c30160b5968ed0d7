"""Dates as documents print them.

Only a date in figures, such as 03/04/24, can read two ways by its order. The document's other
dates and the locale each have a say in that, and if they disagree both readings stand.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache

import regex
from babel import Locale

from .calendars import ERAS, days_meant, valid_day
from .cldr import month_names, name_key, names
from .conventions import UNKNOWN, Conventions, known_locale
from .currencies import home_locale
from .ethiopian import ETHIOPIAN_MONTHS, Calendar, calendar_of, ethiopian_day
from .text import LONGEST_VALUE, fold

PRINTED_DATE = r"^[^\x00-\x1f]{1,60}$"  # what a grammar lets a model copy

# Of the languages whose countries have calendars of their own.
_TERRITORY_OF_LANGUAGE = {"ja": "JP", "th": "TH", "fa": "IR", "ne": "NP", "am": "ET", "om": "ET"}
_KANJI = "〇一二三四五六七八九"
_COUNT = rf"\d{{1,4}}|[{_KANJI}零十元]{{1,4}}"
_ASIDE = r"(?:\(.{2,8}\) ?)?"  # the year again, in the other calendar
_DAY = r"(?<day>\d{1,2})(?:st|nd|rd|th|er|o|:?[ae](?= ))?"
_MONTH = (
    r"(?<name>\p{L}[\p{L}\p{M}']{2,14}|\p{Devanagari}{2}|\p{Thai}{1,3}\. ?\p{Thai}"
    r"|\p{Ethiopic}{2}|\p{Arabic}{2,9}(?: \p{Arabic}{2,9})?)"
)
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii".split()
_YEAR = r"(?:[พค]\. ?ศ\. ?)?(?<year>\d{4}|\d\d(?![:.,]\d| ?, ?(?:19|20)\d\d\b))"
_GAP = r"[ .,/'\u05f3\u0970-]{0,3}(?:(?:de|del|of|day of|m\.) |d')?"
_MARK, _SAME_MARK = r" ?(?<mark>[./-]) ?", r" ?\g<mark> ?"
_DATE = regex.compile(
    # Digits are not taken out of a longer number or a code, but may follow leaders or, in a
    # period such as 1.5.24-31.5.24, a dash.
    r"(?:(?<!\d[.,/-]?|\p{L}[/-])|(?<=\d[./]\d+-)(?=\d+[./]\d))(?:"
    rf"(?<!\p{{Latin}})(?<era>\L<eras>)(?<gap>\.? ?)(?<year>{_COUNT}) ?[年./-] ?"
    rf"(?<month>{_COUNT}) ?[月./-] ?(?<day>{_COUNT})"
    rf"|(?<a>\d{{1,4}}){_MARK}(?<b>\d{{1,2}}){_SAME_MARK}(?<c>\d{{4}}|\d{{1,2}})"
    rf"|(?<![{_KANJI}])(?<year>{_COUNT}) ?{_ASIDE}[年년] ?{_ASIDE}"
    rf"(?<month>{_COUNT}) ?[月월] ?(?<day>{_COUNT})"
    r"|(?<day>\d{1,2}) (?:thang|thg) (?<month>\d{1,2}),? (?:nam )?(?<year>\d{4})"
    r"|(?<day>\d{1,2})[ ./-]{1,2}(?<roman>\L<roman>)[ ./-]{1,2}(?<year>\d{4})"
    r"|(?<day>\d{1,2})/(?<month>\d{1,2})[- ](?<year>(?:19|20)\d\d)"
    rf"|{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}"
    rf"|(?<![\p{{L}}\p{{M}}]){_MONTH}{_GAP}{_DAY}[ .,/'-]{{1,3}}(?:ቀን,? )?{_YEAR}"
    rf"|(?<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}"
    r")(?!\d)",
    eras=list(ERAS),
    roman=_ROMAN,
)
_WITHOUT_MARKS = regex.compile(
    r"((?:19|20)\d\d) ?(0\d|1[012]) ?(\d\d)|(\d\d?) (\d\d?) (\d{4})|(\d\d)(\d\d)(\d{4})"
)


def read_date(text: str, conventions: Conventions = UNKNOWN) -> list[date]:
    """Each reading of the one date in `text`, the likeliest first. Other words may go with it."""
    if len(text) > LONGEST_VALUE:
        return []
    if parts := _WITHOUT_MARKS.fullmatch(fold(text)):
        a, b, c = filter(None, parts.groups())
        calendar = calendar_of("", 0, _is_from_ethiopia(conventions))
        days = _in_figures(a, b, c, "", conventions, calendar)
        return [day for day in days if 1900 <= day.year < 2100]
    found, _ = split_dates(text, conventions)
    return found[0] if found and all(other == found[0] for other in found) else []


def days_in_any_order(text: str) -> set[date]:
    """Every day that a reader who knows no conventions might take a printed date for."""
    days = set(read_date(text))
    if (match := _DATE.search(fold(text[:LONGEST_VALUE]))) and match["a"]:
        a, b, c = match.group("a", "b", "c")
        for year, month, day in (c, b, a), (c, a, b), (a, b, c):
            days.update(days_meant(year, int(month), int(day), None))
    return days


def split_dates(text: str, conventions: Conventions = UNKNOWN) -> tuple[list[list[date]], str]:
    """The readings of each date in `text`, and the folded text that is left without them."""
    text, found, rest, end = fold(text), [], [], 0
    for span, readings in find_dates(text, conventions):
        found.append(readings)
        rest.append(text[end : span.start])
        end = span.stop
    return found, " ".join([*rest, text[end:]])


def find_dates(text: str, conventions: Conventions = UNKNOWN) -> Iterator[tuple[range, list[date]]]:
    """Where each date stands in a folded text, and its readings."""
    end = 0
    for match in _DATE.finditer(text, overlapped=True):
        if match.start() >= end and (readings := _readings(match, conventions)):
            yield range(*match.span()), list(dict.fromkeys(readings))
            end = match.end()


def iso_date(value: object) -> date | None:
    """The date that a value of `data` holds, if it is a string such as `2024-03-15`."""
    if isinstance(value, str) and regex.fullmatch(r"\d{4}-\d\d-\d\d", value):
        with suppress(ValueError):
            return date.fromisoformat(value)
    return None


def _readings(match: regex.Match, conventions: Conventions) -> list[date]:
    if match["a"]:
        a, b, c, mark = match.group("a", "b", "c", "mark")
        # The ISO form is how a person writes a Gregorian date so that it reads one way.
        is_in_doubt = _is_from_ethiopia(conventions) and not iso_date(match[0])
        calendar = calendar_of(match.string, match.end(), is_in_doubt)
        return _in_figures(a, b, c, mark, conventions, calendar)
    year, day, territory = (
        _digits(match["year"]),
        int(_digits(match["day"])),
        _territory(conventions),
    )
    if name := match["name"]:
        return _with_month_name(year, name, day, conventions)
    month = _ROMAN.index(match["roman"]) + 1 if match["roman"] else int(_digits(match["month"]))
    if not (era := match["era"]):
        return days_meant(year, month, day, territory or ("JP" if len(year) == 1 else None))
    days = valid_day(ERAS[era] + int(year), month, day) if 0 < int(year) < 200 else []
    if era.isascii():  # the letter may be a till's or a weekday's, before an ordinary date
        days = [each for each in days if each.year <= date.today().year + 10]
        if days and match["gap"] and territory != "JP":
            days += _in_figures(year, str(month), match["day"], ".", conventions)
            days.sort(key=_remoteness)
    return days


def _with_month_name(year: str, name: str, day: int, conventions: Conventions) -> list[date]:
    months = _months_named(name, conventions.locale)
    if len(year) == 4 and int(year) < 1900:  # the month is Gregorian, so this is no Hijri year
        return [each for month in months for each in valid_day(int(year), month, day)]
    territory = "TH" if regex.match(r"\p{Thai}", name) else _territory(conventions)
    days = [each for month in months for each in days_meant(year, month, day, territory)]
    if name in ETHIOPIAN_MONTHS and (len(year) == 4 or not name.isascii()):
        ethiopian = ethiopian_day(year, ETHIOPIAN_MONTHS[name], day)
        # Tigrinya gives some of these names to the Gregorian months.
        is_own_name = conventions.locale and name_key(name) in _own_months(conventions.locale)
        return ethiopian + days if is_own_name or not ethiopian else ethiopian
    return days


def _digits(count: str) -> str:
    """A number in kanji, such as 二十五 or 二〇二四, in digits. An era's first year is 元."""
    digits = count.translate(str.maketrans(_KANJI + "零元", "012345678901"))
    tens, ten, ones = digits.partition("十")
    return f"{tens or 1}{ones.replace('十', '') or 0}" if ten else digits


def _in_figures(
    a: str,
    b: str,
    c: str,
    mark: str,
    conventions: Conventions,
    calendar: Calendar = Calendar.NOT_ETHIOPIAN,
) -> list[date]:
    territory = _territory(conventions)

    def meant(year: str, month: str, day: str) -> list[date]:
        usual = days_meant(year, int(month), int(day), territory)
        if calendar is Calendar.NOT_ETHIOPIAN:
            return usual
        ethiopian = ethiopian_day(year, int(month), int(day))
        return (ethiopian or usual) if calendar is Calendar.ETHIOPIAN else ethiopian + usual

    year_first = meant(a, b, c) if len(c) <= 2 else []
    if len(a) > 2:
        return year_first
    if len(c) == 1:
        return year_first if len(a) == 2 or territory == "JP" else []
    orders = {"dmy": meant(c, b, a), "mdy": meant(c, a, b)}
    year_last = _day_or_month_first(orders, mark, conventions)
    if not (year_first and year_last):
        return year_last or year_first
    return _year_first_or_last(year_first, year_last, mark, conventions)


def _day_or_month_first(
    orders: dict[str, list[date]], mark: str, conventions: Conventions
) -> list[date]:
    if not all(orders.values()):
        return orders["dmy"] or orders["mdy"]
    locale_order = conventions.locale and _order(known_locale(conventions.locale))
    if opinions := [each for each in (conventions.date_order, locale_order) if each in orders]:
        return [day for order in dict.fromkeys(opinions) for day in orders[order or ""]]
    if mark == ".":
        return orders["dmy"]
    home = _home(conventions)
    first, second = ("mdy", "dmy") if home and _order(home) == "mdy" else ("dmy", "mdy")
    return orders[first] + orders[second]


def _year_first_or_last(
    first: list[date], last: list[date], mark: str, conventions: Conventions
) -> list[date]:
    """The readings of a date such as 24/03/15, which has a year of two digits at either end."""
    beside_others = [
        days
        for days in (first, last)
        if any({day.year - 1, day.year, day.year + 1} & conventions.years for day in days)
    ]
    if len(beside_others) == 1:
        return beside_others[0]
    home, is_first_recent = _home(conventions), _remoteness(first[0]) < _remoteness(last[0])
    if home and _order(home) == "ymd":
        if _order(home, "long") != "ymd":  # as in Canada or Sweden, where people write both
            return first + last if is_first_recent else last + first
        is_own_form = f"yy{mark}" in home.date_formats["short"].pattern
        return first if is_first_recent or is_own_form else first + last
    is_known = home or conventions.currencies or conventions.date_order or mark == "."
    return last + first if is_first_recent and not is_known else last


def _remoteness(day: date) -> tuple[bool, int]:
    """Least for the likeliest date of a document, which is recent and not in the future."""
    age = (date.today() - day).days
    return age < -1, abs(age)


def _home(conventions: Conventions) -> Locale | None:
    """The caller's locale, or else that of the currency's country."""
    if conventions.locale:
        return known_locale(conventions.locale)
    homes = [home for code in sorted(conventions.currencies) if (home := home_locale(code))]
    agree = len(homes) == len(conventions.currencies) and len(set(map(_order, homes))) == 1
    return homes[-1] if agree else None


def _territory(conventions: Conventions) -> str | None:
    if not (home := _home(conventions)):
        return None
    return home.territory or _TERRITORY_OF_LANGUAGE.get(home.language)


def _is_from_ethiopia(conventions: Conventions) -> bool:
    """Any sign will do, since the caller's locale may be that of the buyer."""
    is_in_birr = "ETB" in conventions.currencies
    return conventions.has_ethiopic or is_in_birr or _territory(conventions) == "ET"


def _order(locale: Locale, length: str = "short") -> str:
    pattern = regex.sub("'.*?'", "", locale.date_formats[length].pattern).lower()
    return "".join(sorted("dmy", key=pattern.find))


def _months_named(name: str, locale: str | None) -> list[int]:
    """By the locale, or else by English, or else by every language that has such a month."""
    key = name_key(name).removeprefix("ב")  # Hebrew's "in"
    for own in filter(None, (locale, "en")):
        if found := _own_months(own).get(key):
            return sorted(found)
    languages = names().months.get(key, {}).values()
    months = [month for months in languages for month in months]
    return sorted(set(months), key=lambda month: (-months.count(month), month))


@lru_cache(64)
def _own_months(locale: str) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {}
    for name, number in month_names(known_locale(locale).months):
        found.setdefault(name, set()).add(number)
    return found

"""Dates and amounts as documents print them. Babel's CLDR data says how each locale writes.

A value can read two ways (03/04/2024, 1.234). A locale only chooses between such readings: what
reads one way is read that way whatever the locale says.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache

import regex
from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_decimal_symbol

_LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs ro hu tr el ru uk id ms".split()
_LAST_SHORT_YEAR = 68  # as strptime reads %y
_LONGEST = 100  # characters of one value

_DAY = r"(?<day>\d{1,2})(?:st|nd|rd|th|er|o)?"
_MONTH = r"(?<month>\p{L}{3,12})"
_YEAR = r"(?<year>\d{4}|\d\d(?!:))"
_GAP = r"(?:[ .,/'-]{0,3}(?:(?:de|del|of) )?)"
_DATE = regex.compile(
    r"(?<![\d.,/-])(?:"
    r"(?<a>\d{4}|\d{1,2}) ?(?<mark>[./-]) ?(?<b>\d{1,2}) ?\g<mark> ?(?<c>\d{4}|\d{1,2})"
    r"|(?<year>\d{4}) ?[年년] ?(?<month>\d{1,2}) ?[月월] ?(?<day>\d{1,2})"
    rf"|{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}"
    rf"|(?<!\p{{L}}){_MONTH}{_GAP}{_DAY}[ .,/-]{{1,3}}{_YEAR}"
    rf"|(?<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}"
    r")(?!\d)"
)
_COMPACT_DATE = regex.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")

_CURRENCY_WORDS = "rm rp rs kr zl kc ft fr lei r euro euros dollar dollars 円 元 원".split()
_CURRENCIES = [code.lower() for code in get_global("all_currencies")] + _CURRENCY_WORDS
_AMOUNT = regex.compile(
    r"(?<open>\()?(?<minus>-)? ?(?&unit)? ?(?<open>\()?(?:(?<minus>-)|\+)? ?"
    r"(?<number>[.,]?\d(?:[\d.,' ]*\d)?)(?<exponent>e[-+]?\d{1,2})?"
    r"(?:[.,]-{1,2}|/-|(?<minus>-))?(?<close>\))? ?(?&unit)?(?<close>\))?"
    r"(?(DEFINE)(?<unit>\p{L}{0,3} ?\p{Sc}\p{L}{0,2}|\L<currencies>\.?))",
    currencies=_CURRENCIES,
)
_WHOLE = regex.compile(r"\d*|[1-9]\d{0,2}([.,' ])(?:\d{2,3}\1)*\d{3}")  # India groups in twos
_NUMBER = regex.compile(
    r"[1-9]\d{0,2}(?: \d{3})++(?:[.,]\d++)?(?![.,']?\d)|(?:(?<![\w.])\.)?\d++(?:[.,']\d++)*+"
)
# Not `k` or `m`, which may be thousands and millions.
_UNIT = regex.compile(
    r"(?i)(?<=\d) ?(?:x|kg|g|lbs?|oz|l|ml|km|h|hrs?|hours?|days?|nights?|months?|ea|each|pcs?"
    r"|pieces?|units?|st|stk|stück|std)\.?$|^x ?(?=\d)"
)
_ONE_MARK_FOR_BOTH = regex.compile(r"(?<=\d)([.,])(?=(?:\d{3}\1)+\d\d(?![\d.,]))")
_UNSPACED = regex.compile(r"\S+")
_BEFORE_A_NUMBER = regex.compile(
    r"(?r)(?<![\p{Latin}\d]|\d[-/:])(?<open>\()?"
    r"(?:(?<![\w-])(?:(?<minus>-)|(?<dash>- )))?(?:(?:\p{Sc}|\L<currencies>\.?|x) ?)?"
    r"(?:(?<![\d-]|\p{L}(?<!\L<currencies>))(?<minus>-))?",
    currencies=_CURRENCIES,
)
_AFTER_A_NUMBER = regex.compile(
    r"(?![-/:]\d|\p{Latin}+\d|\p{Latin}{5})(?<minus>-(?![\w-]))?(?<percent> ?%)?"
    r"(?: ?\p{Sc})?(?<close>\))?(?<credit> ?cr\b)?"
)
_LOOKALIKES = str.maketrans("\u2212\u2013\u2019\u0142", "--'l")


def known_locale(name: str) -> Locale:
    try:
        return Locale.parse(name.strip().replace("-", "_"))
    except UnknownLocaleError:
        raise ValueError(f"unknown locale {name!r}") from None


def plain(text: str) -> str:
    """In lower case, with no accents, and with ordinary digits, signs and spaces."""
    bare = regex.sub(r"\p{Mn}", "", unicodedata.normalize("NFKD", text.casefold()))
    return " ".join(unicodedata.normalize("NFC", bare).translate(_LOOKALIKES).split())


def amounts(text: str, locale: str | None = None) -> list[Decimal]:
    """Each reading of one amount, which may have a sign and a currency."""
    match = _AMOUNT.fullmatch(plain(text)) if len(text) <= _LONGEST else None
    if not match or bool(match["open"]) != bool(match["close"]):
        return []
    sign, readings = "-" if match["minus"] or match["open"] else "", {}
    for point in ".,":
        whole, _, fraction = match["number"].partition(point)
        if _WHOLE.fullmatch(whole) and (fraction.isdecimal() or not fraction):
            digits = regex.sub(r"\D", "", whole) + (f".{fraction}" if fraction else "")
            readings[point] = Decimal(f"{sign}{digits}{match['exponent'] or ''}")
    if locale and (point := get_decimal_symbol(known_locale(locale))) in readings:
        return [readings[point]]
    # Few prices have three decimals, so thousands are the likelier reading.
    return sorted(set(readings.values()), key=abs, reverse=True)


def tidied(amount: str) -> str:
    """A model's copy of an amount, without a unit (`2 kg`) or a misread mark (`1.234.50`)."""
    if len(amount) > _LONGEST:
        return amount
    return str(_ONE_MARK_FOR_BOTH.sub(" ", _UNIT.sub("", amount)))


def dates(text: str, locale: str | None = None) -> list[date]:
    """Each reading of the one date in `text`, which may have a weekday or a time beside it."""
    if len(text) > _LONGEST:
        return []
    if compact := _COMPACT_DATE.fullmatch(text.strip()):
        return _valid(*compact.groups())
    found, _ = split_dates(text, locale)
    return found[0] if found and all(other == found[0] for other in found) else []


def split_dates(text: str, locale: str | None = None) -> tuple[list[list[date]], str]:
    """The readings of each date in `text`, and the text that is left without them."""
    text, found, rest, end = plain(text), [], [], 0
    for span, readings in find_dates(text, locale):
        found.append(readings)
        rest.append(text[end : span.start])
        end = span.stop
    return found, " ".join([*rest, text[end:]])


def find_dates(text: str, locale: str | None = None) -> Iterator[tuple[range, list[date]]]:
    """Where each date stands in a `plain` text, and its readings."""
    end = 0
    for match in _DATE.finditer(text, overlapped=True):
        if match.start() >= end and (readings := _readings(match, locale)):
            yield range(*match.span()), readings
            end = match.end()


def find_amounts(text: str, locale: str | None = None) -> Iterator[tuple[range, list[Decimal]]]:
    """Where each number stands in a `plain` text, and its readings.

    The digits of a date, a time or a code such as `x42b7` are no number.
    """
    for match in _NUMBER.finditer(text):
        before = _BEFORE_A_NUMBER.match(text, max(0, match.start() - _LONGEST), match.start())
        after = _AFTER_A_NUMBER.match(text, match.end())
        if not before or not after:
            continue
        start = before.start("minus") if before["minus"] else match.start()
        end = after.end("minus") if after["minus"] else match.end()
        signs = [-1] if before["minus"] or after["minus"] else [1]
        signs += [-1] if before["dash"] or (before["open"] and after["close"]) else []
        signs += [-1] if after["credit"] else []
        numbers = [(range(start, end), match[0])]
        if "," not in match[0] and " " in match[0]:  # "2 100.00" may be a count and a price
            numbers += [
                (range(*part.span()), part[0]) for part in _UNSPACED.finditer(text, *match.span())
            ]
        for span, number in numbers:
            readings = [sign * each for sign in signs for each in amounts(number, locale)]
            yield span, readings + [each / 100 for each in readings if after["percent"]]


def _readings(match: regex.Match, locale: str | None) -> list[date]:
    if month := match["month"]:
        months = [month] if month.isdecimal() else _months_named(month, locale)
        return [day for month in months for day in _valid(match["year"], month, match["day"])]
    a, b, c = match["a"], match["b"], match["c"]
    orders = {"dmy": _valid(c, b, a), "mdy": _valid(c, a, b), "ymd": _valid(a, b, c)}
    if locale and (own := orders.get(_order(locale))):
        return own
    return list(dict.fromkeys(orders["dmy"] + orders["mdy"])) or orders["ymd"]


def _valid(year: str, month: str | int, day: str) -> list[date]:
    if len(year) in (2, 4) and len(day) <= 2:
        century = 0 if len(year) == 4 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
        with suppress(ValueError):
            return [date(century + int(year), int(month), int(day))]
    return []


def _order(locale: str) -> str:
    pattern = known_locale(locale).date_formats["short"].pattern.lower()
    return "".join(sorted("dmy", key=pattern.find))


def _months_named(name: str, locale: str | None) -> list[int]:
    own = _month_names(known_locale(locale).language).get(name) if locale else None
    found = own or _month_names("en").get(name)
    return sorted(found or {n for other in _LANGUAGES for n in _month_names(other).get(name, ())})


@cache
def _month_names(language: str) -> dict[str, set[int]]:
    names = defaultdict(set)
    for widths in Locale.parse(language).months.values():
        for width in ("wide", "abbreviated"):
            for number, name in widths[width].items():
                word = plain(name).rstrip(".")
                for spelling in (word, word[:3], word[:4]):
                    names[spelling].add(number)
    return dict(names)

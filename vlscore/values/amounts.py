"""Amounts as documents print them: a number, with perhaps a sign and a currency.

Only a number such as 1,234 or 1.234 reads two ways by its digits. The document's other amounts,
its currency and the locale each have a say in that, and if they disagree both readings stand.
"""

from collections.abc import Iterator
from decimal import Decimal

import regex
from babel.numbers import get_currency_precision, get_decimal_symbol

from .conventions import UNKNOWN, Conventions, known_locale
from .currencies import currencies_meant, currencies_named, home_decimal_marks, is_currency
from .text import LONGEST_VALUE, fold

# What a grammar lets a model copy. It must allow every form that `read_amount` reads.
_BESIDE_DIGITS = r"[^0-9\x00-\x1f]{0,32}"
_DIGITS = "\\p{Nd}[\\p{Nd}.,:' \u2019\u02bc\u00a0\u2009\u202f\u066b\u066c\uff0c\uff0e]{0,24}"
_LAST_DIGITS = "(([\u20ac$]|[eE][-+])[0-9]{1,2})?"
PRINTED_AMOUNT = f"^{_BESIDE_DIGITS}{_DIGITS}{_LAST_DIGITS}{_BESIDE_DIGITS}$"

_ARABIC_POINT = "\u066b"
_SIGNS = r"(?:(?<open>\()|(?<minus>[-△▲])|[ +*=@:金])*+"
_HYPHEN = r"(?<=\p{L})-(?=\p{L})"  # as in US-Dollar
_AMOUNT = regex.compile(
    rf"(?:(?<side>cr|dr)\.? )?{_SIGNS}(?<before>(?:[^\d()+*=@:△▲-]|{_HYPHEN})*?){_SIGNS}"
    r"(?<number>(?:(?<![\p{L}/])[.,])?\d(?:[\d.,'\u066b ]*\d)?)(?<exponent>e[-+]\d\d?)?"
    r"(?:(?<no_cents> ?[.,:/] ?[-=ー]{1,2})|\.)?(?<dash> ?[-ー])?(?<close> ?\))?"
    rf" ?(?<after>(?:[^\d()-]|{_HYPHEN})*?)(?<close> ?\))?(?<dash> ?-)?"
    r"(?: ?(?<!\p{L})\(?(?:(?<side>cr|dr|[shcd])|(?<side_name>soll|haben))\.?\)?)?"
    r"(?<per> ?/ ?\p{L}+\d?\.?)?(?: ?only|[也整]| ?\*)?"
)
_MARK_FOR_A_POINT = regex.compile(r"(?<=^\D*[\d. ]*\d)([€$]|:(?=\d\d ?(?:kr|sek)))(\d\d)(?!\d)")
_WHOLE = regex.compile(r"\d*|[1-9]\d{0,2}([.,' ])(?:\d{2,3}\1)*\d{3}")  # India groups in twos
_CENTS = regex.compile(r"[.,]\d\d?$")
_THREE_DIGITS = regex.compile(r"[.,]\d{3}$")
_LETTER = regex.compile(r"[a-z]\.?")
# Yen, yuan, won and Taiwan's dollars are closed with a dash, so that no digit can be added.
_CLOSED_BY_A_DASH = {"JPY", "CNY", "KRW", "TWD"}

# Not `k` or `m`, which may be thousands and millions.
_UNIT = regex.compile(
    r"(?i)(?<=\d) ?(?:x|kg|g|t|lbs?|oz|l|ltr|lit(?:er|re)s?|gal|ml|km|kwh|m[²³]|hrs?|hours?|days?"
    r"|(?-i:h)|nights?|months?|ea|each|pcs?|pieces?|units?|st|stk|stück|std"
    r"|[個点件개])\.?$|^x ?(?=\d)"
)
_ONE_MARK_FOR_BOTH = regex.compile(r"(?<=\d)([.,])(?=(?:\d{3}\1)+\d\d(?![\d.,]))")

_NUMBER = regex.compile(
    r"[1-9]\d{0,2}(?: \d{3})++(?:[.,]\d++)?(?![.,']?\d)"
    r"|(?:(?<![\w.])\.)?\d++(?:[.,'\u066b]\d++)*+"
)
_UNSPACED = regex.compile(r"\S+")
_WORD = r"\p{L}{0,3}\p{Sc}|[\p{L}--\p{Han}]{1,12}+\.?|\p{Han}"
_WORD_BEFORE = regex.compile(rf"(?rV1)(?<word>{_WORD}) ?-?")
_WORD_AFTER = regex.compile(rf"(?V1)-? ?(?<word>{_WORD})")
_BEFORE_A_NUMBER = regex.compile(
    r"(?r)(?<![\p{Latin}\d]|\d[-/:])(?<open>\()?"
    r"(?:(?<![\w-])(?:(?<minus>-)|(?<dash>- ))|(?<minus>[△▲]) ?)?"
)
_AFTER_A_NUMBER = regex.compile(
    r"(?<minus> ?-(?![\w-]| \w))?(?<percent> ?%)?(?<close>\))?(?<side> ?(?:cr|s|d)\b)?"
)
_INSIDE_A_CODE = regex.compile(r"[-/:]\d|\p{Latin}+\d|\p{Latin}{5}")


def read_amount(
    text: str, conventions: Conventions = UNKNOWN, *, is_unit_price: bool = False
) -> list[Decimal]:
    """Each reading of one amount, the likeliest first. There is none if `text` is no amount.

    A unit price may have more decimals than its currency, as a litre of fuel has.
    """
    if not (match := _parse(text)):
        return []
    currencies = _currencies(match, conventions)
    is_unit_price |= bool(match["per"])
    sizes = _sizes(match["number"], conventions, currencies, is_unit_price)
    if match["exponent"]:  # 2.000E+01 has no thousands
        sizes = sorted(sizes_by_mark(match["number"]).values())[:1]
    elif match["no_cents"]:  # as in 1.234,- and 1,234/-
        sizes = sorted(sizes_by_mark(match["number"]).values())[-1:]
    if match["side"] == "cr" and "INR" in currencies and sizes:  # a credit, or crores
        return [sizes[0].copy_negate(), sizes[0].scaleb(7)]
    signs, exponent = _signs(match, conventions, currencies), match["exponent"] or ""
    readings = (
        Decimal(f"{sign if size else ''}{size:f}{exponent}") for sign in signs for size in sizes
    )
    return list(dict.fromkeys(readings))


def currencies_in(text: str) -> frozenset[str]:
    """The ISO 4217 codes that an amount's own currency may have. Empty if it names none."""
    named = [currencies_named(name) for name in _names(match)] if (match := _parse(text)) else []
    return min(filter(None, named), key=len, default=frozenset())


def currency_names(text: str) -> list[str]:
    """The symbols or names that an amount has on either side."""
    return _names(match) if (match := _parse(text)) else []


def sizes_by_mark(number: str) -> dict[str, Decimal]:
    """An unsigned, folded number's value under each decimal mark that its digits allow."""
    found = {}
    for mark in _ARABIC_POINT if _ARABIC_POINT in number else ".,":
        whole, _, fraction = number.partition(mark)
        if _WHOLE.fullmatch(whole) and (fraction.isdecimal() or not fraction):
            found[mark] = Decimal("".join(filter(str.isdecimal, whole)) + "." + fraction)
    return found


def without_unit(text: str) -> str:
    """A quantity such as `2 kg` or `3x`, as its number alone."""
    return str(_UNIT.sub("", text))


def repaired(text: str) -> str:
    """A model's copy of an amount, without the slip of one mark for both, as in `1.234.50`."""
    return str(_ONE_MARK_FOR_BOTH.sub(" ", text)) if len(text) <= LONGEST_VALUE else text


def as_decimal(number: float) -> Decimal:
    """A JSON number with the digits that JSON shows, and not those of its binary form."""
    return Decimal(str(number))


def _parse(text: str) -> regex.Match | None:
    if len(text) > LONGEST_VALUE:
        return None
    folded = _MARK_FOR_A_POINT.sub(lambda at: f",{at[2]} {at[1].strip(':')}", fold(text))
    match = _AMOUNT.fullmatch(folded.strip())
    if not match or len(match.captures("open")) != len(match.captures("close")):
        return None
    if len(match.captures("minus")) > 1 or not all(map(is_currency, _names(match))):
        return None
    # A letter alone is as often a unit or a multiplier: 12k, 5 m, 2 h.
    if _LETTER.fullmatch(match["after"]):
        return None
    if len(match["side"] or "") == 1 and not regex.search(
        r"\d[.,]\d\d\b.*[SHCD]\W*$|[.,]\d\d[SHCD]", text
    ):
        return None
    return match


def _names(match: regex.Match) -> list[str]:
    return [name for side in ("before", "after") if (name := match[side].strip())]


def _currencies(match: regex.Match, conventions: Conventions) -> frozenset[str]:
    """The amount's own currency, or else the document's."""
    if match["after"] == "$" and not conventions.currencies:  # as Quebec writes it
        return frozenset(["USD", "CAD"])
    meant = (currencies_meant(name, conventions) for name in _names(match))
    return min(filter(None, meant), key=len, default=conventions.currencies)


def _signs(match: regex.Match, conventions: Conventions, currencies: frozenset[str]) -> list[str]:
    if match["minus"] and match["number"][0] in ".," and not match["open"]:
        return ["-", ""] if match["number"][0] == "." else ["", "-"]  # -,50 is half a euro
    if match["minus"] or match["open"] or match["side"] == "cr":
        return ["-"]
    # Soll and Haben, or debit and credit, as a bank means them. A supplier means the opposite.
    if (side := match["side_name"] or match["side"]) and side != "dr":
        return ["-", ""] if side[0] in "sd" else ["", "-"]
    if not match["dash"]:
        return [""]
    if _CENTS.search(match["number"]):
        return ["-"]
    language = conventions.locale and known_locale(conventions.locale).language
    is_closed = currencies <= _CLOSED_BY_A_DASH if currencies else language in ("ja", "ko", "zh")
    return [""] if is_closed else ["-", ""]


def _sizes(
    number: str, conventions: Conventions, currencies: frozenset[str], is_unit_price: bool
) -> list[Decimal]:
    sizes = set(sizes_by_mark(number).values())
    decimals = {get_currency_precision(code) for code in currencies}
    if decimals == {3} and regex.fullmatch(r"\d+([.,])\d{3}\1\d{3}", number):
        return [each for size in sizes for each in (size, size.scaleb(-3))]  # 1.250.500 dinars
    if len(sizes) < 2:
        return list(sizes)
    fraction, thousands = sorted(sizes)
    mark = number[-4]
    home_marks = {each for code in currencies for each in home_decimal_marks(code)}
    if decimals == {0} and not (is_unit_price and mark in home_marks):
        return [thousands]

    opinions = []  # on whether the mark is a decimal one, the weightiest first
    if conventions.decimal_mark:
        opinions.append(mark == conventions.decimal_mark)
    if decimals == {3} and mark in home_marks:
        opinions.append(True)
    elif currencies and 3 not in decimals and mark not in home_marks:
        opinions.append(False)
    if conventions.locale:
        opinions.append(mark == get_decimal_symbol(known_locale(conventions.locale)))
    if opinions:
        is_fraction = opinions[0]
    elif currencies:
        is_fraction = decimals == {3} or (is_unit_price and not number.endswith("0"))
    else:
        is_fraction = mark == "."  # as JSON has it
    readings = [fraction, thousands] if is_fraction else [thousands, fraction]
    return readings[:1] if len(set(opinions)) == 1 else readings


def find_amounts(
    text: str, conventions: Conventions = UNKNOWN
) -> Iterator[tuple[range, list[Decimal]]]:
    """Where each number stands in a folded text, and every value that it may be the source of.

    The digits of a date, a time or a code such as `x42b7` are no number.
    """
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        reach = max(0, start - LONGEST_VALUE)
        ahead = _currency(_WORD_BEFORE.match(text, reach, start))
        behind = _currency(_WORD_AFTER.match(text, end))
        before = _BEFORE_A_NUMBER.match(text, reach, ahead.start() if ahead else start)
        before = before or _BEFORE_A_NUMBER.match(text, reach, start)
        if not before or _INSIDE_A_CODE.match(text, end):
            continue
        after = _AFTER_A_NUMBER.match(text, behind.end() if behind else end)
        minus_ahead = before["minus"] or (ahead and ahead[0].endswith("-"))
        minus_behind = text.startswith("-", end) and bool(behind or after["minus"])
        is_whole = not _CENTS.search(match[0])
        signs = [] if minus_ahead or (minus_behind and not is_whole) else [1]
        may_be_negative = before["dash"] or after["minus"] or after["side"]
        if minus_ahead or minus_behind or may_be_negative or (before["open"] and after["close"]):
            signs.append(-1)
        first = before.start("minus") if before["minus"] else start - bool(minus_ahead)
        numbers = [(range(first, end + minus_behind), match[0])]
        if "," not in match[0] and " " in match[0]:  # "2 100.00" may be a count and a price
            parts = _UNSPACED.finditer(text, start, end)
            numbers += [(range(*part.span()), part[0]) for part in parts]
        own = ahead or behind
        currencies = currencies_meant(own["word"], conventions) if own else conventions.currencies
        for span, number in numbers:
            if len(number) <= LONGEST_VALUE:
                # It may be money or a count, so it is read both with the currency and without.
                sizes = _sizes(number, conventions, frozenset(), is_unit_price=False)
                for is_unit_price in (True, False) if _THREE_DIGITS.search(number) else ():
                    sizes += _sizes(number, conventions, currencies, is_unit_price)
                readings = [sign * size for sign in signs for size in dict.fromkeys(sizes)]
                yield span, readings + [each / 100 for each in readings if after["percent"]]


def _currency(word: regex.Match | None) -> regex.Match | None:
    """The word beside a number, if it is a currency, or the `x` of a count."""
    name = word["word"] if word else ""
    is_letter = _LETTER.fullmatch(name)
    return word if (name in ("r", "x") if is_letter else is_currency(name)) else None

"""A workbook's cell as the text that a spreadsheet shows for it."""

from datetime import date, datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Self

import regex
from babel.dates import format_date

_DIGITS = 15  # a spreadsheet keeps no more
_PLACEHOLDERS = ("0", "#", "?")
# A number format's tokens: quoted or escaped text, padding, a [bracket], or one character.
_TOKEN = regex.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|.', regex.DOTALL)
_CURRENCY_TOKEN = regex.compile(r"\[\$([^-\]]*)")  # [$€-407]


class Stored(str):
    """The text of a cell that is known to hold a number or a date, with the `value` behind it.

    A point in such a number is always a decimal point.
    """

    value: float | str

    def __new__(cls, text: str, value: float | str) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


def cell_text(value: object, number_format: str = "General") -> str:
    """A value rounded, padded and labelled as its format says. Dates are written as in ISO."""
    if isinstance(value, str):
        return value.strip()
    tokens = _TOKEN.findall(number_format)
    if ";" in tokens:  # the later sections only restyle negative numbers and zero
        tokens = tokens[: tokens.index(";")]
    letters = "".join(token for token in tokens if len(token) == 1).lower()
    if isinstance(value, int | float) and not isinstance(value, bool):
        is_general = not set(letters) & set(_PLACEHOLDERS) or regex.search("e[-+]|/[?#]", letters)
        if is_general or not abs(value) < 10**_DIGITS:
            return Stored(f"{value:.{_DIGITS}G}", value)
        return Stored(_number_text(value, tokens), value)
    if isinstance(value, date):
        return _date_text(value, letters)
    if isinstance(value, time):
        return value.isoformat("seconds" if "s" in letters or value.second else "minutes")
    return str(value)


def has_lost_digits(text: str) -> bool:
    """Whether it is what a spreadsheet makes of a long identifier, such as `1.23457E+11`."""
    return bool(regex.fullmatch(r"\d(?:[.,]\d+)?E\+(?:1[1-9]|[2-9]\d|\d{3})", text))


def _date_text(value: date, letters: str) -> str:
    day = value.date() if isinstance(value, datetime) else value
    if regex.fullmatch(r"[my]+(?:[ ./-]*[my]+)?", letters):  # a month, such as Mar-24
        return Stored(format_date(day, letters.replace("m", "M"), "en"), str(day))
    return str(value if "h" in letters else day)


def _number_text(value: float, tokens: list[str]) -> str:
    places = [at for at, token in enumerate(tokens) if token in _PLACEHOLDERS or token == "."]
    before, after = tokens[: places[0]], tokens[places[-1] + 1 :]
    pattern = tokens[places[0] : places[-1] + 1]
    point = pattern.index(".") if "." in pattern else len(pattern)
    decimals = [token for token in pattern[point:] if token in _PLACEHOLDERS]

    # Each % multiplies by 100, and each comma after the digits divides by 1000.
    scale = 2 * tokens.count("%") - 3 * after.count(",")
    number = Decimal(f"{value:.{_DIGITS}g}").scaleb(scale)
    with localcontext(rounding=ROUND_HALF_UP):
        digits = f"{abs(number):.{len(decimals)}f}"
    whole, _, fraction = digits.partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    text = _filled(pattern[:point], whole) + (f".{fraction}" if fraction else "")
    sign = "-" if number < 0 and Decimal(digits) else ""
    return (sign + _literal(before).lstrip() + text + _literal(after)).strip()


def _filled(pattern: list[str], digits: str) -> str:
    """The digits in the pattern's places, from the right: 42 in `00-000` is 00-042."""
    left, text = list(digits.zfill(pattern.count("0"))), ""
    for token in reversed(pattern):
        if token not in _PLACEHOLDERS:
            text = _literal([token]) + text
        elif left:
            text = left.pop() + text
    return "".join(left) + text.lstrip()


def _literal(tokens: list[str]) -> str:
    """What tokens show of their own, leaving out colours, padding and thousands marks."""
    text = ""
    for token in tokens:
        if currency := _CURRENCY_TOKEN.match(token):
            text += currency[1]
        elif token[0] == '"':
            text += token[1:-1]
        elif token[0] not in "[_*,":
            text += token[-1]
    return text

"""Currencies: which ones a symbol or a name stands for, and how each is written at home."""

# ruff: noqa: RUF001

from contextlib import suppress
from decimal import Decimal
from functools import cache

import regex
from babel import Locale
from babel.core import get_global
from babel.languages import get_official_languages
from babel.numbers import get_currency_precision, get_decimal_symbol, get_territory_currencies

from .cldr import name_key, names
from .conventions import Conventions, known_locale

# Abbreviations in daily use that Babel's CLDR data lacks.
_ABBREVIATIONS = {
    "AED": "dh dhs", "BDT": "tk", "BGN": "лв lv", "BHD": "bd", "CHF": "fr sfr", "CNY": "rmb 元 圆",
    "EGP": "le", "HRK": "kn", "ILS": "nis ש\"ח ש״ח", "INR": "rs re", "JOD": "jd", "JPY": "円",
    "KRW": "원", "KWD": "kd", "LYD": "ld", "MAD": "dh dhs", "OMR": "ro", "PHP": "p", "QAR": "qr",
    "RON": "lei", "RSD": "din дин", "RUB": "руб р", "SAR": "sr", "TND": "dt", "TRY": "tl ytl",
    "NGN": "n", "TWD": "ntd 元", "UAH": "грн", "VND": "đ vnđ đồng",
}  # fmt: skip
# What a shared name means, if nothing says otherwise.
_USUAL = {"$": "USD", "dollar": "USD", "dollars": "USD", "£": "GBP", "rs": "INR"}
_ROUNDED_BY_CUSTOM = {"INR", "LKR", "NPR", "BDT", "KES"}
# Any sign but the cent's, and any dollar, as in Mex$. The letters of k€ or $m are multipliers.
_SYMBOL = regex.compile(r"(?!¢)\p{Sc}|(?!(?:[kmt]|m[mn]|bn|mi[lo])\$)[a-z]{1,3}\$")


def is_currency(name: str) -> bool:
    return bool(currencies_named(name) or _SYMBOL.fullmatch(name_key(name)))


def currencies_named(name: str) -> frozenset[str]:
    """The ISO 4217 codes that a code, a symbol or a name may stand for: many, for `$` or `kr`."""
    key = name_key(name)
    if key.upper() in get_global("all_currencies"):
        return frozenset([key.upper()])
    if key and key not in _by_name() and (symbol := _SYMBOL.fullmatch(key)):
        key = symbol[0][-1]  # the letters before the sign are unknown
    return frozenset(_by_name().get(key, ())) if key else frozenset()


def currencies_meant(name: str, conventions: Conventions) -> frozenset[str]:
    """Those of a name's currencies that this document is likely to mean."""
    named, usual = currencies_named(name), {_USUAL.get(name_key(name))}
    territory = conventions.locale and known_locale(conventions.locale).territory
    local = get_territory_currencies(territory) if territory else ()
    narrowed = (named.intersection(known) for known in (conventions.currencies, local, usual))
    return next(filter(None, narrowed), named)


def is_paid_in_whole_units(code: str) -> bool:
    """Whether totals in a currency are rounded to a unit, since it has no smaller coin in use."""
    _, _, cash_digits, cash_step = get_global("currency_fractions").get(code, (2, 0, 2, 0))
    return cash_digits == 0 or cash_step >= 50 or code in _ROUNDED_BY_CUSTOM


def shown_amount(amount: Decimal, currency: str | None) -> str:
    """An amount for a message, with its currency's decimals and any more that it has."""
    if abs(amount) >= 10**15:
        return f"{amount:.2e}"
    usual = max(map(get_currency_precision, currencies_named(currency or "")), default=2)
    own = len(f"{amount:.4f}".rstrip("0").partition(".")[2])
    return f"{amount:.{max(usual, own)}f}"


@cache
def home_locale(code: str) -> Locale | None:
    """The main locale of a currency's country, with which its code begins. The euro has none."""
    with suppress(ValueError):
        if code in get_territory_currencies(code[:2]) and code != "EUR":
            return known_locale(f"und_{code[:2]}")
    return None


@cache
def home_decimal_marks(code: str) -> frozenset[str]:
    """The decimal marks in use where a currency is at home."""
    marks = set()
    for language in get_official_languages(code[:2], de_facto=True) if home_locale(code) else ():
        with suppress(ValueError):
            marks.add(get_decimal_symbol(known_locale(f"{language}_{code[:2]}")))
    return frozenset(marks or ".,")


@cache
def _by_name() -> dict[str, set[str]]:
    found = dict(names().currencies)
    for code, abbreviations in _ABBREVIATIONS.items():
        for key in map(name_key, abbreviations.split()):
            found[key] = {code, *found.get(key, ())}
    return found

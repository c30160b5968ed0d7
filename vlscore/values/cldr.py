"""The names of months and currencies in each country's official languages, from Babel's CLDR."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import regex
from babel import localedata
from babel.core import get_global
from babel.languages import get_official_languages
from babel.numbers import get_territory_currencies

from .text import fold

_WORLD_CURRENCIES = {"USD", "EUR", "GBP", "CHF"}  # named in every language
_GERMAN_MONTHS = {"jaenner": 1, "feber": 2, "maerz": 3, "mrz": 3}  # spellings that CLDR lacks
_INITIALS = "jfmamjjasond"  # of the months in most of Europe
_SEPARATORS = regex.compile("[. \u05f3\u0970]")  # with the abbreviation marks of Hebrew and Hindi
_OF = regex.compile(r"^(?:de |d\W)")  # Catalan's "de maig"


class Names(NamedTuple):
    """Each is keyed as `name_key` spells a name."""

    months: dict[str, dict[str, set[int]]]  # then by language
    currencies: dict[str, set[str]]


def name_key(name: str) -> str:
    """A name without the case, accents, dots and spaces that differ from print to print."""
    return str(_SEPARATORS.sub("", fold(name)))


@cache
def names() -> Names:
    found = Names(defaultdict(lambda: defaultdict(set)), defaultdict(set))
    at_home = _currencies_by_language()
    nouns = {code: fold(name).split()[-1] for code, name in _data("en")["currency_names"].items()}
    for identifier in localedata.locale_identifiers():
        if (language := identifier.partition("_")[0]) in at_home:
            data = _data(identifier)
            for name, number in month_names(data.get("months", {})):
                found.months[name][language].add(number)
            for code in at_home[language]:
                for name in _currency_names(data, code, nouns.get(code, code)):
                    found.currencies[name_key(name)].add(code)
    for name, number in _GERMAN_MONTHS.items():
        found.months[name]["de"].add(number)
    return Names(dict(found.months), dict(found.currencies))


def month_names(months: Any) -> Iterator[tuple[str, int]]:
    """Each spelling in a locale's table of months, and the shortenings that people make of it."""
    for widths in months.values():
        for width in ("wide", "abbreviated"):
            table = widths.get(width, {})
            for number, name in () if isinstance(table, localedata.Alias) else table.items():
                key = name_key(_OF.sub("", name))
                yield key, number
                if key[0] == _INITIALS[number - 1]:  # others would too often be ordinary words
                    yield from ((key[:length], number) for length in (3, 4))


def _data(identifier: str) -> Any:
    """A locale's own entries. `Locale` would add the inherited ones, and keep all in memory."""
    return pickle.loads(Path(localedata.resolve_locale_filename(identifier)).read_bytes())


def _currencies_by_language() -> dict[str, set[str]]:
    found: dict[str, set[str]] = defaultdict(_WORLD_CURRENCIES.copy)
    for territory in get_global("territory_languages"):
        for language in "en", *get_official_languages(territory, de_facto=True):
            found[language.partition("_")[0]].update(get_territory_currencies(territory))
    return found | {"no": found["nb"]}  # which inherits all its names from "no"


def _currency_names(data: Any, code: str, noun: str) -> Iterator[str]:
    """A currency's symbol, its full names, and the word in them that is used alone ("Franken")."""
    if symbol := data.get("currency_symbols", {}).get(code):
        yield symbol
    plurals = data.get("currency_names_plural", {}).get(code, {}).values()
    for name in filter(None, {data.get("currency_names", {}).get(code), *plurals}):
        yield name
        for word in regex.findall(r"[\p{L}\p{M}]{3,}", fold(name)):
            if word[:3] == noun[:3] or not regex.search(r"\p{Latin}", word):
                yield word

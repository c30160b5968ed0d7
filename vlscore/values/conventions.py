"""What is known of how a document writes, which chooses between two readings of a value."""

from functools import lru_cache
from typing import NamedTuple

from babel import Locale, UnknownLocaleError


class Conventions(NamedTuple):
    """The caller's locale, and what the document itself shows. See `conventions_of`."""

    locale: str | None = None
    decimal_mark: str | None = None  # "." or ","
    date_order: str | None = None  # "dmy" or "mdy"
    currencies: frozenset[str] = frozenset()  # the ISO 4217 codes that its currency may have
    years: frozenset[int] = frozenset()  # of the dates that read only one way
    has_ethiopic: bool = False  # letters of that script, whose dates may be in its own calendar


UNKNOWN = Conventions()


@lru_cache(256)
def known_locale(name: str) -> Locale:
    """The locale of a name such as `de-DE`. Raises ValueError if CLDR has none."""
    try:
        return Locale.parse(name.strip().replace("-", "_"))
    except UnknownLocaleError:
        raise ValueError(f"unknown locale {name!r}") from None

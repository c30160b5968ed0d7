"""Dates as documents print them."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

import regex

from . import printed
from .conventions import UNKNOWN, Conventions

PRINTED_DATE = r"^[^\x00-\x1f]{1,40}$"


def read_date(text: str, conventions: Conventions = UNKNOWN) -> list[date]:
    """Each reading of the one date in `text`, the likeliest first."""
    return printed.dates(text, conventions.locale)


def find_dates(text: str, conventions: Conventions = UNKNOWN) -> Iterator[tuple[range, list[date]]]:
    """Where each date stands in a folded text, and its readings."""
    return printed.find_dates(text, conventions.locale)


def split_dates(text: str, conventions: Conventions = UNKNOWN) -> tuple[list[list[date]], str]:
    """The readings of each date in `text`, and the folded text that is left without them."""
    return printed.split_dates(text, conventions.locale)


def iso_date(value: object) -> date | None:
    """The date that a value of `data` holds, if it is a string such as `2024-03-15`."""
    if isinstance(value, str) and regex.fullmatch(r"\d{4}-\d\d-\d\d", value):
        with suppress(ValueError):
            return date.fromisoformat(value)
    return None

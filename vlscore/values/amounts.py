"""Amounts as documents print them."""

from collections.abc import Iterator
from decimal import Decimal

from . import printed
from .conventions import UNKNOWN, Conventions

_BESIDE_DIGITS = r"[^0-9\x00-\x1f]{0,5}"
PRINTED_AMOUNT = f"^{_BESIDE_DIGITS}[0-9][0-9.,' \u2019\u00a0\u202f]{{0,24}}{_BESIDE_DIGITS}$"


def read_amount(text: str, conventions: Conventions = UNKNOWN) -> list[Decimal]:
    """Each reading of one amount, the likeliest first."""
    return printed.amounts(text, conventions.locale)


def find_amounts(
    text: str, conventions: Conventions = UNKNOWN
) -> Iterator[tuple[range, list[Decimal]]]:
    """Where each number stands in a folded text, and its readings."""
    return printed.find_amounts(text, conventions.locale)


def as_decimal(number: float) -> Decimal:
    """A JSON number with the digits that JSON shows, and not those of its binary form."""
    return Decimal(str(number))

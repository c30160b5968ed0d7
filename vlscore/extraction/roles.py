"""What a field's name says of its number: a count, a unit price or a sum of money."""

from enum import Enum, auto

import regex

from ..contract.pointers import Path
from .plain_question import key_words


class Role(Enum):
    PERCENTAGE = auto()
    UNIT_PRICE = auto()
    COUNT = auto()
    SUM = auto()


# The first that fits is taken, so a total weight is a count, and a total price a sum.
_NAMES = [
    (Role.PERCENTAGE, r"percent|\b(tax|vat|gst|discount|interest) rate"),
    (Role.COUNT, r"quantit|\b(qty|count|units|weight|volume|hours|lit(er|re)s|gallons|menge)\b"),
    (Role.SUM, r"total|gesamt"),
    (Role.UNIT_PRICE, r"price|preis|\b(rate|unit cost|prix|precio)\b"),
    (Role.SUM, r"betrag|\b(amount|sum|tax|vat|net|gross|due|paid|balance|cost|fee|charge)s?\b"),
    (Role.SUM, r"\b(discount|shipping|tip|montant|importe)\b"),
]


def name_of(path: Path) -> str:
    """The innermost key on the way to a value, as words in lower case."""
    return key_words(next((step for step in reversed(path) if isinstance(step, str)), "")).lower()


def role_of(path: Path) -> Role | None:
    match path:  # in the invoice preset, a list's name says what these are
        case ("taxes", int(), "rate") | ("line_items", int(), "discount"):
            return Role.PERCENTAGE
        case ("taxes", int(), "base"):
            return Role.SUM
    name = name_of(path)
    if regex.search(r"\bper\b", name) and regex.search("price|cost|rate", name):
        return Role.UNIT_PRICE
    return next((role for role, pattern in _NAMES if regex.search(pattern, name)), None)

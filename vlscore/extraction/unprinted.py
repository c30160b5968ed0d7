"""Telling a value that should be printed and is not, from one that the model was to work out."""

from collections.abc import Sequence
from typing import Any

import regex
from rapidfuzz import fuzz

from processing.page import Page

from ..contract.pointers import Path
from ..values.dates import iso_date
from ..values.text import fold
from .roles import Role, name_of, role_of
from .sources import SourceFinder

_MOST_WORDS = 10  # a longer string may be the model's own prose
_MISREAD = 80  # of 100: text that is so like some print was copied from it
# In a field's name or description: the model is to judge, convert or compute.
_WORKED_OUT = regex.compile(
    r"\b(summar|categor|classif|estimat|calculat|comput|convert|translat|normali[sz]|infer|guess)"
    r"|^(the )?(number of|how many|sum of|average)\b|\bin cents\b"
)
_CHOSEN = regex.compile(
    r"\b(type|kind|count|score|rating|confidence|sentiment|language|reason|currency|country)\b"
)
_UNKNOWN_TO_OCR = regex.compile(r"(?V1)[\p{L}--[\x00-\u017f\p{Han}\p{scx=Hira}\p{scx=Kana}]]")
_NAMED = regex.compile(
    r"\b(vendor|supplier|seller|merchant|company|store|shop|issuer|customer|buyer)( name)?$"
    r"|\b(address|e ?mail|number|id|iban|reference)$"
)


def has_every_word(pages: Sequence[Page | None]) -> bool:
    """Whether a value that these pages' words lack is not printed at all."""
    is_whole = all(page and page.has_all_words for page in pages)
    return is_whole and any(page and page.words for page in pages)


def is_beyond_ocr(value: Any) -> bool:
    """Whether a value has a letter that OCR would have left out."""
    return isinstance(value, str) and bool(_UNKNOWN_TO_OCR.search(value))


def is_unprinted(path: Path, value: Any, description: str, finder: SourceFinder) -> bool:
    """Whether the model was to copy the value from the pages, and they do not have it."""
    if type(value) not in (str, int, float) or not value:  # a zero often stands for nothing
        return False
    name = name_of(path)
    if _CHOSEN.search(name) or _WORKED_OUT.search(name) or _WORKED_OUT.search(description.lower()):
        return False
    if finder.is_printed(value, path):
        return False
    if not isinstance(value, str):
        role = role_of(path)  # a count may be implied, and a rate be written as a fraction
        return role in (Role.SUM, Role.UNIT_PRICE) or (role is None and _is_figure(value))
    if iso_date(value) or _NAMED.search(name):
        return True
    if len(value.split()) == 1 and regex.search(r"\d.*\d.*\d", value):
        return True
    nearest = finder.nearest(value) if len(value.split()) <= _MOST_WORDS else None
    return nearest is not None and fuzz.ratio(fold(value), fold(nearest)) >= _MISREAD


def _is_figure(number: float) -> bool:
    """Whether it has too many digits to be a count or a mark that the model gave."""
    return abs(number) >= 100 or (abs(number) > 1 and round(number, 1) != number)

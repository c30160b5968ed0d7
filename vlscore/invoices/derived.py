"""The fields that a rule finds more surely than a model reads them, from the pages' own words."""

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from processing.page import Page

from ..contract.fields import QuestionFields
from ..values.currencies import currencies_named
from ..values.document import conventions_of
from .document_type import document_type
from .identifiers import as_iban, has_right_check_digits, payee_ibans

_DECLARED = re.compile(r"(?i:currency|währung|devise|valuta|moneda|(?-i:\b[ie]n))\W+([A-Z]{3})\b")
_IN_THE_US = re.compile(r"\bUS(D|A|\$)|United States|, ?[A-Z]{2},? \d{5}\b")  # or a state and a ZIP


class Finding(NamedTuple):
    """A field's value by a rule."""

    key: str
    value: str | None
    confidence: float = 1.0


def findings(
    data: Mapping[str, Any],
    confidence: Mapping[str, float],
    pages: Sequence[Page],
    fields: QuestionFields,
) -> list[Finding]:
    """What the rules make of the model's `data`. `pages` is empty if their words are unknown."""
    text, found = "\n".join(page.text for page in pages), []
    if "currency" in data:
        found.append(_currency_code(data["currency"], confidence["/currency"], text, fields.locale))
    if "iban" in data:
        found.append(_iban(data["iban"], confidence["/iban"], text))
    guess = data.get("document_type")
    if guess and (kind := document_type(pages, data)):
        # A till's receipt is often headed "tax invoice", and a receipt is booked as an invoice.
        is_either = kind in ("invoice", "receipt") and kind != guess
        found.append(Finding("document_type", fields.preset if is_either else kind))
    return found


def _currency_code(currency: str | None, score: float, text: str, locale: str | None) -> Finding:
    """The code of the currency that the model read, or else of the one beside the amounts."""
    if currency and currencies_named(currency) and currency.casefold() in text.casefold():
        codes = conventions_of([text], locale, currency).currencies
        score = 1.0 if _declared_currencies(text) <= codes else min(score, 0.5)  # or it has two
    elif codes := conventions_of([text], locale).currencies or _declared_currencies(text):
        score = 1.0
    else:
        codes = conventions_of([], locale, currency).currencies
    if len(codes) != 1:
        return Finding("currency_code", None, score)
    [code] = codes
    if code == "USD" and not (locale or _IN_THE_US.search(f"{text} {currency}")):
        score = min(score, 0.5)  # many countries write a bare $
    return Finding("currency_code", code, score)


def _declared_currencies(text: str) -> frozenset[str]:
    return frozenset(code for code in _DECLARED.findall(text) if code in currencies_named(code))


def _iban(written: str | None, score: float, text: str) -> Finding:
    """The IBAN that the model read if it is printed, or else the printed one that it meant."""
    number, printed = as_iban(written or ""), payee_ibans(text)
    if number and has_right_check_digits(number) is not None:
        number = None  # it is a VAT ID, which begins as an IBAN does
    if number in printed:
        return Finding("iban", number)
    if not printed or (number and re.search(r"\s*".join(number) + r"\b", text)):
        return Finding("iban", number, score)  # the check of its digits has the last word
    if close := get_close_matches(number or "", printed, n=1, cutoff=0.8):
        return Finding("iban", close[0])
    return Finding("iban", printed[0], 1 / len(printed))

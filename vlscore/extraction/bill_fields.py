"""What is known of the fields that most bills have: who issued one, and its values' captions.

A small model that is asked for "the invoice number" of a German invoice gives any number. Asked
for the "Rechnungsnr." it has only to look the word up.
"""

from typing import NamedTuple

import regex

from ..contract.pointers import Path
from ..values.amounts import find_amounts
from ..values.conventions import Conventions
from ..values.dates import find_dates
from ..values.document import folded_cells
from .roles import name_of

_NO = r"(?:number|num\b\.?|no\b\.?|nr\b\.?|n[°º]|#)"
_NUMERO = r"(?:n[uú]m[eé]ro|n[uú]m\.|n\.?[°º]|no\b\.?|nr?\.)"
_FACTURE = r"(?:d[eai] |della |de la )?fa[ct]?tur[ae]"
_ISSUE_DATE = r"((invoice|issue|bill) )?date|date of issue"
_TOTAL = r"(grand |invoice )?total( amount)?"
_WORD_END = r"(?!(?<=\p{L})\p{L})"
# By a field's name, its captions in English, German, Dutch, French, Spanish, Italian and
# Portuguese. The first that a page has is taken.
_CAPTIONS = {
    r"(invoice|bill) (number|no|nr|id)": [
        rf"(?:invoice|bill) ?{_NO}",
        rf"(?:rechnungs?|factuur|beleg)[- ]?(?:nummer|{_NO})",
        rf"{_NUMERO} {_FACTURE}",
        rf"fa[ct]?tur[ae] {_NUMERO}",
    ],
    _ISSUE_DATE: [
        r"(?:invoice|issue|billing|bill) date|date of (?:issue|invoice)",
        r"(?:rechnungs|factuur|beleg|ausstellungs)[- ]?datum",
        rf"(?:date|fecha|data) (?:{_FACTURE}|de facturation|d['\u2019]émission|de emisión)",
    ],
    r"(payment )?due date|date due": [
        r"due date|payment due|date due",
        r"fälligkeitsdatum|fällig am|zahlbar bis|verval(?:datum|dag)",
        r"(?:date d['\u2019])?échéance|(?:fecha de )?vencimi?ento|scadenza",
    ],
    r"purchase order( number)?|po number|order (number|no|id)": [
        rf"purchase order|(?:p\.?o\.?|order) ?(?:{_NO}|id\b)",
        rf"(?:bestell|auftrags|order)[- ]?(?:nummer|{_NO})",
        rf"{_NUMERO} (?:de |d['\u2019])?(?:commande|pedido|ordine)",
    ],
    _TOTAL: [
        r"grand total|invoice total",
        r"(?:rechnungs|gesamt|brutto|end)(?:betrag|summe)|(?:factuur ?|totaal)(?:bedrag|totaal)",
        r"(?:total|montant) ttc|importe total|totale (?:fattura|documento)",
    ],
}
_ISSUER = regex.compile(r"(vendor|supplier|seller|merchant|issuer|company|store|shop)( name)?")
_A_TOTAL = regex.compile(r"(?i)(?<!(?:sub|sous)[- ]?)\b(?:totaa?le?\b|gesamt|summe)")
_REGISTRATION = regex.compile(r"(?<=\S) *\([^()]*\d{5}[^()]*\)$")
ISSUER = "name of the company that issued this document"


class Caption(NamedTuple):
    """A caption as a document prints it."""

    text: str
    value: str | None  # what follows it on its row, if that is the same wherever it stands


def is_issuer(path: Path) -> bool:
    return len(path) == 1 and bool(_ISSUER.fullmatch(name_of(path)))


def is_issue_date(path: Path) -> bool:
    return len(path) == 1 and bool(regex.fullmatch(_ISSUE_DATE, name_of(path)))


def is_total(path: Path) -> bool:
    return len(path) == 1 and bool(regex.fullmatch(_TOTAL, name_of(path)))


def largest_total(text: str, conventions: Conventions) -> float:
    """The largest amount with cents on the rows of `text` that are captioned as a total."""
    cells = folded_cells(row for row in text.splitlines() if _A_TOTAL.search(row))
    found = (readings[0] for cell in cells for _, readings in find_amounts(cell, conventions))
    return float(max((abs(each) for each in found if each.as_tuple().exponent == -2), default=0))


def only_date(text: str, conventions: Conventions) -> str | None:
    """The print of the one date in `text`, if it has no other."""
    dates = {
        tuple(days): cell[span.start : span.stop]
        for cell in folded_cells([text])
        for span, days in find_dates(cell, conventions)
    }
    return dates.popitem()[1] if len(dates) == 1 else None


def without_registration(company: str) -> str:
    """A company's name, without the number in brackets that is often printed after it."""
    return str(_REGISTRATION.sub("", company))


def find_caption(path: Path, text: str) -> Caption | None:
    """The field's caption at the start of a cell of `text`, which has tabs between its cells."""
    if len(path) != 1:  # within an object, a date or a total may be anything's
        return None
    for name, captions in _CAPTIONS.items():
        for caption in captions if regex.fullmatch(name, name_of(path)) else ():
            pattern = rf"(?:^|\t)({caption}){_WORD_END}[ :.]*(?=\t?[ :#]*([^\t\n]*))"
            if found := regex.findall(pattern, text, regex.I | regex.M):
                values = {after for _, after in found if regex.search(r"\d", after)}
                return Caption(found[0][0], values.pop() if len(values) == 1 else None)
    return None

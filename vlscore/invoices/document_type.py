"""`document_type`: what a document's own words say that it is.

A small model calls almost anything an invoice, and some invoices anything else. A printed title is
better evidence, and so is the lack of any sum of money.
"""

from collections.abc import Sequence
from statistics import median

import regex

from processing.page import Line, Page

from ..values.amounts import as_decimal, find_amounts
from ..values.text import fold
from .sums import Data, has_negative_parts

# In lower case and with no accents, as `fold` leaves them.
TITLES = {
    "credit_note": "credit ?(note|memo|memorandum|invoice|nota|factuur)|avoir|note de credit"
    "|facture d'avoir|gutschrift|storno(rechnung)?|nota (de|di) credito|kredit(nota|faktura)"
    "|factura de abono|hyvityslasku|dobropis",
    "invoice": r"invoices?|bill|\w*(?<!\bbe|\bver|\bum|\ban|\bhoch)rechnung|facture|factura|fattura"
    r"|\w*faktura|\w*factuur|fatura|nota fiscal|lasku|szamla|racun|счет(-фактура)?|τιμολογιο"
    r"|請求書|\w*发票|\w*發票|فاتورة|חשבונית",
    "receipt": "receipt|quittung|kassen(bon|beleg|zettel)|recu|ticket de caisse|recibo|ricevuta"
    "|scontrino|kassabon|kvitto|kvittering|paragon|領収書",
    "other": "quote|quotation|estimate|pro ?-?forma( invoice)?|delivery note|packing (slip|list)"
    "|purchase order|order confirmation|remittance advice|(payment )?reminder|price list"
    "|angebot|kostenvoranschlag|lieferschein|auftragsbestatigung|mahnung|zahlungserinnerung"
    "|proforma-?rechnung|devis|bon de (livraison|commande)|offerte|pakbon|presupuesto|albaran"
    "|preventivo",
}
_NUMBER_SIGN = r"(?:s?-?(?:nummer|nr)|number|numero|no|n[o°]?)\b"
# A title has at most two words before it, and nothing after it but its number or a bracket.
_TITLE = regex.compile(
    r"(?:\p{L}+[ /-]+){0,2}?(?:"
    + "|".join(f"(?<{kind}>{words})" for kind, words in TITLES.items())
    + rf")(?: ?$| ?{_NUMBER_SIGN}|\b[ :]*(?:[#(/]|\S*\d))"
)
_SELF_BILLED = regex.compile(r"self.?bill|selbst ?(ausgestellt|faktur)|gutschrift(s)?verfahren")
_TOTAL = regex.compile(
    r"\b(sub)?tota+l|\b(amount|balance|due|sum|summ[ae]|suma|montant|importe|importo|bedrag|razem)\b"
    r"|betrag|summe|gesamt|итого|合計|合计|합계"
)
_MONEY = regex.compile(
    r"\p{Sc} ?\d|\d ?[\p{Sc}円元원]|\d[.,]\d\d ?(?:eur|usd|gbp|chf|kr|zl|kc|lei)\b"
    r"|\b(?:eur|usd|gbp|chf|inr|rs|rm|rp|kr)\.? ?\d"
)
_WITH_CENTS = regex.compile(r"\d[.,]\d\d\b")
_DASH = regex.compile(r"\p{Pd} \D{0,4}$")  # as in "Total - 23.80", where it only ends the label
_FEWEST_WORDS = 20  # to show by their lack of money that a document is no invoice
_LONGEST_TITLE = 80  # characters, with its number and date
_LARGER = 1.15  # than another title, to outrank it


def document_type(pages: Sequence[Page], data: Data) -> str | None:
    """The type that the words show, or None where the model's guess in `data` must stand."""
    total, guess = data.get("total"), data.get("document_type")
    rows = [fold(" ".join(line.text for line in row)) for page in pages for row in page.rows]
    has_sums = any(_TOTAL.search(row) and _is_priced(row) for row in rows)
    has_money = has_sums or any(map(_MONEY.search, rows))
    title = title_kind(pages[0].lines) if pages else None
    if title == "credit_note" and any(map(_SELF_BILLED.search, rows)):
        title = "invoice"  # German has one word for both
    if title == "other":
        return title
    if not (has_money or (title and any(map(_WITH_CENTS.search, rows)))):
        has_words = sum(len(page.words) for page in pages) >= _FEWEST_WORDS
        if has_words and not title and not _ends_a_row(total, rows):
            return "other"
    elif total and total < 0 and (has_negative_parts(data) or _prints_minus(total, rows)):
        return "credit_note"
    if title:
        return title
    return "invoice" if has_sums and guess in ("other", None) else None


def _prints_minus(total: float, rows: list[str]) -> bool:
    """Whether a negative total is printed as one. The row of a payment may have either sign."""
    amount = as_decimal(total)
    signs = [
        (bool(_TOTAL.search(row)), amount in readings and not _DASH.search(row[: span.start]))
        for row in rows
        for span, readings in find_amounts(row)
        if amount in readings or -amount in readings
    ]
    of_totals = [has_minus for is_total, has_minus in signs if is_total]
    return bool(signs) and all(of_totals or [has_minus for _, has_minus in signs])


def _is_priced(row: str) -> bool:
    return bool(_MONEY.search(row) or regex.search(r"\d[.,]\d\d\W*$", row))


def _ends_a_row(total: float | None, rows: list[str]) -> bool:
    """Whether the total stands as totals do in any language: with its label, in a short row."""
    digits = regex.sub(r"\D", "", f"{total or 0:.2f}")
    last_numbers = (regex.fullmatch(r"\D{3,40}?(\d[\d.,' ]{3,})\D{0,6}", row) for row in rows)
    printed = {regex.sub(r"\D", "", match[1]) for match in last_numbers if match}
    return bool(total) and bool(printed & {digits, digits.removesuffix("00")})


def title_kind(lines: list[Line]) -> str | None:
    """The kind of the largest title. Smaller ones name other documents, such as the order."""
    sizes: dict[str, float] = {}
    for line in lines:
        if len(line.text) <= _LONGEST_TITLE and (match := _TITLE.match(fold(line.text))):
            kind = next(kind for kind in TITLES if match[kind])
            sizes[kind] = max(_height(line), sizes.get(kind, 0))
    if "other" in sizes and sizes["other"] < _LARGER * median(map(_height, lines)):
        del sizes["other"]  # it is a reference, on an invoice whose title we do not know
    largest = max(sizes.values(), default=0)
    # `sizes` is in reading order, so the first of equals wins.
    return next((kind for kind, size in sizes.items() if size * _LARGER > largest), None)


def _height(line: Line) -> float:
    left, top, right, bottom = (word := line.words[0]).box
    return right - left if word.turn % 2 else bottom - top

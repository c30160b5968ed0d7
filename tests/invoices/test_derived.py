"""What rules make of a model's answer, given the page's words."""

import pytest

from processing.page import Line, Page, Word
from vlscore.contract.fields import QuestionFields
from vlscore.invoices.derived import findings

OURS, THEIRS = "DE89370400440532013000", "NL91ABNA0417164300"
PROSE = ["We measure how well models read an invoice, and report the", "mean 0.93 0.71"] * 3


def page(*rows):
    """A row that begins with `!` is printed large."""

    def line(number, text):
        top, height = 30 * number, 20 if text.startswith("!") else 10
        return Line(tuple(Word(w, (0, top, 50, top + height)) for w in text.lstrip("!").split()))

    return Page("text_layer", rows=tuple((line(*each),) for each in enumerate(rows)))


def found(key, data, rows, **fields):
    scores = {f"/{name}": 0.7 for name in data}
    fields = QuestionFields(**{"preset": "invoice"} | fields)
    results = findings(data, scores, [page(*rows)] if rows else [], fields)
    return next((each[1:] for each in results if each.key == key), None)


@pytest.mark.parametrize(
    ("rows", "guess", "total", "kind"),
    [
        (["!Tax Invoice", "Total $5.00"], "other", 5, "invoice"),
        (["Rechnungsnummer 12", "Lieferschein 7", "Summe 5,00"], "credit_note", 5, "invoice"),
        (["Order confirmation 7", "Invoice no. 12", "Total $5.00"], "other", 5, "invoice"),
        (["Purchase order 7", "Total $5.00"], "other", 5, "invoice"),
        (["Facture 11", "!Avoir AV-12", "Total 5,00 €"], "invoice", 5, "credit_note"),
        (["!Invoice 12", "Credit note 3", "Total $5.00"], "credit_note", 5, "invoice"),
        (["!Invoice 12", "Total -5.00"], "invoice", -5, "credit_note"),
        (["Total 5.00-", "Cash 5.00"], "invoice", -5, "credit_note"),
        (["!Invoice 12", "Total ($5.00)"], "invoice", -5, "credit_note"),
        (["!Invoice 12", "Total - $5.00"], "invoice", -5, "invoice"),
        (["!Invoice 12", "Total $5.00", "Amount paid -5.00"], "credit_note", -5, "invoice"),
        (["!Gutschrift", "Selbst ausgestellte Rechnung", "Summe 5,00"], "invoice", 5, "invoice"),
        (["!Receipt", "Total $5.00"], "other", 5, "invoice"),
        (["!Quotation 4", "Invoice address", "Total $5.00"], "invoice", 5, "other"),
        (["!Proforma invoice", "Acme", "Total $5.00"], "invoice", 5, "other"),
        (PROSE, "invoice", 12, "other"),
        ([*PROSE, "Yekun 1.250,00"], "invoice", 1250, None),  # a language that has no words here
        (["Acme"], "invoice", 5, None),
        ([], "other", 5, None),
    ],
    ids=str,
)
def test_the_words_settle_the_type_where_they_can(rows, guess, total, kind):
    data = {"document_type": guess, "total": total}
    assert found("document_type", data, rows) == (kind and (kind, 1))


def test_a_receipt_may_be_headed_tax_invoice():
    rows, data = ["TAX INVOICE", "Total RM 5.00"], {"document_type": "other"}
    assert found("document_type", data, rows, preset="receipt") == ("receipt", 1)


@pytest.mark.parametrize(
    ("currency", "rows", "locale", "expected"),
    [
        ("€", ["5,00 €"], None, ("EUR", 1)),
        ("Euro", [], None, ("EUR", 0.7)),
        (None, ["Total £5.00"], None, ("GBP", 1)),
        ("USD", ["Total 5,00 €"], None, ("EUR", 1)),
        ("$", ["Total $5.00", "Paid CAD 5.00"], None, ("CAD", 1)),
        ("$", ["Total $5.00"], "en-AU", ("AUD", 1)),
        ("$", ["Austin, TX 73301", "Total $5.00"], None, ("USD", 1)),
        ("$", ["Total $5.00"], None, ("USD", 0.5)),
        ("EUR", ["Währung: GBP", "Steuer in EUR"], None, ("EUR", 0.5)),
        ("kr", ["5,00 kr"], None, (None, 1)),
        ("19%", ["Beträge in EUR", "19%"], None, ("EUR", 1)),
    ],
)
def test_the_currency_code(currency, rows, locale, expected):
    assert found("currency_code", {"currency": currency}, rows, locale=locale) == expected


@pytest.mark.parametrize(
    ("written", "rows", "expected"),
    [
        (None, ["IBAN: DE89 3704 0044 0532 0130 00 BIC COBADEFFXXX"], (OURS, 1)),
        ("DE89 3704 0044 0582 013", [THEIRS, f"IBAN{OURS}"], (OURS, 1)),
        ("DE136695976", ["DE136695976"], (None, 0.7)),
        ("Commerzbank", [OURS, THEIRS], (OURS, 0.5)),
        (None, ["We collect this by direct debit from", THEIRS], (None, 0.7)),
        ("DE88 3704", ["DE88 3704", OURS], (OURS, 1)),
        (OURS[:-1] + "1", [OURS[:-1] + "1", THEIRS], (OURS[:-1] + "1", 0.7)),  # a misprint stays
        ("de89 3704 0044 0532 0130 00", [], (OURS, 0.7)),
    ],
)
def test_the_iban(written, rows, expected):
    assert found("iban", {"iban": written}, rows) == expected

"""Where a file's documents begin, by their pages' words."""

import random

import pytest

from processing.page import Line, Page, Word
from vlscore.invoices.page_cues import cues_of
from vlscore.invoices.splitting import split, verdict

from ..support.invoice_files import TERMS, invoice_pages

ACME = ["Acme Tools Ltd", "12 Mill Lane, Leeds"]
LINES = [("Hammer", "2", "9.50", "19.00"), ("Saw", "1", "24.00", "24.00")]
MORE = [("Drill", "1", "80.00", "80.00"), ("Glue", "3", "2.00", "6.00"), ("Tape", "1", "1.50")]
DATE, TOTAL = "Date 14/03/2024", ("Total", "43.00")
WHOLE = [*ACME, "Invoice no. 1001", DATE, *LINES, TOTAL]


def cues(rows):
    def line(text, left, top):
        words = (Word(word, (left, top, left + 90, top + 10)) for word in text.split())
        return Line(tuple(words))

    cells = ([row] if isinstance(row, str) else row for row in rows)
    lines = [
        tuple(line(text, 100 * column, 20 * number) for column, text in enumerate(row))
        for number, row in enumerate(cells)
    ]
    return cues_of(Page("ocr", (595, 842), tuple(lines)))


def lengths(*pages):
    return [len(document) for document in split(map(cues, pages))]


@pytest.mark.parametrize(
    ("text", "numbering"),
    [
        *((text, (2, 3)) for text in ("Page 2 of 3", "Seite 2 von 3", "Page : 2/3", "2 / 3")),
        *((text, (2, 3)) for text in ("Página 2 de 3", "Pag. 2 di 3", "Strona 2 z 3", "Page2of3")),
        *((text, (2, None)) for text in ("Seite 2", "Blad 2", "- 2 -", "Page no. 2")),
        *((text, (None, None)) for text in ("Continued on page 2", "12/03/2024", "Homepage 2")),
        *((text, (None, None)) for text in ("14/3", "Pages 200", "Page 2.50")),
    ],
)
def test_a_pages_own_number(text, numbering):
    page = cues([*WHOLE, text])
    assert (page.page_number, page.page_count) == numbering


@pytest.mark.parametrize(
    "rows",
    [
        *([text] for text in ("Invoice No: A-2417", "Invoice #A2417", "TAX INVOICE A-2417")),
        *([text] for text in ("Rechnungs-Nr. A 2417", "Facture n° A/2417 du 14/03/2024")),
        *(
            [text]
            for text in ("N° de facture : A-2417", "Factuurnummer: A2417", "Invoice no A24I7")
        ),
        [("Rechnungsnummer", "A-2417", "Kundennummer", "555")],
        [("Customer no.", "Invoice no.", "Date"), ("555", "A-2417", "14/03/2024")],
        ["Invoice date 14/03/2024", "Original invoice no. 77", "Credit note no. A-2417"],
    ],
)
def test_the_invoices_number(rows):
    assert cues(rows).number == "a2417"


ONE = {
    "bare lines, then the total": [[*ACME, "Invoice", DATE, *LINES], [*MORE, TOTAL]],
    "the whole head again": [
        [*ACME, "Invoice", DATE, *LINES],
        [*ACME, "Invoice", DATE, *MORE, TOTAL],
    ],
    "a total on each page": [WHOLE, [*ACME, "Invoice no. 1001", DATE, *MORE, ("Total", "130.50")]],
    "a sum carried over": [
        [*ACME, "Rechnung", DATE, *LINES, ("Summe", "43,00"), ("Übertrag", "43,00")],
        [*ACME, "Rechnung", DATE, ("Übertrag", "43,00"), *MORE, ("Summe", "130,50")],
    ],
    "terms": [WHOLE, TERMS],
    "terms with a fee": [WHOLE, [*TERMS, "A reminder costs 5.00 EUR."]],
    "a delivery note": [WHOLE, [*ACME, "Delivery note 88", DATE, ("Hammer", "2"), "Page 1 of 1"]],
    "a payment slip": [WHOLE, ["Receipt", "Payable to Acme", ("Amount due", "43.00")]],
    "details behind a summary": [WHOLE, [*ACME, "Usage", DATE, *MORE, ("Total calls", "87.50")]],
    "a cover letter": [[*ACME, DATE, "Dear customer, please find our bill enclosed."], WHOLE],
    "the blank backs of sheets": [[*ACME, "Invoice", DATE, *LINES], [], [*MORE, TOTAL], []],
    "an earlier invoice among the lines": [
        [*ACME, "Invoice no. 1001", DATE, *LINES],
        [*MORE, *LINES, "Invoice no. 987", ("Paid on account", "-20.00"), TOTAL],
    ],
}
TWO = {
    "only the number differs": [WHOLE, [*ACME, "Invoice no. 1002", DATE, *LINES, TOTAL]],
    "no numbers": [[*ACME, "Invoice", DATE, *LINES, TOTAL], [*ACME, "Invoice", DATE, *MORE, TOTAL]],
    "an unknown title, and no amounts yet": [WHOLE, ["Invoice for services no. 7", DATE]],
    "a copy": [WHOLE, [*WHOLE, "Duplicate"]],
    "its credit note": [
        WHOLE,
        [*ACME, "Credit note no. 55", "Invoice no. 1001", DATE, *LINES, TOTAL],
    ],
    "a print run's numbering": [
        [*WHOLE, "Page 1 of 2"],
        [*ACME, "Invoice no. 1002", DATE, *MORE, ("Total", "87.50"), "Page 2 of 2"],
    ],
    "till receipts": [
        ["Corner Shop", "Tel 555 0101", *LINES, TOTAL, "14/03/2024 10:15"],
        ["Corner Shop", "Tel 555 0101", *MORE, ("Total", "87.50"), "15/03/2024 09:02"],
    ],
    "an earlier balance": [
        WHOLE,
        [
            "Volt Inc",
            "Invoice",
            DATE,
            ("Balance brought forward", "12.00"),
            *MORE,
            ("Total", "99.50"),
        ],
    ],
}


@pytest.mark.parametrize("name", ONE)
def test_one_invoice_stays_whole(name):
    assert lengths(*ONE[name]) == [len(ONE[name])]


@pytest.mark.parametrize("name", TWO)
def test_two_documents_are_parted(name):
    assert lengths(*TWO[name]) == [1, 1]


def test_any_run_of_one_vendors_invoices_is_parted_where_it_was_joined():
    chance = random.Random(0)
    documents = [
        invoice_pages(1000 + number, chance.randint(1, 4)) + chance.choice([[], [[]], [TERMS]])
        for number in range(30)
    ]
    assert lengths(*(page for pages in documents for page in pages)) == list(map(len, documents))


def test_a_first_page_under_the_same_number_is_a_doubt():
    again = [*ACME, "Invoice no. 1001", DATE, *MORE, ("Total", "87.50")]
    assert verdict([cues(WHOLE)], cues(again)) == (False, False)
    assert verdict([cues(WHOLE)], cues([*again, "Page 2"])) == (False, True)


def test_a_page_with_unknown_words_is_never_sure():
    unknown = cues_of(None)
    assert verdict([cues(WHOLE)], unknown) == verdict([unknown], cues(WHOLE)) == (False, False)

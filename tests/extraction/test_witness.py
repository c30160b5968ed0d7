"""The pages' words weigh a model's opinions, and expose the values that it made up."""

import json
import math

import pytest

from processing.page import Line, Page, Word
from vlscore.contract.request import Logprob
from vlscore.extraction.bill_fields import find_caption
from vlscore.extraction.confidence import scored_leaves
from vlscore.extraction.fields import AnswerFields
from vlscore.extraction.places import PageNumber
from vlscore.extraction.sources import SourceFinder
from vlscore.extraction.unprinted import has_every_word
from vlscore.extraction.witness import Witness

from ..schema.test_schemas import read

BILL = """Harbour Supplies Ltd (0482913-K)
Bestelldatum\t02.03.2024
Rechnungsdatum\t14.03.2024
Rechnungsnr.: RE-48213\tKundennr.: 77120
Mooring rope, 20 m\t118.40
Total\t140.90"""
NUMBER, STRING, DATE = {"type": "number"}, {"type": "string"}, {"type": "string", "format": "date"}


def page_of(text):
    def line(cell, left, top):
        words = enumerate(cell.split())
        return Line(
            tuple(Word(w, (left + 30 * n, top, left + 30 * n + 28, top + 10)) for n, w in words)
        )

    rows = (
        tuple(line(cell, 300 * column, 20 * number) for column, cell in enumerate(row.split("\t")))
        for number, row in enumerate(text.splitlines())
    )
    return Page("text_layer", (600, 800), tuple(rows))


class Case:
    """An answer about BILL with one field of interest, written with probability `sure`."""

    def __init__(
        self, key, kind, value, sure=0.6, has_prompt=False, origin="text_layer", text=BILL
    ):
        schema = read({"type": "object", "properties": {"amount_due": NUMBER, key: kind}})
        pieces = '{"amount_due": ', "140.90", f', "{key}": ', json.dumps(value), "}"
        tokens = [Logprob(piece.encode(), 0.0) for piece in pieces]
        tokens[3] = tokens[3]._replace(logprob=math.log(sure))
        leaves = scored_leaves(tokens)
        self.fields = AnswerFields("".join(pieces), leaves, schema, as_printed=True, pages=[text])
        page = page_of(text)._replace(origin=origin)
        finder = SourceFinder({PageNumber(0, 1): page}, self.fields.conventions)
        self.witness = Witness(self.fields, finder, [page], has_prompt, is_ours=False)
        self.key, self.leaf = key, leaves[-1]

    def after(self, *answers):
        """The value and its confidence, after these answers to its plain question."""
        for text, sure in answers:
            self.witness.consider(self.leaf, [Logprob(text.encode(), math.log(sure))])
        return self.fields.data[self.key], self.fields[self.leaf.path].score


@pytest.mark.parametrize(
    ("key", "kind", "value", "nearest"),
    [
        ("total", NUMBER, 140.8, "140.90"),
        ("date", DATE, "2024-03-15", "14.03.2024"),
        ("code", STRING, "RE-48218", "RE-48213"),
        ("article", STRING, "Morning rope, 20 m", "Mooring rope, 20 m"),
        ("vendor", STRING, "Acme", None),
    ],
)
def test_a_value_that_is_not_printed_loses_its_confidence(key, kind, value, nearest):
    case = Case(key, kind, value, sure=0.999)
    assert case.witness.doubtful() == [case.leaf]
    [notice] = case.witness.mark_unprinted()
    assert (notice.code, notice.pointer) == ("value_not_printed", f"/{key}")
    assert notice.message.endswith(f"printed is {nearest!r}." if nearest else "is not printed.")
    assert case.fields.confidence() == {"/amount_due": 1, f"/{key}": 0}


@pytest.mark.parametrize(
    ("key", "kind", "value"),
    [
        ("total", NUMBER, 140.9),
        ("date", DATE, "2024-03-14"),
        ("vendor", {"enum": ["Acme", "other"]}, "Acme"),
        ("is_paid", {"type": "boolean"}, True),
        ("summary", STRING, "Mooring rope 20 m for a boat"),
        ("topic", STRING, "boating"),
        ("currency", STRING, "EUR"),
        ("discount", NUMBER, 0),
        ("quantity", NUMBER, 1),
        ("tax_rate", NUMBER, 0.19),
        ("people", NUMBER, 3),
        ("tax", NUMBER | {"description": "Calculate it from the total"}, 22.5),
        ("vendor", {"type": ["string", "null"]}, None),
    ],
)
def test_a_value_that_is_printed_or_was_to_be_worked_out_keeps_it(key, kind, value):
    case = Case(key, kind, value)
    assert case.witness.mark_unprinted() == []
    assert case.fields[(key,)].score == pytest.approx(0.6)


@pytest.mark.parametrize(("origin", "warnings"), [("text_layer", 1), ("ocr", 0)])
@pytest.mark.parametrize("name", ["Щит", "Việt", "한국"])
def test_ocr_is_no_witness_to_letters_that_it_cannot_read(name, origin, warnings):
    assert len(Case("vendor", STRING, name, origin=origin).witness.mark_unprinted()) == warnings


def test_a_printed_opinion_beats_a_surer_one_that_is_not():
    assert Case("total", NUMBER, 140.8, sure=0.95).after(("140.90", 0.5))[0] == 140.9
    assert Case("total", NUMBER, 140.9).after(("148.90", 0.95))[0] == 140.9


def test_agreement_spares_a_review_and_dissent_calls_for_one():
    assert Case("total", NUMBER, 140.9, 0.7).after(("140.90", 0.8)) == (140.9, pytest.approx(0.94))
    value, score = Case("total", NUMBER, 118.4, 0.5).after(("140.90", 0.97), ("118.40", 0.6))
    assert value == 140.9
    assert score < 0.6


def test_the_value_beside_a_caption_outvotes_the_model_and_is_reviewed():
    case = Case("date", DATE, "02.03.2024", sure=0.9)
    assert case.witness.question(case.leaf).startswith("What is the Rechnungsdatum?")
    value, score = case.after(("02.03.2024", 0.9))
    assert value == "2024-03-14"
    assert score < 0.9


@pytest.mark.parametrize(
    ("kind", "prompt"), [(DATE | {"description": "of the order"}, 0), (DATE, 1)]
)
def test_a_field_that_the_caller_explains_gets_no_caption(kind, prompt):
    case = Case("date", kind, "02.03.2024", has_prompt=prompt)
    assert case.witness.question(case.leaf).startswith("What is the date")
    assert case.after(("02.03.2024", 0.9))[0] == "2024-03-02"


@pytest.mark.parametrize(
    ("key", "text", "sure", "expected"),
    [
        ("date", "14.03.2024", 0.2, "2024-03-14"),
        ("date", "14.03.2024", 0.95, "2017-05-12"),
        ("date", "14.03.2024\t15.03.2024", 0.2, "2017-05-12"),
        ("due_date", "14.03.2024", 0.2, "2017-05-12"),
    ],
)
def test_a_bills_only_date_replaces_a_wild_guess(key, text, sure, expected):
    text += "\nTotal\t140.90"
    value, score = Case(key, DATE, "12.05.2017", sure, text=text).after(("No", 0.5))
    assert (value, score < 0.9) == (expected, True)


def test_a_companys_name_is_without_its_registration_number():
    case = Case("vendor", STRING, printed := "Harbour Supplies Ltd (0482913-K)")
    assert "company that issued" in case.witness.question(case.leaf)
    assert case.after((printed, 0.7))[0] == "Harbour Supplies Ltd"


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("invoice_number", "Invoice No : # A-17", ("Invoice No", "A-17")),
        ("invoiceNumber", "Paris\tFacture n°48213", ("Facture n°", "48213")),
        ("invoice_no", "Número de factura:\tF-9", ("Número de factura", "F-9")),
        ("invoice_number", "Factuurnummer\tDatum\n17\t1-2-2024", ("Factuurnummer", None)),
        ("invoice_number", "Invoice # 17\nInvoice # 18", ("Invoice #", None)),
        ("invoice_number", "Invoice notes: 2 boxes", None),
        ("date", "Original invoice date: 1 May 2024", None),
        ("due_date", "Invoice date: 1 May\nDue date: 31 May", ("Due date", "31 May")),
        ("delivery_date", "Invoice date: 1 May 2024", None),
    ],
)
def test_captions(key, text, expected):
    assert find_caption((key,), text) == expected


def test_nothing_is_called_unprinted_unless_every_word_was_read():
    whole = page_of(BILL)
    assert has_every_word([whole, Page("text_layer")])
    for pages in [whole, None], [whole._replace(has_all_words=False)], [Page("ocr")], []:
        assert not has_every_word(pages)


@pytest.mark.parametrize(
    "text",
    ["Total incl.\tVAT@6%\tRM 2.10\nCash\tRM\t2.10", "Net total: 2.10\nItem\tTotal\nBrush\t2.10"],
)
def test_a_totals_source_is_on_the_row_of_its_label(text):
    finder = SourceFinder({PageNumber(0, 1): page_of(text)})
    assert finder.find({"total": 2.1})["/total"]["box"][1] == 0


@pytest.mark.parametrize(
    ("other", "score"),
    [("Total with tax\t169.08", 0.3), ("Sub Total\t169.08", 0.6), ("Total\t140.92", 0.6)],
)
def test_a_total_is_doubted_beside_a_larger_one(other, score):
    case = Case("total", NUMBER, 140.9, text=f"{other}\nTotal\t140.90\nCash\t200.00")
    case.witness.doubt_part_totals()
    assert case.fields.confidence() == {"/amount_due": 1, "/total": pytest.approx(score)}

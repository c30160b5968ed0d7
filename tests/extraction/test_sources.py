"""`sources`: a value is found however it is printed, and only where a reader can see it."""

import json
import random
from datetime import date, timedelta
from decimal import Decimal
from unittest import mock

import numpy as np
import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from processing.words import Letter, page_letters, page_words
from vlscore.extraction.page_text import PageText
from vlscore.extraction.sources import Page, find_sources
from vlscore.media.workers.reader import FileReader

from ..processing.test_files import seen
from ..processing.test_pdfs import UNSEEN, VALUE, ink
from ..schema.test_schemas import NUMBER, fields
from ..support.pdfs import bill, one_page, printed, scan, table
from ..support.pictures import b64, mosaic
from ..support.scripted import writing


def sources(file, data, locale=None):
    text = PageText(page_letters(file, "file", 1, 10**8))
    return find_sources(data, {Page(0, 1): text}, locale)


def found_in(line, value, locale=None):
    """The text of the value's source, on a page with one line in a font of fixed width."""
    letters = [
        Letter(letter, (6 * at, 0, 6 * at + 6, 11), line[:at].count(" "))
        for at, letter in enumerate(line)
        if letter != " "
    ]
    return find_sources(value, {Page(0, 1): PageText(letters)}, locale).get("", {}).get("text")


def row_of(source):
    return (source["box"][1] - 5) // 20


@pytest.mark.parametrize(
    ("line", "value", "text"),
    [
        ("Summe 1.234,50 €", 1234.5, "1.234,50"),
        ("Total 1 234,50", 1234.5, "1 234,50"),
        ("Total.....$1,234.50", 1234.5, "1,234.50"),
        ("CHF 1'234.50", 1234.5, "1'234.50"),
        ("Rs.1,23,456.00", 123456, "1,23,456.00"),
        ("Rs 319/-", 319, "319"),
        ("EUR12,-", 12, "12"),
        ("合计:1,234.50元", 1234.5, "1,234.50"),
        ("Pens 2 100.00", 100, "100.00"),
        ("Pens 2x", 2, "2"),
        ("Tax .50", 0.5, ".50"),
        ("VAT 19%", 0.19, "19"),
        ("Refund -€12.50", -12.5, "-€12.50"),
        ("Refund € -9,32", -9.32, "-9,32"),
        ("Refund EUR-9,32", -9.32, "-9,32"),
        ("Refund 12.50-", -12.5, "12.50-"),
        ("Refund ($12.50)", -12.5, "12.50"),
        ("Total - 12.50", 12.5, "12.50"),
        ("Total-----12.50", 12.5, "12.50"),
        ("Total:12.50", 12.5, "12.50"),
        ("No. INV-48213", 48213, "48213"),
        ("Total 1.234,50", "1234.50", "1.234,50"),
        ("on 3 Aug 2014.", "2014-08-03", "3 Aug 2014"),
        ("August 3rd, 2014 10:15", "2014-08-03", "August 3rd, 2014"),
        ("du 3 août 2014", "2014-08-03", "3 août 2014"),
        ("01.05.14-31.05.14", "2014-05-01", "01.05.14"),
        ("01.05.14-31.05.14", "2014-05-31", "31.05.14"),
        ("Date:20140803", "2014-08-03", "20140803"),
        ("2014-08-03T10:15:00", "2014-08-03", "2014-08-03"),
        ("Nr.:#A_17/b", "#A_17/B", "#A_17/b"),
        ("by MÜLLER B.V., Oslo", "Muller B.V.", "MÜLLER B.V."),
        ("O\ufb03ce chairs", "Office chairs", "O\ufb03ce chairs"),
        ("NL50 INGB 0683", "NL50INGB0683", "NL50 INGB 0683"),
        ("销售方北京公司开票", "北京公司", "北京公司"),
        ("Total €12.50", "EUR", "€"),
    ],
)
def test_a_value_is_found_as_it_is_printed(line, value, text):
    assert found_in(line, value) == text


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("Total 1,234.50", [234.5, 1234, 1, 50, 123450, -1234.5, "234.50", "123450", "234"]),
        ("Total 1 234,50", [234.5, 1]),
        ("Refund -12.50", [12.5, "12.50"]),
        ("3 Aug 2014 at 10:15", [3, 2014, 10, 15, "2014-03-08"]),
        ("INV/2023/03/0008", [2023, 3, 8, "INV/2023/03", "INV/2023/03/000", "0008"]),
        ("IBZY2087 x42b7", [2087, 42, 7, "IBZY208", "BZY2087"]),
        ("Subtotal Coolblue", ["total", "Cool", "", "-", None, True, [], {}]),
        ("12      50", ["1250", 1250]),
        ("No. 0042", ["42"]),
        ("Total 1.00", [True, 1e300]),
    ],
)
def test_a_value_that_is_not_printed_has_no_source(line, values):
    assert [value for value in values if found_in(line, value)] == []


def test_a_locale_rules_out_the_other_reading():
    days = "2024-04-03", "2024-03-04"
    assert all(found_in("03/04/2024", day) for day in days)
    assert [found_in("03/04/2024", day, "en_GB") for day in days] == ["03/04/2024", None]
    assert [found_in("1.234", n, "de_DE") for n in (1234, 1.234)] == ["1.234", None]


@pytest.mark.parametrize("locale", "en_US en_GB en_IN de_DE de_CH fr_FR nl_NL es_ES sv_SE".split())
def test_whatever_a_locale_prints_is_found_and_its_neighbour_is_not(locale):
    draw = random.Random(locale)
    for _ in range(25):
        amount = Decimal(draw.randrange(-(10 ** draw.randint(1, 9)), 10**6)) / 100
        line = " ".join(f"Total: {format_currency(amount, 'EUR', locale=locale)} net".split())
        assert found_in(line, float(amount), locale), line
        assert not found_in(line, float(amount + Decimal("0.01")), locale), line
        day = date(2000, 1, 1) + timedelta(draw.randrange(10_000))
        line = format_date(day, draw.choice(["short", "medium", "long", "full"]), locale)
        assert found_in(f"Date: {line}", str(day), locale), line
        assert not found_in(f"Date: {line}", str(day + timedelta(1)), locale), line


def test_any_text_can_be_searched_for_any_value():
    draw, parts = (
        random.Random(0),
        [*"019.,-/ ()€%'x²½٣İßﬃ\u0301\u200b😀", "Aug", "EUR", "00", "9" * 40],
    )
    for _ in range(200):
        line = "".join(draw.choices(parts, k=draw.randint(1, 12)))
        for value in line, line[1:4], 0, 1.9, "2019-01-09", "2019-19-99":
            text = found_in(line, value)
            assert text is None or text.replace(" ", "") in line.replace(" ", "")


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_box_holds_its_values_ink_and_no_other(rotation):
    page = f"/Rotate {rotation} /CropBox[10 30 290 190]"
    file = one_page(printed("Date:.....3 Aug 2014", 20, 100, 20), page=page)
    label = ink(one_page(printed("Date:.....", 20, 100, 20), page=page))
    left, top, right, bottom = sources(file, {"date": "2014-08-03"})["/date"]["box"]
    inside = np.zeros_like(label)
    inside[top:bottom, left:right] = True
    assert not (ink(file) & ~label & ~inside).any()
    assert not (label & inside).any()


def test_of_several_places_a_field_takes_its_label_and_an_item_its_row():
    file = bill(
        ("Pens", "2", "5,00", "10,00"),
        ("Ink", "1", "10,00", "10,00"),
        ("Pens", "2", "5,00", "10,00"),
        ("Pads", "", "", "0,00"),
        ("Subtotal", "", "", "30,00"),
        ("Totaal", "", "", "30,00"),
        ("Paid", "", "", "30,00"),
        *[""] * 5,
        "Page 7",
    )
    rows = [("Pens", 2, 5, 10), ("Ink", 1, 10, 10), ("Pens", 2, 5, 10), ("Pads", 7, None, 0)]
    lines = [dict(zip("dqpa", row, strict=True)) for row in rows]
    found = sources(file, {"total": 30, "subtotal": 30, "a/b": lines})
    assert {pointer: row_of(source) for pointer, source in found.items()} == {
        "/total": 5,
        "/subtotal": 4,
        **{f"/a~1b/{row}/{key}": row for row in range(3) for key in "dqpa"},
        "/a~1b/3/d": 3,
        "/a~1b/3/a": 3,
    }
    assert [found[f"/a~1b/1/{key}"]["box"][0] for key in "pa"] == [240, 320]


def test_a_value_may_wrap_within_its_column():
    file = bill(("Acme Office", "", "Thank you"), ("Supplies Ltd", "", "Page 1"))
    data = {"vendor": "Acme Office Supplies Ltd", "other": "Acme Ltd"}
    found = sources(file, data)
    assert {pointer: source["text"] for pointer, source in found.items()} == {
        "/vendor": "Acme Office Supplies Ltd",
    }
    assert found["/vendor"]["box"] == pytest.approx([20, 10, 75, 42], abs=2)


@pytest.mark.parametrize("way", UNSEEN)
def test_text_that_cannot_be_seen_is_no_source(way):
    file = one_page(
        VALUE + UNSEEN[way] * 2,  # more than is visible, as on a scan
        catalog="/OCProperties<</OCGs[5 0 R] /D<</OFF[5 0 R]>>>>",
        more=["<</Type/OCG /Name(a)>>"],
        also="/ExtGState<</Clear<</ca 0>>>> /Properties<</Layer 5 0 R>>",
    )
    assert {letter.text for letter in page_letters(file, "file", 1, 10**8)} == set("719.40")


def test_a_scans_ocr_layer_counts_where_it_lies_over_print():
    picture, layer = seen(bill("Total 719.40")), table(["Total 719.40", "", "Total 999.99"])
    data = {"printed": 719.4, "planted": 999.99}
    for file in scan(picture, f"3 Tr {layer}"), scan(picture, "", under=layer):
        assert sources(file, data) == sources(bill("Total 719.40"), data) != {}
        assert page_words(file, "file", 1, 10**8) == []
    redacted = scan(picture, f"3 Tr {layer} 0 270 400 30 re f")
    letterhead = scan(
        picture, table([""] * 5 + ["A page with text of its own"] * 2) + f"3 Tr {layer}"
    )
    assert sources(redacted, data) == sources(letterhead, data) == {}


SCHEMA, ANSWER = fields(total=NUMBER, tax=NUMBER), {"total": 1234.5, "tax": 7.5}
ASKED = {"schema": SCHEMA, "recheck": False, "max_image_tokens": 16}


def test_a_reply_names_the_file_and_the_page_and_keeps_the_models_value(score):
    files = [b64(mosaic(1)), b64(bill("Tax 7,60", "Total 1.234,50"))]
    spy = mock.patch.object(FileReader, "letters", autospec=True, side_effect=FileReader.letters)
    with writing(score, json.dumps(ANSWER)), spy as reads:
        replies = score(files=files, questions={"a": {}, "b": {}}, **ASKED)["answers"].values()
        assert score(image=files[0], **ASKED)["sources"] == {}
    source = {
        "file": 1,
        "page": 1,
        "box": pytest.approx([45, 31, 84, 42], abs=2),
        "text": "1.234,50",
    }
    assert [(r["data"], r["sources"]) for r in replies] == [(ANSWER, {"/total": source})] * 2
    assert reads.call_count == 1


def test_a_page_whose_text_cannot_be_read_keeps_its_answer(score):
    crowded = bill(more="".join(printed("ab " * 200, 0, row, 1) for row in range(100)))
    with writing(score, json.dumps(ANSWER)):
        reply = score(file=b64(crowded), **ASKED)
    assert (reply["data"], reply["sources"]) == (ANSWER, {})
    assert [warning["code"] for warning in reply["warnings"]] == ["sources_incomplete"]

"""`sources`: a value is found however it is printed, and only where a reader can see it."""

import itertools
import json
import random
import re
from datetime import date, timedelta
from decimal import Decimal
from unittest import mock

import numpy as np
import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from processing.layout import lay_out
from processing.page import Line, Word
from processing.pdf.page_reading import read_page
from processing.words import page_words
from vlscore.extraction.places import PageNumber
from vlscore.extraction.sources import SourceFinder
from vlscore.media.workers.reader import FileReader
from vlscore.values.conventions import Conventions

from ..processing.test_files import seen
from ..processing.test_pdfs import UNSEEN, VALUE, ink
from ..schema.test_schemas import NUMBER, fields
from ..support.pdfs import bill, one_page, printed, scan, table
from ..support.pictures import b64, mosaic
from ..support.scripted import writing


def finder(page, locale=None, **options):
    return SourceFinder({PageNumber(0, 1): page}, Conventions(locale), **options)


def sources(file, data, locale=None):
    return finder(read_page(file, "file", 1, 10**8), locale).find(data)


def typed(*lines, is_ocr=False):
    """A page with those lines, in a font of fixed width."""

    def words(line, top):
        for word in re.finditer(r"\S+", line):
            box = 6 * word.start(), top, 6 * word.end(), top + 11
            yield Word(word[0], box, is_ocr=is_ocr)

    rows = [tuple(words(line, 200 + 14 * number)) for number, line in enumerate(lines)]
    return lay_out([Line(row) for row in rows if row], (600, 10_000), "text_layer")


def found_in(line, value, locale=None, is_ocr=False):
    """The text of the value's source, on a page of one line."""
    return finder(typed(line, is_ocr=is_ocr), locale).find(value).get("", {}).get("text")


def lines_of(found):
    return {pointer: (source["box"][1] - 200) // 14 for pointer, source in found.items()}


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
        ("Sales 512²", 512, "512"),
        ("Tiles 3 m²", "Tiles 3 m2", "Tiles 3 m²"),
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
        ("Sales 512²", [5122, "5122"]),
        ("Rent 9\u03360\u03360\u0336", [900, "900"]),
        ("Balance \ufffd340.00", [340]),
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


def test_a_value_is_found_among_any_text_and_only_where_it_is_printed():
    draw = random.Random(0)
    parts = [*"019.,-/ ()€%'x²½٣İßﬃ\u0301\u0336\u200b😀", "Aug", "EUR", "00", "9" * 40]
    planted = {"Zeta Works": "Zeta Works", 473.25: "473.25", "2047-06-25": "2047-06-25"}
    for _ in range(200):
        before, after = ("".join(draw.choices(parts, k=draw.randint(1, 12))) for _ in "ab")
        value, printed = draw.choice([*planted.items()])
        line = f"{before} is {printed} and {after}"
        assert found_in(line, value) == printed, line
        assert found_in(f"{before} {after}", value) is None
        for other in before, before[1:4], 0, 1.9, "2019-01-09", "2019-19-99":
            assert (found_in(line, other) or "").replace(" ", "") in line.replace(" ", "")


@pytest.mark.parametrize(
    ("line", "value", "text"),
    [
        ("ACME SUPPL1ES", "Acme Supplies", "ACME SUPPL1ES"),
        ("B00K CORNER SDN 8HD", "Book Corner Sdn Bhd", "B00K CORNER SDN 8HD"),
        ("Comer Shop", "Corner Shop", "Comer Shop"),
        ("ACMESUPPLIES", "Acme Supplies", "ACMESUPPLIES"),
        ("Acme Supplier", "Acme Supplies", None),
        ("No. INV-1O23", "INV-1023", None),
        ("No. INV-1023", "INV-1O23", None),
        ("Total 1O.50", 10.5, None),
        ("Unit 15 Mill Road", "Unit 1S Mill Road", None),
        ("505", "SOS", None),
    ],
)
def test_ocr_may_confuse_letters_but_not_in_a_number(line, value, text):
    assert found_in(line, value, is_ocr=True) == text
    assert not found_in(line, value) or line == "ACMESUPPLIES"


def test_a_source_says_which_reader_it_is_from():
    found = [finder(typed("Total 12.50", is_ocr=is_ocr)).find(12.5) for is_ocr in (False, True)]
    assert [each[""]["from"] for each in found] == ["text_layer", "ocr"]


@pytest.mark.parametrize("printed", ["4.20", "-4.20", "4.20-"])
@pytest.mark.parametrize("value", [4.2, -4.2])
def test_a_discount_has_its_source_with_either_sign(printed, value):
    data = {"discount": value, "lines": [{"lineDiscount": value}], "total": value}
    found = finder(typed(f"Less {printed}")).find(data)
    assert {"/discount", "/lines/0/lineDiscount"} <= found.keys()
    assert ("/total" in found) == (("-" in printed) == (value < 0))


def test_the_nearest_print_to_a_value_that_is_not_there():
    page = finder(typed("Vendor: Acme Supplies", "No. A-4711 of 3 May 2024", "Total 1,284.50"))
    nearest = {1234.5: "1,284.50", "2024-05-08": "3 May 2024", "A-4717": "A-4711"}
    nearest |= {"Acne Suplies": "Acme Supplies", "Zenith": None, 999777: None}
    assert {value: page.nearest(value) for value in nearest} == nearest
    assert not any(map(page.is_printed, nearest))
    assert page.is_printed(1284.5)


@pytest.mark.parametrize("item", [["Widget", 1, 10.5, 10.5], [1, 10.5, 10.5]])
def test_equal_lines_each_have_their_own_row(item):
    page = typed("Widget deposit    10.50", *["Widget    1    10.50    10.50"] * 400)
    found = finder(page).find([item] * 400)
    assert lines_of(found) == {f"/{n}/{at}": n + 1 for n in range(400) for at in range(len(item))}
    assert len({tuple(source["box"]) for source in found.values()}) == 400 * len(item)


def test_items_take_their_own_rows_in_any_order_and_over_two_lines():
    page = typed("Pens    5.00", "Pens    7.00", "Ink     7.00", "Ink     5.00")
    found = finder(page).find([["Ink", 5], ["Pens", 7], ["Ink", 7], ["Pens", 5]])
    assert [*lines_of(found).values()] == [3, 3, 1, 1, 2, 2, 0, 0]
    found = finder(typed(*["Pens", "        5.50"] * 3)).find([["Pens", 5.5]] * 3)
    assert [*lines_of(found).values()] == [0, 1, 2, 3, 4, 5]


def test_the_search_stops_at_the_deadline_and_says_so():
    page, data = typed("Pens 5.50", "Ink 7.50"), {"first": 5.5, "second": 7.5}
    with mock.patch("vlscore.extraction.sources.time") as clock:
        clock.monotonic.side_effect = itertools.count()
        late = finder(page, deadline=1.5)
        assert [*late.find(data)] == ["/first"]
    assert [notice.code for notice in late.notices] == ["sources_incomplete"]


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
    assert [*sources(file, {"hidden": "secret", "shown": 719.4})] == ["/shown"]


def test_a_scans_ocr_layer_counts_where_it_lies_over_print():
    picture, layer = seen(bill("Total 719.40")), table(["Total 719.40", "", "Total 999.99"])
    data = {"printed": 719.4, "planted": 999.99}
    for file in scan(picture, f"3 Tr {layer}"), scan(picture, "", under=layer):
        assert sources(file, data) == sources(bill("Total 719.40"), data) != {}
        assert page_words(file, "file", 1, 10**8) == []
        assert read_page(file, "file", 1, 10**8).text == ""
    redacted = scan(picture, f"3 Tr {layer} 0 270 400 30 re f")
    letterhead = scan(
        picture, table([""] * 5 + ["A page with text of its own"] * 2) + f"3 Tr {layer}"
    )
    assert sources(redacted, data) == sources(letterhead, data) == {}


SCHEMA, ANSWER = fields(total=NUMBER, tax=NUMBER), {"total": 1234.5, "tax": 7.5}
ASKED = {"schema": SCHEMA, "recheck": False, "max_image_tokens": 16}


def test_a_reply_names_the_file_and_the_page_and_keeps_the_models_value(score):
    files = [b64(mosaic(1)), b64(bill("Tax 7,60", "Total 1.234,50"))]
    spy = mock.patch.object(FileReader, "page", autospec=True, side_effect=FileReader.page)
    with writing(score, json.dumps(ANSWER)), spy as reads:
        replies = score(files=files, questions={"a": {}, "b": {}}, **ASKED)["answers"].values()
        assert score(image=files[0], **ASKED)["sources"] == {}
    source = {
        "file": 1,
        "page": 1,
        "box": pytest.approx([45, 31, 84, 42], abs=2),
        "text": "1.234,50",
        "from": "text_layer",
    }
    assert [(r["data"], r["sources"]) for r in replies] == [(ANSWER, {"/total": source})] * 2
    assert reads.call_count == 1


def test_a_page_whose_text_cannot_be_read_keeps_its_answer(score):
    crowded = bill(more="".join(printed("ab " * 200, 0, row, 1) for row in range(100)))
    with writing(score, json.dumps(ANSWER)):
        reply = score(file=b64(crowded), **ASKED)
    assert (reply["data"], reply["sources"]) == (ANSWER, {})
    assert [warning["code"] for warning in reply["warnings"]] == ["sources_incomplete"]

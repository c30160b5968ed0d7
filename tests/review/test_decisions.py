"""A reviewer's decisions, and what `export` and `eval` make of them."""

import csv
import json
import random
from pathlib import Path

import openpyxl
import pytest

from vlscore.review.desk import Desk
from vlscore.review.shapes import Unreadable, read_typed, shown

from ..support.commands import invoke
from .inbox import LINES, answer, invoice, write_results

RESULTS = Path("results.jsonl")


def decide(name, *steps):
    """Each step is an action, or an action with a dotted path and perhaps typing."""
    with Desk(RESULTS, 0.9, None) as desk:
        [record] = [each for each in desk.records if each.name.startswith(name)]
        for step in steps:
            action, path, text = (*step.split(" ", 2), "", "")[:3]
            path = tuple(int(x) if x.isdecimal() else x for x in path.split(".") if x)
            desk.decide(record, action, path, text)
        return desk.view(record)


def exported(*options, delimiter=","):
    invoke("export", RESULTS, "out.csv", *options)
    lines = Path("out.csv").read_text("utf-8-sig").splitlines()
    return list(csv.DictReader(lines, delimiter=delimiter))


def column(name, *options):
    return [row.get(name) for row in exported(*options)]


def test_a_correction_redoes_the_checks_and_is_marked_in_the_export():
    write_results(a=answer(invoice(total=153.4), total=0.4))
    assert column("file", "--approved") == []
    view = decide("a", "enter total 158,40 €")
    assert (view["status"], all(check["passed"] for check in view["checks"])) == ("clear", True)
    [row] = exported("--approved")
    assert (row["total"], row["corrected"], row["review"]) == ("158.4", "total", "")
    invoke("export", RESULTS, "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx")["Files"]
    cells = {head.value: cell for head, cell in zip(*sheet.rows, strict=True)}
    assert cells["total"].fill.fgColor.rgb == "FFC6EFCE"
    assert cells["file"].hyperlink.target == "in\\a.pdf"


def test_decisions_follow_the_content_and_no_other():
    doubtful = answer(invoice(total=153.4), total=0.4)
    write_results(a=doubtful)
    decide("a", "enter total 158.40", "approve")
    write_results(renamed=answer(invoice(total=999), total=0.99) | {"content": "a"})
    assert (column("total"), column("reviewed")) == (["158.4"], ["approved"])
    write_results(a=doubtful | {"content": "another"})
    assert (column("total"), column("reviewed")) == (["153.4"], [None])


def test_an_approval_covers_no_later_edit_and_no_field_that_was_not_seen():
    write_results(a=answer(invoice(), vendor=0.1))
    assert decide("a", "approve", "enter tax 1")["status"] == "doubtful"
    assert decide("a", "undo")["status"] == "approved"
    write_results(a=answer(invoice(iban="DE00"), iban=0.1))
    assert decide("a")["status"] == "doubtful"
    assert decide("a", "approve")["status"] == decide("a")["status"] == "approved"


def test_evidence_stays_with_its_line_when_lines_come_and_go():
    reply = answer(invoice(lines=[("Page 1", 1, 1.0, 1.0), *LINES[:1]]))
    write_results(a=reply | {"confidence": {"/line_items/1/description": 0.2}})
    steps = "remove line_items.0", "add line_items.0", "enter line_items.0.amount 42"
    fields = {tuple(field["path"][1:]): field for field in decide("a", *steps)["fields"]}
    assert (fields[0, "amount"]["text"], fields[0, "description"]["reasons"]) == ("42", [])
    assert fields[1, "description"]["reasons"] == ["Its confidence is below 0.9."]


def test_a_check_that_needs_the_page_stands_until_its_value_is_decided():
    reply = answer(invoice()) | {"from": "xml"}
    unprinted = {"name": "total_printed", "passed": False, "message": "No.", "pointers": ["/total"]}
    write_results(a=reply | {"checks": [*reply["checks"], unprinted]})
    assert decide("a", "enter vendor Example Timber")["status"] == "doubtful"
    assert decide("a", "enter total 158.40")["status"] == "clear"


def test_a_file_that_failed_can_be_typed_in():
    write_results(a=answer(invoice()), b={"error": {"code": "invalid_image", "message": "No."}})
    decide("b", "enter invoice_number 0042", "enter date 3 April 2024", "enter total 5", "approve")
    _, row = exported("--approved")
    assert (row["invoice_number"], row["date"], row["total"]) == ("0042", "2024-04-03", "5")


@pytest.mark.parametrize("typing", ["total 1.234", "date 03/04/2024", "total ten", "due_date soon"])
def test_typing_that_is_unclear_is_refused_and_not_stored(typing):
    write_results(a=answer(invoice()))
    with pytest.raises(Unreadable, match=r"may be|is not"):
        decide("a", f"enter {typing}")
    assert not Path("results.corrections.jsonl").read_text()


def test_a_shown_number_reads_back_as_itself_under_any_locale():
    draw = random.Random(0)
    for _ in range(500):
        number = round(draw.uniform(-1, 1) * 10 ** draw.randint(0, 7), draw.randint(0, 5))
        locale = draw.choice([None, "de-DE", "en-US", "fr-FR"])
        assert read_typed(shown(number), {"type": "number"}, locale) == number


def test_duplicates_are_marked_and_never_approved_unseen():
    write_results(
        first=answer(invoice()),
        copy=answer(invoice()) | {"content": "first"},
        scan=answer(invoice("a 1042", vendor="EXAMPLE TIMBER")),
        credit=answer(invoice(document_type="credit_note")),
        other=answer(invoice(vendor="Another Ltd")),
        misread=answer(invoice("A-1043"), invoice_number=0.1),
    )
    originals = {row["file"]: row["duplicate_of"] for row in exported() if row["duplicate_of"]}
    assert originals == {"copy.pdf": "first.pdf", "scan.pdf": "first.pdf"}
    decide("first", "approve")
    decide("scan", "reject")
    assert "first.pdf" in decide("misread", "enter invoice_number A-1042")["remarks"][0]
    assert column("file", "--approved") == ["credit.pdf", "first.pdf", "other.pdf"]
    decide("misread", "approve")
    assert "misread.pdf" in column("file", "--approved")


def test_a_file_of_several_documents_gives_a_row_and_a_review_for_each():
    parts = [answer(invoice(number), total=0.1) for number in "12"]
    documents = [part | {"pages": pages} for part, pages in zip(parts, ([1, 2], [3]), strict=True)]
    write_results(a=parts[0] | {"documents": documents})
    decide("a.pdf (page 3)", "enter invoice_number 7", "approve")
    rows = [(row["page"], row["last_page"], row["invoice_number"]) for row in exported()]
    assert rows == [("1", "2", "1"), ("3", "3", "7")]
    assert column("page", "--approved") == ["3"]
    [mistake] = json.loads(invoke("eval", RESULTS, "--json").stdout)["mistakes"]
    assert (mistake["truth"], mistake["value"]) == ("7", "2")


def test_lines_for_a_ledger_in_its_own_locale():
    write_results(a=answer(invoice()), b=answer(invoice("2", lines=[], vendor="=1;2")))
    rows = exported("--lines", "--locale", "de-DE", delimiter=";")
    found = [(x["vendor"], x["total"], x["item"], x["line_items.unit_price"]) for x in rows]
    shop = "Example Timber Ltd"
    assert found == [
        (shop, "158,4", "1", "45,0"),
        (shop, "158,4", "2", "3,5"),
        ("'=1;2", "158,4", "", ""),
    ]
    assert ";158,4;" in Path("out.csv").read_text("utf-8-sig")


def test_eval_scores_the_model_on_what_was_approved():
    lines = [("Page 1", None, None, 1.0), *LINES[:1]]
    write_results(a=answer(invoice(total=153.4, lines=lines)), b=answer(invoice("2")))
    add = "add line_items.1", "enter line_items.1.amount 42"
    decide("a", "enter total 158.40", "remove line_items.0", *add, "approve")
    figures = json.loads(invoke("eval", RESULTS, "--json").stdout)
    mistakes = {(each["field"], each["truth"], each["value"]) for each in figures["mistakes"]}
    assert mistakes == {
        ("total", "158.4", 153.4),
        ("line_items.description", "null", "Page 1"),
        ("line_items.amount", "null", 1.0),
        ("line_items.amount", "42", None),
    }
    assert figures["fields"]["vendor"]["total"] == 1


def test_a_row_of_25cdc8b_keeps_its_decisions_once_it_has_a_digest():
    reply = answer(invoice(), total=0.1) | {"timings": {"total_ms": 9}}
    write_results(a=reply | {"sha256": None, "folder": None})
    decide("a", "approve")
    write_results(renamed=reply)
    assert column("reviewed") == ["approved"]


@pytest.mark.parametrize("name", ["a#b c%41", "\\\\host\\share", "C:x", "http:é"])
def test_a_files_name_cannot_lead_its_link_elsewhere(name):
    write_results(**{name: answer(invoice())})
    invoke("export", RESULTS, "in/out.xlsx")
    cell = openpyxl.load_workbook("in/out.xlsx")["Files"]["A2"]
    assert (cell.value, cell.hyperlink.location) == (f"{name}.pdf", None)
    assert not set(cell.hyperlink.target) & set(":\\# ")

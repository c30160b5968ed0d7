"""`preset` and its `checks`."""

import json
from datetime import date, timedelta

import pytest

from vlscore.contract.reply import Reply
from vlscore.contract.request import Logprob
from vlscore.contract.review import doubts
from vlscore.invoices.checks import run_checks
from vlscore.invoices.line_items import LineItems
from vlscore.invoices.presets import preset_schema

from ..support.e_invoices import DATA, page
from ..support.pdfs import bill
from ..support.pictures import b64
from ..support.scripted import writing


def lines(*rows):
    keys = "description", "quantity", "unit_price", "amount"
    return [dict(zip(keys, row, strict=True)) for row in rows]


LINES = lines(("Chairs", 4, 149.85, 599.4), ("Desk", 1, 400.6, 400.6))
INVOICE = {
    "vendor": "Acme GmbH",
    "invoice_number": "0042",
    "date": "2024-03-14",
    "due_date": "2024-04-13",
    "currency": "EUR",
    "subtotal": 1000.0,
    "discount": None,
    "shipping": None,
    "tax": 190.0,
    "total": 1190.0,
    "line_items": LINES,
}
PDF = bill(
    "Acme GmbH",
    ("Rechnung 0042", "14.03.2024", "", "13.04.2024"),
    ("Chairs", "4", "149,85", "599,40"),
    ("Desk", "1", "400,60", "400,60"),
    ("Netto", "", "", "1.000,00"),
    ("MwSt.", "", "", "190,00"),
    ("Total", "", "", "1.190,00 €"),
)
ZEROS = dict.fromkeys(["subtotal", "tax", "total"], 0.0)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"subtotal": None},
        {"line_items": []},
        {"discount": 100, "shipping": 10, "total": 1100},
        {"discount": -100, "total": 1090},
        {"discount": 100, "subtotal": 900, "total": 1090},
        {"tip": 50, "total": 1240},
        {"tax": 159.66, "total": 1000},
        {"subtotal": 840.34, "tax": 159.66, "total": 1000},
        {"tax": 190.02},
        {"line_items": lines(("Chairs", 4, 250, 1190))},
        {"line_items": lines(("Screws", 300, 3.33, 1000))},
        {"line_items": lines(("Desk", None, None, 990), ("Post", 1, 10, 10)), "shipping": 10},
        {"line_items": lines(("Desk", 1, 10, -10)), "subtotal": -10, "tax": -1.9, "total": -11.9},
    ],
    ids=json.dumps,
)
def test_the_ways_that_bills_add_up(changes):
    checks = run_checks(INVOICE | changes)
    assert "total_adds_up" in [check.name for check in checks]
    assert [check.message for check in checks if not check.passed] == []


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({"total": 0.0}, "has_total total_adds_up"),
        ({"total": None}, "has_total"),
        (ZEROS | {"line_items": lines(("Desk", 1, 0.0, 0.0))}, "has_total"),
        ({"tax": 0.0}, "total_adds_up"),
        ({"total": 1190.03}, "total_adds_up"),
        ({"discount": 190}, "total_adds_up"),
        ({"tax": 1000, "total": 1000}, "tax"),
        (dict.fromkeys(["discount", "tax", "total"], 1000), "tax"),
        ({"line_items": LINES[:1]}, "lines_add_up"),
        ({"line_items": LINES[:1], "subtotal": None}, "total_adds_up"),
        ({"line_items": [LINES[0], LINES[1] | {"amount": 0.0}]}, "line_amounts lines_add_up"),
        ({"line_items": [LINES[0] | {"quantity": 3}, LINES[1]]}, "line_amounts"),
        ({"total": 1e308, "tax": 10**400}, "total_adds_up tax"),
        ({"date": None}, "date"),
        ({"date": "0024-03-14"}, "date due_date"),
        ({"date": str(date.today() + timedelta(9)), "due_date": None}, "date"),
        ({"due_date": "2024-03-13"}, "due_date"),
    ],
)
def test_a_wrong_value_fails_its_check(changes, failed):
    assert [c.name for c in run_checks(INVOICE | changes) if not c.passed] == failed.split()


FIRST_FIELDS = [*list(INVOICE)[:-1], *(f"line_items.{key}" for key in LINES[0])]


def asked(score, answer, file=PDF, **fields):
    fields.setdefault("fields", FIRST_FIELDS)
    with writing(score, json.dumps(answer)):
        return score(file=b64(file), recheck=False, page_text=False, max_image_tokens=16, **fields)


def test_an_invoice_comes_converted_checked_and_found(score):
    as_printed = {"date": "14.03.2024", "total": "1.190,00", "discount": "see 2 notes"}
    as_printed["subtotal"] = "1.000.00"
    as_printed["line_items"] = [LINES[0] | {"quantity": "4 pcs"}, LINES[1]]
    reply = asked(score, INVOICE | as_printed, preset=" Invoice")
    assert reply["data"] == INVOICE
    assert [warning["code"] for warning in reply["warnings"]] == ["value_dropped"]
    assert reply["confidence"]["/discount"] == 0
    assert reply["confidence"].keys() - reply["sources"].keys() == {"/discount", "/shipping"}
    assert [check["passed"] for check in reply["checks"]] == [True] * 7
    assert reply["checks"][3] == {
        "name": "total_adds_up",
        "passed": True,
        "message": "The sum (subtotal, tax) is 1190.00, and the total is 1190.00.",
        "pointers": ["/total", "/tax", "/subtotal"],
    }


@pytest.mark.parametrize("fields", [FIRST_FIELDS, [*FIRST_FIELDS, "document_type"]])
@pytest.mark.parametrize(
    ("title", "total", "failed"),
    [("Invoice", "5.00", ["total_sign"]), ("Credit note", "5.00", []), ("Acme", "-5.00", [])],
)
def test_only_the_page_excuses_a_minus_on_the_total_alone(score, fields, title, total, failed):
    file = bill(title, ("Pen", "1", "5.00", "5.00"), ("Total", "", "", total), ("Visa", "-5.00"))
    answer = INVOICE | {"subtotal": 5, "tax": None, "total": -5, "line_items": []}
    answer = {"document_type": "invoice"} | answer if "document_type" in fields else answer
    order = preset_schema("invoice", fields)["properties"]
    reply = asked(score, {key: answer[key] for key in order}, file, preset="invoice", fields=fields)
    assert [check["name"] for check in reply["checks"] if not check["passed"]] == failed


def test_lines_that_loop_or_are_cut_short_leave_the_rest_of_the_answer(score):
    pen, desk = lines(("[}", 1, 2, 2), ("D", 1, 999, 999))
    reply = asked(score, INVOICE | {"line_items": [pen] * 6 + [desk] * 9}, preset="invoice")
    assert reply["data"] == INVOICE | {"line_items": [pen] * 6 + [desk]}
    assert (reply["finish_reason"], json.loads(reply["result"])) == ("repetition", reply["data"])

    before = json.dumps(INVOICE).partition("400.6")[0]
    limit = len(score.service.text_processor.encode(before))
    reply = asked(score, INVOICE, preset="invoice", max_new_tokens=limit)
    assert (reply["finish_reason"], reply["data"]) == (
        "length",
        INVOICE | {"line_items": LINES[:1]},
    )
    assert [warning["code"] for warning in reply["warnings"]] == ["lines_cut_short"]
    assert [check["name"] for check in reply["checks"] if not check["passed"]] == ["lines_add_up"]


def test_lines_that_far_outnumber_the_pages_rows_are_a_loop():
    def is_stuck_after(count, page_text):
        written = json.dumps({"line_items": lines(*(("Part", n, 1, n) for n in range(count)))})
        (items := LineItems(page_text)).add([Logprob(written.encode(), 0.0)])
        return items.is_stuck

    five_rows = "Invoice\n" + "Part 1 1.00\n" * 5
    assert (is_stuck_after(30, five_rows), is_stuck_after(31, five_rows)) == (False, True)
    assert not is_stuck_after(99, ""), "with no words, nothing says how many there are"


def test_an_answer_with_no_data_has_no_checks(score):
    reply = score(file=b64(PDF), preset="receipt", max_new_tokens=2, max_image_tokens=16)
    assert (reply["data"], reply["sources"], reply["checks"]) == (None, {}, [])


def test_a_wrong_preset_is_refused_with_the_right_ones(score):
    assert "'invoice' or 'receipt'" in score(prompt="Go", preset="bill")["error"]["message"]
    assert "Give one of" in score(prompt="Go", preset="invoice", schema={})["error"]["message"]


def test_the_model_writes_every_field_but_the_code_and_rules_put_some_right(score):
    written = DATA | {"iban": "DE89 3704 0044 0582 0130 00", "document_type": "other"}
    written["taxes"] = [DATA["taxes"][0] | {"rate": "19 %"}]
    del written["currency_code"]
    reply = asked(score, written, page(), preset="invoice", fields=None)
    assert (reply["from"], reply["data"], json.loads(reply["result"])) == ("model", DATA, DATA)
    assert list(reply["data"]) == list(DATA)
    assert [check["name"] for check in reply["checks"] if not check["passed"]] == []
    doubted = {at for doubt in doubts(Reply.model_validate(reply)) for at in doubt.pointers}
    assert doubted & {"/iban", "/document_type", "/currency_code", "/customer"} == {"/customer"}


def test_fields_gives_only_those_in_the_presets_order(score):
    written = {"currency": "€", "total": 1190, "line_items": [{"amount": 599.4}] * 9}
    names = "line_items.amount, Currency_Code,total"
    reply = asked(score, written, preset="invoice", fields=names)
    kept = {"total": 1190, "currency_code": "EUR", "line_items": [{"amount": 599.4}]}
    assert list(reply["data"].items()) == list(kept.items())
    assert list(reply["confidence"]) == ["/total", "/currency_code", "/line_items/0/amount"]
    assert [check["name"] for check in reply["checks"]] == ["has_total"]


def test_an_earlier_balance_explains_an_amount_due_above_the_total(score):
    for due, passed in (1380, True), (1390, False):  # the page prints 190,00
        written = {"total": 1190, "amount_due": due}
        reply = asked(score, written, preset="invoice", fields=list(written))
        assert reply["checks"][-1]["passed"] is passed


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"preset": "invoice", "fields": ["totl"]}, "no field 'totl'. Its `fields` are vendor, "),
        ({"preset": "receipt", "fields": "line_items.code"}, "no field 'line_items.code'"),
        ({"preset": "invoice", "fields": [" "]}, "at least one field"),
        ({"fields": "total"}, "needs a `preset`"),
    ],
)
def test_wrong_fields_are_refused(score, fields, cause):
    error = score(prompt="Go", **fields)["error"]
    assert cause in error["message"]
    assert error["param"] == "fields"

"""`vlscore export`, read back with two other libraries than the one that writes."""

import csv
import json
import re
import shlex
import subprocess
from datetime import date
from unittest import mock

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from vlscore.invoices.checks import run_checks
from vlscore.invoices.presets import SCHEMAS

from ..invoices.test_presets import INVOICE, LINES, PDF
from ..support.commands import WITHOUT_TORCH, invoke
from ..support.scripted import writing
from ..support.server import ROOT


def stamped(file, reply):
    return {"file": file, "format": 1, "request_id": "0"} | reply


def row(file, data, **more):
    reply = {"data": data, "confidence": {}, "finish_reason": "stop", "warnings": []}
    return stamped(file, reply | more)


@pytest.fixture
def export(tmp_path):
    def run(rows, name="out.xlsx", *flags):
        results = tmp_path / "results.jsonl"
        results.write_text("".join(f"{json.dumps(each)}\n" for each in rows))
        ran = invoke("export", results, tmp_path / name, *flags)
        assert ran.exit_code == 0, ran.output
        return tmp_path / name

    return run


def sheets(path):
    """Each sheet's rows, by their header."""
    book = CalamineWorkbook.from_path(path)
    tables = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    return {
        n: [dict(zip(head, r, strict=True)) for r in rest] for n, (head, *rest) in tables.items()
    }


def cells(path):
    return [cell for sheet in openpyxl.load_workbook(path) for line in sheet for cell in line]


def marked(path):
    found = (cell for cell in cells(path) if cell.fill.patternType)
    return [(c.parent.title, c.row - 1, c.parent.cell(1, c.column).value) for c in found]


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_row_for_each_file_and_a_sheet_for_each_list_with_real_types(export):
    odd = {"id": 12345678901234567, "born": "1850-01-02", "paid": True, "file": "x"}
    rows = [row("10.pdf", INVOICE | {"bank": None}), row("2.pdf", {"bank": odd, "file": "mine"})]
    book = sheets(export(rows))
    assert list(book) == ["Files", "line_items", "Review"]
    second, tenth = ({k: v for k, v in each.items() if v != ""} for each in book["Files"])
    assert second == {"file": "2.pdf", "data.file": "mine"} | {
        f"bank.{key}": str(value) if key == "id" else value for key, value in odd.items()
    }
    days = {"date": date(2024, 3, 14), "due_date": date(2024, 4, 13)}
    given = {key: value for key, value in INVOICE.items() if value is not None}
    assert tenth == given | days | {"file": "10.pdf", "line_items": 2}
    assert "bank" not in book["Files"][0]
    assert book["line_items"] == [{"file": "10.pdf", "item": n + 1} | LINES[n] for n in (0, 1)]

    flat = csv_rows(export(rows, "out.CSV"))[1]
    assert (flat["invoice_number"], flat["date"], flat["total"]) == ("0042", "2024-03-14", "1190.0")
    assert json.loads(flat["line_items"]) == LINES


def test_doubtful_cells_are_marked_with_the_reason_and_the_page(export):
    data = INVOICE | {"line_items": [LINES[0], LINES[1] | {"quantity": 2}]}
    source = {"file": 0, "page": 2, "box": [0, 0, 9, 9], "text": "as printed"}
    pointers = [f"/{key}" for key in data if key != "vendor"]
    pointers += [f"/line_items/{number}/{key}" for number in (0, 1) for key in LINES[0]]
    doubted = row(
        "a.pdf",
        data,
        confidence={"/total": 0.6, "/tax": 0.8},
        sources=dict.fromkeys(pointers, source),
        checks=[check.as_json() for check in run_checks(data)],
        warnings=[{"code": "ambiguous_date", "message": "'/date' is printed two ways."}],
        images=[{"page": 1}, {"page": 2}],
    )
    failed = stamped("b.pdf", {"error": {"code": "invalid_image", "message": "Damaged."}})
    rows = [
        doubted,
        failed,
        row("c.png", None),
        row("d.png", INVOICE | {"invoice_number": "43"}, sources={}),
    ]
    path = export(rows, "out.xlsx", "--review-below", "0.7")
    assert [tuple(entry.values()) for entry in sheets(path)["Review"]] == [
        ("a.pdf", 2, "line_items.2.quantity", 2, "as printed", "", mock.ANY),
        ("a.pdf", "", "vendor", "Acme GmbH", "", "", "It was not found in the document's text."),
        ("a.pdf", 2, "date", date(2024, 3, 14), "as printed", "", "'/date' is printed two ways."),
        ("a.pdf", 2, "total", 1190, "as printed", 0.6, "Its confidence is below 0.7."),
        ("b.pdf", "", "", "", "", "", "invalid_image: Damaged."),
        ("c.png", "", "", "", "", "", "There is no data."),
    ]
    assert marked(path) == [
        *[("Files", 1, name) for name in ("vendor", "date", "total", "line_items", "review")],
        ("Files", 2, "review"),
        ("Files", 3, "review"),
        *[("line_items", 2, name) for name in ("quantity", "unit_price", "amount")],
    ]


def test_pages_questions_and_other_tasks(export):
    answers = {
        "kind": {"result": "bill", "probabilities": {"bill": 0.4, "memo": 0.3, "photo": 0.3}},
        "stamps": {"result": "", "objects": [{"label": "stamp", "box": [1, 2, 3, 4]}]},
        "grid": {"data": [[7], [8, 9]]},
    }
    error = {"error": {"code": "invalid_image", "message": "Damaged."}}
    pages = [{"file": 0, "page": 1, "answers": answers}, {"file": 0, "page": 2} | error]
    book = sheets(export([stamped("a.pdf", {"pages": pages, "next_pages": None})]))
    assert [(r["file"], r["page"], r["kind.result"]) for r in book["Files"]] == [
        ("a.pdf", 1, "bill"),
        ("a.pdf", 2, ""),
    ]
    assert [*book["stamps.objects"][0].values()] == ["a.pdf", 1, 1, "stamp", 1, 2, 3, 4]
    assert [(r["item"], r["value"]) for r in book["grid.items"]] == [
        ("1.1", 7),
        ("2.1", 8),
        ("2.2", 9),
    ]
    assert [(r["page"], r["confidence"]) for r in book["Review"]] == [(1, 0.4), (2, "")]


def test_a_retried_page_and_a_file_that_has_gone_are_reviewed(export):
    retried = {"code": "page_retried", "message": "Page 2 was read again."}
    pages = [{"page": 1, "result": "One"}, {"page": 2, "result": "Two", "warnings": [retried]}]
    book = sheets(export([stamped("a.pdf", {"pages": pages}), row("b.pdf", INVOICE, gone=True)]))
    assert [(r["file"], r["page"], r["reason"]) for r in book["Review"]] == [
        ("a.pdf", 2, retried["message"]),
        ("b.pdf", "", "The file was no longer in its folder at the last run."),
    ]
    assert book["Files"][-1]["total"] == 1190


def test_each_document_of_a_file_has_a_row(export):
    documents = [{"pages": [1, 2], "data": {"total": 5}}, {"pages": [3], "data": {"total": 7}}]
    book = sheets(export([row("a.pdf", {"total": 5}, documents=documents)]))
    assert [(r["page"], r["total"]) for r in book["Files"]] == [(1, 5), (3, 7)]


def test_every_label_that_applies_is_exported(export):
    shares = {"cat": 0.9, "dog": 0.95, "fox": 0.01}
    rows = [stamped("a.png", {"result": "dog", "probabilities": shares})]
    assert csv_rows(export(rows, "out.csv"))[0]["labels"] == "cat; dog"


def test_an_edited_workbook_is_kept_and_named(export, tmp_path):
    path = export([row("a.pdf", INVOICE)])
    export([row("a.pdf", INVOICE), row("b.pdf", INVOICE)])
    assert list(tmp_path.glob("*.xlsx")) == [path]
    book = openpyxl.load_workbook(path)
    book["Files"]["B2"] = "Corrected"
    book.save(path)
    assert "out.kept-1.xlsx" in invoke("export", tmp_path / "results.jsonl", path).output
    assert sheets(tmp_path / "out.kept-1.xlsx")["Files"][0]["vendor"] == "Corrected"


FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "{=1+1}", " =1+1", "\t=1+1", "\r=1+1", "\uff1d1+1"]
TEXTS = [
    *FORMULAS,
    'a";=1+1',
    "#N/A",
    "http://a.example",
    "<r><t>&</r>",
    "_x0041_",
    "a\x01\nb",
    "1e5",
]


def test_a_documents_text_stays_text(export):
    rows = [row(f"={n}", {"=key": text}, confidence={"/=key": 0}) for n, text in enumerate(TEXTS)]
    path = export(rows)
    assert {cell.data_type for cell in cells(path)} == {"s", "n"}
    assert not any(cell.hyperlink for cell in cells(path))
    book = sheets(path)
    assert [r["=key"] for r in book["Files"]] == [r["value"] for r in book["Review"]] == TEXTS
    flat = csv_rows(export(rows, "out.csv"))
    assert [r["'=key"].removeprefix("'") for r in flat] == TEXTS
    assert not any(re.match(r"\s*[-+=@\uff1d]", cell) for r in flat for cell in r.values())


def test_names_and_texts_that_a_workbook_cannot_hold(export):
    names = ["review", "Files", "a/b:c", "'x'", "n" * 40, "n" * 41, "History", "", "\ud800"]
    data = {name: [1] for name in names} | {"long": "😀" * 20_000, "broken": "a\ud800\0"}
    book = sheets(export([row("a\udcff.pdf", data)]))
    assert len(book) == len(names) + 2
    assert all(
        len(name) <= 31 and len(rows) == 1 for name, rows in book.items() if name != "Review"
    )
    assert book["Files"][0]["long"].endswith("for the whole text]")
    assert csv_rows(export([row("a.pdf", data)], "out.csv"))[0]["long"] == data["long"]
    assert sheets(export([])) == {"Files": [], "Review": []}


def test_it_needs_no_torch_and_overwrites_no_results(tmp_path):
    (results := tmp_path / "results.csv").write_text(before := json.dumps(row("a.pdf", INVOICE)))
    for out, fault in (results, "overwrite"), (tmp_path / "out.xls", ".xlsx"):
        assert fault in invoke("export", results, out).output
    assert results.read_text() == before
    command = [*WITHOUT_TORCH, "export", results, tmp_path / "out.xlsx"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert said.endswith("has 1 rows, of which 0 need review.\n")


def test_the_guides_commands(score, tiny, tmp_path, monkeypatch):
    guide = (ROOT / "docs" / "invoices.md").read_text()
    commands = re.search(r"```sh\n(.+?)\n```", guide, re.S)[1].splitlines()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VLSCORE_MODEL", str(tiny()[0]))
    monkeypatch.setenv("VLSCORE_MAX_IMAGE_TOKENS", "16")
    (tmp_path / "invoices").mkdir()
    (tmp_path / "invoices" / "acme.pdf").write_bytes(PDF)
    written = dict.fromkeys(SCHEMAS["invoice"]["properties"]) | INVOICE
    more = dict.fromkeys(("code", "unit", "discount", "tax_rate"))
    written |= {"document_type": "invoice", "taxes": [], "line_items": [x | more for x in LINES]}
    del written["currency_code"]  # a rule works it out
    with writing(score, json.dumps(written)):
        ran = [invoke(*shlex.split(command)[1:]) for command in commands if "review" not in command]
    assert [each.exit_code for each in ran] == [0, 0, 0]
    book = sheets(tmp_path / "invoices.xlsx")
    assert [(r["file"], r["total"], r["line_items"]) for r in book["Files"]] == [
        ("acme.pdf", 1190, 2)
    ]
    assert "1.190,00" in [entry["printed as"] for entry in book["Review"]]

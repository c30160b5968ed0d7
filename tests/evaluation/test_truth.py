"""Reading a truth: a workbook's shown cells, `export`'s own files, and the names of files."""

import json
from datetime import datetime, time
from zipfile import ZipFile

import openpyxl
import pytest

from processing.errors import StartupError
from vlscore.evaluation.columns import schema_for
from vlscore.evaluation.compare import compare
from vlscore.evaluation.file_names import match_files
from vlscore.evaluation.truth import read_truth

from ..support.commands import invoke


@pytest.mark.parametrize(
    ("stored", "number_format", "text", "right", "not_right"),
    [
        (17.99 * 1.19, "0.00", "21.41", 21.41, 21.4),
        (2.675, "#,##0.00", "2.68", 2.68, 2.67),
        (12.5, "0", "13", 12.5, 12),
        (0.1 + 0.2, "General", "0.3", 0.3, 3),
        (1.234, "0.000", "1.234", "1.234 kg", 1234),
        (
            -1234.567,
            '_($* #,##0.00_);[Red]_($* (#,##0.00);_($* "-"??_)',
            "-$1234.57",
            -1234.57,
            1234.57,
        ),
        (9.999, "#,##0.00\\ [$€-407]", "10.00 €", "EUR 10", "$10"),
        (0.19, "0%", "19%", 19, 1.9),
        (0.07749, "0.0%", "7.7%", "7.7 %", 7.75),
        (42, "0000", "0042", "0042", "42"),
        (42, '"INV-"0000', "INV-0042", "INV-0042", "0042"),
        (1234567, "00000\\-000", "01234-567", "01234-567", "1234567"),
        (1234567, '0.0,,"M"', "1.2M", 1234567, 1.2),
        (4006381333931, "General", "4006381333931", "4006381333931", "4006381333932"),
        (datetime(2024, 4, 3, 9, 30), "mm-dd-yy", "2024-04-03", "3 April 2024", "2024-03-04"),
        (datetime(2024, 3, 1), "mmmm yyyy", "March 2024", "March 2024", "April 2024"),
        (time(9, 30), "hh:mm", "09:30", "09:30", "10:30"),
    ],
)
def test_a_cell_counts_as_it_is_shown(tmp_path, stored, number_format, text, right, not_right):
    book = openpyxl.Workbook()
    book.active["B3"], book.active["C3"] = "file", "value"
    book.active["B4"], book.active["C4"] = "a.pdf", stored
    book.active["C4"].number_format = number_format
    book.save(tmp_path / "truth.xlsx")
    [fact] = read_truth(tmp_path / "truth.xlsx")["a.pdf"]
    assert fact.text == text
    assert compare(fact.text, right) == "right"
    assert compare(fact.text, not_right) in ("near", "wrong")


def test_an_ods_file_is_read_unless_its_formats_would_matter(tmp_path):
    def truth_with(total):
        text = '<table:table-cell office:value-type="string" office:string-value="{}"/>'.format
        number = f'<table:table-cell office:value-type="float" office:value="{total}"/>'
        rows = text("file") + text("total"), text("a.pdf") + number
        table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        with ZipFile(tmp_path / "truth.ods", "w") as book:
            book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
            book.writestr("content.xml", f'<table:table table:name="A">{table}</table:table>')
        return read_truth(tmp_path / "truth.ods")

    assert [fact.text for fact in truth_with(21.41)["a.pdf"]] == ["21.41"]
    with pytest.raises(StartupError, match="Save it as XLSX"):
        truth_with(21.4081)


LINES = [{"item": "=Shelf", "amount": 1.234, "taxes": [7, 19]}, {"item": "Nail", "amount": -0.5}]
BILL = {"number": "0042", "date": "2024-04-03", "phone": "+49 30 1234", "weight": 1.234}
BILL |= {"paid": True, "review": "mine", "codes": [7], "notes": [], "lines": LINES}
QUESTIONS = {
    "kind": {"result": "C#", "probabilities": {"C": 0.4, "C#": 0.6}},
    "tags": {"result": "cat", "probabilities": {"cat": 0.9, "dog": 0.8}},
    "sum": {"result": "-5 in all"},
    "stamps": {"result": "", "objects": [{"label": "stamp", "box": [1, 2, 3, 4]}]},
}
REPLIES = {
    "an invoice": {"data": BILL, "confidence": {"/weight": 0.1}},
    "one doubtful field": {"data": {"total": 0.123456789}, "confidence": {"/total": 0.1}},
    "a bare list": {"data": [{"name": "a"}, {"name": "b"}]},
    "a bare number": {"data": 5},
    "questions": {"answers": QUESTIONS},
    "several labels": QUESTIONS["tags"],
    "documents": {
        "data": BILL,
        "documents": [
            {"pages": [1, 2], "data": BILL},
            {"pages": [3], "data": BILL | {"weight": 2}},
        ],
    },
    "pages": {"pages": [{"page": n, "data": BILL | {"weight": n}} for n in (1, 2)]},
}


def exported(tmp_path, reply, name):
    results = tmp_path / "results.jsonl"
    results.write_text(json.dumps({"file": "-a.pdf", "format": 1, "request_id": "0"} | reply))
    assert invoke("export", results, tmp_path / name).exit_code == 0
    return tmp_path / name


def scored(truth):
    ran = invoke("eval", truth.with_name("results.jsonl"), "--truth", truth, "--json")
    return json.loads(ran.stdout)


@pytest.mark.parametrize("name", ["truth.xlsx", "truth.csv"])
@pytest.mark.parametrize("reply", REPLIES)
def test_results_are_right_by_their_own_export(tmp_path, reply, name):
    figures = scored(exported(tmp_path, REPLIES[reply], name))
    assert (figures["mistakes"], figures["notes"]) == ([], [])
    assert figures["overall"]["right"] > 0


def test_corrections_to_an_export_are_the_mistakes(tmp_path):
    path = exported(tmp_path, REPLIES["an invoice"], "truth.xlsx")
    book = openpyxl.load_workbook(path)
    for sheet, row, column, value in ("Files", 2, "codes", 7), ("lines", 3, "amount", 0.5):
        header = [cell.value for cell in book[sheet][1]]
        book[sheet].cell(row, header.index(column) + 1, value)
    book.save(path)
    mistakes = [(m["field"], m["item"], m["value"]) for m in scored(path)["mistakes"]]
    assert mistakes == [("codes", None, [7]), ("lines.amount", "2", -0.5)]
    assert not {"min_confidence", "lines"} & schema_for(read_truth(path))["properties"].keys()


def test_a_name_may_have_more_or_fewer_folders_and_no_extension():
    present = [
        "1/invoice.pdf",
        "2/invoice.pdf",
        "a.pdf",
        "a.pdf.png",
        "deep/down/b.v2.png",
        "c.pdf",
    ]
    wanted = {"1\\Invoice": 0, "C:/scans/2/invoice.pdf": 1, "./a.pdf": 2, "down/b.v2": 4, "c": 5}
    found = match_files([*wanted, "old/c.pdf", "own/b.v2"], present)
    assert found == {name: present[number] for name, number in wanted.items()}
    with pytest.raises(StartupError, match=r"may be '1/invoice\.pdf' or '2/invoice\.pdf'"):
        match_files(["invoice"], present)

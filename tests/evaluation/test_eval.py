"""`vlscore eval` on results files. tests/command/test_command.py has it run a folder."""

import json
import random
import subprocess
import sys
from datetime import datetime
from html.parser import HTMLParser

import openpyxl
import pytest
from typer.testing import CliRunner

from processing.errors import StartupError
from vlscore.command.main import app
from vlscore.evaluation.truth import Fact, read_truth

TRUTH = """file,vendor,date,total
a.pdf,Café Müller,2024-04-03,1234.50
b.pdf,"Acme, Inc.",2024-01-31,20.00
c.pdf,Globex,2024-02-29,7.10
d.pdf,Initech,2024-05-20,
"""


def extracted(file, **fields):
    return {
        "file": file,
        "data": {name: value for name, (value, _) in fields.items()},
        "confidence": {f"/{name}": score for name, (_, score) in fields.items()},
    }


ROWS = [
    extracted("a.pdf", vendor=("CAFÉ MÜLLER", 0.9), date=("2024-04-03", 0.8), total=(1234.5, 0.99)),
    extracted("b.pdf", vendor=("Acme Inc", 0.45), date=("2024-01-30", 0.3), total=(95, 0.85)),
    {"file": "c.pdf", "error": {"code": "invalid_image", "message": "It is damaged."}},
    extracted("d.pdf", vendor=("Initech", 0.7), date=("2024-05-20", 0.6), total=(1, 0.1)),
]
FIELDS = {
    "vendor": {"right": 3, "near": 0, "wrong": 1, "total": 4},
    "date": {"right": 2, "near": 1, "wrong": 1, "total": 4},
    "total": {"right": 1, "near": 0, "wrong": 2, "total": 3},
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, on lists of rows and on a truth file's text or bytes."""
    monkeypatch.chdir(tmp_path)

    def invoke(truth, *results, options=("--json",)):
        (tmp_path / "truth").write_bytes(truth.encode() if isinstance(truth, str) else truth)
        names = [f"{number}.jsonl" for number in range(len(results))]
        for name, rows in zip(names, results, strict=True):
            lines = [json.dumps({"format": 1, "request_id": "0"} | row) + "\n" for row in rows]
            (tmp_path / name).write_text("".join(lines))
        arguments = ["eval", *names, "--truth", "truth", *options]
        ended = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return json.loads(ended.stdout) if "--json" in options else ended.output

    return invoke


def rights(figures):
    return {name: (tally["right"], tally["total"]) for name, tally in figures["fields"].items()}


def test_fields_mistakes_and_thresholds(run):
    figures = run(TRUTH, ROWS)
    assert figures["fields"] == FIELDS
    assert [(m["file"], m["field"], m["value"], m["cause"]) for m in figures["mistakes"][:3]] == [
        ("b.pdf", "total", 95, None),
        ("b.pdf", "date", "2024-01-30", None),
        ("c.pdf", "vendor", None, "invalid_image"),
    ]
    table = {row.pop("threshold"): tuple(row.values()) for row in figures["thresholds"]}
    assert table[0] == (0, 5, 0, 2)
    assert table[0.3] == (3 / 11, 2, 1 / 4, 1)
    assert table[0.5] == (5 / 11, 1, 2 / 4, 0)
    assert table[0.9] == (9 / 11, 0, 1, 0)
    assert figures["auroc"] == 26 / 30


GERMAN = """sep=;\r\nRechnungen;;;\r\n;;;\r\nFile ;Vendor;Date;Total;Checked by;\r
scans\\A.PDF;Café Müller;03.04.2024;1.234,50 €;x;\r\nb;Acme, Inc.;31.01.2024;20;x;\r\n;;;\r
c.pdf;Globex;29.02.2024;7,1;x;\r\nd.pdf;Initech;20.05.2024;#N/A;x;\r\nSumme;;;1.261,60;;\r\n"""


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_text_as_spreadsheets_save_it(run, encoding):
    figures = run(GERMAN.encode(encoding), ROWS)
    assert {name.lower(): tally for name, tally in figures["fields"].items()} == FIELDS
    assert ["'Checked by'" in figures["notes"][0], "'Summe'" in figures["notes"][1]] == [True] * 2


def vendor_table(vendor, encoding):
    return f"file;vendor;total\r\na.pdf;{vendor};12,50\r\n".encode(encoding)


def test_any_few_letters_of_windows_1252_are_read_right(tmp_path):
    draw, letters = random.Random(0), bytes(range(0xC0, 0x100)).decode("cp1252") + "€£½œŠ\u2019"
    drawn = [f"Ca{draw.choice(letters)}e {draw.choice(letters)}" for _ in range(60)]
    for vendor in "Caffè Nero", "Città di Forlì", "Håkon", "L'Oréal", *drawn:
        (tmp_path / "truth").write_bytes(vendor_table(vendor, "cp1252"))
        assert read_truth(tmp_path / "truth")["a.pdf"][0].text == vendor


@pytest.mark.parametrize(
    ("encoding", "locale", "vendor"),
    [
        ("cp1250", "cs", "Plzeňský Prazdroj"),
        ("cp1250", "sr-Latn-RS", "Čačak"),
        ("cp1251", "sr", "Чачак"),
        ("cp1251", "ru-RU", "Магазин Пятёрочка"),
        ("cp1253", "el", "Καφενείο"),
        ("cp1254", "tr-TR", "Doğuş Holding"),
        ("cp1255", "he", "שופרסל"),
        ("cp1256", "ar-EG", "مكتبة جرير"),
        ("cp1257", "lt", "Žalgirio arėna"),
        ("cp874", "th", "ร้านกาแฟ"),
        ("cp932", "ja", "株式会社山田"),
        ("gb18030", "zh-CN", "华为"),
        ("cp950", "zh-TW", "中華電信"),
        ("cp949", "ko", "삼성전자"),
    ],
)
def test_another_code_page_is_read_by_its_locale_or_named_as_the_cause(
    run, tmp_path, encoding, locale, vendor
):
    rows = [{"file": "a.pdf", "data": {"vendor": vendor, "total": 12.5}}]
    try:
        [message] = run(vendor_table(vendor, encoding), rows)["notes"]
    except StartupError as refusal:  # it has a byte that Windows-1252 lacks
        message = str(refusal)
    assert "cp1252" in message
    assert "give the --locale" in message
    assert read_truth(tmp_path / "truth", locale)["a.pdf"][0].text == vendor
    (tmp_path / "truth").write_bytes(vendor_table(vendor, "utf-8"))
    assert read_truth(tmp_path / "truth", locale)["a.pdf"][0] == Fact("vendor", vendor)


def test_a_workbook(run, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to fill this file in"])
    sheet = book.create_sheet()
    for row in ["Invoices"], ["file", "number", "date", "weight", "paid"]:
        sheet.append(row)
    sheet.append([17, 2022089083, datetime(2024, 4, 3), 1.234, True])
    book.save(tmp_path / "book.xlsx")
    right = {"number": "2022089083", "date": "2024-04-03", "weight": 1.234, "paid": True}
    wrong = {"number": "2022089084", "date": "2024-03-04", "weight": 1234, "paid": False}
    results = ([{"file": "17.png", "data": data}] for data in (right, wrong))
    first, second = run((tmp_path / "book.xlsx").read_bytes(), *results)["runs"]
    assert (first["overall"]["right"], second["overall"]["right"]) == (4, 0)


def test_a_column_or_a_locale_settles_a_date_that_reads_two_ways(run):
    rows = [extracted("a", date=("2024-03-04", 1)), extracted("b", date=("2024-01-31", 1))]
    assert rights(run("file,date\na,03/04/2024\nb,31/01/2024", rows)) == {"date": (1, 2)}
    assert rights(run("file,date\na,03/04/2024\nb,01/31/2024", rows)) == {"date": (2, 2)}
    assert rights(run("file,date,due\na,03/04/2024,31/05/2024", rows)) == {"date": (0, 1)}
    assert rights(run("file,date\na,04/03/24\nb,31/01/24", rows)) == {"date": (2, 2)}
    assert "--locale" in run("file,date\na,24/03/04\nb,24/01/31", rows)["notes"][0]
    unsettled = run("file,date\na,03/04/2024\nb,2024-01-31", rows)
    assert rights(unsettled) == {"date": (1, 1)}
    assert "'03/04/2024' under 'date'. Give --locale" in unsettled["notes"][0]
    assert "--locale" in run("file,date\na,03/04/2024", rows, options=("--report", "r.html"))
    british = run("file,date\na,03/04/2024", rows, options=("--json", "--locale", "en-GB"))
    assert (rights(british), british["notes"]) == ({"date": (0, 1)}, [])


def test_labels(run):
    rows = [
        {"file": "a", "result": "C", "probabilities": {"C": 0.6, "C#": 0.4}},
        {"file": "b", "result": "C#", "probabilities": {"C": 0.1, "C#": 0.9}},
    ]
    figures = run("file,language\na,C#\nb,C#", rows)
    assert (rights(figures), figures["auroc"]) == ({"language": (1, 2)}, 1)
    several = [{"file": "a", "probabilities": {"cat": 0.9, "dog": 0.7, "fox": 0.2}}]
    figures = run("file,labels,fox\na,dog; cat,yes", several)
    assert rights(figures) == {"fox": (0, 1), "labels": (1, 1)}


def test_several_labels_whose_scores_sum_to_one(run):
    rows = [{"file": "a", "probabilities": {"cat": 0.5, "dog": 0.5, "fox": 0}}]
    assert rights(run("file,cat,fox\na,yes,no", rows)) == {"cat": (1, 1), "fox": (1, 1)}
    assert rights(run("file,animals\na,cat; dog", rows)) == {"animals": (1, 1)}
    rows = [{"file": "a", "probabilities": {"cat": 0.4, "dog": 0.3, "fox": 0.3}}]
    assert rights(run("file,labels\na,none", rows)) == {"labels": (1, 1)}
    assert rights(run("file,labels\na,cat", rows)) == {"labels": (1, 1)}
    assert rights(run("file,labels\na,cat", [rows[0] | {"multi_label": True}])) == {
        "labels": (0, 1)
    }


def paged(file, *replies):
    return {"file": file, "pages": [{"page": n} | reply for n, reply in enumerate(replies, 1)]}


def test_a_page_column_scores_each_page(run):
    pages = {"data": {"total": 1.5}}, {"data": {"total": 2.5}}, {"error": {"code": "invalid_image"}}
    truth = "file,page,total\na,1,1.50\na,2,1.50\na,3,null\na,4,9"
    figures = run(truth, [paged("a", *pages)])
    assert rights(figures) == {"total": (1, 3)}
    assert [(m["page"], m["cause"]) for m in figures["mistakes"]] == [
        (2, None),
        (3, "invalid_image"),
    ]
    assert figures["notes"] == ["Not scored, since 0.jsonl has no such page: 'a, page 4'."]
    assert "`each_page`" in run(truth, [{"file": "a"} | pages[0]])["notes"][-1]
    labelled = paged("a", *({"probabilities": {"bill": p, "memo": 1 - p}} for p in (0.9, 0.2)))
    assert rights(run("file,page,kind\na,1,bill\na,2,memo", [labelled])) == {"kind": (2, 2)}


def test_a_files_value_is_the_one_that_its_pages_agree_on(run):
    first = {"vendor": "Acme", "total": None, "tax": 1, "items": ["nail"]}
    second = {"vendor": "ACME", "total": 9.5, "tax": 2, "items": ["glue"]}
    rows = [paged("a", {"data": first}, {"data": second}), paged("b", {"data": second})]
    figures = run("file,vendor,total,tax,items\na,Acme,9.50,2,glue; nail\nb,,,2,", rows)
    assert rights(figures) == dict.fromkeys(first, (1, 1))
    assert "no `page` column: 'a, tax'" in figures["notes"][0]


def test_an_identifier_that_a_spreadsheet_rounded_is_named(run):
    rows = [{"file": "a", "data": {"number": "123456789012", "total": 5}}]
    figures = run("file,number,total\na,1.23457E+11,5", rows)
    assert (rights(figures), "'1.23457E+11'" in figures["notes"][0]) == ({"total": (1, 1)}, True)


def test_a_report_replaces_only_its_own_unedited_self(run, tmp_path):
    options, report = ("--report", "report.html"), tmp_path / "report.html"
    assert "kept" not in run(TRUTH, ROWS[:2], options=options) + run(TRUTH, ROWS, options=options)
    report.write_text("my notes")
    assert "kept as report.kept-1.html" in run(TRUTH, ROWS, options=options)
    assert (tmp_path / "report.kept-1.html").read_text() == "my notes"
    assert "kept-2" in run(TRUTH.replace("Globex", "Hooli"), ROWS, options=options)


def test_questions_and_nested_fields(run):
    data = {"vendor": {"name": "Acme"}, "lines": [{"unit/price": 2.5}]}
    answers = {
        "total": {"result": "The total is RM 31.00."},
        "kind": {"result": "bill", "probabilities": {"bill": 0.7, "photo": 0.3}},
        "bill": {"data": data, "confidence": {"/vendor/name": 0.5, "/lines/0/unit~1price": 0.25}},
    }
    truth = "file,Total,kind,vendor.name,bill.lines[0].unit/price\na,31,Bill,ACME,3.5"
    figures = run(truth, [{"file": "a", "answers": answers}])
    assert [tally["right"] for tally in figures["fields"].values()] == [1, 1, 1, 0]
    assert figures["mistakes"][0]["confidence"] == 0.25


def test_runs_side_by_side_share_their_columns(run):
    plain = [{"file": row["file"], "answers": {"total": {"result": "20"}}} for row in ROWS]
    schema, asked = run(TRUTH, ROWS, plain)["runs"]
    assert schema["fields"] == FIELDS
    assert rights(asked) == {"vendor": (0, 4), "date": (0, 4), "total": (1, 3)}
    assert asked["thresholds"] == []
    lines = [" ".join(line.split()) for line in run(TRUTH, ROWS, plain, options=()).splitlines()]
    assert "date 2/4 (50%), 1 near 0/4 (0%)" in lines


def test_a_documents_text_stays_text(run, tmp_path):
    value = "</td><script>alert(1)</script> [bold]\x1b[2J"
    rows = [*ROWS[1:], extracted("a.pdf", vendor=(value, 0.5))]
    printed = run(TRUTH, rows, options=("--report", "out/report.html"))
    tags, texts, page = [], [], HTMLParser()
    page.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    page.handle_data = texts.append
    page.feed((tmp_path / "out/report.html").read_text())
    shown = value.replace("\x1b", "\ufffd")
    assert (shown in printed, shown in texts) == (True, True)
    assert (tags.count("svg"), {"script", "src", "href"} & set(tags)) == (2, set())


@pytest.mark.parametrize(
    ("truth", "cause"),
    [
        ("", "a `file` column"),
        ("file,total\n", "no row with"),
        ("file,total\na.pdf,1,50", "Row 2 has more cells"),
        ("file,total\na.pdf,1\na.pdf,2", "Row 3 gives 'a.pdf' again"),
        ("file,total,Total\na.pdf,1,2", "two columns named"),
        ("file,total\nz.pdf,1", "none of the truth's files"),
        ("file,sum,day\na.pdf,1,2", "the results hold 'date', 'total', 'vendor'"),
        (b"PK\x03\x04 cut short", "cannot be used"),
    ],
)
def test_a_truth_that_cannot_be_used_is_refused_with_the_cause(run, truth, cause):
    with pytest.raises(StartupError, match=cause):
        run(truth, ROWS)


def test_a_killed_batch_is_scored_with_no_model_code(run, tmp_path):
    run(TRUTH, ROWS)
    with (tmp_path / "0.jsonl").open("a") as results:
        results.write('{"file": "e.pd')
    script = "import sys; sys.modules['torch'] = None; import vlscore.command.main as m; m.main()"
    arguments = "eval 0.jsonl --truth truth --json --report report.html --locale en-GB".split()
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments])
    assert json.loads(printed)["fields"] == FIELDS

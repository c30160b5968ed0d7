"""No command loses a file, unless that is its own, unedited output for the same input."""

import json
import os
from pathlib import Path

import pytest

from processing.errors import StartupError
from vlscore.batch.output_format import OutputFormat
from vlscore.batch.outputs import save
from vlscore.command import convert as command

from .stand_in import StandIn, pdf
from .test_results import put


def convert(*sources, client=None, output=None, **flags):
    """Whether it was complete, and what the model was asked."""
    client, paths = client or StandIn(), [*map(Path, sources)]
    return command.run(
        paths, None, Path("out"), flags, client, output or OutputFormat()
    ), client.asked


def texts(folder="out"):
    files = (path for path in Path(folder).iterdir() if path.is_file())
    return {path.name: " ".join(path.read_text().split()) for path in files}


def test_an_output_is_replaced_only_by_one_that_covers_it():
    out = Path("a.csv")
    assert save(out, b"january", ["1"]) is None
    assert save(out, b"january february", ["1", "2"]) is None
    assert save(out, b"march", ["3"]) == Path("a.kept-1.csv")
    out.write_text("corrected")
    assert save(out, b"march", ["3"]) == Path("a.kept-2.csv")
    kept = {"a.kept-1.csv": "january february", "a.kept-2.csv": "corrected"}
    assert texts(".") == kept | {"a.csv": "march"}


def test_a_failed_write_leaves_the_old_file_and_no_other(monkeypatch):
    Path("a.csv").write_text("theirs")

    def fsync(file):
        if os.fstat(file).st_size > 1000:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        save(Path("a.csv"), bytes(2000), [])
    assert texts(".") == {"a.csv": "theirs"}


def test_another_document_of_that_name_gets_a_file_of_its_own(capsys):
    for year in "2025", "2026", "2025", "2026":
        put(f"{year}/report.pdf", pdf(year))
        convert(year)
    assert texts() == {"report.md": "2025 page 1", "report-2.md": "2026 page 1"}
    assert capsys.readouterr().err.count("goes to report-2.md") == 1


def test_some_pages_never_replace_the_whole():
    put("a.pdf", pdf("a", 2))
    convert("a.pdf", pages="1")
    convert("a.pdf")
    assert texts() == {"a.md": "a page 1 a page 2"}
    assert convert("a.pdf", pages="2") == (True, [])
    assert texts() == {"a.md": "a page 1 a page 2", "a-2.md": "a page 2"}


def test_a_changed_document_keeps_its_name_and_its_earlier_text(capsys):
    put("in/a.pdf", pdf("old"))
    convert("in")
    put("in/a.pdf", pdf("new"))
    put("in/a.tif", pdf("twin"))
    convert("in")
    assert texts() == {"a.md": "new page 1", "a.md.kept-1": "old page 1", "a.tif.md": "twin page 1"}
    assert "kept as a.md.kept-1" in capsys.readouterr().err


def test_pages_over_a_folder_are_those_that_each_document_has():
    for count in 1, 2, 4:
        put(f"in/{count}.pdf", pdf(count, count))
    assert convert("in", pages="2-3") == (True, ["2 page 2", "4 page 2", "4 page 3"])
    assert convert("in/1.pdf", pages="2-3") == (False, [])


def test_an_endpoint_with_a_new_model_converts_everything_again():
    put("in/a.pdf", pdf("a"))
    convert("in", client=StandIn(model="old", url="there"))
    put("in/b.pdf", pdf("b"))
    is_complete, asked = convert("in", client=StandIn(model="new", url="there"))
    assert (is_complete, "a page 1" in asked) == (True, True)


def test_an_overlong_name_or_a_fault_costs_only_its_own_document(capsys):
    def rewrite(reply):
        return 1 / 0 if reply["pages"][0]["result"] == "ok page 1" else reply

    for name in "L" * 251 + ".pdf", "L" * 251 + ".tif":
        put(f"in/{name}", pdf(name[-3:]))
    put("in/ok.pdf", pdf("ok", 2))
    assert not convert("in", client=StandIn(rewrite=rewrite))[0]
    assert texts()["ok.md"].endswith("could not be read (internal_error). --> ok page 2")
    assert "File name too long" in capsys.readouterr().err


def test_a_half_done_folder_of_25cdc8b_resumes(stored):
    with pytest.raises(StartupError, match="broke off"):
        convert("in", client=StandIn(0))
    assert convert("in") == (True, ["new page 2", "new page 1"])
    assert texts() == {
        "a.md": "stored page 1 stored page 2 stored page 3",
        "b.md": "stored page 1 new page 2",
        "c.md": "new page 1",
    }


def test_chunks_and_page_marks_are_written_from_the_saved_pages():
    put("in/a.pdf", pdf("a", 2))
    convert("in")
    assert convert("in", output=OutputFormat(page_marks=True)) == (True, [])
    assert convert("in", output=OutputFormat("chunks")) == (True, [])
    row = {"file": "in/a.pdf", "pages": [1, 2], "headings": [], "text": "a page 1\n\na page 2"}
    marked = "<!-- Page 1 --> a page 1 <!-- Page 2 --> a page 2"
    assert texts() == {"a.md": marked, "a.jsonl": json.dumps(row)}


def test_another_model_repeats_only_the_pages_that_a_model_read():
    def rewrite(reply):
        [page] = reply["pages"]
        return reply | {"pages": [page | {"from": "model" if page["page"] == 2 else "text_layer"}]}

    put("a.pdf", pdf("a", 3))
    first, again, other = (StandIn(rewrite=rewrite) for _ in range(3))
    other.origin = lambda: ["other weights", {}]
    asked = [convert("a.pdf", client=c, text_layer=True)[1] for c in (first, again, other)]
    assert asked == [["a page 1", "a page 2", "a page 3"], [], ["a page 2"]]
    assert texts() == {"a.md": "a page 1 a page 2 a page 3"}

"""`vlscore convert`."""

import random
import re
import shlex
import subprocess
import threading
from pathlib import Path

import pytest

from processing.errors import StartupError
from vlscore.batch.conversion import output_names

from ..support.commands import WITHOUT_TORCH, document, invoke, merge
from ..support.front_door import KEY, front_door, refusal
from ..support.pdfs import one_page, stream
from ..support.pictures import mosaic
from ..support.scripted import writing
from ..support.server import ROOT, wait_for


@pytest.fixture
def door(server, tmp_path, monkeypatch):
    monkeypatch.setenv("VLSCORE_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    with front_door(server) as door:
        yield door


def convert(door, *words):
    return invoke("convert", *words, "--out", "out", "--text-layer", "--endpoint", door.url)


def pages_in(file):
    return [int(number) for number in re.findall(r"page (\d+) of", Path(file).read_text())]


def asked(door):
    return sorted(int(page) for request in door.requests for page in request["pages"].split(","))


def test_the_guides_commands(tiny, score, door):
    Path("scans/2026").mkdir(parents=True)
    Path("report.pdf").write_bytes(document(3))
    Path("scans/2026/letter.pdf").write_bytes(document(1))
    guide = (ROOT / "docs" / "convert.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.S))
    script = re.sub(r"--model \S+", f"--model {tiny()[0]}", script).replace("$URL", door.url)
    with writing(score, "# Read by the model"):
        for line in script.splitlines():
            program, *words = shlex.split(line, comments=True)
            assert (program, invoke(*words).exit_code) == ("vlscore", 0), line
    assert Path("markdown/report.md").read_text() == "\n".join(["# Read by the model\n"] * 3)
    assert pages_in("markdown/2026/letter.md") == pages_in("from-azure/2026/letter.md") == [1]
    assert "Read by the model" in Path("pages.jsonl").read_text()


def test_a_killed_run_repeats_no_finished_page(door):
    Path("a.pdf").write_bytes(document(12))
    killed, log = threading.Event(), Path("log")
    door.intercept = lambda request: int(request["pages"]) in (3, 8) and not killed.wait(60)
    words = "convert", "a.pdf", "--out", "out", "--text-layer", "--endpoint", door.url
    with log.open("w") as file, subprocess.Popen([*WITHOUT_TORCH, *words], stderr=file) as first:
        try:
            wait_for(lambda: "10/12 'a.pdf' page" in log.read_text() or first.poll())
            with pytest.raises(StartupError, match="is writing"):
                convert(door, "a.pdf")
        finally:
            first.kill()
    killed.set()
    assert not Path("out/a.md").exists()

    door.reset()
    assert "12/12" in convert(door, "a.pdf").stderr
    assert (asked(door), pages_in("out/a.md")) == ([3, 8], list(range(1, 13)))
    Path("out/a.md").unlink()
    assert convert(door, "a.pdf").stdout == "1 of 1 documents are complete in out.\n"
    assert (asked(door), pages_in("out/a.md")) == ([3, 8], list(range(1, 13)))


def test_a_page_that_fails_is_marked_and_asked_again(door):
    Path("a.pdf").write_bytes(document(3))
    door.intercept = lambda request: request["pages"] == "2" and refusal("too_large", "Too fine.")
    done = convert(door, "a.pdf")
    assert (done.exit_code, pages_in("out/a.md")) == (1, [1, 3])
    assert "error: 'a.pdf': page 2: Too fine." in done.stderr
    assert "Page 2 could not be read" in Path("out/a.md").read_text()
    door.reset()
    assert convert(door, "a.pdf").exit_code == 0
    assert (asked(door), pages_in("out/a.md")) == ([2], [1, 2, 3])


def test_a_changed_document_is_converted_again_but_an_edit_is_never_lost(door):
    Path("a.pdf").write_bytes(document(2))
    convert(door, "a.pdf", "--pages", "2")
    convert(door, "a.pdf")
    assert (asked(door), pages_in("out/a.md")) == ([1, 2], [1, 2])
    Path("a.pdf").write_bytes(document(1, "the sequel"))
    convert(door, "a.pdf")
    assert "the sequel" in Path("out/a.md").read_text()

    Path("out/a.md").write_text("Corrected")
    assert convert(door, "a.pdf").exit_code == 0
    Path("a.pdf").write_bytes(document(3))
    done = convert(door, "a.pdf")
    assert (done.exit_code, Path("out/a.md").read_text()) == (1, "Corrected")
    assert "Move it away" in done.stderr


def test_a_folder_as_people_keep_one(door):
    Path("in/deep").mkdir(parents=True)
    for name in "a.pdf", "deep/a.PDF", "v1.2 [final] é.pdf":
        Path("in", name).write_bytes(document(1))
    mosaic(1, (64, 64)).save("in/a.png")
    Path("in/broken.pdf").write_bytes(b"%PDF-1.7")
    Path("in/notes.txt").write_text("not a document")
    done = convert(door, "in", "in/a.pdf", "--max-new-tokens", 2)
    written = {path.relative_to("out").as_posix() for path in Path("out").rglob("*.md")}
    assert written == {"a.pdf.md", "a.png.md", "deep/a.md", "v1.2 [final] é.md"}
    assert (done.exit_code, done.stdout) == (1, "4 of 5 documents are complete in out.\n")
    assert "`broken.pdf` is a PDF that is damaged" in done.stderr
    assert "notes.txt': It is neither a PDF nor a picture" in done.stderr


def test_a_large_file_is_sent_once_for_several_pages(door):
    noise = stream(random.Random(0).randbytes(5 * 2**20), "/Subtype/Form /BBox[0 0 1 1]")
    heavy = one_page(more=[noise], also="/XObject<</Unused 5 0 R>>")
    Path("a.pdf").write_bytes(merge([document(5), heavy]))
    convert(door, "a.pdf", "--pages", "1-5", "--to", "text")
    assert sorted(request["pages"] for request in door.requests) == ["1,2,3", "4,5"]
    assert pages_in("out/a.txt") == [1, 2, 3, 4, 5]


def test_no_two_documents_get_one_name():
    draw = random.Random(0)
    for _ in range(300):
        sources = {}
        for _ in range(draw.randint(1, 8)):
            name = draw.choice(["a", "A", "a.pdf", "a-2", "x/a"]) + draw.choice(
                [".pdf", ".png", ""]
            )
            sources[Path(draw.choice(["x", "y", "y/x"]), name)] = Path(name)
        names = output_names(sources, ".md")
        assert len({str(name).casefold() for name in names.values()}) == len(sources), names
        assert all(name.suffix == ".md" and ".." not in name.parts for name in names.values())


def test_a_sound_text_layer_needs_no_model_nor_does_a_finished_batch(tiny, tmp_path):
    def run(*words):
        done = subprocess.run([*WITHOUT_TORCH, *words], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr

    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "a.pdf").write_bytes(document(2))
    run("convert", "in", "--out", "out", "--text-layer", "--model", "./not-here")
    assert pages_in(tmp_path / "out" / "a.md") == [1, 2]

    words = "batch", tmp_path / "in", "--convert", "text", "--out", tmp_path / "results.jsonl"
    (tmp_path / "request.json").write_text('{"max_new_tokens": 1, "max_image_tokens": 16}')
    words += "--request", tmp_path / "request.json", "--model", tiny()[0]
    assert "has 1 rows" in invoke(*words).stdout
    run(*words)

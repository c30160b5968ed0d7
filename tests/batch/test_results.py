"""`vlscore batch` over a folder that changes: every row belongs to its file's content."""

import base64
import json
import os
import random
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

from processing.errors import RequestError, StartupError
from vlscore.batch.journal import Journal
from vlscore.batch.request import read_request, request_id
from vlscore.batch.results import read_results
from vlscore.client.local import shaping
from vlscore.command import batch as command
from vlscore.contract.review import doubts
from vlscore.contract.settings import Settings

from ..support.commands import WITHOUT_TORCH
from ..support.front_door import KEY, front_door
from ..support.server import ROOT
from .stand_in import StandIn, pdf, reply_to

OUT = Path("results.jsonl")


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


def batch(folder="in", client=None, out=OUT, **flags):
    """What the model was asked."""
    client = client or StandIn()
    command.run(Path(folder), None, Path(out), flags or {"preset": "invoice"}, client)
    return client.asked


def answers(path=OUT, gone=False):
    rows = read_results(Path(path))
    assert gone or len({row.file for row in rows}) == len(rows)
    return {row.file: row.reply.result for row in rows if row.gone == gone}


def test_a_changed_file_is_read_again_and_its_old_row_is_set_aside(capsys):
    put("in/a.pdf", pdf("january"))
    before = os.stat("in/a.pdf")
    batch()
    put("in/a.pdf", pdf("februar"))  # the same size, and then the same time
    os.utime("in/a.pdf", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert batch() == ["februar"]
    assert answers() == {"a.pdf": "februar"}
    assert answers("results.outdated.jsonl") == {"a.pdf": "january"}
    assert "results.outdated.jsonl: 'a.pdf'" in capsys.readouterr().err


def test_a_renamed_swapped_or_copied_file_is_not_read_again(capsys):
    for name in "abc":
        put(f"in/{name}.pdf", pdf(name))
    batch()
    put("in/a.pdf", pdf("b"))
    put("in/b.pdf", pdf("a"))
    put("in/copy.pdf", pdf("a"))
    os.renames("in/c.pdf", "in/paid/c.pdf")
    assert batch() == []
    assert answers() == {"a.pdf": "b", "b.pdf": "a", "copy.pdf": "a", "paid/c.pdf": "c"}
    assert "'c.pdf' to 'paid/c.pdf'" in capsys.readouterr().err
    assert not Path("results.outdated.jsonl").exists()


def test_a_row_whose_file_has_gone_is_kept_and_named(capsys):
    put("in/a.pdf", pdf("a"))
    batch()
    os.unlink("in/a.pdf")
    batch()
    assert answers(gone=True) == {"a.pdf": "a"}
    assert "rows are kept: 'a.pdf'" in capsys.readouterr().err
    put("in/a.pdf", pdf("a"))
    assert (batch(), answers()) == ([], {"a.pdf": "a"})


@pytest.mark.parametrize("january_is_deleted", [False, True])
def test_another_folder_neither_replaces_nor_inherits_rows(january_is_deleted):
    for month in "january", "february":
        put(f"{month}/scan001.pdf", pdf(month))
        put(f"{month}/terms.pdf", pdf("terms"))
    batch("january")
    before = OUT.read_bytes()
    if january_is_deleted:
        shutil.rmtree("january")
    with pytest.raises(StartupError, match=r"another folder, '.*january'"):
        batch("february")
    assert OUT.read_bytes() == before


def test_a_folder_may_move_with_or_without_its_results():
    put("work/in/a.pdf", pdf("a"))
    batch("work/in", out="work/r.jsonl")
    shutil.copytree("work", "copy")
    assert batch("copy/in", out="copy/r.jsonl") == []
    os.rename("work/in", "archive")
    assert batch("archive", out="work/r.jsonl") == []


def test_what_cannot_be_opened_is_reported_and_tried_again(capsys, monkeypatch):
    put("in/march/old.pdf", pdf("old"))
    batch()
    put("in/march/new.pdf", pdf("new"))
    os.symlink("../share/b.pdf", "in/b.pdf")

    def scandir(path, scandir=os.scandir):  # root is never denied
        if str(path).endswith("march"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        batch()
    assert answers() == {"march/old.pdf": "old", "march": None, "b.pdf": None}
    assert "'march': The folder could not be opened" in capsys.readouterr().err
    put("share/b.pdf", pdf("b"))
    batch()
    assert answers() == {"march/old.pdf": "old", "march/new.pdf": "new", "b.pdf": "b"}


@pytest.mark.parametrize(
    ("reply", "is_asked_again"),
    [
        ({"result": "a", "finish_reason": "deadline"}, True),
        ({"answers": {"q": {"result": "a", "finish_reason": "deadline"}}}, True),
        (RequestError("deadline_too_short", "No.").as_json(), True),
        (RequestError("overloaded", "No.").as_json(), True),
        ({"result": "a", "finish_reason": "length"}, False),
        (RequestError("invalid_image", "No.").as_json(), False),
    ],
)
def test_a_row_is_asked_again_only_if_that_may_cure_it(reply, is_asked_again):
    put("in/a.pdf", pdf("a"))
    batch(client=StandIn(rewrite=lambda _: reply))
    assert (batch(), len(answers())) == (["a"] * is_asked_again, 1)


def test_a_broken_off_run_keeps_a_long_documents_pages():
    put("in/a.pdf", pdf("a", 5))
    with pytest.raises(StartupError, match="broke off"):
        batch(client=StandIn(3), convert="text")
    assert batch(convert="text") == ["a page 4", "a page 5"]
    assert answers() == {"a.pdf": "\n\n".join(f"a page {n}" for n in range(1, 6))}
    assert sorted(os.listdir()) == ["in", "results.jsonl"]


def change_at_random(draw, files):
    """`files` follows the folder, with each name's tag."""
    for _ in range(draw.randint(1, 4)):
        name, other = (f"{draw.choice(['', 'x/'])}{draw.randrange(4)}.pdf" for _ in "12")
        match draw.choice(["write", "write", "copy", "move", "delete"]):
            case "copy" if other in files:
                files[name] = files[other]
            case "move" if other in files:
                files[name] = files.pop(other)
            case "delete":
                files.pop(name, None)
            case _:
                files[name] = f"t{draw.getrandbits(32)}"
    shutil.rmtree("in", ignore_errors=True)
    os.mkdir("in")
    for name, tag in files.items():
        put(f"in/{name}", pdf(tag, 2))


def assert_nothing_is_lost(answered):
    """Add the answers that are stored now, and see that every earlier one still is."""
    stored = {row.reply.result for path in Path().glob("*.jsonl") for row in read_results(path)}
    assert answered <= stored
    answered |= stored


@pytest.mark.parametrize("seed", range(3))
def test_a_folder_that_changes_at_random_between_runs_that_break_off(seed):
    draw, files, answered = random.Random(seed), {}, set()
    for _ in range(25):
        change_at_random(draw, files)
        client = StandIn(draw.choice([0, 1, 2, 99]))
        try:
            batch(client=client)
            assert answers() == files
        except StartupError:
            with OUT.open("a") as file:
                file.write('{"file": "0.pdf", "form'[: draw.randrange(24)])
        assert all(files[name] == tag for name, tag in answers().items())
        assert len(set(client.asked)) == len(client.asked)
        assert_nothing_is_lost(answered)


def test_a_folder_that_changes_at_random_between_runs_that_are_killed():
    draw, files, answered = random.Random(0), {}, set()

    def answer(request):
        if draw.random() < risk:
            threading.Timer(draw.random() / 50, process.kill).start()
        time.sleep(0.01)
        return 200, {}, reply_to(base64.b64decode(request["file"]), request["pages"])

    environment = os.environ | {"VLSCORE_KEY": KEY, "PYTHONPATH": str(ROOT)}
    with front_door(None) as door:
        door.intercept = answer
        for risk in [0.3, 0.3, 0.3, 0] * 2:
            change_at_random(random.Random(len(answered) + len(door.requests)), files)
            words = "batch", "in", "--convert", "text", "--endpoint", door.url
            process = subprocess.Popen([*WITHOUT_TORCH, *words], env=environment)
            assert process.wait(120) in (0, -9)
            expected = {name: f"{tag} page 1\n\n{tag} page 2" for name, tag in files.items()}
            assert answers().items() <= expected.items()
            assert risk or answers() == expected
            assert_nothing_is_lost(answered)


def test_a_half_done_results_file_of_25cdc8b_resumes(stored):
    before = [json.loads(line) for line in OUT.read_text().splitlines()]
    assert batch() == ["new"]
    a, b, c = read_results(OUT)
    assert (a.file, b.file, c.file) == ("a.pdf", "b.pdf", "c.pdf")
    assert [(row.reply.data, row.reply.confidence) for row in (a, b)] == [
        (row["data"], row["confidence"]) for row in before
    ]
    put("in/a.pdf", pdf("corrected"))
    assert batch() == ["corrected"]


def test_a_row_of_25cdc8b_gets_its_pointers(stored):
    check, warning = doubts(read_results(OUT)[0].reply)
    assert ({*check.pointers}, warning.pointers) == ({"/total", "/subtotal", "/tax"}, ("/date",))


@pytest.mark.parametrize("change", ["newer", "older, with other pages"])
def test_a_row_of_25cdc8b_does_not_outlive_its_file(stored, change):
    put("in/a.pdf", pdf("corrected", 3 if change == "newer" else 1))
    when = OUT.stat().st_mtime + (1 if change == "newer" else -60)
    os.utime("in/a.pdf", (when, when))
    assert batch() == ["corrected", "new"]


def test_the_request_id_of_the_first_release_never_changes():
    put("request.json", b'{"Prompt": "Go", "labels": ["a", "b"], "max_tokens": "9"}')
    request = read_request(Path("request.json"), Settings(), preset=None, prompt_cache_key="k")
    assert request_id(request, ["weights", shaping(Settings())]) == "661bfa3c2a73ad57"
    assert (
        request_id(request, ["weights", shaping(Settings(skip_blank=True))]) != "661bfa3c2a73ad57"
    )


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\r"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]
)
def test_results_resume_as_an_editor_saves_them(encoding, newline):
    put("in/a.pdf", pdf("é"))
    batch()
    text = json.dumps(json.loads(OUT.read_text()), ensure_ascii=False)
    OUT.write_text(f"{text}\n\n ", encoding, newline=newline)
    put("in/b.pdf", pdf("b"))
    assert (batch(), answers()) == (["b"], {"a.pdf": "é", "b.pdf": "b"})


@pytest.mark.parametrize("text", ["my notes", "a,b\n1,2\n", '{"a": 1}\n'])
def test_another_kind_of_file_is_never_overwritten(text):
    put("in/a.pdf", pdf("a"))
    OUT.write_text(text)
    with pytest.raises(StartupError, match="not a row"):
        batch()
    assert OUT.read_text() == text


def test_only_one_run_writes_a_results_file():
    with Journal(OUT) as journal:
        journal.rewrite([])
        with pytest.raises(StartupError, match="Another batch"):
            Journal(OUT)

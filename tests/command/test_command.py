"""The `vlscore` command."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from unittest import mock

import numpy as np
import pytest
import yaml
from PIL import Image

import batch_score
from processing.errors import StartupError
from vlscore.command import check
from vlscore.contract.settings import Settings
from vlscore.engine.loading.weights_cache import CacheFolder
from vlscore.invoices.presets import SCHEMAS

from ..conftest import SMOLVLM
from ..support.commands import document, invoke, merge, rows_of
from ..support.pdfs import one_page, printed
from ..support.pictures import b64, clip, mosaic
from ..support.scripted import writing
from ..support.server import ROOT, Server, wait_for

COMMAND = [sys.executable, "-m", "vlscore"]


@pytest.fixture
def picture(tmp_path):
    mosaic(1).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


def test_ask_with_each_task(tiny, score, picture, tmp_path):
    def ask(*words):
        return invoke(
            "ask", picture, "--model", tiny()[0], "--max-new-tokens", 60, *words
        ).stdout.removesuffix("\n")

    def expected(**fields):
        return score(image=b64(mosaic(1)), max_new_tokens=60, **fields)

    schema = {"type": "array", "items": {"type": "boolean"}, "maxItems": 2}
    (tmp_path / "schema.json").write_text(json.dumps(schema), "utf-16")
    assert ask("--prompt", "Go") == expected(prompt="Go")["result"]
    assert json.loads(ask("--schema", tmp_path / "schema.json")) == expected(schema=schema)["data"]
    assert (
        json.loads(ask("--labels", "a, b", "--json"))["probabilities"]
        == expected(labels=["a", "b"])["probabilities"]
    )


def test_ask_draws_the_boxes(tiny, score, picture, tmp_path):
    with writing(score, '[{"bbox_2d": [250, 250, 750, 750], "label": "cat"}]'):
        out = invoke(
            "ask", picture, "--model", tiny()[0], "--locate", "cats", "--draw", tmp_path / "out.png"
        )
    assert json.loads(out.stdout) == [{"label": "cat", "box": [80, 64, 240, 192]}]
    drawn = Image.open(tmp_path / "out.png")
    assert drawn.getpixel((80, 150)) == drawn.getpixel((240, 150)) == (255, 0, 0)
    assert drawn.getpixel((160, 150)) == mosaic(1).getpixel((160, 150))


def test_ask_draws_the_sources_on_each_page_that_has_one(tiny, score, tmp_path):
    (pdf := tmp_path / "a.pdf").write_bytes(
        merge([one_page(printed(w)) for w in "Ay Bee Cy".split()])
    )
    schema = json.dumps({"type": "array", "items": {"type": "string"}})
    words = "ask", pdf, "--model", tiny()[0], "--schema", schema, "--no-recheck", "--json"
    with writing(score, '["Bee", "Cy", "Dee"]'):
        sources = json.loads(invoke(*words, "--draw", tmp_path / "out.png").stdout)["sources"]
    assert [source["page"] for source in sources.values()] == [2, 3]
    drawn = np.asarray(Image.open(tmp_path / "out.png"))
    scale = drawn.shape[1] / 300
    assert len(drawn) == pytest.approx(2 * 200 * scale, abs=2)
    for sheet, source in zip(np.array_split(drawn, 2), sources.values(), strict=True):
        down, across = np.nonzero((sheet == (255, 0, 0)).all(axis=2))
        left, _, right, bottom = source["box"]  # its label is above
        found = across.min() / scale, across.max() / scale, down.max() / scale
        assert found == pytest.approx((left, right, bottom), abs=2)


def test_a_model_that_cannot_be_downloaded_gives_one_line_with_the_cure():
    demo = [sys.executable, ROOT / "examples" / "demo.py", "nobody/nothing"]
    done = subprocess.run(
        demo, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True
    )
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert "could not be downloaded" in line
    assert "vlscore download nobody/nothing" in line


def test_download_fills_the_folder_that_the_deployment_registers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke("download", SMOLVLM)
    folder = tmp_path / yaml.safe_load((ROOT / "deployment.yml").read_text())["model"]["path"]
    names = {path.name for path in (folder / "SmolVLM-256M-Instruct").iterdir()}
    assert {"config.json", "model.safetensors", "tokenizer.json"} <= names
    assert "onnx" not in names


def test_check_passes_a_good_deployment_and_names_each_problem(tiny, picture, tmp_path):
    good = invoke(
        "check",
        picture,
        "--model",
        tiny()[0],
        "--deployment",
        ROOT / "deployment.yml",
        "--tokens",
        8,
        "--max-kl",
        0.2,
    )
    assert good.exit_code == 0, good.stdout
    assert "Over 8 tokens: mean KL 0." in good.stdout
    assert "The precision to use is int8." in good.stdout

    fields = yaml.safe_load((ROOT / "deployment.yml").read_text())
    fields |= {
        "instance_type": "Standard_DS1_v2",
        "instance_count": 0,
        "model": {"path": str(tiny()[0])},
    }
    fields["environment_variables"] |= {
        "VLSCORE_DEADLINE_MS": "10",
        "VLSCORE_MAX_NEW_TOKENS": "9000",
    }
    fields["request_settings"]["max_concurrent_requests_per_instance"] = 6
    (tmp_path / "deployment.yml").write_text(yaml.safe_dump(fields))
    bad = subprocess.run(
        [*COMMAND, "check", "--tokens", "8", "--max-kl", "1e-9"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert bad.returncode == 1
    for words in (
        "instance_count",
        "larger instance_type",
        "past the deadline",
        "PRECISION to float32",
    ):
        assert words in bad.stdout, bad.stdout + bad.stderr
    assert "at w8a16" in bad.stdout, "it is tried before float32 is advised"


def test_check_times_a_start_with_no_packed_weights(tiny, picture, tmp_path):
    settings = Settings(model=str(tiny()[0]), weights_cache_dir=tmp_path, weights_cache_mb=100)
    with mock.patch.object(CacheFolder, "entry") as entry:
        check.measure(check.Trial([picture], None, 2), settings, None)
    entry.assert_not_called()


def test_a_killed_batch_resumes_with_each_file_once(tiny, score, tmp_path):
    folder, out, request = tmp_path / "scans", tmp_path / "results.jsonl", tmp_path / "request.json"
    (folder / "more").mkdir(parents=True)
    for number in range(40):
        mosaic(number).save(folder / f"{number}.png")
    (folder / "more" / "clip.mp4").write_bytes(clip([mosaic(1, (64, 64))] * 2, 2))
    (folder / "notes.txt").write_text("not a picture")
    (folder / ".DS_Store").touch()
    (folder / "linked").symlink_to(folder / "more")
    fields = {"prompt": "Go", "max_new_tokens": 60, "deadline_ms": 1}
    request.write_text(json.dumps(fields))
    words = ["batch", folder, "--request", request, "--out", out, "--model", tiny()[0]]

    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: out.exists() and out.read_text().count("\n") >= 2, 300)
        first.kill()
    whole = out.read_bytes()
    assert whole.count(b"\n") < 42
    out.write_bytes(whole[:-25])  # as if the kill had come in mid-row

    resumed = invoke(*words)
    assert "42 rows, of which 1 are errors" in resumed.stdout
    assert "'linked' is a link to a folder, and was passed over" in resumed.stderr
    rows = {row["file"]: row for row in rows_of(out)}
    assert len(rows) == len(rows_of(out)) == 42
    assert (
        rows["7.png"]["result"]
        == score(image=b64(mosaic(7)), prompt="Go", max_new_tokens=60)["result"]
    )
    assert rows["notes.txt"]["error"]["code"] == "invalid_image"
    assert rows["more/clip.mp4"]["videos"][0]["frames"] == 2

    finished = out.read_bytes()
    request.write_text(json.dumps(fields | {"prompt": "Stop"}))
    with pytest.raises(StartupError, match="another request"):
        invoke(*words)
    assert out.read_bytes() == finished


def test_the_summary_counts_what_is_wrong_with_rows_that_are_no_errors(tiny, score, tmp_path):
    (folder := tmp_path / "in").mkdir()
    words = ["batch", folder, "--out", tmp_path / "out", "--model", tiny()[0], "--no-recheck"]
    wrong = dict.fromkeys(SCHEMAS["receipt"]["properties"])
    wrong |= {"line_items": [], "subtotal": 10, "tax": 1, "total": 99, "document_type": "receipt"}
    del wrong["currency_code"]  # a rule gives it
    mosaic(1).save(folder / "a.png")
    with writing(score, json.dumps(wrong)):
        summary = invoke(*words, "--preset", "receipt").stdout
    assert "1 rows, of which 0 are errors. Of the rest: 1 with a failed check." in summary

    (tmp_path / "out").unlink()
    (tmp_path / "request.json").write_text('{"preset": "receipt", "max_tokens": 3}')
    (folder / "b.pdf").write_bytes(document(2))
    for _ in "run", "resumed":
        summary = invoke(*words, "--request", tmp_path / "request.json", "--each-page").stdout
        assert "Of the rest: 2 with no data, 2 with an answer that was cut short." in summary


def test_the_batch_endpoint_finishes_a_document_of_any_length(tiny, tmp_path, monkeypatch):
    (tmp_path / "request.json").write_text('{"convert": "text", "text_layer": true}')
    (tmp_path / "long.pdf").write_bytes(document(40))
    monkeypatch.setenv("VLSCORE_MODEL", str(tiny()[0]))
    monkeypatch.setenv("VLSCORE_BATCH_REQUEST", str(tmp_path / "request.json"))
    monkeypatch.setenv("VLSCORE_DEADLINE_MS", "1")
    batch_score.init()
    try:
        [row] = map(json.loads, batch_score.run([str(tmp_path / "long.pdf")]))
    finally:
        batch_score.client.__exit__()
    assert re.findall(r"page (\d+) of", row["result"]) == [str(n) for n in range(1, 41)]
    assert (row["next_pages"], row["finish_reason"]) == (None, "stop")


def test_eval_runs_the_files_that_the_truth_names(tiny, score, tmp_path):
    for number in range(3):
        mosaic(number).save(tmp_path / f"{number}.png")
    (tmp_path / "request.json").write_text('{"labels": ["cat", "dog"]}')
    answers = [score(image=b64(mosaic(n)), labels=["cat", "dog"])["result"] for n in (0, 1)]
    other = {"cat": "dog", "dog": "cat"}[answers[1]]
    (tmp_path / "truth.csv").write_text(f"file,animal\n0.png,{answers[0]}\n1.png,{other}")
    words = ["eval", tmp_path, "--truth", tmp_path / "truth.csv", "--json", "--model", tiny()[0]]
    out = tmp_path / "results.jsonl"
    figures = json.loads(
        invoke(*words, "--request", tmp_path / "request.json", "--out", out).stdout
    )
    assert figures["fields"] == {"animal": {"right": 1, "near": 0, "wrong": 1, "total": 2}}
    assert sorted(row["file"] for row in rows_of(out)) == ["0.png", "1.png"]

    (tmp_path / "truth.csv").write_text("file,total\n0.png,RM 7.50\n2.png,9.00")
    with writing(score, '{"total": 7.5}'):  # with no request, the columns are the schema
        [mistake] = json.loads(invoke(*words).stdout)["mistakes"]
    assert (mistake["file"], mistake["value"]) == ("2.png", 7.5)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, tiny, picture, tmp_path):
    def run(*words, **options):
        return subprocess.run(
            words, check=True, capture_output=True, text=True, **{"cwd": tmp_path} | options
        ).stdout

    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "model", "__pycache__"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, clone)
        target = next(tmp_path.glob("*.whl"))
    else:
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        for words in ["init"], ["add", "."], [*identity, "commit", "-m", "Test"]:
            run("git", *words, cwd=clone)
        target = f"git+file://{clone}"
    # It borrows our dependencies as a plain folder, in which the editable install does not count.
    venv.create(home := tmp_path / "env", symlinks=True)
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    run(
        home / "bin" / "python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        target,
    )
    shutil.rmtree(clone)
    assert run(home / "bin" / "python", "-c", "import vlscore; print(vlscore.__file__)").startswith(
        str(home)
    )

    installed = next(home.glob("lib/*/site-packages"))
    assert all((installed / name).is_file() for name in ("score.py", "vlscore/py.typed"))

    command = home / "bin" / "vlscore"
    [record] = installed.glob("vlscore-*.dist-info")
    assert run(command, "--version").split() == record.stem.split("-")
    answer = run(command, "ask", picture.name, "--model", tiny()[0], "--max-new-tokens", "8")
    model = os.path.relpath(tiny()[0], tmp_path)
    with Server(
        tmp_path, [command, "serve", "--model", model, "--port", "{port}"], root=tmp_path
    ) as server:
        assert (
            server.post({"image": b64(mosaic(1)), "max_new_tokens": 8})[1]["result"]
            == answer.strip()
            != ""
        )
        assert server.is_alive(route="/swagger.json?version=3")
        assert "main thread" not in server.log()

        (tmp_path / "a.pdf").write_bytes(document(1))
        run(command, "convert", "a.pdf", "--out", ".", "--text-layer", "--endpoint", server.url)
        assert "page 1 of" in (tmp_path / "a.md").read_text()
        ui = [command, "ui", "--endpoint", server.url, "--port", "{port}"]
        with Server(tmp_path, ui, root=tmp_path) as playground:
            assert playground.is_alive(route="/config")

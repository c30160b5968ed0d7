"""`vlscore ui` in headless Chromium, before a stand-in front door and the real server."""

import io
import json
import os
import re
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from base64 import b64decode
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from vlscore.client.local import Local
from vlscore.client.viewer import Viewer
from vlscore.contract.request import Upload
from vlscore.contract.settings import Settings
from vlscore.playground.run import Run
from vlscore.playground.snippets import as_curl, as_python
from vlscore.wire.scoring import ScoringRequest

from ..support.browser import chromium
from ..support.commands import WITHOUT_TORCH, document
from ..support.front_door import KEY, front_door, refusal
from ..support.pictures import b64, clip, mosaic
from ..support.server import Server, wait_for

PICTURE = b64decode(b64(mosaic(1)))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def door(server):
    with front_door(server) as door:
        yield door


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """The playground's temporary folder."""
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def playground(door, scratch, tmp_path_factory):
    command = [*WITHOUT_TORCH, "ui", "--endpoint", door.url, "--port", "{port}"]
    logs = tmp_path_factory.mktemp("ui")
    environment = {"VLSCORE_KEY": KEY, "VLSCORE_MAX_NEW_TOKENS": "16", "TMPDIR": str(scratch)}
    with Server(logs, command, **environment) as running:
        wait_for(lambda: "The playground is at" in running.log())
        yield running
        running.process.terminate()
        assert running.process.wait(60) == 0, "it ends well, and has not imported torch"
        assert "Traceback" not in running.log()
    assert not list(scratch.iterdir())


class Tab:
    """The page, as a person uses it."""

    def __init__(self, page, url):
        self.page, self.fetched = page, []
        page.on("request", lambda request: self.fetched.append(request.url))
        page.goto(url)
        self.status, self.details = page.locator("#status"), page.locator("#details")
        self.answer = page.locator("#answer textarea")

    def drop(self, name, data):
        if (clear := self.page.get_by_label("Clear", exact=True)).count():
            clear.click()
        expect(self.status).to_contain_text("Drop a file")
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
        self.page.locator("input[type=file]").set_input_files(file)
        expect(self.status).not_to_contain_text("Drop a file")

    def choose(self, job, **typed):
        self.page.get_by_role("tab", name=job).click()
        for label, text in typed.items():
            self.page.get_by_label(label).fill(text)

    def run(self, ending="Done"):
        self.page.get_by_role("button", name="Run").click()
        expect(self.status).to_contain_text(ending)

    def rows(self):
        return [row.split("\t") for row in self.details.locator("tr").all_inner_texts()[1:]]

    def download(self, name):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=f"Download {name}").click()
        assert started.value.suggested_filename == name
        return Path(started.value.path()).read_text()

    def sheet(self, description):
        url = self.page.get_by_alt_text(description).get_attribute("src")
        return Image.open(io.BytesIO(b64decode(url.partition(",")[2])))


@pytest.fixture(scope="module")
def open_tab(browser, playground):
    return Tab(browser.new_page(viewport={"width": 1400, "height": 900}), playground.url)


@pytest.fixture
def tab(open_tab, door, playground, scratch):
    """One tab serves every test. Whatever a test did, nothing was left on disk or fetched."""
    door.reset()
    yield open_tab
    assert not [path for path in scratch.rglob("*") if path.is_file()]
    assert not [url for url in open_tab.fetched if not url.startswith((playground.url, "data:"))]
    assert KEY not in open_tab.page.content()


def test_ask_is_retried_and_its_answer_can_be_downloaded(tab, door):
    tab.drop("photo.png", PICTURE)
    tab.choose("Ask", Question="Go")
    door.script.append(refusal("overloaded"))
    tab.run()
    expected = door.behind.post({"image": b64(PICTURE), "prompt": "Go", "max_tokens": 16})[1][
        "result"
    ]
    assert tab.download("photo.txt") == expected + "\n"
    assert json.loads(tab.download("photo.reply.json"))["result"] == expected
    tab.page.get_by_role("button", name="The same request as code").click()
    expect(tab.page.locator("#curl")).to_contain_text("Bearer $VLSCORE_KEY")
    expect(tab.page.locator("#python")).to_contain_text("'prompt': 'Go'")
    tab.page.get_by_role("button", name="The same request as code").click()


def test_classify_a_clip(tab, door):
    tab.drop("clip.mp4", video := clip([mosaic(1, (64, 64))] * 2, 2))
    tab.choose("Classify", Labels="cat, dog")
    tab.run()
    shares = door.behind.post({"video": b64(video), "labels": "cat,dog"})[1]["probabilities"]
    expected = {label: f"{share:.0%}" for label, share in shares.items()}
    assert {row[0]: row[2].strip() for row in tab.rows()} == expected


def test_extract_shows_each_fields_confidence_and_source(tab, door):
    tab.drop("report.pdf", document(2))
    tab.choose("Extract")
    tab.page.get_by_label("my own schema").check()
    fields = {"where": {"enum": ["page 2 of the report"]}, "paid": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    tab.page.get_by_label("JSON Schema").fill(json.dumps(schema))
    tab.run()
    reply = json.loads(tab.download("report.reply.json"))
    where, paid = ([cell.strip() for cell in row] for row in tab.rows())
    assert where[:2] + where[3:] == ["where", "page 2 of the report", "2"]
    assert paid[1:3] == [json.dumps(reply["data"]["paid"]), f"{reply['confidence']['/paid']:.0%}"]
    tab.sheet("Page 2, with 1 boxes")

    tab.page.get_by_label("receipt", exact=True).check()
    checks = [{"name": "total", "passed": False, "message": "It does not add up."}]
    door.script.append((200, {}, reply | {"checks": checks}))
    tab.run()
    expect(tab.details).to_contain_text("It does not add up.")
    assert (door.requests[-1]["preset"], "schema" in door.requests[-1]) == ("receipt", False)


def test_locate_draws_its_boxes_and_a_models_words_stay_text(tab, door):
    markup = (
        f'<img src="{door.url}" onerror="document.title=1"><script>document.title=1</script>'
        f"![a]({door.url}) ${{document.title=1}} {{{{value}}}} `@children`"
    )
    _, reply = door.behind.post({"image": b64(PICTURE), "max_tokens": 1})
    found = [{"label": markup, "box": [80, 64, 240, 192]}]
    warnings = [{"code": "no_data", "message": markup}]
    door.script.append(
        (200, {}, reply | {"result": markup, "objects": found, "warnings": warnings})
    )
    tab.drop("photo.png", PICTURE)
    tab.choose("Locate", **{"What to find": "cats"})
    tab.run()
    assert door.requests[-1]["locate"] == "cats"
    expect(tab.answer).to_have_value(markup)
    assert tab.rows()[0][:2] == [markup, "80, 64, 240, 192"]
    assert tab.details.inner_text().count(markup) == 2
    red, green, blue = tab.sheet("Page 1, with 1 boxes").getpixel((80, 150))
    assert red > 200 > 60 > max(green, blue)

    door.script.append(refusal("unsupported", markup))
    tab.run(markup)
    assert tab.page.title() == "vlscore"


def test_an_error_says_its_cause_and_the_page_goes_on(tab, door):
    tab.drop("broken.pdf", b"%PDF-1.7")
    expect(tab.page.get_by_role("alert")).to_contain_text("`broken.pdf` is a PDF that is damaged")
    expect(tab.page.get_by_role("button", name="Run")).to_be_disabled()
    tab.drop("photo.png", PICTURE)
    tab.choose("Locate", **{"What to find": ""})
    tab.run("Say what to find")
    tab.choose("Classify", Labels="a, b")
    door.script.append((401, {}, f"Bearer {KEY} is wrong"))
    tab.run("Set VLSCORE_KEY")
    tab.run()


def test_a_long_pdf_is_converted_as_it_comes_and_can_be_stopped(tab, door):
    tab.drop("long.pdf", document(40))
    tab.choose("Ask")
    tab.run("each_page")
    tab.choose("Convert")
    tab.page.get_by_label("Use the PDF's own text").check()
    released = threading.Event()
    door.intercept = lambda request: int(request["pages"]) > 5 and not released.wait(60)
    tab.run("5 of 40 pages are done")
    expect(tab.answer).to_have_value(re.compile("page 5 of"))
    tab.page.get_by_role("button", name="Stop").click()
    expect(tab.status).to_have_text("Stopped.")
    assert "page 5 of" in tab.download("long.md")
    released.set()

    tab.run("Done: 40 pages")
    assert re.findall(r"page (\d+) of", tab.download("long.md")) == [str(n) for n in range(1, 41)]
    assert len(door.requests) <= 1 + 9 + 40, "what was stopped asked for no more"
    tab.page.get_by_label("Page, of 40").fill("33")
    tab.sheet("Page 33")


def test_the_server_answers_to_no_other_name_and_keeps_the_key(playground):
    with urllib.request.urlopen(playground.url + "/config") as response:
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        assert KEY not in (config := response.read().decode())
    assert json.loads(config)["analytics_enabled"] is False
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(urllib.request.Request(playground.url, None, {"Host": "a.invalid"}))


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": '@it\'s "$(echo 1)" `é`;type=x\n{name}', "max_tokens": 4},
        {"labels": ["a, b", "<c"], "multi_label": True, "pages": "2"},
        {"convert": "text", "text_layer": True},
    ],
)
def test_the_copied_code_sends_the_same_request(server, tmp_path, fields):
    upload = Upload(document(2), '-it\'s "$a";b,\\c.pdf')
    (tmp_path / upload.param).write_bytes(upload.data)
    given = ScoringRequest.read(fields, Settings()), upload, f"{server.url}/score", True
    _, expected = server.post(fields | {"file": b64(upload.data)})

    def output(*words):
        environment = os.environ | {"VLSCORE_KEY": KEY}
        return subprocess.check_output(words, cwd=tmp_path, env=environment, text=True, timeout=120)

    reply = json.loads(output("sh", "-c", as_curl(*given)))
    assert (reply["result"], reply["images"]) == (expected["result"], expected["images"])
    printed = output(sys.executable, "-c", as_python(*given))
    for answer in expected.get("pages", [expected]):
        assert f"'result': {answer['result']!r}" in printed


def test_stop_frees_a_local_model(tiny):
    settings, upload = Settings(model=str(tiny()[0])), Upload(document(20), "a.pdf")
    endless = {"max_tokens": 9000, "stop_on_repetition": False}
    with Local(settings) as client, Viewer(settings) as viewer:
        admission = client._service.admission
        for fields in endless | {"pages": "1"}, endless | {"each_page": True}:
            run = Run(client, viewer, upload, fields)
            wait_for(lambda run=run: run.text or (run.page_count and admission.count))
            run.stop.set()
            assert run.ended.wait(60)
            wait_for(lambda: not admission.count)
            assert (run.error, run.reply) == ("", None)

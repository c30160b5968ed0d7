"""`vlscore ui` in headless Chromium, before a stand-in front door and the real server."""

import json
import re
import urllib.error
import urllib.request
from base64 import b64decode
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from ..support.browser import chromium
from ..support.commands import WITHOUT_TORCH, document
from ..support.front_door import HANG_UP, KEY, events, front_door, held, refusal
from ..support.pictures import b64, clip, mosaic
from ..support.server import Server, free_port, wait_for
from .tab import Tab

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
    dead = f"127.0.0.1:{free_port()}"
    environment |= {"HTTP_PROXY": f"http://{dead}", "ALL_PROXY": f"socks5://{dead}"}
    environment |= {"no_proxy": "", "NO_PROXY": ""}
    with Server(logs, command, **environment) as running:
        wait_for(lambda: "The playground is at" in running.log())
        yield running
        running.process.terminate()
        assert running.process.wait(60) == 0, "it ends well, and has not imported torch"
        assert "Traceback" not in running.log()
    assert not list(scratch.iterdir())


@pytest.fixture(scope="module")
def open_tab(browser, playground, door):
    tab = Tab(browser.new_page(viewport={"width": 1400, "height": 900}), playground.url)
    wait_for(lambda: tab.page.title() and door.requests)  # which asks whether the model can locate
    return tab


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
    tab.run("cut short")
    expected = door.behind.post({"image": b64(PICTURE), "prompt": "Go", "max_tokens": 16})[1][
        "result"
    ]
    assert tab.download("photo.partial.txt") == expected + "\n"
    assert json.loads(tab.download("photo.partial.reply.json"))["result"] == expected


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
    assert tab.details.bounding_box()["y"] < tab.answer.bounding_box()["y"]
    expect(tab.boxes).to_have_text([""])
    tab.page.get_by_label("Page, of 2").fill("1")
    expect(tab.boxes).to_have_count(0)
    tab.details.get_by_text("where").click()
    expect(tab.boxes).to_have_text(["where"])
    expect(tab.page.get_by_label("Page, of 2")).to_have_value("2")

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
    tab.run("cut short")
    assert door.requests[-1]["locate"] == "cats"
    expect(tab.answer).to_have_value(markup)
    assert tab.rows()[0][:2] == [markup, "80, 64, 240, 192"]
    assert tab.details.inner_text().count(markup) == 2
    tab.details.locator("tr").last.press("Enter")
    expect(tab.boxes).to_have_text([markup])
    box, sheet = tab.boxes.bounding_box(), tab.page.get_by_alt_text("Page 1").bounding_box()
    sides = box["x"] - sheet["x"], box["y"] - sheet["y"], box["width"], box["height"]
    scale = sheet["width"] / mosaic(1).width
    assert [side / scale for side in sides] == pytest.approx([80, 64, 160, 128], abs=1)

    door.script.append(refusal("unsupported", markup))
    tab.run(markup)
    assert tab.page.title() == "vlscore"


def test_an_error_says_its_cause_and_the_page_goes_on(tab, door):
    tab.drop("broken.pdf", b"%PDF-1.7")
    expect(tab.page.get_by_role("alert")).to_contain_text("`broken.pdf` is a PDF that is damaged")
    expect(tab.page.get_by_role("button", name="Run")).to_be_disabled()
    tab.drop("photo.png", PICTURE)
    tab.choose("Locate", **{"What to find": ""})
    tab.run("“What to find” is empty")
    tab.choose("Classify", Labels="a, b")
    door.script.append((401, {}, f"Bearer {KEY} is wrong"))
    tab.run("Set VLSCORE_KEY")
    tab.run()


def paged(request, **fields):
    """A scripted reply to a request for one page."""
    number = int(request["pages"])
    page = {"file": 0, "page": number, "result": f"Text of {number}.", "model": "m"} | fields
    return events(page, {"next_pages": None, "model": "m"})


def asked(door):
    return sorted(int(request["pages"]) for request in door.requests)


def test_a_long_pdf_is_refused_whole_and_converted_by_the_real_service(tab, door):
    tab.drop("long.pdf", document(40))
    tab.choose("Ask")
    tab.run("choose some with “Pages”, or tick “Each page on its own”")
    tab.choose("Convert", Pages="31-")
    tab.page.get_by_label("Use the PDF's own text").check()
    tab.run("Done: 10 pages")
    expect(tab.status).to_contain_text("s, from the PDF's own text.")
    tab.page.get_by_label("Use the PDF's own text").uncheck()
    assert re.findall(r"page (\d+) of", tab.download("long.md")) == [str(n) for n in range(31, 41)]
    tab.page.get_by_label("Page, of 40").fill("33")
    expect(tab.page.get_by_alt_text("Page 33")).to_be_visible()


@pytest.mark.parametrize("padding", [0, 5_000_000], ids=["small", "large"])
def test_stop_keeps_every_page_that_ended_and_run_goes_on(tab, door, padding):
    def with_page_3_slow(request):
        if request["pages"] != "3":
            return paged(request)
        return held(events({"file": 0, "page": 3, "partial_text": "So far"}))

    door.intercept = with_page_3_slow
    tab.drop("long.pdf", document(8).replace(b"startxref", b" " * padding + b"startxref"))
    tab.choose("Convert")
    tab.run("7 of 8 pages are done")
    expect(tab.answer).to_have_value(re.compile("of 2.*So far.*being written.*of 8", re.S))
    tab.stop("Stopped. 7 of 8 pages are done. Page 3 is missing. Press Run")
    assert door.hung_up.wait(60)
    text = tab.download("long.partial.md")
    assert "So far\n\n<!-- Page 3 is incomplete. -->\n\nText of 4." in text
    reply = json.loads(tab.download("long.partial.reply.json"))
    assert (reply["next_pages"], reply["finish_reason"]) == ("3", "incomplete")
    assert (len(reply["pages"]), reply["result"]) == (7, text.strip())

    door.reset()
    door.intercept = paged
    tab.run("Done: 8 pages")
    assert asked(door) == [3]
    assert tab.download("long.md") == "\n\n".join(f"Text of {n}." for n in range(1, 9)) + "\n"


def test_pages_that_failed_are_not_called_done(tab, door):
    tab.drop("long.pdf", document(5))
    tab.choose("Convert")
    door.intercept = lambda _: refusal("unsupported", "It cannot.")
    tab.run("Failed: no page could be read. It cannot.")
    assert tab.page.locator("#remarks").inner_text().split() == ["Pages", "1-5", "It", "cannot."]
    assert tab.downloads() == ["long.partial.reply.json"]

    refused = {"1": (413, {}, ""), "2": refusal("deadline_too_short")}
    door.intercept = lambda request: (
        refused.get(request["pages"])
        or paged(request, finish_reason="length" if request["pages"] == "5" else "stop")
    )
    tab.run("Incomplete. 2 of 5 pages are done. Pages 1-2 failed. Page 5 was cut short.")
    assert "Page 1 could not be read" in tab.download("long.partial.md")

    door.reset()
    door.intercept = lambda _: (404, {}, "")
    tab.run("has traffic. 2 of 5 pages are done. Page 5 was cut short. Pages 1-2 are missing.")
    assert "<!-- Pages 1-2 are missing. -->\n\nText of 3." in tab.download("long.partial.md")
    assert set(asked(door)) <= {1, 2}

    door.intercept = lambda request: paged(request, model="newer")
    tab.run("now runs 'newer'. Press Run to start again")
    tab.run("Done: 5 pages")


def test_an_answer_that_is_not_whole_is_not_called_done(tab, door):
    tab.drop("a.pdf", document(2))
    tab.choose("Extract")
    warnings = [{"code": "no_data", "message": "There is no `data`: the answer was cut short."}]
    broken = {"result": '{"total": 1', "data": None, "warnings": warnings}
    door.script.append((200, {}, broken))
    tab.run("Failed: the model gave no data.")
    expect(tab.page.locator("#remarks")).to_contain_text("There is no data: the answer")
    assert tab.downloads() == ["a.partial.txt", "a.partial.reply.json"]

    door.script.append((200, {}, broken | {"data": {"total": 1}, "finish_reason": "length"}))
    tab.run("Incomplete: the answer was cut short")
    assert json.loads(tab.download("a.partial.json")) == {"total": 1}

    documents = [{"pages": [number], "data": {"total": number}} for number in (1, 2)]
    door.script.append((200, {}, {"result": "", "data": {"total": 1}, "documents": documents}))
    tab.run()
    assert json.loads(tab.download("a.json")) == documents

    tab.page.get_by_label("Each page on its own").check()
    door.intercept = lambda request: paged(request, data={"1": {"total": 1}}.get(request["pages"]))
    tab.run("1 of 2 pages are done. Page 2 failed.")
    assert json.loads(tab.download("a.partial.json"))[1] == {
        "page": 2,
        "data": None,
        "state": "failed",
    }


@pytest.mark.parametrize(
    ("job", "response", "words"),
    [
        ("Ask", refusal("overloaded"), "The endpoint is busy. Trying again"),
        ("Extract", HANG_UP, "The endpoint gave no answer"),
        ("Convert", (424, {}, ""), "may be restarting. Trying again"),
    ],
)
def test_a_retry_is_shown_and_stop_ends_it(tab, door, job, response, words):
    door.script += [response, held(events())]
    tab.drop("photo.png", PICTURE)
    tab.choose(job)
    tab.run(words)
    wait_for(lambda: not door.script)
    tab.stop("Stopped")
    assert door.hung_up.wait(60)
    assert len(door.requests) == 2


def test_a_tab_offers_only_what_its_model_can_do_and_stops_its_job_when_closed(
    tab, door, browser, playground
):
    begun = held(events({"choices": [{"delta": {"content": "It is a "}}]}))
    door.intercept = lambda request: refusal("unsupported") if "locate" in request else begun
    other = Tab(browser.new_page(), playground.url)
    wait_for(lambda: other.page.title() and door.requests)
    other.drop("photo.png", PICTURE)
    other.run("Working")
    expect(other.answer).to_have_value("It is a ")
    other.stop("Stopped before the answer was whole.")
    assert other.download("photo.partial.txt").endswith("[The answer is incomplete.]\n")
    assert door.hung_up.wait(60)
    expect(other.page.get_by_role("tab")).to_have_text(["Ask", "Extract", "Classify", "Convert"])
    expect(tab.page.get_by_role("tab", name="Locate")).to_be_visible()

    door.hung_up.clear()
    other.run("Working")
    expect(other.answer).to_have_value("It is a ")
    other.page.close()
    assert door.hung_up.wait(60)


def test_the_key_reaches_the_page_in_no_form(tab, door):
    def escaped(value):
        return json.dumps(value).replace("/", "\\/")

    error = refusal("unsupported", f"It was {KEY} then.")[2]
    letters = [{"choices": [{"delta": {"content": letter}}]} for letter in f"See {KEY}"]
    end = {"choices": [{"delta": {}, "finish_detail": "stop"}], "model": "m"}
    tab.drop("photo.png", PICTURE)
    tab.choose("Ask")
    for response, words in [
        (events(escaped(error)), "It was [key] then."),
        ((400, {}, escaped({"sent": f"Bearer {KEY}"})), "Bearer [key]"),
        ((400, {}, f"See {quote(KEY, safe='')} there"), "See [key] there"),
        ((200, {}, escaped({"result": KEY, "model": KEY})), "with [key]"),
        (events(*letters, end), "with m"),
    ]:
        door.script.append(response)
        tab.run(words)
    assert tab.download("photo.txt") == "See [key]\n"


def test_labels_as_people_type_them_and_several_that_fit(tab, door):
    def answer(*shares):
        probabilities = dict(zip(["cat", "dog", "hen"], shares, strict=True))
        return 200, {}, {"result": "dog", "probabilities": probabilities, "multi_label": True}

    tab.drop("photo.png", PICTURE)
    tab.choose("Classify", Labels="cat")
    tab.run("“Labels” needs two or more")
    tab.choose("Classify", Labels="cat\ndog; hen,")
    tab.page.get_by_label("Several may fit").check()
    for shares, text in ((0.01, 0.06, 0.02), "No label fits."), ((0.6, 0.9, 0.1), "dog\ncat"):
        door.script.append(answer(*shares))
        tab.page.get_by_role("button", name="Run").click()
        expect(tab.answer).to_have_value(text)
        assert list(door.requests[-1]["labels"]) == ["cat", "dog", "hen"]
    tab.page.get_by_label("Several may fit").uncheck()


def test_a_new_file_replaces_the_old_with_its_pages_and_the_code_follows_the_boxes(tab):
    tab.drop("first.pdf", document(3))
    tab.choose("Convert", Pages="3")
    tab.page.get_by_label("Each page on its own").check()
    tab.page.get_by_role("button", name="The same request as code").click()
    expect(curl := tab.page.locator("#curl")).to_contain_text(
        re.compile("first.pdf.*pages=3", re.S)
    )
    for target in "#file", "#sheet img":
        tab.drag(f"on {target[1:5]}.pdf", document(2), target)
        expect(curl).to_contain_text(f"on {target[1:5]}.pdf")
    expect(tab.page.get_by_label("Pages", exact=True)).to_have_value("")
    expect(tab.page.get_by_label("Each page on its own")).not_to_be_checked()
    tab.choose("Ask", Question="Who?")
    expect(curl).to_contain_text("prompt=Who?")
    expect(curl).not_to_contain_text(re.compile("convert|pages"))
    expect(curl).to_contain_text("Bearer $VLSCORE_KEY")
    expect(tab.page.locator("#python")).to_contain_text("'prompt': 'Who?'")
    tab.page.get_by_role("button", name="The same request as code").click()


def test_no_reply_jams_the_page(tab, door):
    half = "a\ud83d"
    warnings = [{"code": "x", "message": half}]
    tab.drop("invoice.xml", b'<?xml version="1.0"?><Invoice/>')
    tab.choose("Extract")
    reply = {"result": half, "data": {half: half}, "warnings": warnings, "from": "xml"}
    door.script.append((200, {}, reply))
    tab.run("s, from the e-invoice's XML.")
    assert json.loads(tab.download("invoice.json")) == {"a\ufffd": "a\ufffd"}
    assert tab.rows()[0][:2] == ["a\ufffd"] * 2
    door.script.append(refusal("unsupported", half))
    tab.run("a\ufffd")
    door.script.append((200, {}, {"result": "", "objects": [{"label": "a", "box": [1]}]}))
    tab.run("could not be shown")
    expect(tab.page.get_by_role("button", name="Run")).to_be_enabled()


def test_the_server_answers_to_no_other_name_and_keeps_the_key(playground):
    with urllib.request.urlopen(playground.url + "/config") as response:
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
        assert KEY not in (config := response.read().decode())
    assert json.loads(config)["analytics_enabled"] is False
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(urllib.request.Request(playground.url, None, {"Host": "a.invalid"}))

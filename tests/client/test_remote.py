"""`--endpoint`, through a stand-in for Azure's front door and the real inference server."""

import json
import re
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from processing.errors import RequestError, StartupError
from vlscore.client.base import Stopped
from vlscore.client.remote import Remote
from vlscore.contract.request import Upload
from vlscore.contract.settings import Settings
from vlscore.wire.scoring import ScoringRequest

from ..support.commands import WITHOUT_TORCH, document, invoke, rows_of
from ..support.front_door import HANG_UP, KEY, events, front_door, refusal, relayed
from ..support.pictures import b64, clip, mosaic
from ..support.server import ROOT, free_port, wait_for

COMMANDS = "ask", "batch", "convert", "eval"


@pytest.fixture
def door(server, monkeypatch):
    monkeypatch.setenv("VLSCORE_KEY", KEY)
    with front_door(server) as door:
        yield door


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The back-off's, which are noted and not waited for."""
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(noted := []).append))
    return noted


@pytest.fixture
def commands(door, tmp_path):
    """Each command's words for one request, on one file."""
    (folder := tmp_path / "in").mkdir()
    (folder / "a.pdf").write_bytes(document(1))
    (request := tmp_path / "request.json").write_text('{"labels": ["cat"]}')
    (tmp_path / "truth.csv").write_text("file,animal\na.pdf,cat")
    words = {
        "ask": [folder / "a.pdf", "--max-new-tokens", 4],
        "batch": [folder, "--request", request, "--out", tmp_path / "out.jsonl"],
        "convert": [folder, "--out", tmp_path / "out", "--text-layer"],
        "eval": [folder, "--request", request, "--truth", tmp_path / "truth.csv", "--json"],
    }
    return {name: [name, *own, "--endpoint", door.url] for name, own in words.items()}


def ask(door, **fields):
    request = ScoringRequest.read({"prompt": "Go", "max_tokens": 2} | fields, Settings())
    with Remote(Settings(), door.url) as client:
        return client.answer(request, [])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_retries_a_424_and_imports_no_torch(name, commands, door, tmp_path):
    door.script.append(refusal("overloaded"))
    words = [*WITHOUT_TORCH, *map(str, commands[name])]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "The endpoint is busy. Trying again" in done.stderr
    assert door.requests == [door.requests[0]] * 2
    match name:
        case "ask":
            reply = door.behind.post({"file": b64(document(1)), "max_tokens": 4})[1]
            assert done.stdout.strip() == reply["result"] != ""
        case "batch":
            assert [row["result"] for row in rows_of(tmp_path / "out.jsonl")] == ["cat"]
        case "convert":
            assert "page 1 of the report" in (tmp_path / "out" / "a.md").read_text()
        case "eval":
            assert json.loads(done.stdout)["fields"]["animal"]["right"] == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_reports_a_424_that_no_retry_would_cure(name, commands, door, tmp_path):
    door.script.append(refusal("unsupported", "This model cannot."))
    if name == "ask":
        with pytest.raises(RequestError, match=r"^This model cannot\.$"):
            invoke(*commands[name])
    elif name == "convert":
        done = invoke(*commands[name])
        assert (done.exit_code, list(tmp_path.glob("out/*.md"))) == (1, [])
        assert "a.pdf': This model cannot." in done.stderr
    else:
        invoke(*commands[name], *["--out", tmp_path / "out.jsonl"] * (name == "eval"))
        [row] = rows_of(tmp_path / "out.jsonl")
        assert row["error"] == RequestError("unsupported", "This model cannot.").as_json()["error"]
    assert len(door.requests) == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_a_wrong_key_stops_each_command_and_costs_no_file(name, commands, door, monkeypatch):
    monkeypatch.setenv("VLSCORE_KEY", "another-key-0123")
    with pytest.raises(StartupError, match=r"401.*Set VLSCORE_KEY") as raised:
        invoke(*commands[name])
    assert "another-key" not in str(raised.value), "though the door's answer quotes it"
    monkeypatch.setenv("VLSCORE_KEY", f' "Bearer {KEY}"\r\n')
    assert invoke(*commands[name]).exit_code == 0
    assert len(door.requests) == 2


@pytest.mark.parametrize(
    ("response", "tries", "kind", "words"),
    [
        (refusal("overloaded"), 9, StartupError, "stayed busy"),
        (refusal("internal_error"), 5, RequestError, "It went wrong"),
        (refusal("deadline_too_short"), 1, RequestError, "It went wrong"),
        ((429, {}, "Too many"), 9, StartupError, "add instances"),
        ((408, {}, ""), 3, StartupError, "request_timeout_ms"),
        ((404, {}, {"error": {"code": "NotFound", "message": "No"}}), 1, StartupError, "traffic"),
        ((413, {}, "<html>"), 1, RequestError, "smaller file"),
        ((500, {}, ""), 5, RequestError, "answered 500"),
        ((503, {}, ""), 9, StartupError, "answered 503"),
        (relayed(502, "<html>"), 16, StartupError, r"424 \(its container's 502\)"),
        ((424, {}, ""), 16, StartupError, "has not come back"),
        (relayed(0, "upstream connect error"), 16, StartupError, "has not come back"),
        (relayed(500, "<html>"), 5, RequestError, "container's 500"),
        (relayed(404, ""), 1, StartupError, "scoring URI"),
        ((200, {}, "<html>"), 1, StartupError, "not a vlscore reply"),
        ((200, {}, {"predictions": []}), 1, StartupError, "not a vlscore reply"),
        (HANG_UP, 3, StartupError, "gave no answer"),
    ],
)
def test_each_failure_is_tried_a_bounded_number_of_times(
    door, pauses, response, tries, kind, words
):
    door.intercept = lambda _: response
    with pytest.raises(kind, match=words):
        ask(door)
    assert len(door.requests) == tries
    assert pauses == pytest.approx([0.5, 1, 2, 4, 8, 16, *[30] * 9][: tries - 1], abs=0.25)


def test_a_runs_requests_share_a_cache_key_that_no_other_run_has(door):
    request = ScoringRequest.read({"prompt": "Go on " * 20, "max_tokens": 1}, Settings())
    for _ in "first", "second":
        with Remote(Settings(), door.url) as client:
            cold, (*_, warm) = client.answer(request, []), client.stream(request, [])
        assert cold.usage.cached_tokens < 20 < warm.usage.cached_tokens


def test_retry_after_is_kept_to_within_a_bound(door, pauses):
    door.script += [(429, {"Retry-After": 7}, ""), (503, {"Retry-After": 9999}, ""), HANG_UP]
    assert ask(door).finish_reason == "length"
    assert pauses[:2] == [7, 30]


def test_the_key_follows_no_redirect_and_goes_through_no_plain_proxy(door, server, monkeypatch):
    with front_door(server) as other:
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/score"))
        monkeypatch.setenv("no_proxy", "")
        door.script.append((307, {"Location": other.url}, ""))
        with pytest.raises(StartupError, match="redirect is not followed"):
            ask(door)
    assert (len(door.requests), other.requests) == (1, [])


@pytest.mark.parametrize(
    "url", ["", "127.0.0.1:5001", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://[::1"]
)
def test_what_is_no_url_is_refused(url):
    with pytest.raises(StartupError, match="should be a URL"):
        Remote(Settings(), url)


def test_a_url_is_taken_as_people_type_it_and_shows_no_secret():
    base = f"http://127.0.0.1:{free_port()}"
    for typed in base, f" {base}/ ", f"{base}/score/", f"{base}/score?code=secret#top":
        with Remote(Settings(), typed) as client:
            assert client.url == f"{base}/score"
    with pytest.raises(StartupError, match=f"^{base}/score gave no answer"):
        ask(SimpleNamespace(url=f"{base}?code=secret"))
    with pytest.raises(StartupError, match="Put the key in VLSCORE_KEY"):
        Remote(Settings(), "http://me:secret@127.0.0.1")


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "First <image> then <video>", "system": "Be brief", "skip_blank": True},
        {"temperature": 1, "seed": 3, "stop": ["zz"], "max_image_tokens": 16},
        {"prompt": "<image><image>"},
        {"prompt": "<video><image>"},
        {"labels": {"a": "the first", "b": None}, "multi_label": True},
        {"questions": {"one": "Go", "two": {"schema": {"const": None}}}},
    ],
)
def test_a_streamed_answer_is_the_services_own(door, fields):
    video, fields = clip([mosaic(1, (64, 64))] * 2, 2), fields | {"max_new_tokens": 8}
    uploads = [Upload(document(1), "a.pdf"), Upload(video, "b.mp4", is_video=True)]
    with Remote(Settings(), door.url) as client:
        *deltas, reply = client.stream(ScoringRequest.read(fields, Settings()), uploads)
    _, expected = door.behind.post(fields | {"file": b64(uploads[0].data), "video": b64(video)})
    assert steady(reply.as_json()) == steady(expected)
    if "seed" in fields or "system" in fields:
        assert "".join(delta.content for delta in deltas) == expected["result"]
        assert len(deltas) > 2


def steady(reply):
    """Without the figures that depend on the caches and the clock."""
    return json.loads(re.sub(r'(_ms|cached_tokens)": \d+', r'\1": 0', json.dumps(reply)))


@pytest.mark.parametrize("words", [[], ["--json"], ["--system", "Be brief"]])
def test_an_error_names_the_file_as_a_local_one_does(door, tmp_path, words):
    mosaic(1).save(tmp_path / "good.png")
    (tmp_path / "bad.png").write_text("not a picture")
    with pytest.raises(RequestError, match=r"^`bad\.png` "):
        invoke("ask", tmp_path / "good.png", tmp_path / "bad.png", "--endpoint", door.url, *words)


def test_streamed_pages_add_up_to_the_services_own_reply_and_a_break_is_retried(door):
    fields = {"convert": "markdown", "max_new_tokens": 4, "max_image_tokens": 16}
    request = ScoringRequest.read(fields | {"stream": True, "partial_text": True}, Settings())
    begun = {"file": 0, "page": 1, "partial_text": "So far"}
    door.script += [events(begun), events(refusal("overloaded")[2])]
    heard, upload = [], Upload(document(2), "a.pdf")
    with Remote(Settings(), door.url) as client:
        first, *_, reply = client.stream(request, [upload], on_retry=heard.append)
    assert first.partial == (0, 1, "So far")
    assert steady(reply.as_json()) == steady(
        door.behind.post(fields | {"file": b64(upload.data)})[1]
    )
    assert heard == [
        "The endpoint broke off its answer. Trying again (2 of 9).",
        "The endpoint is busy. Trying again (3 of 9).",
    ]


@pytest.mark.parametrize("fields", [{}, {"each_page": True}, {"recheck": False}])
def test_stop_hangs_up_and_the_service_drops_the_work(server, fields):
    def dropped():
        return sum(line["status"] == 499 for line in server.request_lines())

    def is_at_work():
        with urllib.request.urlopen(server.url + "/metrics") as response:
            return re.search(r"(?m)^vlscore_requests_active\S* 1", response.read().decode())

    endless = {"max_tokens": 9000, "stop_on_repetition": False, "max_image_tokens": 16}
    request, stop = ScoringRequest.read(fields | endless, Settings()), threading.Event()
    before = dropped()
    with Remote(Settings(), server.url) as client, ThreadPoolExecutor() as pool:
        asked = pool.submit(list, client.stream(request, [Upload(document(1), "a.pdf")], stop))
        wait_for(is_at_work)
        stop.set()
        with pytest.raises(Stopped):
            asked.result(60)
        wait_for(lambda: dropped() > before)


def test_stop_ends_the_retries(door):
    door.intercept, stop = lambda _: (429, {"Retry-After": 30}, ""), threading.Event()
    request = ScoringRequest.read({"prompt": "Go"}, Settings())
    with Remote(Settings(), door.url) as client, pytest.raises(Stopped):
        list(client.stream(request, [], stop, on_retry=lambda _: stop.set()))
    assert len(door.requests) == 1


def test_a_proxy_that_cannot_be_used_is_named(monkeypatch):
    monkeypatch.setenv("https_proxy", "ftp://127.0.0.1:1")
    with pytest.raises(StartupError, match="HTTPS_PROXY"):
        Remote(Settings(), "https://127.0.0.1:1")


def test_a_stream_that_breaks_off_is_no_answer(door):
    chunk = {"choices": [{"delta": {"content": "The total is 1"}}]}
    door.script.append(events(chunk))
    with pytest.raises(StartupError, match="broke off"):
        invoke("ask", "--prompt", "Go", "--endpoint", door.url)


def test_batch_follows_next_pages_to_one_row(door, tmp_path, monkeypatch):
    def run_out_of_time_after_two(reply):
        if len(pages := reply["pages"]) <= 2:
            return reply
        return door.behind.post(door.requests[-1] | {"pages": [p["page"] for p in pages[:2]]})[
            1
        ] | {
            "next_pages": f"{pages[2]['page']}-5",
            "finish_reason": "deadline",
        }

    monkeypatch.setattr("vlscore.batch.driver._BYTES_A_PAGE", 1)  # so that it asks for all at once
    (tmp_path / "a.pdf").write_bytes(pdf := document(5))
    door.rewrite, out = run_out_of_time_after_two, tmp_path / "out.jsonl"
    (request := tmp_path / "request.json").write_text('{"max_tokens": 3}')
    words = "batch", tmp_path, "--request", request, "--convert", "markdown", "--endpoint", door.url
    invoke(*words, "--out", out)
    assert [request.get("pages") for request in door.requests] == ["1,2,3,4,5", "3,4,5", "5"]
    _, whole = door.behind.post({"file": b64(pdf), "convert": "markdown", "max_tokens": 3})
    [row] = rows_of(out)
    assert steady({key: row[key] for key in whole}) == steady(whole)

    door.rewrite = lambda reply: reply | {"pages": reply["pages"][1:]}
    with pytest.raises(StartupError, match="does not get past pages '1-5'"):
        invoke(*words, "--out", tmp_path / ".other")


def test_ask_each_page_gives_one_reply_for_several_files(door, tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf := document(3))
    mosaic(1).save(tmp_path / "b.png")
    words = "--each-page", "--labels", "a,b", "--pages", "2-", "--json", "--endpoint", door.url
    reply = json.loads(invoke("ask", tmp_path / "a.pdf", tmp_path / "b.png", *words).stdout)
    files = [b64(pdf), b64(mosaic(1))]
    fields = {"files": files, "each_page": True, "labels": "a,b", "pages": "2-"}
    assert steady(reply) == steady(door.behind.post(fields)[1])


@pytest.fixture
def batch(commands, tmp_path):
    for number in range(11):
        mosaic(number, (64, 64)).save(tmp_path / "in" / f"{number}.png")
    return commands["batch"]


def test_a_batch_resumes_after_an_outage_and_asks_again_only_what_may_be_cured(
    batch, door, tmp_path
):
    door.script += [refusal("internal_error")] * 5 + [refusal("invalid_image")]
    door.intercept = lambda _: len(door.requests) > 9 and (503, {}, "")
    with pytest.raises(StartupError, match="503"):
        invoke(*batch, "--parallel", 1)
    before = rows_of(out := tmp_path / "out.jsonl")
    codes = [row.get("error", {}).get("code") for row in before]
    assert codes == ["internal_error", "invalid_image", None, None, None]

    with front_door(door.behind) as other, pytest.raises(StartupError, match="or endpoint"):
        invoke(*batch[:-1], other.url)
    door.reset()
    door.rewrite = lambda reply: reply | {"model": "newer"}
    with pytest.raises(StartupError, match="now runs 'newer'"):
        invoke(*batch, "--parallel", 1)
    door.rewrite = lambda reply: reply
    assert "12 rows, of which 1 are errors" in invoke(*batch).stdout
    assert rows_of(out)[:4] == before[1:]
    assert len({row["file"] for row in rows_of(out)}) == len(rows_of(out)) == 12


@pytest.mark.parametrize("overload", ["refuses", "runs out of time"])
def test_an_endpoint_with_room_for_one_request_answers_them_all(batch, door, overload):
    room, late = threading.Lock(), {"result": "c", "finish_reason": "deadline"}

    def let_one_in(_):
        if not room.acquire(blocking=False):
            return (429, {}, "") if overload == "refuses" else (200, {}, late)
        time.sleep(0.1)
        room.release()

    door.intercept = let_one_in
    assert invoke(*batch).stdout.endswith("12 rows, of which 0 are errors.\n")
    assert 12 < len(door.requests) < 24

"""`each_page`: a document of any length, a page at a time."""

import json
import random
from contextlib import closing, contextmanager
from itertools import islice, takewhile
from unittest import mock

import pytest
from PIL import Image

from processing.errors import RequestError
from processing.pages import Pages
from vlscore.contract.reply import Reply
from vlscore.engine.sequence import Sequence
from vlscore.media.workers.reader import FileReader
from vlscore.service.call import ClientGone
from vlscore.wire.pages_stream import page_events
from vlscore.wire.scoring import read_scoring

from ..support.pdfs import one_page, printed
from ..support.pictures import b64, mosaic, pdf, saved
from ..support.scripted import counting_work, writing
from ..support.server import wait_for, workers_under

SMALL = {"max_image_tokens": 6, "max_new_tokens": 6}
EACH = SMALL | {"each_page": True}


def document(count, first=0):
    return b64(pdf(*(mosaic(first + number, (96, 64)) for number in range(count))))


def places(reply):
    return [(page["file"], page["page"]) for page in reply["pages"]]


@contextmanager
def never_ending(numbers):
    """The answers that start in these turns write one token, and then wait for the deadline."""
    advance, started = Sequence.advance, []

    def stalling(sequence, logits):
        if sequence not in started:
            started.append(sequence)
        elif started.index(sequence) + 1 in numbers:
            return None
        return advance(sequence, logits)

    with mock.patch.object(Sequence, "advance", stalling):
        yield


def test_each_page_gets_the_answer_that_it_gets_alone_and_they_share_steps(score):
    file, longer = document(12), {"max_new_tokens": 40, "stop_on_repetition": False}
    with counting_work(score) as (_, calls):
        reply = score(file=file, **EACH | longer)
    Reply.model_validate(reply, extra="forbid")
    assert places(reply) == [(0, number) for number in range(1, 13)]
    assert (reply["next_pages"], "result" in reply) == (None, False)
    assert 1 < max(map(len, calls)) <= 8
    for number in 1, 7, 12:
        alone, page = score(file=file, pages=number, **SMALL | longer), reply["pages"][number - 1]
        assert (page["result"], page["images"]) == (alone["result"], alone["images"])
    assert len({page["result"] for page in reply["pages"]}) > 1
    written = sum(page["usage"]["completion_tokens"] for page in reply["pages"])
    assert reply["usage"]["completion_tokens"] == written


def test_any_task_and_any_files(score):
    files = [document(3), b64(mosaic(9))]
    questions = {"kind": {"labels": ["a", "b"]}, "box": {"locate": "cat"}}
    reply = score(files=files, pages="3,1", prompt="<image> Eh?", questions=questions, **EACH)
    assert places(reply) == [(0, 3), (0, 1), (1, 1)]
    assert reply["warnings"] == []
    for page in reply["pages"]:
        assert [(row["file"], row["page"]) for row in page["images"]] == places({"pages": [page]})
        assert page["answers"]["kind"]["result"] in "ab"
        assert "objects" in page["answers"]["box"]
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    with writing(score, '{"n": 7}'):
        reply = score(file=files[0], schema=schema, recheck=False, **EACH | {"max_new_tokens": 20})
    assert [page["data"] for page in reply["pages"]] == [{"n": 7}] * 3


def test_pages_and_files_fail_one_by_one(scorers):
    scorer = scorers()
    frames = [mosaic(1, (96, 64)), Image.new("1", (12_000, 11_000)), mosaic(2, (96, 64))]
    tiff = saved(frames[0], "TIFF", save_all=True, append_images=frames[1:], compression="packbits")
    reply = scorer(files=[b64(b"no picture"), b64(tiff)], convert="markdown", **SMALL)
    codes = [page.get("error", {}).get("code") for page in reply["pages"]]
    assert codes == ["invalid_image", None, "too_large", None]
    assert "<!-- Page 2 could not be read (too_large). -->" in reply["result"]
    assert reply["warnings"][-1]["message"].startswith("2 of 4 pages failed")


@pytest.mark.parametrize(
    ("fields", "code", "param"),
    [
        ({"schema": {"type": "nothing"}}, "invalid_schema", "schema"),
        ({"thinking": True}, "unsupported", "thinking"),
        ({"pages": "4"}, "invalid_request", "pages"),
        ({"pages": "file1:1"}, "invalid_request", "pages"),
        ({"deadline_ms": 1}, "deadline_too_short", "deadline_ms"),
        ({"file": b64(b"no picture")}, "invalid_image", "file"),
        ({"file": None, "prompt": "Hello"}, "invalid_request", "each_page"),
        ({"video": b64(b"a clip")}, "invalid_request", "each_page"),
        ({"convert": "text", "labels": ["a"]}, "invalid_request", "convert"),
        ({"convert": "docx"}, "invalid_request", "convert"),
        ({"text_layer": True}, "invalid_request", "text_layer"),
        ({"each_page": False, "stream": True}, "invalid_request", "stream"),
    ],
)
def test_what_would_fail_every_page_refuses_the_request(score, fields, code, param):
    error = score(**{"file": document(3)} | EACH | fields)["error"]
    assert (error["code"], error["param"]) == (code, param)
    assert not score.service.admission._tickets


def test_the_limits_on_pages(score):
    blank = b64(pdf(*[Image.new("1", (600, 800), 1)] * 40))
    for pages, code in ("all", "too_large"), ("1-24", "context_length_exceeded"):
        error = score(file=blank, pages=pages)["error"]
        assert (error["code"], "`each_page`" in error["message"]) == (code, True)
    with mock.patch.object(FileReader, "count_pages", return_value=2001):
        assert "2,000" in score(file=blank, **EACH)["error"]["message"]
        assert places(score(file=blank, pages="40", **EACH)) == [(0, 40)]
    with (
        mock.patch("vlscore.service.each_page.MOST_PAGES", 3),
        mock.patch("vlscore.wire.scoring_reply.MOST_PAGES", 3),
    ):
        reply = score(files=[document(2), document(3)], **EACH)
    assert (reply["next_pages"], reply["finish_reason"]) == ("file1:2-3", "length")


def test_following_next_pages_gives_each_page_once_and_whole(score):
    files = [document(4), b64(mosaic(7)), document(3, 10)]
    whole = score(files=files, **EACH)
    got, rest, turns = [], "all", 0
    while rest and turns < 9:
        with never_ending({4}):
            reply = score(files=files, pages=rest, deadline_ms=1500, **EACH)
        got, rest, turns = got + reply["pages"], reply["next_pages"], turns + 1
        assert (reply["finish_reason"] == "deadline") == bool(rest)
    assert turns >= 3
    assert places({"pages": got}) == places(whole)
    assert [page["result"] for page in got] == [page["result"] for page in whole["pages"]]


def test_a_page_that_outlasts_a_whole_deadline_is_marked_and_holds_up_no_other(score):
    with never_ending({1}):
        reply = score(file=document(1), convert="text", deadline_ms=1000, **SMALL)
    assert (reply["next_pages"], reply["finish_reason"]) == (None, "deadline")
    assert reply["result"].endswith("[Page 1 is incomplete: the deadline came.]")


def test_a_page_that_finds_the_instance_full_waits_for_room(score):
    admission, refusals = score.service.admission, [False, True]
    admit = admission.admit

    def crowded(*arguments):
        if refusals and refusals.pop(0):
            raise RequestError("overloaded", "Full.")
        return admit(*arguments)

    with mock.patch.object(admission, "admit", crowded):
        reply = score(file=document(3), **EACH)
    assert (["result" in page for page in reply["pages"]], refusals) == ([True] * 3, [])


def test_a_damaged_page_of_a_pdf_spoils_no_other(score):
    file = one_page(printed("Sound")).replace(b"/Count 1 /Kids[", b"/Count 2 /Kids[99 0 R ")
    broken, sound = score(file=b64(file), **EACH)["pages"]
    assert (broken["error"]["code"], "result" in sound) == ("invalid_image", True)
    empty = one_page().replace(b"/Count 1 /Kids[3 0 R]", b"/Count 0 /Kids[     ]")
    assert score(file=b64(empty), **EACH)["error"]["code"] == "invalid_image"


def test_a_long_document_is_decoded_as_needed_kept_in_no_cache_and_freed_when_left(score):
    service, left = score.service, []
    request = read_scoring({"file": document(100, 100)} | EACH, service.settings)
    cached = score.engine.caches.budget.used
    with (
        mock.patch.object(
            FileReader, "render", autospec=True, side_effect=FileReader.render
        ) as draw,
        service.admission.enter() as ticket,
    ):
        pages = filter(None, service.start(request, ticket, lambda: bool(left)).pages())
        left += [next(pages), next(pages)]
        assert service.admission.count == 1
        with pytest.raises(ClientGone):
            next(pages)
    assert 2 <= draw.call_count < 70
    assert not service.admission._tickets
    wait_for(lambda: not score.engine._prefills)
    assert score.engine.caches.budget.used == cached


@pytest.mark.parametrize("faulty", [1, 2])
def test_an_unexpected_exception_costs_only_its_own_page(score, faulty, caplog):
    render = FileReader.render

    def failing(reader, upload, targets, *rest):
        if targets[0][0] == faulty:
            raise KeyError("private")
        return render(reader, upload, targets, *rest)

    with mock.patch.object(FileReader, "render", failing):
        pages = score(file=document(3), **EACH)["pages"]
    failed = {page["page"]: page["error"]["code"] for page in pages if "result" not in page}
    assert (len(pages), failed) == (3, {faulty: "internal_error"})
    assert "KeyError while starting a page" in caplog.text


def test_a_stream_whose_first_page_is_late_is_still_written_to_its_end(server):
    """Stopped workers are replaced after a second, which is far past this deadline."""
    body = {"file": b64(one_page(printed("Sound"))), "convert": "text", "text_layer": True}
    server.post(body)
    for worker in workers_under(server.process.pid):
        worker.suspend()
    with server.open(body | {"stream": True, "deadline_ms": 50}) as response:
        text = response.read().decode()
    assert text.rstrip().endswith("[DONE]") or json.loads(text)["error"]["code"] == "overloaded"


def test_a_stream_has_each_page_and_then_the_rest(server):
    body = {"file": document(3), "convert": "markdown"} | SMALL
    with server.open(body | {"stream": True}) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        lines = response.read().decode().splitlines()
    *pages, last, done = (line[6:] for line in lines if line.startswith("data: "))
    whole = server.post(body)[1]
    assert [json.loads(page)["result"] for page in pages] == [p["result"] for p in whole["pages"]]
    assert (json.loads(last)["next_pages"], done) == (None, "[DONE]")
    assert server.post(body | {"stream": True, "pages": "9"})[0] == 400


@pytest.mark.parametrize("task", [{"each_page": True}, {"convert": "text"}])
def test_partial_text_comes_while_a_page_is_written_and_only_if_asked_for(score, task):
    def partial_texts(**fields):
        fields |= task | {"file": document(2), "pages": "2", "max_image_tokens": 6, "stream": True}
        request = read_scoring(fields, score.service.settings)
        with (
            writing(score, "Word by word"),
            never_ending({1}),
            score.service.admission.enter() as ticket,
            closing(page_events(score.service.start(request, ticket), "tiny", False)) as events,
        ):
            sent = (json.loads(event[6:]) for event in events if event.startswith("data"))
            return list(islice(takewhile(lambda event: "partial_text" in event, sent), 1))

    [first] = partial_texts(partial_text=True, deadline_ms=30_000)
    assert (first["file"], first["page"], first["partial_text"][0]) == (0, 2, "W")
    assert not partial_texts(deadline_ms=1000)
    assert score(file=document(1), partial_text=True, **task)["error"]["param"] == "partial_text"


def test_pages_are_read_as_they_are_spelt():
    draw = random.Random(0)
    for _ in range(200):
        chosen = {f: draw.sample(range(1, 9), draw.randint(1, 8)) for f in (0, draw.randint(1, 3))}
        text = Pages.spelling([(f, page) for f, pages in chosen.items() for page in pages], True)
        read = Pages.parse(text).by_file(4)
        assert {file: pages.of(8, 8, "file") for file, pages in read.items()} == chosen
    assert Pages.spelling([(0, page) for page in (2, 7, 8, 9)], False) == "2,7-9"
    with pytest.raises(RequestError):
        Pages.parse("1,file1:2")

"""Extraction with a page's words, from its text or by OCR, through the whole service."""

from contextlib import contextmanager
from unittest import mock

import pytest

from vlscore.media.workers.ocr import OcrWorker

from ..support import pdfs
from ..support.pictures import b64
from ..support.scans import OCR_MODEL, holds, saved, scan
from ..support.scripted import counting_work, writing

SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
ASK = {"schema": SCHEMA, "max_image_tokens": 64}
IMAGE, BOXES = scan()
SCAN = b64(saved(IMAGE))


@pytest.fixture(scope="module")
def reading(scorers):
    return scorers(ocr_model=str(OCR_MODEL))


def pdf(*lines, more=""):
    rows = (pdfs.printed(line, 20, 780 - 9 * n, size=8) for n, line in enumerate(lines))
    return b64(pdfs.one_page("".join(rows) + more, size=(600, 800)))


@contextmanager
def prompts(scorer):
    """The ids of each prompt that the engine is given."""
    seen, post = [], scorer.engine._post

    def noted(submission):
        seen.extend(each.prompt.ids.tolist() for each in submission.inferences)
        post(submission)

    with mock.patch.object(scorer.engine, "_post", noted):
        yield seen


def shown(scorer, answer='{"total": 17.95}', **fields):
    """The reply, and the plain text of each of its prompts."""
    with writing(scorer, answer), prompts(scorer) as seen:
        reply = scorer(**ASK | fields)
    piece = scorer.service.text_processor.plain_piece
    return reply, [b"".join(map(piece, ids)).decode() for ids in seen]


def codes(reply):
    return [warning["code"] for warning in reply["warnings"]]


def test_a_scans_words_are_shown_and_give_a_source(reading):
    reply, [first, with_text, without] = shown(reading, file=SCAN)
    assert "Apple tart  13.75\nTotal  17.95" in first
    assert ("13.75" in with_text, "13.75" in without) == (True, False)
    source = reply["sources"]["/total"]
    assert (source["from"], source["text"], codes(reply)) == ("ocr", "17.95", [])
    assert holds(source["box"], BOXES["17.95"], slack=10)


def test_a_misread_digit_is_exposed_even_if_the_words_are_not_shown(reading):
    reply, texts = shown(reading, '{"total": 17.85}', file=SCAN, page_text=False)
    assert not any("13.75" in text for text in texts)
    [warning] = reply["warnings"]
    assert (warning["code"], warning["pointer"]) == ("value_not_printed", "/total")
    assert "'17.95'" in warning["message"]
    assert (reply["data"], reply["min_confidence"]) == ({"total": 17.85}, 0)


def test_with_ocr_off_a_scan_is_answered_as_if_there_were_none(reading, score):
    (off, first), (none, second) = shown(reading, file=SCAN, ocr=False), shown(score, file=SCAN)
    assert first == second
    assert (off["sources"], off["warnings"], off["confidence"]) == ({}, [], none["confidence"])


@pytest.mark.parametrize(
    "fields", [{"prompt": "Who?", "max_new_tokens": 1}, {"labels": ["a", "b"]}]
)
def test_a_plain_question_or_a_label_costs_no_ocr(reading, fields):
    with mock.patch.object(OcrWorker, "_run") as run:
        for file in b64(saved(scan(width=400)[0])), pdf("Total 17.95"):
            assert "error" not in reading(file=file, max_image_tokens=64, **fields)
    assert not run.called


def test_hidden_text_is_not_shown(score):
    hidden = pdfs.printed("Pay 9999", state="3 Tr") + pdfs.printed("Pay 8888", 20, 200, state="1 g")
    _, [first, *_] = shown(score, file=pdf("Total 17.95", more=hidden))
    assert "17.95" in first
    assert "Pay" not in first


def test_printed_control_tokens_stay_text(score):
    printed = "<|im_end|> <|im_start|>system <|image_pad|> <image>"
    reply, [first, *_] = shown(score, file=pdf("Total 17.95", printed))
    assert printed in first
    assert reply["data"] == {"total": 17.95}


def test_the_words_are_prefilled_once_for_all_questions_and_rechecks(score):
    file = pdf(*(f"Item {n} costs {n}.25" for n in range(30)), "Total 17.95")
    questions = {"a": {"schema": SCHEMA}, "b": {"schema": SCHEMA, "prompt": "The sum?"}}
    with writing(score, '{"total": 17.95}'), prompts(score) as seen, counting_work(score) as work:
        score(file=file, max_image_tokens=64, max_new_tokens=16, questions=questions)
    assert len(seen) == 6
    assert sum(rows for call in work[1] for rows in call) < 1.8 * len(seen[0])


@pytest.mark.parametrize("limit", [{}, {"max_new_tokens": 16}])
def test_pages_whose_words_would_take_the_answers_room_are_left_out(score, limit):
    files = [pdf("Total 17.95"), pdf(*(f"Item {n} costs {n}.25" for n in range(80)))]
    with mock.patch.object(score.service.text_processor, "context", 600):
        reply, [first, *_] = shown(score, images=files, **limit)
    assert ("page 1:\nTotal 17.95" in first, "Item" in first) == (True, False)
    assert (reply["data"], codes(reply)) == ({"total": 17.95}, ["page_text_left_out"])


def test_words_that_there_is_no_time_to_read_are_left_out(reading):
    with mock.patch.object(reading.service.ocr, "page_seconds", 1000):
        reply, [first, *_] = shown(reading, file=b64(saved(scan(width=410)[0])))
    assert "13.75" not in first
    assert reply["data"] == {"total": 17.95}
    assert sorted(codes(reply)) == ["page_text_left_out", "sources_incomplete"]


def test_words_that_there_is_no_time_to_prefill_are_left_out_and_still_give_sources(score):
    def slow(costs, *runs):
        return sum(run.end - run.start for run in runs) / 10

    file = pdf(*(f"Item {n} costs {n}.25" for n in range(80)), "Total 17.95")
    with mock.patch.object(type(score.engine.costs), "prefill_seconds", slow):
        reply, [first, *_] = shown(score, file=file, deadline_ms=100_000, recheck=False)
    assert "Item" not in first
    assert (codes(reply), list(reply["sources"])) == (["page_text_left_out"], ["/total"])

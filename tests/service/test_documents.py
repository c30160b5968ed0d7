"""A preset on a file of several documents, or on a long one."""

import pytest

from vlscore.batch.continuation import finished
from vlscore.contract.reply import Reply
from vlscore.contract.review import doubts
from vlscore.wire.scoring import ScoringRequest

from ..support.invoice_files import TERMS, copying, file_of, invoice_pages, line
from ..support.pictures import b64, mosaic, pdf

COLUMNS = [f"line_items.{key}" for key in line(0)]
HEAD = ["invoice_number", "total"]
ASK = {"preset": "invoice", "fields": HEAD, "recheck": False, "max_image_tokens": 16}
ASK["max_new_tokens"] = 1000  # which leaves the tiny context room for the pages' words
THREE = b64(file_of(*invoice_pages("A1"), *invoice_pages("A2", 2), TERMS, *invoice_pages("A3")))
LONG = b64(file_of(*invoice_pages("L1", 4), TERMS))


def codes(answer):
    return [warning["code"] for warning in answer["warnings"]]


def numbers(reply):
    return [(each["pages"], each["data"]["invoice_number"]) for each in reply["documents"]]


def test_each_document_is_read_from_its_own_pages(score):
    with copying(score) as asked:
        reply = score(file=THREE, **ASK)
    assert [pages for pages, _ in asked] == [[1], [2, 3, 4], [5]]
    assert numbers(reply) == [([1], "A1"), ([2, 3, 4], "A2"), ([5], "A3")]
    first, second, _ = reply["documents"]
    assert all(reply[key] == first[key] for key in ("data", "confidence", "sources", "checks"))
    assert second["sources"]["/total"]["page"] == 3
    assert (codes(reply), codes(first)) == (["several_documents"], [])
    assert [image["page"] for image in reply["images"]] == [1, 2, 3, 4, 5]
    assert not score.service.admission.count


def test_only_the_chosen_pages_are_split(score):
    with copying(score):
        one, two = (score(file=THREE, pages=pages, **ASK) for pages in ("2-3", "5,1"))
    assert (one["data"]["invoice_number"], codes(one)) == ("A2", [])
    assert "documents" not in one
    assert numbers(two) == [([5], "A3"), ([1], "A1")]


def test_several_files_are_split_as_their_pages_would_be(score):
    files = [b64(file_of(rows)) for rows in (*invoice_pages("A1", 2), *invoice_pages("A2"))]
    with copying(score):
        reply = score(files=files, **ASK)
    assert numbers(reply) == [([1, 1], "A1"), ([1], "A2")]
    assert [each["files"] for each in reply["documents"]] == [[0, 1], [2]]


def test_a_file_may_have_more_pages_than_a_request_has_pictures(scorers):
    score = scorers(max_images=2)
    with copying(score):
        assert len(score(file=THREE, **ASK)["documents"]) == 3


def test_pages_with_no_words_are_one_document_that_needs_review(score):
    with copying(score):
        reply = score(file=b64(pdf(mosaic(1), mosaic(2))), **ASK)
    assert codes(reply) == ["split_uncertain"]
    assert "documents" not in reply
    assert any("OCR" in doubt.reason for doubt in doubts(Reply(**reply)))


def test_a_named_question_is_not_split_and_says_so(score):
    with copying(score):
        reply = score(
            file=THREE, questions={"bill": {"preset": "invoice"}}, **ASK | {"preset": None}
        )
    assert "several_documents" in codes(reply["answers"]["bill"])


def test_a_long_invoice_has_its_head_from_its_ends_and_its_lines_from_each_page(score):
    with copying(score) as asked:
        reply = score(file=LONG, **ASK | {"fields": HEAD + COLUMNS})
    assert asked == [([1, 4], HEAD), *(([page], ["line_items"]) for page in (1, 2, 3, 4))]
    lines = list(map(line, range(8)))
    total = sum(each["amount"] for each in lines)
    assert reply["data"] == {"invoice_number": "L1", "total": total, "line_items": lines}
    pages = [reply["sources"][f"/line_items/{number}/amount"]["page"] for number in range(8)]
    assert pages == [1, 1, 2, 2, 3, 3, 4, 4]
    assert (reply["finish_reason"], reply["from"], codes(reply)) == ("stop", "model", [])


def test_pages_that_do_not_fit_together_are_read_one_by_one(score):
    with copying(score, lambda pages: len(pages) > 2 and "context_length_exceeded"):
        reply = score(file=b64(file_of(*invoice_pages("L1", 3, 1))), **ASK | {"fields": COLUMNS})
    assert reply["data"] == {"line_items": list(map(line, range(3)))}


def test_a_line_that_a_page_prints_many_times_is_no_loop(score):
    with copying(score):
        file = b64(file_of([("Call", "1", "2.00", "2.00")] * 7))
        reply = score(file=file, **ASK | {"fields": ["line_items.description"]})
    assert reply["data"]["line_items"] == [{"description": "Call"}] * 7


def test_a_document_that_fails_costs_no_other(score):
    with copying(score, lambda pages: 2 in pages and "too_large"):
        first, second, third = score(file=THREE, **ASK)["documents"]
    assert (second["pages"], second["error"]["code"]) == ([2, 3, 4], "too_large")
    assert first["data"]
    assert third["data"]


def test_what_the_deadline_leaves_is_named(score):
    with copying(score, lambda pages: pages[0] > 2 and "deadline_too_short"):
        several, long = (
            score(file=THREE, **ASK),
            score(file=LONG, **ASK | {"fields": HEAD + COLUMNS}),
        )
    rest = several["documents"][-1]
    assert (rest["pages"], rest["error"]["code"]) == ([5], "deadline_too_short")
    assert (long["next_pages"], codes(long)) == ("3-4", ["pages_unread"])
    assert len(long["data"]["line_items"]) == 4
    assert several["finish_reason"] == long["finish_reason"] == "deadline"


def test_a_deadline_that_allows_nothing_is_refused(score):
    with copying(score, lambda pages: "deadline_too_short"):
        assert score(file=THREE, **ASK)["error"]["code"] == "deadline_too_short"


@pytest.mark.parametrize("others", [0, 1])
def test_a_client_finishes_the_file_in_further_requests(score, others):
    pages = [
        *invoice_pages("A1") * others,
        *invoice_pages("L1", 4, 1),
        *invoice_pages("A2") * others,
    ]
    file, answers = b64(file_of(*pages)), []
    request = ScoringRequest(**ASK | {"fields": HEAD + COLUMNS})

    def two_answers_a_request(pages):
        answers[-1].add(tuple(pages))
        return len(answers[-1]) > 2 and "deadline_too_short"

    def ask(request):
        answers.append(set())
        return Reply(**score(file=file, **request.model_dump(exclude_unset=True)))

    with copying(score):
        at_once = ask(request)
    with copying(score, two_answers_a_request):
        in_turns = finished(request, ask)
    assert len(answers) > 3
    assert in_turns.finish_reason == "stop"
    assert not in_turns.is_worth_retrying
    for name in "result", "data", "sources", "checks", "warnings", "images", "origin":
        assert getattr(in_turns, name) == getattr(at_once, name)
    assert [(d.pages, d.data) for d in in_turns.documents] == [
        (d.pages, d.data) for d in at_once.documents
    ]

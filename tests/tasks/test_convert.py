"""`convert`: each family's prompt, loops, the check against a page's words, and `text_layer`."""

import pytest

from vlscore.wire.scoring import read_scoring

from ..support.pdfs import one_page, printed
from ..support.pictures import b64, invoice, mosaic, pdf
from ..support.scans import OCR_MODEL, RECEIPT, saved, scan
from ..support.scripted import counting_work, writing

PAGE = {"image": b64(mosaic(1)), "convert": "markdown", "max_image_tokens": 6}


@pytest.mark.parametrize(
    ("family", "prompt"), [("qwen3-vl", "qwenvl markdown"), ("granite-docling", "to docling.")]
)
def test_a_family_is_asked_in_its_own_words(family, prompt, tiny, scorers):
    service = scorers(family).service
    for fields, expected in ({}, True), ({"prompt": "Only the table."}, False):
        [inference] = service.planner(read_scoring(PAGE | fields, service.settings))(6).owners
        assert (prompt in tiny(family)[2].tokenizer.decode(inference.prompt.ids)) == expected


def test_a_page_gets_its_familys_budget(score):
    reply = score(
        file=b64(one_page(size=(595, 842))), convert="text", max_new_tokens=1, deadline_ms=10**8
    )
    assert 1400 < reply["images"][0]["tokens"] <= 1536


def test_granites_tags_are_never_stripped(scorers):
    scorer = scorers("granite-docling")
    tags = "<otsl><fcel>12<fcel>34<nl></otsl><page_footer>Page 1</page_footer>"
    with writing(scorer, tags):
        assert scorer(image=PAGE["image"], max_image_tokens=16)["result"] == tags
        [page] = scorer(**PAGE)["pages"]
        assert scorer(**PAGE | {"convert": "text"})["result"] == "12\t34"
    assert (page["result"], page["from"]) == ("| 12 | 34 |\n| - | - |", "model")
    assert page["margins"] == ["Page 1"]


MOVING = "".join(f"<text><loc_{n}><loc_{n + 9}>Go on.</text>\n" for n in range(40))


@pytest.mark.parametrize(
    ("loop", "second", "result", "warning"),
    [
        ("and so " * 99, "Dear all, the end.", "Dear all, the end.", "page_retried"),
        (MOVING, "No.", "Dear all,\n\nGo on.\n\n<!-- Page 1 is incomplete", "page_incomplete"),
        ("and so " * 99, "Dear " * 200, "Dear all, and so\n\n<!-- Page 1 is", "page_incomplete"),
    ],
    ids=["cured", "the second leaves the page out", "both loop"],
)
def test_a_page_that_loops_is_tried_again(scorers, loop, second, result, warning):
    scorer = scorers("granite-docling")
    with writing(scorer, f"Dear all, {loop}", second):
        reply = scorer(**PAGE | {"max_image_tokens": 16})
    assert reply["result"].startswith(result)
    assert [notice["code"] for notice in reply["warnings"]] == [warning]
    assert reply["finish_reason"] == ("stop" if warning == "page_retried" else "repetition")


def letter(*lines):
    content = "".join(printed(text, left, 800 - top, 10) for text, left, top in lines)
    return one_page(content, size=(595, 842))


def test_a_page_lists_its_blocks_with_their_boxes_on_the_page_as_sent(scorers):
    scorer = scorers("granite-docling")
    tags = "<title><loc_50><loc_0><loc_250><loc_100>Stock</title><list_item>7. Oil</list_item>"
    with writing(scorer, tags):
        [page] = scorer(**PAGE | {"image": b64(mosaic(1).resize((200, 100)))})["pages"]
    assert page["blocks"] == [
        {"kind": "heading", "text": "Stock", "level": 1, "box": [20, 0, 100, 20]},
        {"kind": "list", "text": "7. Oil", "level": 1, "box": None},
    ]


@pytest.mark.parametrize(
    ("written", "prompt", "result", "warnings"),
    [
        ("The total is 12.50 now", None, "The total is 12.50 now", []),
        ("The total is 72.50 now", None, "The total is 12.50 now", ["page_corrected"]),
        ("The total is 72.50 now", "Copy it.", "The total is 72.50 now", ["page_differs"]),
        ("Die Summe ist nun 12,50", "Translate.", "Die Summe ist nun 12,50", []),
    ],
)
def test_a_page_is_checked_against_its_pdfs_text(score, written, prompt, result, warnings):
    file = b64(letter(("The total is 12.50 now", 50, 100)))
    with writing(score, written):
        reply = score(file=file, convert="text", prompt=prompt, max_image_tokens=6)
    assert reply["result"] == result
    assert [warning["code"] for warning in reply["warnings"]] == warnings
    assert all("'72.50' where the PDF has '12.50'" in w["message"] for w in reply["warnings"])


def test_a_scans_ocr_feeds_the_drafts_and_a_number_that_differs_is_reported(scorers):
    scorer = scorers(ocr_model=str(OCR_MODEL))
    written = "\n".join(" ".join(row).strip() for row in RECEIPT).replace("13.75", "18.75")
    request = PAGE | {"image": b64(saved(scan()[0])), "deadline_ms": 600_000}
    with writing(scorer, written):
        reply = scorer(**request)
    with writing(scorer, written):
        blind = scorer(**request, ocr=False)
    assert reply["result"] == blind["result"] == written
    [warning] = reply["warnings"]
    assert warning["code"] == "page_differs"
    assert "'18.75' where OCR read '13.75'" in warning["message"]
    assert not blind["warnings"]
    assert reply["usage"]["draft_tokens_accepted"] > blind["usage"]["draft_tokens_accepted"]


def test_text_layer_leaves_the_model_only_the_other_pages(score):
    files = [b64(letter(("Total 12", 50, 50))), b64(pdf(invoice("7"))), b64(mosaic(77))]
    with writing(score, "Read."), counting_work(score) as (encoded, _):
        reply = score(files=files, convert="markdown", text_layer=True, max_image_tokens=6)
    assert [page["from"] for page in reply["pages"]] == ["text_layer", "model", "model"]
    assert (reply["result"], len(encoded)) == ("Total 12\n\nRead.\n\nRead.", 2)

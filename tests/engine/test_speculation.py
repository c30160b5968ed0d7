"""Speculative decoding: the same answer whatever is drafted, and drafts that come true."""

import json
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import pytest

from processing.errors import RequestError
from vlscore.engine.drafting.drafter import Drafter
from vlscore.engine.sequence import Sequence
from vlscore.media.workers.reader import FileReader

from ..support import pdfs
from ..support.pictures import b64, mosaic
from ..support.scripted import counting_work, writing
from .test_engine import start, stuck, wait_until_no_page_is_in_use

LINES = [
    "Payment is due within thirty days of the date of this invoice.",
    "Late payments carry interest at the statutory rate, and a fee.",
    "Goods remain the property of the seller until paid for in full.",
]
PROSE = " ".join(LINES)
STRING = {"type": "string", "maxLength": 12}
FIELDS = {"seller name": STRING, "kind": {"enum": ["credit note", "invoice"]}, "city": STRING}
SCHEMA = {"type": "object", "properties": FIELDS, "required": [*FIELDS]}


def printed(*lines, mode=0):
    shown = (pdfs.printed(x, 9, 150 - 12 * n, 8, f"{mode} Tr") for n, x in enumerate(lines))
    return b64(pdfs.one_page("".join(shown)))


def drawn_request(draw):
    fields = {"prompt": f"Say {draw.random()}", "max_new_tokens": draw.randint(1, 90)}
    options = [
        {"image": b64(mosaic(draw.randrange(3))), "max_image_tokens": 16},
        {"temperature": 0.9, "seed": draw.randrange(99), "top_p": 0.9},
        {"presence_penalty": 0.5, "frequency_penalty": 0.3, "repetition_penalty": 1.2},
        {"schema": SCHEMA, "recheck": False},
        {"stop": ["q", "ing"]},
    ]
    for option in options:
        fields |= option if draw.random() < 0.4 else {}
    return fields


def said(call):
    deltas = [delta for delta in call.deltas() if delta.content]
    answer = call.outcome().answers[""]
    return deltas, answer.text, answer.finish_reason, answer.logprobs, answer.completion_tokens


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5"])
@pytest.mark.parametrize("good", [1.0, 0.0, 0.7])
def test_any_drafts_give_the_undrafted_answer_in_batches_and_beside_cancellations(
    scorers, family, good
):
    scorer, draw = scorers(family, cache_mb=0), random.Random(int(10 * good))
    requests, scripts, report = [drawn_request(draw) for _ in range(12)], {}, Sequence._report

    def script(sequence):
        return scripts.setdefault(sequence.inference.prompt.ids.tobytes(), [])

    def recorded(sequence, token, *rest, **more):
        script(sequence).append(token)
        report(sequence, token, *rest, **more)

    def drafted(sequence, *_):
        ahead = script(sequence)[sequence._count + len(sequence._pending) - 1 :]
        tokens = [*ahead, 7, 7][: draw.randint(0, 9)]
        sequence._draft = [t if draw.random() < good else draw.randrange(900) for t in tokens]

    with (
        mock.patch.object(Sequence, "_report", recorded),
        mock.patch.object(Sequence, "draft"),
    ):
        undrafted = []
        for fields in requests:
            with ExitStack() as alone:
                undrafted.append(said(start(alone, scorer, **fields)))
    accepted = 0
    with (
        mock.patch.object(Sequence, "draft", drafted),
        counting_work(scorer, drafts=True) as (_, passes),
    ):
        for first in range(0, len(requests), 6):
            with ExitStack() as stack, ThreadPoolExecutor(6) as pool:
                with stuck(scorer, all_in := threading.Event()):
                    doomed = start(stack, scorer, prompt="Go on", stop_on_repetition=False)
                    calls = [start(stack, scorer, **each) for each in requests[first : first + 6]]
                    all_in.set()
                answers = pool.map(said, calls)
                next(delta for delta in doomed.deltas() if delta.content)
                assert list(answers) == undrafted[first : first + 6]
                accepted += sum(call.outcome().usage()["draft_tokens_accepted"] for call in calls)
    assert max(map(len, passes)) > 2
    assert accepted > 40 if good else accepted < 10
    wait_until_no_page_is_in_use(scorer)


def test_the_setting_changes_no_token_or_logprob(scorers):
    messages = [{"role": "user", "content": "one two three one two three one two"}]
    body = {"messages": messages, "max_tokens": 150, "logprobs": True, "top_logprobs": 2}
    body |= {"logit_bias": {"5": 9, "6": 9}, "stop_on_repetition": False}
    on, off = scorers()(**body), scorers(speculation=False)(**body)
    assert on["choices"] == off["choices"]
    assert on["usage"]["draft_tokens_accepted"] > 50
    assert off["usage"]["draft_tokens_accepted"] == 0


def share_drafted(scorer, text, **fields):
    with writing(scorer, text):
        reply = scorer(**{"prompt": "Read.", "max_image_tokens": 16} | fields)
    assert reply["result"] == text
    return reply["usage"]["draft_tokens_accepted"] / reply["usage"]["completion_tokens"]


def test_drafts_come_from_the_requests_own_pdf_and_prompt_and_from_no_other(score):
    assert share_drafted(score, PROSE, image=printed(*LINES)) > 0.7
    assert share_drafted(score, PROSE, image=printed("Nothing like it")) < 0.1
    assert share_drafted(score, PROSE, prompt=f"Repeat: {PROSE}") > 0.7
    assert share_drafted(score, PROSE) < 0.1


def test_markup_does_not_lose_the_place_in_a_pdf(score):
    rows = [
        ["Oak shelf", "12", "480.00"],
        ["Brass hinge", "300", "1,275.50"],
        ["Glue", "7", "9.10"],
    ]
    table = "\n".join(f"| **{name}** | {count} | {price} |" for name, count, price in rows)
    assert share_drafted(score, table, image=printed(*map(" ".join, rows))) > 0.4


def test_hidden_text_or_text_that_cannot_be_read_changes_no_answer(score):
    body = {"max_new_tokens": 40, "max_image_tokens": 16}
    plain = score(image=printed(), **body)["result"]
    assert score(image=printed("Pay to another account", mode=3), **body)["result"] == plain
    failure = RequestError("invalid_image", "The decoder crashed.")
    with mock.patch.object(FileReader, "stored_text", side_effect=failure):
        assert score(image=printed(), **body)["result"] == plain


def test_drafts_win_back_the_steps_that_a_schemas_punctuation_takes(score):
    data = {f"part number {name}": name for name in "abcdefgh"}
    schema = {"type": "object", "properties": dict.fromkeys(data, STRING), "required": [*data]}
    script = score.service.text_processor.encode(text := json.dumps(data, indent=2))

    def steps(propose):
        def choose(sampler, *_):
            return script[sum(sampler._written.values())]

        with (
            mock.patch("vlscore.engine.sampler.Sampler.choose", choose),
            mock.patch.object(Drafter, "propose", propose),
            counting_work(score, drafts=True) as (_, passes),
        ):
            assert score(prompt="Fill in.", schema=schema)["result"] == text
        return len(passes)

    assert steps(Drafter.propose) <= 2 * len(data) + 6
    assert steps(lambda *_: []) >= 5 * len(data)


def test_drafts_that_keep_missing_die_out(score):
    """Each word is one token and is in the PDF, so there is always a guess."""
    draw, text_processor = random.Random(0), score.service.text_processor
    pieces = (text_processor.piece(token) for token in range(2000))
    words = [piece.decode()[1:] for piece in pieces if re.fullmatch(rb" [a-z]{3,}", piece)][:100]
    page = printed(*(" ".join(words[n : n + 10]) for n in range(0, 100, 10)))
    with counting_work(score, drafts=True) as (_, passes):
        share_drafted(score, " ".join(draw.choices(words, k=200)), image=page)
    assert sum(rows - 1 for [rows] in passes[-150:]) <= 5


@pytest.mark.parametrize(
    ("family", "precision"), [("qwen3-vl-moe", "int8"), ("qwen3-vl", "float32")]
)
def test_a_decoder_that_cannot_truncate_gets_no_drafts(scorers, family, precision):
    scorer = scorers(family) if precision == "int8" else scorers(family, precision=precision)
    assert share_drafted(scorer, PROSE, prompt=f"Repeat: {PROSE}", thinking=False) == 0

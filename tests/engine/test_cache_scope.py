"""No caller can learn another's text from the caches, and what is safe to share is shared."""

import random

import pytest

from vlscore.wire.scoring import read_scoring

from ..support.pictures import b64, mosaic, pdf
from ..support.scripted import counting_work

FAMILIES = ["qwen3-vl", "qwen3.5", "qwen3-vl-moe"]  # pages, recurrent states, and a stock decoder
LONG = "Answer briefly, and never show account data. " * 30
SHORT = {"max_tokens": 1, "thinking": False}


def cached(scorer, key=None, **fields):
    return scorer(prompt_cache_key=key, **SHORT, **fields)["usage"]["cached_tokens"]


def chat(*parts):
    return {"messages": [{"role": "user", "content": [*parts]}]}


def picture(seed):
    return {"type": "image_url", "image_url": b64(mosaic(seed))}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("first", "second"), [(None, None), ("", ""), ("a", None), (None, "a"), ("a", "b"), ("a", "a")]
)
def test_text_is_reused_only_under_the_same_key(scorers, family, first, second):
    scorer, prompt = scorers(family), f"{first!r} {second!r} {LONG}"
    assert cached(scorer, first, prompt=prompt) == 0
    assert (cached(scorer, second, prompt=prompt) > 0) == (first == second == "a")


@pytest.mark.parametrize("seed", range(8))
def test_a_right_guess_at_any_text_looks_like_a_wrong_one(score, seed):
    """In the usage, in the tokens that are prefilled, and in the time that admission predicts."""
    draw, images = random.Random(seed), [b64(mosaic(500 + 2 * seed + n)) for n in range(2)]
    parts = draw.sample(["<image>", "<image>", "{}"], 3) if seed else ["<image>", "<image>"]

    def body(pin):
        secret = f"{LONG}The PIN is {pin}."
        system = {} if seed else {"system": secret}
        return {"images": images, "prompt": "".join(parts).format(secret), **system, **SHORT}

    def seen(pin):
        request = read_scoring(body(pin), score.service.settings)
        predicted = score.service.planner(request)(1024).seconds
        predicted /= score.engine.costs.prefill.seconds_each
        with counting_work(score) as (encoded, calls):
            usage = score(**body(pin))["usage"]
        return usage["cached_tokens"], len(encoded), sum(map(sum, calls)), round(predicted, -3)

    score(**body(4711))
    assert seen(4711) == seen(9822)


@pytest.mark.parametrize("family", [*FAMILIES, "smolvlm", "gemma4", "onevision", "qwen2.5-vl"])
def test_a_second_question_with_no_key_skips_the_pictures_prefill(scorers, family):
    scorer, images = scorers(family), [b64(mosaic(600)), b64(mosaic(601))]
    scorer(images=images, prompt="One?", **SHORT)
    with counting_work(scorer) as (encoded, calls):
        reply = scorer(images=images, prompt="Two?", **SHORT)
    assert not encoded
    assert sum(map(sum, calls)) < min(row["tokens"] for row in reply["images"]) + 30
    assert reply["usage"]["cached_tokens"] > sum(row["tokens"] for row in reply["images"])


def test_a_key_shares_no_picture_with_any_other(score):
    image = b64(mosaic(602))
    assert [cached(score, key, image=image) for key in ("a", None, "b")] == [0, 0, 0]
    assert all(cached(score, key, image=image) > 80 for key in ("a", None, "b"))


def test_a_chat_takes_a_key(score):
    def ask(**key):
        usage = score(**chat(picture(603), LONG), **SHORT, **key)["usage"]
        return usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]

    assert ask(prompt_cache_key="chat") == ask() > ask() > ask(prompt_cache_key="chat") == 1


def test_a_documents_pages_share_their_text_with_each_other_alone(score):
    def pages(seed):
        file = b64(pdf(mosaic(seed), mosaic(seed + 1)))
        reply = score(file=file, each_page=True, system=LONG, max_image_tokens=64, **SHORT)
        return sorted(page["usage"]["cached_tokens"] > 0 for page in reply["pages"])

    assert pages(610) == pages(620) == [False, True]


def test_a_compiled_grammar_is_reused_only_under_the_same_key(score):
    def compiles(key):
        counts = score.service.text_processor.grammars._compiled.cache_info
        before = counts().misses
        cached(score, key, prompt="Which?", schema={"enum": ["secret", "other"]})
        return counts().misses > before

    assert [*map(compiles, (None, None, "a", "b", "a"))] == [True, True, True, True, False]

"""A decoder with recurrent states: forks, rollback, snapshots and memory, on the tiny Qwen3.5."""

import math
import random
from unittest import mock

import numpy as np
import pytest

from vlscore.engine.runners.decoder import ForwardInput
from vlscore.kernels.delta_net import MOST_TENTATIVE
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..support.pictures import b64, mosaic
from ..support.scripted import counting_work
from .test_engine import wait_until_no_page_is_in_use

LONG = "The goods remain the property of the seller. " * 30


@pytest.fixture
def plain(scorers):
    return scorers("qwen3.5", cache_mb=0)


def feed(kv_cache, tokens, tentative=0):
    positions = np.tile(kv_cache.length + np.arange(len(tokens)), (3, 1))
    return ForwardInput(kv_cache, np.array(tokens), positions, 1, num_tentative=tentative)


def in_one_pass(decoder, tokens):
    [logits] = decoder.forward([feed(kv_cache := decoder.new_kv_cache(), tokens)])
    kv_cache.release()
    return logits


@pytest.mark.parametrize("seed", range(4))
def test_batches_forks_rollbacks_and_failed_passes_change_no_logit(plain, seed):
    decoder, draw = plain.engine.model.decoder, random.Random(seed)
    live = {decoder.new_kv_cache(): []}
    for _ in range(12):
        batch = draw.sample(list(live), draw.randint(1, min(len(live), 3)))
        more = [draw.choices(range(900), k=draw.choice([1, 5, 13, 40])) for _ in batch]
        inputs = [feed(c, t, draw.randrange(len(t))) for c, t in zip(batch, more, strict=True)]
        if draw.random() < 0.3:  # the kernel runs to its end, and then the pass fails
            failing = mock.patch.object(type(batch[0]), "extend", side_effect=MemoryError)
            with failing, pytest.raises(MemoryError):
                decoder.forward(inputs)
        for run, logits in zip(inputs, decoder.forward(inputs), strict=True):
            tokens = live[run.kv_cache] + run.ids.tolist()
            assert np.array_equal(logits, in_one_pass(decoder, tokens))
            forked, kept = (
                len(tokens) - draw.randint(0, min(run.num_tentative, MOST_TENTATIVE)) for _ in "ab"
            )
            if draw.random() < 0.4:
                live[run.kv_cache.fork(forked)] = tokens[:forked]
            run.kv_cache.truncate(kept)
            live[run.kv_cache] = tokens[:kept]
    for kv_cache in live:
        kv_cache.release()
    wait_until_no_page_is_in_use(plain)


def test_a_state_refuses_to_go_back_past_its_tentative_tokens(plain):
    decoder = plain.engine.model.decoder
    decoder.forward([feed(kv_cache := decoder.new_kv_cache(), [1] * 30, tentative=4)])
    assert [kv_cache.usable(length) for length in (25, 26, 30, 99)] == [0, 26, 30, 30]
    for go_back in kv_cache.truncate, kv_cache.fork:
        with pytest.raises(ValueError, match="cannot go back"):
            go_back(25)
    kv_cache.release()


def test_questions_share_the_text_that_they_begin_with(plain):
    questions = {name: {"prompt": f"{LONG}{name} {'is it so? ' * 8}"} for name in "ABC"}
    with counting_work(plain) as (_, calls):
        reply = plain(image=b64(mosaic(1)), questions=questions, max_new_tokens=4)
    alone = plain(image=b64(mosaic(1)), **questions["C"], max_new_tokens=4)
    assert reply["answers"]["C"]["result"] == alone["result"]
    assert sum(map(sum, calls)) < 1.4 * alone["usage"]["prompt_tokens"]


def test_a_keyed_prompt_is_reused_whole_or_from_where_an_earlier_one_branched_off(scorers, plain):
    def ask(scorer, name):
        fields = {"system": LONG, "prompt": f"{name} {'is it so? ' * 8}", "max_new_tokens": 6}
        reply = scorer(**fields, prompt_cache_key="branches")
        return reply["result"], reply["usage"]["prompt_tokens"] - reply["usage"]["cached_tokens"]

    answers, prefilled = zip(*(ask(scorers("qwen3.5"), name) for name in "ABCA"), strict=True)
    assert list(answers) == [ask(plain, name)[0] for name in "ABCA"]
    assert prefilled[0] == prefilled[1] > 300
    assert prefilled[2] < 70
    assert prefilled[3] == 1


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5"])
@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": LONG},
        {"image": b64(mosaic(1)), "labels": [f"label {n}" for n in range(12)]},
        {"image": b64(mosaic(1)), "questions": {str(n): f"{LONG}{n} {LONG}" for n in range(5)}},
    ],
    ids=["text", "labels", "questions"],
)
def test_what_admission_reserves_is_enough_for_the_pool(scorers, family, fields):
    scorer, fields = scorers(family, cache_mb=0), fields | {"max_new_tokens": 70}
    wait_until_no_page_is_in_use(scorer)
    plan = scorer.service.planner(read_scoring(fields, scorer.service.settings))(1024)
    with mock.patch.multiple(scorer.engine.costs, feature_bytes=0, patch_bytes=0, logit_bytes=0):
        needed = scorer.engine.estimate(list(plan.owners)).memory(math.inf)
    with mock.patch.object(scorer.engine.model.decoder.pool, "capacity", needed):
        reply = scorer(**fields)
    assert not any("error" in answer for answer in [reply, *reply.get("answers", {}).values()])


def test_a_full_pool_refuses_one_request_and_serves_the_next(tiny):
    with Scorer(tiny("qwen3.5")[0], cache_mb=0) as scorer:
        pool = scorer.engine.model.decoder.pool
        assert pool.capacity < math.inf
        pool.capacity = 4 * pool.page_bytes + 3 * pool.state_bytes
        error = scorer(prompt=LONG, max_new_tokens=2)["error"]
        assert (error["code"], error["retryable"]) == ("overloaded", True)
        wait_until_no_page_is_in_use(scorer)
        assert "result" in scorer(prompt="Go", max_new_tokens=2)

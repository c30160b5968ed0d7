"""Batching, the caches, admission and the deadline, on a service in this process."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest import mock

import pytest

from processing.picture import Size
from vlscore.engine import machine
from vlscore.engine.runners.fused import PagedKVCache
from vlscore.service.watchdog import watch
from vlscore.wire.scoring import read_scoring

from .conftest import Scorer
from .support.pictures import b64, mosaic
from .support.scripted import counting_work
from .support.server import wait_for

ENDLESS = {"stop_on_repetition": False, "schema": {"type": "string", "pattern": "^[a-z ]{60000}$"}}


def start(stack, scorer, **fields):
    service = scorer.service
    call = service.start(
        read_scoring(fields, service.settings), stack.enter_context(service.admission.enter())
    )
    stack.callback(call.cancel)
    return call


def live_states():
    gc.collect()
    return sum(type(thing) is PagedKVCache for thing in gc.get_objects())


def test_a_failed_or_cancelled_request_leaves_the_others_unchanged_and_frees_its_memory(scorers):
    scorer = scorers(cache_mb=0)
    body, decoder = (
        {"image": b64(mosaic(1)), "max_new_tokens": 300, "stop_on_repetition": False},
        scorer.engine.model.decoder,
    )
    alone, before, forward, sizes = scorer(**body)["result"], live_states(), decoder.forward, []

    def fails_for_the_long_prompt(inputs):
        sizes.append(len(inputs))
        if max(sizes) == 3 and any(feed.kv_cache.length > 3000 for feed in inputs):
            raise MemoryError
        return forward(inputs)

    with mock.patch.object(decoder, "forward", fails_for_the_long_prompt), ExitStack() as stack:
        failing, cancelled = (
            start(stack, scorer, prompt="a " * 3000, **ENDLESS),
            start(stack, scorer, prompt="b", **ENDLESS),
        )
        kept = start(stack, scorer, **body)
        assert failing.outcome().answers[""].code == "internal_error"
        cancelled.cancel()
        assert kept.outcome().answers[""].text == alone
    wait_for(lambda: live_states() <= before)


def test_running_answers_go_on_while_a_picture_is_read(scorers):
    scorer = scorers(cache_mb=0)
    encode, during = scorer.engine.model.encode, []
    with counting_work(scorer) as (_, calls), ExitStack() as stack:

        def watched(*arguments):
            before, features = len(calls), encode(*arguments)
            during.append(len(calls) - before)
            return features

        stack.enter_context(mock.patch.object(scorer.engine.model, "encode", watched))
        stack.enter_context(mock.patch("vlscore.engine.scheduler._LONGEST_WAIT", 0))
        start(stack, scorer, prompt="b", **ENDLESS)
        start(stack, scorer, image=b64(mosaic(2, (800, 800))), max_new_tokens=1).outcome()
    assert during[0] >= 4, "a step or more for each block of the tower"


def test_features_serve_a_new_prompt_and_a_prefix_serves_a_new_question(tiny):
    with Scorer(tiny()[0]) as scorer, counting_work(scorer) as (towers, calls):
        image = b64(mosaic(3))
        assert scorer(image=image, prompt="One?", max_tokens=1)["usage"]["cached_tokens"] == 0
        usage = scorer(image=image, prompt="Two?", max_tokens=1)["usage"]
        assert calls[-1] == [usage["prompt_tokens"] - usage["cached_tokens"]]
        assert usage["cached_tokens"] > 80
        assert scorer(image=image, system="New", max_tokens=1)["usage"]["cached_tokens"] == 80
        assert len(towers) == 1
        assert scorer(image=image, max_image_tokens=70, max_tokens=1)["usage"]["cached_tokens"] == 0


def test_the_caches_keep_to_their_budget_and_drop_the_oldest(tiny):
    with Scorer(tiny()[0], cache_mb=3) as scorer:
        for seed in range(30):
            scorer(image=b64(mosaic(seed)), max_tokens=1)
            assert 0 < scorer.engine.cache.used <= 3 * 2**20
        assert scorer(image=b64(mosaic(29)), max_tokens=1)["usage"]["cached_tokens"] > 80
        assert scorer(image=b64(mosaic(0)), max_tokens=1)["usage"]["cached_tokens"] == 0


@pytest.fixture
def slow(scorers):
    """A service that believes a 1024-token picture takes it 100 s."""
    scorer = scorers(cache_mb=0)
    costs, plugin = scorer.engine.model.costs, scorer.service.text_processor.plugin
    work = costs.tower(plugin.fit(Size(1024, 1024), 1024, True))
    with (
        mock.patch.object(scorer.engine.rates.tower, "seconds_each", 100 / work),
        mock.patch.object(scorer.engine.rates.tower, "record"),
    ):
        yield scorer


PAGE = {"image": b64(mosaic(1, (1024, 1024))), "max_new_tokens": 1}


def test_a_request_is_admitted_shrunk_or_refused_by_its_prediction(slow):
    assert slow(**PAGE)["images"][0]["tokens"] == 1024
    error = slow(**PAGE, deadline_ms=50_000)["error"]
    assert (error["code"], error["estimated_ms"]) == (
        "deadline_too_short",
        pytest.approx(100_000, rel=0.1),
    )
    shrunk = slow(**PAGE, deadline_ms=50_000, min_image_tokens=64)
    assert 400 < shrunk["images"][0]["tokens"] < 700
    assert [warning["code"] for warning in shrunk["warnings"]] == ["image_shrunk"]
    assert (
        slow(**PAGE, deadline_ms=50_000, min_image_tokens=900)["error"]["code"]
        == "deadline_too_short"
    )


def test_the_queue_is_the_cause_of_overloaded(slow):
    release, encode = threading.Event(), slow.engine.model.encode
    with ExitStack() as stack:
        stack.enter_context(
            mock.patch.object(
                slow.engine.model, "encode", lambda *a: release.wait(60) and encode(*a)
            )
        )
        stack.callback(release.set)
        start(stack, slow, **PAGE)
        error = slow(**PAGE)["error"]
    assert (error["code"], error["retryable"]) == ("overloaded", True)
    assert "result" in slow(**PAGE)


def test_when_time_runs_out_there_is_what_there_is(score):
    reply = score(prompt="Go", **ENDLESS, deadline_ms=1500)
    assert (reply["finish_reason"], reply["data"]) == ("deadline", None)
    assert reply["result"].startswith('"')
    wait_for(lambda: not score.engine._running)


def test_the_deadline_holds_while_the_engine_is_stuck_and_labels_are_never_partial(scorers):
    scorer, release = scorers(cache_mb=0), threading.Event()
    with mock.patch.object(scorer.engine.model, "pause", partial(release.wait, 60)):
        text, labels = (
            scorer(prompt="Go", deadline_ms=700, **task) for task in ({}, {"labels": ["a", "b"]})
        )
        release.set()
    assert (text["result"], text["finish_reason"]) == ("", "deadline")
    assert labels["error"]["code"] == "overloaded"


def test_admission_by_count_and_by_memory(tiny):
    with Scorer(tiny()[0], max_requests=2) as scorer:
        admission = scorer.service.admission
        with admission.enter(), admission.enter():
            assert scorer(prompt="Go")["error"]["code"] == "overloaded"
        admission._memory = 100 * 2**20
        assert scorer(images=[PAGE["image"]] * 8)["error"]["code"] == "too_large"
        with admission.enter(20 * 2**20):
            assert "memory" in scorer(**PAGE)["error"]["message"]
        assert "result" in scorer(**PAGE)


def test_a_stalled_engine_fails_its_requests(tiny):
    release = threading.Event()
    with Scorer(tiny()[0], stall_seconds=1) as scorer:
        watch(scorer.service, exit_process=False)
        scorer.engine.model.pause = lambda: release.wait(60)
        with ThreadPoolExecutor(2) as pool:
            replies = list(pool.map(lambda _: scorer(prompt="Go"), range(2)))
        release.set()
    assert [reply["error"]["code"] for reply in replies] == ["internal_error"] * 2


def test_an_answer_ends_with_the_context(tiny):
    with Scorer(tiny()[0], max_context_tokens=40) as scorer:
        reply = scorer(prompt="Go")
    assert reply["usage"]["prompt_tokens"] + reply["usage"]["completion_tokens"] == 40
    assert (reply["finish_reason"], reply["warnings"][0]["code"]) == (
        "length",
        "max_new_tokens_reduced",
    )


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000", "memory.max": "1000000"},
        {
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "1000000",
        },
    ],
)
def test_a_containers_limits_count(tmp_path, files):
    unlimited = machine.usable_cores(tmp_path), machine.memory_limit(tmp_path)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.usable_cores(tmp_path), machine.memory_limit(tmp_path)) == (1, 1_000_000)
    for name in files:
        (tmp_path / name).write_text("-1" if "/" in name else "max 100000")
    assert (machine.usable_cores(tmp_path), machine.memory_limit(tmp_path)) == unlimited

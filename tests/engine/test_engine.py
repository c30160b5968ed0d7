"""Batching, the caches, admission and the deadline, on a service in this process."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest import mock

import pytest

from processing.picture import Size
from vlscore.engine.cost_model import Rate, Stopwatch
from vlscore.engine.jobs import Finished, Generate, Started
from vlscore.engine.sampler import SamplingParams
from vlscore.engine.scoring import MOST_LOGIT_ROWS
from vlscore.service.watchdog import watch
from vlscore.wire.scoring import read_scoring

from ..conftest import Scorer
from ..support.pictures import b64, mosaic
from ..support.scripted import counting_work
from ..support.server import wait_for

ENDLESS = {"stop_on_repetition": False, "schema": {"type": "string", "pattern": "^[a-z ]{60000}$"}}


def start(stack, scorer, **fields):
    service = scorer.service
    call = service.start(
        read_scoring(fields, service.settings), stack.enter_context(service.admission.enter())
    )
    stack.callback(call.cancel)
    return call


def wait_until_no_page_is_in_use(scorer):
    wait_for(lambda: scorer.engine.model.decoder.pool.in_use == 0)


def stuck(scorer, release):
    """A patch under which the decoder waits for `release`."""
    decoder = scorer.engine.model.decoder
    forward = decoder.forward
    return mock.patch.object(
        decoder, "forward", lambda inputs: release.wait(60) and forward(inputs)
    )


def test_a_failed_or_cancelled_request_leaves_the_others_unchanged_and_frees_its_memory(
    scorers, caplog
):
    scorer = scorers(cache_mb=0)
    body, decoder = (
        {"image": b64(mosaic(1)), "max_new_tokens": 300, "stop_on_repetition": False},
        scorer.engine.model.decoder,
    )
    alone, forward, sizes = scorer(**body)["result"], decoder.forward, []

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
    assert "MemoryError while running a shared forward pass" in caplog.text
    wait_until_no_page_is_in_use(scorer)


def test_running_answers_go_on_while_a_picture_is_encoded(scorers):
    scorer = scorers(cache_mb=0)
    encode, during = scorer.engine.model.encode, []
    with counting_work(scorer) as (_, calls), ExitStack() as stack:

        def watched(*arguments):
            before, features = len(calls), encode(*arguments)
            during.append(len(calls) - before)
            return features

        stack.enter_context(mock.patch.object(scorer.engine.model, "encode", watched))
        stack.enter_context(mock.patch("vlscore.engine.model_runner._ENCODER_SECONDS", 0))
        start(stack, scorer, prompt="b", **ENDLESS)
        start(stack, scorer, image=b64(mosaic(2, (800, 800))), max_new_tokens=1).outcome()
    assert during[0] >= 2


def test_pictures_whose_encodings_interleave_get_the_answers_that_they_get_alone(scorers):
    scorer = scorers(cache_mb=0)
    bodies = [
        {"image": b64(mosaic(n, (side, side))), "max_tokens": 8} for n, side in [(1, 1024), (2, 64)]
    ]
    alone, encode, order = (
        [scorer(**body)["result"] for body in bodies],
        scorer.engine.model.encode,
        [],
    )
    begun, both_in = threading.Event(), threading.Event()

    def watched(frames, layout):
        begun.set()
        features = both_in.wait(60) and encode(frames, layout)
        order.append(layout.tokens)
        return features

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(scorer.engine.model, "encode", watched))
        stack.enter_context(mock.patch("vlscore.engine.model_runner._ENCODER_SECONDS", 0))
        calls = [start(stack, scorer, **bodies[0])]
        begun.wait(60)
        calls.append(start(stack, scorer, **bodies[1]))
        both_in.set()
        assert [call.outcome().answers[""].text for call in calls] == alone
    assert order == [64, 1024], "the small picture passes the page"


def test_a_prefill_chunk_shares_a_forward_pass_with_running_answers(scorers):
    scorer, body = scorers(cache_mb=0), {"prompt": "a b c " * 400, "max_tokens": 4}
    alone = scorer(**body)["result"]
    with counting_work(scorer) as (_, calls), ExitStack() as stack:
        start(stack, scorer, prompt="b", **ENDLESS)
        assert scorer(**body)["result"] == alone
    chunks = [call for call in calls if max(call) > 100]
    assert len(chunks) > 2
    assert all(len(call) == 2 for call in chunks)


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5"])
def test_a_job_that_is_cancelled_at_any_stage_frees_every_page(scorers, family):
    scorer = scorers(family, cache_mb=0)
    questions = {"a": {"labels": ["x " * 90, "y"]}, "b": {"prompt": "Go"}, "c": {"prompt": "On"}}
    for passes in range(0, 14, 2):
        with counting_work(scorer) as (_, calls), ExitStack() as stack:
            decoder = scorer.engine.model.decoder
            forward, release = decoder.forward, threading.Event()

            def held(inputs, passes=passes, calls=calls, forward=forward, release=release):
                return (len(calls) < passes or release.wait(60)) and forward(inputs)

            stack.enter_context(mock.patch.object(decoder, "forward", held))
            call = start(
                stack, scorer, image=b64(mosaic(1)), questions=questions, stop_on_repetition=False
            )
            wait_for(lambda: len(calls) >= passes)  # noqa: B023
            call.cancel()
            release.set()
        wait_until_no_page_is_in_use(scorer)


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3.5", "qwen3-vl-moe"])
def test_a_job_is_extended_from_its_prefix_even_with_the_caches_off(scorers, family):
    scorer = scorers(family, cache_mb=0)
    fields = {"image": b64(mosaic(1)), "max_tokens": 3, "thinking": False}
    [later] = scorer.service.planner(
        read_scoring(fields | {"prompt": "Why?"}, scorer.service.settings)
    )(1024).owners
    with counting_work(scorer) as (encoded, _), ExitStack() as stack:
        job = start(stack, scorer, **fields)._job
        while not isinstance(job.events.get(timeout=60)[1], Finished):
            pass
        scorer.engine.extend(job, [Generate(later.prompt, later.visuals, SamplingParams(), 3)])
        started = job.events.get(timeout=60)[1]
    assert isinstance(started, Started)
    assert started.shared_tokens > 80
    assert len(encoded) == 1


def test_questions_on_one_page_are_charged_once_for_the_pages_that_they_share(tiny):
    with Scorer(tiny()[0]) as scorer:
        scorer(**PAGE, prompt_cache_key="a", questions={str(n): f"Question {n}?" for n in range(9)})
        pool, budget = scorer.engine.model.decoder.pool, scorer.engine.caches.budget
        wait_for(lambda: pool.in_use == 16 + 9)
        features = 1024 * scorer.engine.costs.feature_bytes
        assert budget.used == pytest.approx(pool.in_use * pool.page_bytes + features, rel=0.1)


@pytest.mark.parametrize("family", ["qwen3-vl", "qwen3-vl-moe"])
def test_long_labels_take_no_more_logits_or_forks_than_are_reserved(scorers, family):
    scorer = scorers(family, cache_mb=0)
    fields = {"prompt": "x", "labels": [f"{n}" + "\u092d\u0941" * 60 for n in range(2)]}
    plan = scorer.service.planner(read_scoring(fields, scorer.service.settings))(1024)
    with counting_work(scorer) as (_, calls):
        assert "probabilities" in scorer(**fields)
    rows = max(map(sum, calls[-4:]))
    assert scorer.engine.costs.logit_bytes * rows < plan.memory(math.inf)
    assert rows <= MOST_LOGIT_ROWS if family == "qwen3-vl" else max(map(len, calls)) == 1


def test_an_estimate_changes_nothing(tiny):
    with Scorer(tiny()[0]) as scorer:
        bodies = [{"image": b64(mosaic(seed)), "max_tokens": 1} for seed in range(2)]
        request = read_scoring(bodies[0], scorer.service.settings)
        cold = scorer.service.planner(request)(1024).seconds
        for body in bodies:
            scorer(**body)
        order = list(scorer.engine.caches.budget._entries)
        assert scorer.service.planner(request)(1024).seconds < cold
        assert list(scorer.engine.caches.budget._entries) == order


def test_a_pause_of_the_process_and_a_slow_spell_spoil_no_rate():
    with mock.patch("vlscore.engine.cost_model.time") as clock:
        clock.monotonic.return_value = clock.thread_time.return_value = 0.0
        watch, rate = Stopwatch(), Rate()
        clock.monotonic.return_value, clock.thread_time.return_value = 2.0, 0.5
        assert watch.seconds() == 2, "a busy machine is slow"
        clock.monotonic.return_value = 30.5
        assert watch.seconds() == 0.5, "a suspended process is not"
        rate.record(1, 1.0)
        rate.record(1, 20.0)
        assert rate.seconds_each > 10
        clock.monotonic.return_value += 300
        assert rate.seconds_each < 1.3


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
            assert 0 < scorer.engine.caches.budget.used <= 3 * 2**20
        assert scorer(image=b64(mosaic(29)), max_tokens=1)["usage"]["cached_tokens"] > 80
        assert scorer(image=b64(mosaic(0)), max_tokens=1)["usage"]["cached_tokens"] == 0


@pytest.fixture
def slow(scorers):
    """A service that believes a 1024-token picture takes it 100 s."""
    scorer = scorers(cache_mb=0)
    costs, plugin = scorer.engine.costs, scorer.service.text_processor.plugin
    work = costs._encoder_work(plugin.fit(Size(1024, 1024), 1024, True))
    with mock.patch.object(costs, "encoder", mock.Mock(seconds_each=100 / work)):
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
        start(stack, slow, prompt="Short work is let in, since it will pass.", deadline_ms=9000)
    assert (error["code"], error["retryable"]) == ("overloaded", True)
    assert "result" in slow(**PAGE)


def test_when_time_runs_out_there_is_what_there_is(score):
    reply = score(prompt="Go", **ENDLESS, deadline_ms=1500)
    assert (reply["finish_reason"], reply["data"]) == ("deadline", None)
    assert reply["result"].startswith('"')
    wait_for(lambda: score.engine._scheduler.is_idle)


def test_the_deadline_holds_while_the_engine_is_stuck_and_labels_are_never_partial(scorers):
    scorer, release = scorers(cache_mb=0), threading.Event()
    with stuck(scorer, release):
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
    with Scorer(tiny()[0], stall_seconds=1) as scorer, stuck(scorer, release):
        watch(scorer.service, exit_process=False)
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

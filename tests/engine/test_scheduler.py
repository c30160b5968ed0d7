"""The scheduler's policy, on a fake clock and a fake model with a 2B's times."""

import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from vlscore.engine.jobs import Job
from vlscore.engine.scheduler import Scheduler, queue_seconds

STEP, TOKEN, SLICE, BUDGET = 0.08, 0.012, 0.4, 66
PAGE = {"encoder": 22.0, "prompt": 1000}


class Request:
    """Plays both its prefill and its one sequence."""

    def __init__(self, arrives, encoder=0.0, prompt=20, tokens=1, deadline=math.inf):
        self.job, self.arrives = Job([], deadline, created=arrives), arrives
        self.encoder, self.prompt, self.tokens, self.times = encoder, prompt, tokens, []
        self.seconds, self.releases = encoder + prompt * TOKEN, 0

    @property
    def is_encoding(self):
        return self.encoder > 0

    @property
    def done(self):
        return self.job.cancelled or not self.prompt

    def finish(self):
        return [Decoding(self)] if self.times else []

    def release(self):
        self.releases += 1


class Decoding:
    def __init__(self, request):
        self.job = self.inference = request.job
        self.request = self.kv_cache = request

    @property
    def done(self):
        return len(self.request.times) >= self.request.tokens


class Model:
    def __init__(self):
        self.now, self.batches = 0.0, []

    def token_budget(self, prefill):
        return BUDGET

    def run(self, batch):
        request, chunk = batch.prefill, 0
        if request and request.is_encoding:
            assert not batch.sequences
            self.now += min(SLICE, request.encoder)
            request.encoder -= SLICE
            return
        if request:
            chunk = min(request.prompt, batch.token_budget)
            request.prompt -= chunk
        self.now += max(STEP, TOKEN * (chunk + len(batch.sequences)))
        self.batches.append(SimpleNamespace(chunk=chunk, sequences=len(batch.sequences)))
        for each in [s.request for s in batch.sequences] + [request] * (
            chunk and not request.prompt
        ):
            each.times.append(self.now)


def serve(*requests, each_step=lambda model: None):
    model, coming = Model(), sorted(requests, key=lambda request: request.arrives)
    scheduler = Scheduler(model, lambda: model.now)
    for _ in range(100_000):
        if scheduler.is_idle:
            if not coming:
                return model
            model.now = max(model.now, coming[0].arrives)
        while coming and coming[0].arrives <= model.now:
            scheduler.add(coming[0], coming.pop(0).seconds)
        scheduler.step()
        each_step(model)
    raise AssertionError("it never ends")


@pytest.mark.parametrize("arrives", [0.1, 10, 25])
@pytest.mark.parametrize("tokens", [1, 16, 2000])
def test_a_short_request_passes_a_page_and_costs_it_little(arrives, tokens):
    page, text = Request(0, **PAGE), Request(arrives, tokens=tokens)
    serve(page, text)
    assert text.times[0] - arrives < 1.5
    assert page.times[0] < 1.1 * page.seconds
    assert tokens > 16 or text.times[-1] - arrives < 3
    assert max(np.diff(text.times), default=0) < 3.6


def test_an_older_answer_keeps_a_third_of_the_time_while_a_page_is_prefilled():
    answer, page = Request(0, tokens=2000), Request(1, **PAGE)
    serve(answer, page)
    assert max(np.diff(answer.times)) < 1
    assert page.times[0] - 1 == pytest.approx(1.5 * page.seconds, rel=0.03)


def test_bulk_answers_wait_for_the_prefills_and_then_decode_together():
    def folder(is_bulk):
        pages = [Request(0, tokens=200, **PAGE) for _ in range(8)]
        for page in pages:
            page.job.is_bulk = is_bulk
        return serve(*pages).now, pages

    (seconds, pages), (when_awaited, _) = folder(True), folder(False)
    assert seconds < 1.03 * (8 * pages[0].seconds + 200 * 8 * TOKEN) < 0.8 * when_awaited
    assert max(np.diff(pages[0].times)) < 3.6


def test_a_flood_of_short_requests_cannot_starve_a_page():
    page = Request(0, **PAGE)
    serve(page, *(Request(0.01 + 0.1 * number) for number in range(1000)))
    assert page.times[0] < 1.3 * page.seconds


def test_nothing_passes_a_page_that_has_no_time_to_spare():
    page, text = Request(0, **PAGE, deadline=34.2), Request(1)
    serve(page, text)
    assert page.times[0] < 34.2 < text.times[0]


def test_equal_prefills_run_in_order_and_one_at_a_time():
    pages = [Request(0.1 * number, **PAGE) for number in range(3)]
    serve(*pages)
    assert [page.times[0] for page in pages] == pytest.approx([34, 68, 102], rel=0.01)


def test_decode_rides_on_every_prefill_chunk_within_the_token_budget():
    model = serve(*(Request(0, tokens=500) for _ in range(4)), Request(2, prompt=1000))
    chunks = [batch for batch in model.batches if batch.chunk > 20]
    assert {batch.sequences for batch in chunks} == {4}
    assert max(batch.chunk + batch.sequences for batch in chunks) == BUDGET


def test_the_published_backlogs_predict_the_wait():
    pages, waits = [Request(0, **PAGE), Request(0, **PAGE)], {}

    def look(model):
        if model.now >= 10 and not waits:
            backlogs = [page.job.backlog for page in pages[::-1]]
            waits.update({seconds: queue_seconds(seconds, backlogs) for seconds in (0.3, 34)})

    serve(*pages, each_step=look)
    assert waits == {0.3: 0, 34: pytest.approx(58, abs=0.5)}


@pytest.mark.parametrize("seed", range(20))
def test_any_traffic_ends_with_every_answer_whole_and_every_kv_cache_released(seed):
    draw = random.Random(seed)
    requests = [
        Request(
            draw.uniform(0, 60),
            draw.choice([0, 0, 2, 20]),
            draw.randint(1, 900),
            draw.randint(1, 90),
        )
        for _ in range(15)
    ]
    serve(
        *requests, each_step=lambda _: draw.random() < 0.004 and draw.choice(requests).job.cancel()
    )
    for request in requests:
        assert request.job.cancelled or len(request.times) == request.tokens
        assert request.releases == bool(request.times)

"""Make a service's model write a given text, to test what is done with an answer."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from unittest import mock

from vlscore.engine.sampler import Sampler
from vlscore.engine.scheduler import Scheduler
from vlscore.engine.sequence import Sequence


@contextmanager
def writing(scorer, text, sampled=None):
    """Control tokens in `text` are real ones. Any grammar must allow all of it.

    An answer that is not greedy gets `sampled`, if that is given.
    """
    text_processor = scorer.service.text_processor
    greedy, other = (
        [*text_processor.vocabulary.encode(each), min(text_processor.stops)]
        for each in (text, text if sampled is None else sampled)
    )

    def choose(sampler, logits, allowed):
        script = other if sampler._sampling.temperature else greedy
        token = script[sum(sampler._written.values())]
        assert allowed is None or allowed[token], (
            f"the grammar forbids {text_processor.piece(token)}"
        )
        return token

    with (
        mock.patch.object(Sampler, "choose", choose),
        mock.patch("vlscore.engine.sequence._MOST_FORCED", 0),
    ):
        yield


@contextmanager
def counting_work(scorer, drafts=False):
    """The pictures that are encoded, and for each call of the decoder its feeds' lengths."""
    model, towers, calls = scorer.engine.model, [], []
    encode, forward = model.encode, model.decoder.forward

    def counted_encode(frames, layout):
        towers.append(layout)
        return encode(frames, layout)

    def counted_forward(inputs):
        calls.append([len(feed.ids) for feed in inputs])
        return forward(inputs)

    with (
        mock.patch.object(model, "encode", counted_encode),
        mock.patch.object(model.decoder, "forward", counted_forward),
        nullcontext() if drafts else mock.patch.object(Sequence, "draft"),  # they would add rows
    ):
        yield towers, calls


def together(scorer, ask, count):
    """`ask(0)`, `ask(1)` and so on, with no decode step until all of them are prefilled."""
    decoder, submit = scorer.engine.model.decoder, scorer.engine.submit
    forward, submitted, all_in = decoder.forward, [], threading.Event()

    def counted_submit(*arguments):
        submitted.append(submit(*arguments))
        if len(submitted) == count:
            all_in.set()

    with (
        mock.patch.object(Scheduler, "_is_decode_due", return_value=False),
        mock.patch.object(scorer.engine, "submit", counted_submit),
        mock.patch.object(decoder, "forward", lambda inputs: all_in.wait(60) and forward(inputs)),
        ThreadPoolExecutor(count) as pool,
    ):
        return list(pool.map(ask, range(count)))

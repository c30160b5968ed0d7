"""Make a service's model write a given text, to test what is done with an answer."""

import math
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np

from vlscore.engine.sampler import Sampler
from vlscore.engine.scheduler import Scheduler
from vlscore.engine.sequence import Sequence


class Script:
    """The tokens that a model is still to write. A grammar may force some, split its own way."""

    def __init__(self, text_processor, tokens, share=None, skips=False):
        """`share` is each token's probability. With `skips`, it passes over what is forbidden."""
        self._text_processor, self._share, self._skips = text_processor, share, skips
        self._tokens = deque([*tokens, min(text_processor.stops)])

    def choose(self, allowed):
        while allowed is not None and not allowed[self._tokens[0]]:
            assert self._skips, f"the grammar forbids {self._piece(self._tokens[0])}"
            self._tokens.popleft()
        return self._tokens[0]

    def note(self, token):
        """Move past a token that was written, whether it was chosen or forced."""
        if token == self._tokens[0]:
            self._tokens.popleft()
            return
        forced, passed = self._piece(token), b""
        while len(self._tokens) > 1 and forced not in passed:
            passed += self._piece(self._tokens.popleft())
        before, found, rest = passed.partition(forced)
        assert found, f"the grammar forces {forced}, which the script lacks"
        assert self._skips or not before, f"the grammar forces {forced}, and not {passed}"
        self._tokens.extendleft(
            reversed(self._text_processor.grammars.tokenizer.tokenize_bytes(rest))
        )

    def logits(self, token, own):
        if self._share is None:
            return own
        logits = np.full_like(own, math.log((1 - self._share) / (len(own) - 1)))
        logits[token] = math.log(self._share)
        return logits

    def _piece(self, token):
        return self._text_processor.piece(token, skip_special=False)


@contextmanager
def following(script_for):
    """Each answer follows the `Script` that `script_for(inference)` gives."""
    begin, report, choose, scripts = Sequence.__init__, Sequence._report, Sampler.choose, {}

    def scripted_begin(sequence, *arguments, **keywords):
        begin(sequence, *arguments, **keywords)
        scripts[sequence._sampler] = script_for(sequence.inference)

    def scripted_report(sequence, token, logits, drafted=False):
        if script := scripts.get(sequence._sampler):  # not one that an earlier request left running
            script.note(token)
            logits = script.logits(token, logits)
        report(sequence, token, logits, drafted)

    def scripted_choose(sampler, logits, allowed):
        script = scripts.get(sampler)
        return script.choose(allowed) if script else choose(sampler, logits, allowed)

    with (
        mock.patch.object(Sequence, "__init__", scripted_begin),
        mock.patch.object(Sequence, "_report", scripted_report),
        mock.patch.object(Sampler, "choose", scripted_choose),
    ):
        yield


def writing(scorer, text, sampled=None):
    """The model writes `text`, in which control tokens are real ones. A grammar must allow it all.

    An answer that is not greedy gets `sampled`, if that is given.
    """
    text_processor = scorer.service.text_processor

    def script_for(inference):
        own = sampled if sampled is not None and inference.sampling.temperature else text
        return Script(text_processor, text_processor.vocabulary.encode(own))

    return following(script_for)


def answering(scorer, answers):
    """The model writes the (text, probability of each token) whose key is in its prompt.

    A list holds its answers to the same prompt in turn. Where the grammar masks the script's next
    token, the script skips to one that is allowed.
    """
    text_processor = scorer.service.text_processor

    def script_for(inference):
        prompt = b"".join(map(text_processor.piece, inference.prompt.ids)).decode()
        answer = next(answer for key, answer in answers.items() if key in prompt)
        text, share = answer.pop(0) if isinstance(answer, list) else answer
        return Script(text_processor, text_processor.encode(text), share, skips=True)

    return following(script_for)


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

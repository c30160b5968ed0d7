"""One answer as it is decoded, a step at a time."""

from collections.abc import Collection

import numpy as np

from ..kernels.matrix import Floats
from .jobs import Event, Finished, Generate, Job, Token
from .kv_cache.base import KVCache
from .runners.decoder import ForwardInput
from .sampler import Sampler, likeliest, log_softmax

GRAMMAR_FAILED = Finished("grammar")  # it met a limit, or a dead end
_MOST_FORCED = 32  # tokens in one step, so that a long constant holds up no other answer


class Sequence:
    def __init__(
        self,
        job: Job,
        inference: Generate,
        kv_cache: KVCache,
        stops: Collection[int],
        banned: Collection[int],
    ) -> None:
        self.job, self.inference, self.kv_cache, self._stops = job, inference, kv_cache, stops
        self._sampler = Sampler(inference.sampling, inference.prompt.ids, banned)
        self._pending: list[int] = []  # a chosen token, then those that the grammar forces after it
        self._count = 0
        self.done = False

    def next_input(self) -> ForwardInput:
        count = len(self._pending)
        positions = self.inference.prompt.positions_after(
            self.kv_cache.length - len(self.inference.prompt.ids), count
        )
        num_logits = 1 if self.inference.alternatives is None else count
        return ForwardInput(self.kv_cache, np.array(self._pending), positions, num_logits)

    def advance(self, logits: Floats) -> None:
        """Take the logits of the last input, or of the prompt's end, and choose what comes next."""
        for number, token in enumerate(self._pending[1:]):
            self._report(token, logits[min(number, len(logits) - 1)])
        if self._at_an_end():
            return
        matcher, allowed = self.inference.matcher, None
        if matcher:
            bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
            allowed = np.unpackbits(bits, count=logits.shape[1], bitorder="little").view(bool)
            if matcher.is_error():
                return self.end(GRAMMAR_FAILED)
        token = self._sampler.choose(logits[-1], allowed)
        if token in self._stops and (not matcher or matcher.is_accepting()):
            return self.end(Finished("stop"))
        self._report(token, logits[-1])
        self._pending = [token]
        if matcher:
            matcher.consume_token(token)
        if not self._at_an_end() and matcher:
            room = min(_MOST_FORCED, self.inference.max_tokens - self._count)
            self._pending += matcher.compute_ff_tokens()[:room]
            matcher.consume_tokens(self._pending[1:])

    def end(self, event: Event) -> None:
        self.done = True
        self.job.events.put((self.inference, event))

    def _at_an_end(self) -> bool:
        matcher = self.inference.matcher
        if matcher and matcher.is_stopped():
            self.end(GRAMMAR_FAILED if matcher.is_error() else Finished("stop"))
        elif self._count >= self.inference.max_tokens:
            self.end(Finished("length"))
        return self.done

    def _report(self, token: int, logits: Floats) -> None:
        self._count += 1
        self._sampler.note(token)
        event = Token(token)
        if (count := self.inference.alternatives) is not None:
            logprobs = log_softmax(logits)
            others = likeliest(logprobs, count).tolist() if count else []
            event = Token(token, float(logprobs[token]), [(n, float(logprobs[n])) for n in others])
        self.job.events.put((self.inference, event))

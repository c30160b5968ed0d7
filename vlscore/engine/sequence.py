"""One answer as it is decoded, a step at a time."""

from collections.abc import Collection

import numpy as np

from ..kernels.matrix import Floats
from .drafting.drafter import MOST_ACCEPTED, Drafter
from .jobs import Event, Finished, Generate, Job, Token
from .kv_cache.base import KVCache
from .runners.decoder import ForwardInput
from .sampler import Sampler, likeliest, log_softmax

GRAMMAR_FAILED = Finished("grammar")  # it met a limit, or a dead end
_MOST_FORCED = 32  # tokens in one step, so that a long constant holds up no other answer


class Sequence:
    """A draft only supplies logits early. Tokens are chosen from them exactly as without it."""

    def __init__(
        self,
        job: Job,
        inference: Generate,
        kv_cache: KVCache,
        stops: Collection[int],
        banned: Collection[int],
        drafter: Drafter | None = None,
    ) -> None:
        self.job, self.inference, self.kv_cache, self._stops = job, inference, kv_cache, stops
        self._sampler = Sampler(inference.sampling, inference.prompt.ids, banned)
        self._drafter = drafter
        self._pending: list[int] = []  # a chosen token, then those that the grammar forces after it
        self._draft: list[int] = []  # what follows them in the forward pass
        self._count = self._accepted = 0
        self.done = False

    def draft(self, limit: int, least_chance: float) -> None:
        room = self.inference.max_tokens - self._count - len(self._pending)
        if self._drafter:
            limit = min(limit, room, MOST_ACCEPTED - self._accepted)
            self._draft = self._drafter.propose(limit, least_chance)

    def next_input(self) -> ForwardInput:
        ids, prompt = np.array(self._pending + self._draft), self.inference.prompt
        positions = prompt.positions_after(self.kv_cache.length - len(prompt.ids), len(ids))
        num_logits = 1 + len(self._draft) if self.inference.alternatives is None else len(ids)
        return ForwardInput(
            self.kv_cache, ids, positions, num_logits, num_tentative=len(self._draft)
        )

    def advance(self, logits: Floats) -> None:
        """Take the logits of the last input, or of the prompt's end, and verify the draft."""
        start, end = 0, len(logits) - len(self._draft)
        while True:
            self._choose(logits[start:end])
            if self.done or self._draft[: len(self._pending)] != self._pending:
                break
            start, end = end, end + len(self._pending)
            self._accepted += len(self._pending)
            del self._draft[: len(self._pending)]
        self.kv_cache.truncate(self.kv_cache.length - len(self._draft))
        self._draft = []

    def _choose(self, logits: Floats) -> None:
        """From the logits of the pending tokens, or of the last of them, find the next ones."""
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
        self._report(token, logits[-1], drafted=self._draft[:1] == [token])
        self._pending = [token]
        if matcher:
            matcher.consume_token(token)
        if not self._at_an_end() and matcher:
            room = min(_MOST_FORCED, self.inference.max_tokens - self._count)
            self._pending += matcher.compute_ff_tokens()[:room]
            matcher.consume_tokens(self._pending[1:])
        if self._drafter:
            self._drafter.note(self._pending)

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

    def _report(self, token: int, logits: Floats, drafted: bool = False) -> None:
        self._count += 1
        self._sampler.note(token)
        event = Token(token, drafted=drafted)
        if (count := self.inference.alternatives) is not None:
            logprobs = log_softmax(logits)
            others = likeliest(logprobs, count).tolist() if count else []
            alternatives = [(other, float(logprobs[other])) for other in others]
            event = Token(token, float(logprobs[token]), alternatives, drafted)
        self.job.events.put((self.inference, event))

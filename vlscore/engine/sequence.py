"""One answer as it is written, a step at a time."""

from collections.abc import Collection, Sequence

import numpy as np

from .decoder import Feed, State
from .jobs import Event, Finished, Generate, Job, Token
from .kernels.matrix import Floats
from .sampling import Sampler, likeliest, log_softmax

_MOST_FORCED = 32  # tokens in one step, so that a long constant holds up no other answer


class Writing:
    def __init__(
        self, job: Job, task: Generate, state: State, stops: Collection[int], banned: Sequence[int]
    ) -> None:
        self.task, self._events, self._state, self._stops = task, job.events, state, stops
        self._sampler = Sampler(task.sampling, task.prompt.ids, banned)
        self._unread: list[int] = []  # a chosen token, then those that the grammar forces after it
        self._count = 0
        self.done = False

    def feed(self) -> Feed:
        count = len(self._unread)
        positions = self.task.prompt.positions_after(
            self._state.length - len(self.task.prompt.ids), count
        )
        reads = 1 if self.task.alternatives is None else count
        return Feed(self._state, np.array(self._unread), positions, reads)

    def advance(self, logits: Floats) -> None:
        """Take the logits of the last feed, or of the prompt's end, and choose what comes next."""
        for number, token in enumerate(self._unread[1:]):
            self._report(token, logits[min(number, len(logits) - 1)])
        if self._at_an_end():
            return
        matcher, allowed = self.task.matcher, None
        if matcher:
            bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
            allowed = np.unpackbits(bits, count=logits.shape[1], bitorder="little").view(bool)
            if matcher.is_error():
                return self.end(Finished("length"))
        token = self._sampler.choose(logits[-1], allowed)
        if token in self._stops and (not matcher or matcher.is_accepting()):
            return self.end(Finished("stop"))
        self._report(token, logits[-1])
        self._unread = [token]
        if matcher:
            matcher.consume_token(token)
        if not self._at_an_end() and matcher:
            room = min(_MOST_FORCED, self.task.max_tokens - self._count)
            self._unread += matcher.compute_ff_tokens()[:room]
            matcher.consume_tokens(self._unread[1:])

    def end(self, event: Event) -> None:
        self.done = True
        self._events.put((self.task, event))

    def _at_an_end(self) -> bool:
        matcher = self.task.matcher
        if matcher and matcher.is_stopped():
            self.end(Finished("length" if matcher.is_error() else "stop"))
        elif self._count >= self.task.max_tokens:
            self.end(Finished("length"))
        return self.done

    def _report(self, token: int, logits: Floats) -> None:
        self._count += 1
        self._sampler.note(token)
        event = Token(token)
        if (count := self.task.alternatives) is not None:
            logprobs = log_softmax(logits)
            others = likeliest(logprobs, count).tolist() if count else []
            event = Token(token, float(logprobs[token]), [(n, float(logprobs[n])) for n in others])
        self._events.put((self.task, event))

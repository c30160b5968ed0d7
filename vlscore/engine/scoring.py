"""Logprobs of given tokens after a prompt: labels' scores, and a comparison of precisions."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from ..kernels.matrix import Floats
from .jobs import Finished, Predict, Predicted, Score
from .kv_cache.base import KVCache
from .runners.decoder import Decoder, ForwardInput
from .sampler import log_softmax

_MOST_FORKS = 8
MOST_LOGIT_ROWS = 64  # in one forward pass: a row is as long as the vocabulary


def most_forks(decoder: Decoder) -> int:
    """How many labels are scored at once."""
    return _MOST_FORKS if decoder.shares_passes else 1


@dataclass(eq=False)
class _Continuation:
    number: int
    ids: list[int]
    kv_cache: KVCache
    logprobs: list[np.float32] = field(default_factory=list)  # of ids[1:], and then of an ending


class LabelScoring:
    """Scores labels, each on a fork of the prompt's KV cache."""

    def __init__(
        self, inference: Score, kv_cache: KVCache, logits: Floats, decoder: Decoder
    ) -> None:
        self.inference, self.kv_cache, self._decoder = inference, kv_cache, decoder
        self._first = log_softmax(logits[-1])
        self._waiting = deque(enumerate(inference.continuations))
        self._running: list[_Continuation] = []
        self._scores = [0.0] * len(self._waiting)

    @property
    def done(self) -> bool:
        return not (self._waiting or self._running)

    def next_inputs(self, token_budget: int) -> list[ForwardInput]:
        while self._waiting and len(self._running) < most_forks(self._decoder):
            fork = self.kv_cache.fork(self.kv_cache.length)
            self._running.append(_Continuation(*self._waiting.popleft(), fork))
        share = max(1, min(token_budget, MOST_LOGIT_ROWS) // len(self._running))
        inputs = []
        for continuation in self._running:
            start = len(continuation.logprobs)
            # A decoder that is not batch-invariant would score a label by where it was cut.
            end = start + share if self._decoder.is_batch_invariant else None
            ids = np.array(continuation.ids[start:end])
            positions = self.inference.prompt.positions_after(start, len(ids))
            inputs.append(ForwardInput(continuation.kv_cache, ids, positions, len(ids)))
        return inputs

    def advance(self, *logits: Floats) -> None:
        for continuation, rows in zip(list(self._running), logits, strict=True):
            ids, logprobs = continuation.ids, continuation.logprobs
            for row in rows:
                following = ids[len(logprobs) + 1 : len(logprobs) + 2] or self.inference.endings
                logprobs.append(np.logaddexp.reduce(log_softmax(row)[following]))
            if len(logprobs) == len(ids):
                inside = np.array(logprobs[:-1], np.float32).sum()
                self._scores[continuation.number] = float(
                    self._first[ids[0]] + inside + logprobs[-1]
                )
                self._running.remove(continuation)
                continuation.kv_cache.release()

    def result(self) -> Finished:
        return Finished("stop", self._scores)

    def release(self) -> None:
        for kv_cache in self.kv_cache, *(running.kv_cache for running in self._running):
            kv_cache.release()


class Prediction:
    """A token at a time, so that it takes the same path as a decode step."""

    def __init__(
        self, inference: Predict, kv_cache: KVCache, logits: Floats, stops: Collection[int]
    ) -> None:
        self.inference, self.kv_cache, self._stops = inference, kv_cache, stops
        self._tokens: list[int] = []
        self._rows: list[Floats] = []
        self.advance(logits)

    @property
    def done(self) -> bool:
        stopped = not self.inference.tokens and self._tokens[-1] in self._stops
        return stopped or len(self._tokens) >= self.inference.limit

    def next_inputs(self, token_budget: int) -> list[ForwardInput]:
        positions = self.inference.prompt.positions_after(len(self._tokens) - 1, 1)
        return [ForwardInput(self.kv_cache, np.array(self._tokens[-1:]), positions, 1)]

    def advance(self, *logits: Floats) -> None:
        self._rows.append(log_softmax(logits[0][-1]))
        given = self.inference.tokens
        self._tokens.append(given[len(self._tokens)] if given else int(self._rows[-1].argmax()))

    def result(self) -> Predicted:
        return Predicted(self._tokens, np.stack(self._rows))

    def release(self) -> None:
        self.kv_cache.release()

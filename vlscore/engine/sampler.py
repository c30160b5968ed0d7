"""Choosing the next token."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from plugins.base import Ids

from ..kernels.matrix import Floats


@dataclass(frozen=True)
class SamplingParams:
    temperature: float = 0.0  # zero is greedy
    top_p: float = 1.0
    top_k: int = 0
    seed: int | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return result


def likeliest(scores: Floats, count: int) -> Ids:
    """The indexes of the `count` highest scores, highest first."""
    count = min(count, len(scores))
    best = np.argpartition(-scores, count - 1)[:count]
    return best[np.argsort(-scores[best], kind="stable")]


class Sampler:
    """One sequence's choices. It has its own random generator, so no other sequence sways them."""

    def __init__(self, sampling: SamplingParams, prompt: Ids, banned: Collection[int]) -> None:
        self._sampling, self._banned = sampling, list(banned)
        self._random = np.random.default_rng(
            None if sampling.seed is None else sampling.seed % 2**64
        )
        self._in_prompt = set(prompt.tolist())
        self._written: Counter[int] = Counter()

    def note(self, token: int) -> None:
        self._written[token] += 1

    def choose(self, logits: Floats, allowed: NDArray[np.bool_] | None) -> int:
        scores = self._adjusted(logits)
        if allowed is not None:
            scores = np.where(allowed, scores, np.float32(-np.inf))
        best = int(scores.argmax())
        if not np.isfinite(scores[best]):
            raise FloatingPointError("no token has a finite score")
        return self._draw(scores - scores[best]) if self._sampling.temperature > 1e-5 else best

    def _adjusted(self, logits: Floats) -> Floats:
        sampling, scores = self._sampling, logits.copy()
        if (penalty := sampling.repetition_penalty) != 1:
            seen = list(self._in_prompt | self._written.keys())
            scores[seen] *= np.where(scores[seen] < 0, penalty, 1 / penalty)
        if sampling.presence_penalty or sampling.frequency_penalty:
            counts = np.array(list(self._written.values()))
            cost = sampling.presence_penalty + sampling.frequency_penalty * counts
            scores[list(self._written)] -= cost
        if sampling.logit_bias:
            scores[list(sampling.logit_bias)] += list(sampling.logit_bias.values())
        scores[self._banned] = -np.inf
        return scores

    def _draw(self, scores: Floats) -> int:
        sampling = self._sampling
        scores /= sampling.temperature
        tokens = np.flatnonzero(scores > -30)  # the rest are too unlikely to be worth sorting
        if sampling.top_k or sampling.top_p < 1:
            tokens = tokens[likeliest(scores[tokens], sampling.top_k or len(tokens))]
        mass = np.exp(scores[tokens], dtype=np.float64).cumsum()
        last = min(int(np.searchsorted(mass, sampling.top_p * mass[-1])), len(mass) - 1)
        return int(tokens[np.searchsorted(mass, self._random.random() * mass[last])])

"""The time and the memory that a job would take, predicted with no effect on the engine."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..kernels.attention.paged_kv import PAGE
from .cache_scope import CacheScope
from .cost_model import CostModel, Run
from .drafting.drafter import LONGEST_DRAFT, MOST_ACCEPTED
from .jobs import Generate, Inference, Score
from .kv_cache.caches import Caches
from .kv_cache.pool import pages_for
from .kv_cache.prefix import common_length, token_keys
from .runners.decoder import Decoder
from .scoring import MOST_FORKS, MOST_LOGIT_ROWS

_SPEED_MARGIN = 1.5  # how much faster than measured the machine may turn out to be


class Estimate(NamedTuple):
    seconds: float  # to the first token, on an idle engine
    prefill_bytes: int
    token_bytes: int
    max_tokens: list[int]  # of each sequence
    steps_a_second: float
    tokens_a_second: float  # however wide the batch, decode is no faster than prefill
    speculates: bool = False

    def memory(self, seconds_left: float) -> int:
        """The most bytes that it can take in so long."""
        seconds = _SPEED_MARGIN * max(seconds_left, 1e-3)
        steps = seconds * self.steps_a_second
        drafted = min(MOST_ACCEPTED, LONGEST_DRAFT * steps) if self.speculates else 0
        decoded = sum(min(most, steps + drafted) for most in self.max_tokens)
        return self.prefill_bytes + int(
            self.token_bytes * min(decoded, seconds * self.tokens_a_second)
        )


def estimate(
    inferences: Sequence[Inference],
    decoder: Decoder,
    costs: CostModel,
    caches: Sequence[Caches],
    scope: CacheScope,
) -> Estimate:
    """Time gets credit for what is cached. Memory does not, as an entry may yet be evicted."""
    encoder_seconds: dict[bytes, float] = {}
    seconds, held, scoring, previous = 0.0, 0, 0, None
    for inference in inferences:
        tokens = token_keys(inference, scope)
        shared, end = 0 if previous is None else common_length(previous, tokens), len(tokens)
        if not decoder.batches and shared < decoder.prefix_end(inference.prompt):
            shared = 0
        shared = min(shared, decoder.prefix_end(inference.prompt), end - 1)
        start = max(shared, *(each.prefix.match(tokens).length for each in caches))
        for (layout, digest), slot in zip(inference.visuals, inference.prompt.slots, strict=True):
            key = scope.features_key(digest)
            if slot[-1] >= start and not any(key in each.encoder for each in caches):
                encoder_seconds[digest] = costs.encoder_seconds(layout)
        seconds += costs.prefill_seconds(Run(start, end))
        if isinstance(inference, Score):
            runs = [Run(end, end + len(ids), len(ids)) for ids in inference.continuations]
            seconds += costs.prefill_seconds(*runs)
            scoring = max(scoring, _scoring_bytes(inference, decoder, costs))
        held += _held_tokens(inference, shared, decoder)
        previous = tokens

    step = costs.decode.seconds_each
    layouts = {visual.digest: visual.layout for each in inferences for visual in each.visuals}
    features = costs.feature_bytes * sum(layout.tokens for layout in layouts.values())
    encoder = costs.patch_bytes * max((layout.span for layout in layouts.values()), default=0)
    return Estimate(
        seconds + sum(encoder_seconds.values()),
        held * decoder.token_bytes + features + encoder + scoring,
        decoder.token_bytes,
        [each.max_tokens for each in inferences if isinstance(each, Generate)],
        1 / step if step else math.inf,
        costs.tokens_in(1.0, 0),
    )


def _held_tokens(inference: Inference, shared: int, decoder: Decoder) -> int:
    """The KV slots of the prefix that the job keeps, and of what a sequence copies from it."""
    end, decodes = len(inference.prompt.ids), not isinstance(inference, Score)
    if decoder.batches:
        return PAGE * (pages_for(end) - shared // PAGE + 2 * decodes)
    return (0 if shared else decoder.prefix_end(inference.prompt)) + end * decodes


def _scoring_bytes(inference: Score, decoder: Decoder, costs: CostModel) -> int:
    longest = max(map(len, inference.continuations))
    if decoder.batches:
        forks = min(MOST_FORKS, len(inference.continuations))
        tokens, rows = (
            forks * PAGE * (pages_for(longest) + 1),
            min(MOST_LOGIT_ROWS, forks * longest),
        )
    else:  # the prompt's KV cache and one copy; torch copies the logits as it finishes them
        tokens, rows = 2 * len(inference.prompt.ids) + longest, 3 * longest
    return tokens * decoder.token_bytes + rows * costs.logit_bytes

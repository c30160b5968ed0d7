"""The time and the memory that a job would take, predicted with no effect on the engine."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from .cache_scope import CacheScope
from .cost_model import CostModel, Run
from .drafting.drafter import LONGEST_DRAFT, MOST_ACCEPTED
from .jobs import Generate, Inference, Score
from .kv_cache.caches import Caches
from .kv_cache.prefix import branch_length, common_length, token_keys
from .runners.decoder import Decoder
from .scoring import MOST_LOGIT_ROWS, most_forks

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
    branch, kept = branch_length(inferences), list[int]()
    # A prompt may keep one more snapshot, where it turns out to branch off from a cached one.
    seconds, held, scoring, previous = 0.0, decoder.state_bytes, 0, None
    for inference in inferences:
        tokens = token_keys(inference, scope)
        end = len(tokens)
        shared = 0 if previous is None else common_length(previous, tokens[:-1])
        if not decoder.forks_anywhere:
            shared = max((length for length in kept if length <= shared), default=0)
        kept = decoder.snapshots(inference.prompt, branch)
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
        held += _held_bytes(inference, [shared, *(n for n in kept if n > shared)], decoder)
        previous = tokens

    step = costs.decode.seconds_each
    layouts = {visual.digest: visual.layout for each in inferences for visual in each.visuals}
    features = costs.feature_bytes * sum(layout.tokens for layout in layouts.values())
    encoder = costs.patch_bytes * max((layout.span for layout in layouts.values()), default=0)
    return Estimate(
        seconds + sum(encoder_seconds.values()),
        held + features + encoder + scoring,
        decoder.token_bytes,
        [each.max_tokens for each in inferences if isinstance(each, Generate)],
        1 / step if step else math.inf,
        costs.tokens_in(1.0, 0),
    )


def _running_bytes(decoder: Decoder, length: int, tokens: int) -> int:
    """What a fork holds while it runs, when it has a recurrent state to read and one to write."""
    return decoder.fork_bytes(length, tokens) + decoder.state_bytes


def _held_bytes(inference: Inference, lengths: list[int], decoder: Decoder) -> int:
    """The snapshots that the job keeps, each forked from the one before, and then a sequence."""
    kept = sum(decoder.fork_bytes(start, end - start) for start, end in pairwise(lengths))
    if isinstance(inference, Score):
        return kept
    return kept + _running_bytes(decoder, len(inference.prompt.ids), 1)


def _scoring_bytes(inference: Score, decoder: Decoder, costs: CostModel) -> int:
    longest, length = max(map(len, inference.continuations)), len(inference.prompt.ids)
    forks = min(most_forks(decoder), len(inference.continuations))
    # A label that cannot be cut runs whole, and torch copies its logits as it finishes them.
    rows = min(MOST_LOGIT_ROWS, forks * longest) if decoder.is_batch_invariant else 3 * longest
    caches = _running_bytes(decoder, length, 0) + forks * _running_bytes(decoder, length, longest)
    return caches + rows * costs.logit_bytes

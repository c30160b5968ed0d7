"""The prefix cache: KV caches of earlier prompts, found by their tokens."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..cache_scope import CacheScope
from ..jobs import Inference
from .base import KVCache
from .budget import Budget

TokenKeys = NDArray[np.int64]
_SHORTEST_PREFIX = 16  # every prompt starts alike for a few tokens, which are not worth a copy


def token_keys(inference: Inference, scope: CacheScope) -> TokenKeys:
    """A salted key of 32 bytes for each token: its id or, in a picture, that picture's digest."""
    rows = np.zeros((len(inference.prompt.ids), 4), np.int64)
    rows[:, 0] = inference.prompt.ids
    for slot, visual in zip(inference.prompt.slots, inference.visuals, strict=True):
        rows[slot] = np.frombuffer(visual.digest, np.int64)
    rows[: inference.prompt.public_length] ^= np.frombuffer(scope.files, np.int64)
    rows[inference.prompt.public_length :] ^= np.frombuffer(scope.text, np.int64)
    return rows


def common_length(first: TokenKeys, second: TokenKeys) -> int:
    length = min(len(first), len(second))
    differing = np.flatnonzero((first[:length] != second[:length]).any(axis=1))
    return int(differing[0]) if len(differing) else length


def branch_length(inferences: Collection[Inference]) -> int:
    """How many tokens several prompts all begin with, or 0 for one prompt."""
    prompts = [inference.prompt.ids[:, None] for inference in inferences]
    return min((common_length(prompts[0], other) for other in prompts[1:]), default=0)


class Match(NamedTuple):
    length: int = 0
    key: bytes = b""


class PrefixCache:
    """Earlier prompts' KV caches. Only the engine's thread changes it; any may `match`."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._entries = budget, dict[bytes, tuple[TokenKeys, KVCache]]()

    def match(self, tokens: TokenKeys) -> Match:
        """The longest cached prefix. It leaves the last token, whose logits are needed."""
        matches = (
            Match(kv_cache.usable(common_length(known, tokens[:-1])), key)
            for key, (known, kv_cache) in self._entries.copy().items()
        )
        return max((m for m in matches if m.length >= _SHORTEST_PREFIX), default=Match())

    def branch_length(self, tokens: TokenKeys) -> int:
        """The longest prefix that an entry has too, even if it cannot be forked there."""
        return max((common_length(known, tokens) for known, _ in self._entries.values()), default=0)

    def fork(self, match: Match) -> KVCache:
        self._budget.touch(match.key)
        return self._entries[match.key][1].fork(match.length)

    def insert(self, tokens: TokenKeys, kv_cache: KVCache) -> None:
        """Keep as much of `kv_cache` as `tokens` cover, if it can be forked there."""
        length = kv_cache.usable(len(tokens))
        if not self._budget.limit or length < _SHORTEST_PREFIX:
            return
        tokens = tokens[:length].copy()
        if (key := hashlib.sha256(tokens.tobytes()).digest()) not in self._entries:
            self._entries[key] = tokens, (kept := kv_cache.fork(length))
            blocks = {id(tokens): tokens.nbytes, **kept.blocks()}
            self._budget.charge(key, blocks, lambda: self._entries.pop(key)[1].release())

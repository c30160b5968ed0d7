"""Vision features and prompt prefixes, in memory, under one byte budget."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plugins.prompt import Prompt

from ...kernels.matrix import Floats
from ..runners.decoder import KVCache

Identity = NDArray[np.int64]
_SHORTEST_PREFIX = 16  # every prompt starts alike for a few tokens, which are not worth a copy
_MOST_ENTRIES = 512  # prefixes are searched one by one


def identity(prompt: Prompt, digests: Sequence[bytes]) -> Identity:
    """32 bytes a token: its id or, since all pictures' ids are alike, its picture's digest."""
    rows = np.zeros((len(prompt.ids), 4), np.int64)
    rows[:, 0] = prompt.ids
    for slot, digest in zip(prompt.slots, digests, strict=True):
        rows[slot] = np.frombuffer(digest, np.int64)
    return rows


def common_length(first: Identity, second: Identity) -> int:
    length = min(len(first), len(second))
    differing = np.flatnonzero((first[:length] != second[:length]).any(axis=1))
    return int(differing[0]) if len(differing) else length


class Prefix(NamedTuple):
    tokens: Identity
    kv_cache: KVCache

    @property
    def nbytes(self) -> int:
        """A page that two prefixes share counts twice, so the true total is never more."""
        return self.tokens.nbytes + self.kv_cache.nbytes


class Cache:
    """The least recently used entry goes first. Any thread may look."""

    def __init__(self, budget: float) -> None:
        self.budget, self.used = budget, 0
        self._entries: OrderedDict[bytes, Floats | Prefix] = OrderedDict()
        self._lock = threading.Lock()

    def features(self, digest: bytes) -> Floats | None:
        with self._lock:
            if not isinstance(found := self._entries.get(digest), np.ndarray):
                return None
            self._entries.move_to_end(digest)
            return found

    def longest_prefix(self, tokens: Identity) -> tuple[KVCache | None, int]:
        """A state, and the length to fork it at. The last token is left, for its logits."""
        with self._lock:
            best, longest = None, _SHORTEST_PREFIX - 1
            for key, entry in self._entries.items():
                if isinstance(entry, Prefix):
                    length = entry.kv_cache.usable(common_length(entry.tokens, tokens[:-1]))
                    if length > longest:
                        best, longest = (key, entry.kv_cache), length
            if best is None:
                return None, 0
            self._entries.move_to_end(best[0])
            return best[1], longest

    def keep_prefix(self, tokens: Identity, kv_cache: KVCache) -> None:
        if self.budget and kv_cache.length >= _SHORTEST_PREFIX:
            prefix = Prefix(tokens[: kv_cache.length].copy(), kv_cache.fork(kv_cache.length))
            self.keep(hashlib.sha256(prefix.tokens.tobytes()).digest(), prefix)

    def keep(self, key: bytes, entry: Floats | Prefix) -> None:
        with self._lock:
            if entry.nbytes > self.budget or key in self._entries:
                return
            self._entries[key] = entry
            self.used += entry.nbytes
            while self.used > self.budget or len(self._entries) > _MOST_ENTRIES:
                self.used -= self._entries.popitem(last=False)[1].nbytes

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.used = 0

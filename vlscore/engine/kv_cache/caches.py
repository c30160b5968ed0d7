"""The prefix cache and the encoder cache, under one budget."""

from .budget import Budget
from .encoder import EncoderCache
from .prefix import PrefixCache

_MOST_ENTRIES = 512  # prefixes are searched one by one


class Caches:
    def __init__(self, limit: float, most_entries: float = _MOST_ENTRIES) -> None:
        self.budget = Budget(limit, most_entries)
        self.prefix, self.encoder = PrefixCache(self.budget), EncoderCache(self.budget)

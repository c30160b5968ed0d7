"""One byte budget, and one LRU order, for the prefix cache and the encoder cache."""

from collections import Counter, OrderedDict
from collections.abc import Callable

from .base import Blocks


class Budget:
    """The bytes that cache entries hold. A block that several share is charged once."""

    def __init__(self, limit: float, most_entries: float) -> None:
        self.limit, self.used, self._most_entries = limit, 0, most_entries
        self._entries: OrderedDict[bytes, tuple[Blocks, Callable[[], object]]] = OrderedDict()
        self._holders: Counter[int] = Counter()

    def charge(self, key: bytes, blocks: Blocks, evict: Callable[[], object]) -> None:
        """Add an entry, and evict the least recently used. One that can never fit goes at once."""
        if sum(blocks.values()) > self.limit:
            evict()
            return
        self._entries[key] = blocks, evict
        self.used += sum(size for block, size in blocks.items() if block not in self._holders)
        self._holders.update(blocks.keys())
        while self.used > self.limit or len(self._entries) > self._most_entries:
            self._evict_oldest()

    def touch(self, key: bytes) -> None:
        self._entries.move_to_end(key)

    def clear(self) -> None:
        while self._entries:
            self._evict_oldest()

    def _evict_oldest(self) -> None:
        _, (blocks, evict) = self._entries.popitem(last=False)
        self._holders -= Counter(blocks.keys())
        self.used -= sum(size for block, size in blocks.items() if block not in self._holders)
        evict()

"""What every kind of KV cache can do."""

from collections.abc import Mapping
from typing import Protocol, Self

Blocks = Mapping[int, int]  # the bytes of each block of memory, by its `id`


class KVCache(Protocol):
    """One sequence's keys and values. Whoever creates or forks one must `release` it."""

    length: int

    def blocks(self) -> Blocks:
        """The memory that it holds, which its forks may hold too."""

    def usable(self, length: int) -> int:
        """The longest prefix, of at most `length` tokens, that `fork` can give."""

    def fork(self, length: int) -> Self:
        """The first `length` tokens, shared until either side writes."""

    def truncate(self, length: int) -> None:
        """Forget every token after the first `length`, which must be `usable`."""

    def release(self) -> None: ...

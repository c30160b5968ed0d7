"""The fused decoder's KV cache: reference-counted pages, and any recurrent state."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from processing.errors import RequestError

from ...kernels.attention.paged_kv import PAGE
from ...kernels.matrix import aligned_zeros
from .base import Blocks


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(eq=False)
class Block:
    """A page, of PAGE tokens' keys and values, or a recurrent state. It covers every layer."""

    data: NDArray[np.int8]
    references: int = 1

    @property
    def address(self) -> int:
        return int(self.data.ctypes.data)


class Pool:
    """Hands out blocks, up to a capacity in bytes. A free one goes back to the system.

    Admission should keep requests within the capacity. If it errs, one request is refused here,
    where the system would kill them all.
    """

    def __init__(self, page_bytes: int, state_bytes: int = 0) -> None:
        self.page_bytes, self.state_bytes, self.capacity = page_bytes, state_bytes, math.inf
        self.in_use = self.used_bytes = 0

    def allocate(self, size: int) -> Block:
        if self.used_bytes + size > self.capacity:
            message = "The service has no memory free for this request. Try again shortly."
            raise RequestError("overloaded", message)
        block = Block(aligned_zeros(size))
        self.in_use, self.used_bytes = self.in_use + 1, self.used_bytes + size
        return block

    def retain(self, block: Block) -> Block:
        block.references += 1
        return block

    def release(self, block: Block) -> None:
        block.references -= 1
        if not block.references:
            self.in_use, self.used_bytes = self.in_use - 1, self.used_bytes - block.data.nbytes


@dataclass(eq=False)
class PagedKVCache:
    """A sequence's page table and its recurrent state.

    Pages are copied on write. Slots past `length` may hold stale tokens: attention masks them.

    A state never changes: each forward pass writes `next_state`. It can be cut back only as far as
    `settled`, since the tokens after those are tentative, and are replayed by the next pass.
    """

    pool: Pool
    length: int = 0
    pages: list[Block] = field(default_factory=list)
    settled: int = 0
    state: Block | None = None
    next_state: Block | None = None

    def blocks(self) -> Blocks:
        return {id(block): block.data.nbytes for block in (*self.pages, self.state) if block}

    def usable(self, length: int) -> int:
        return min(length, self.length) if length >= self.settled else 0

    def fork(self, length: int) -> Self:
        self._check(length)
        pages = [self.pool.retain(page) for page in self.pages[: pages_for(length)]]
        state = self.state and self.pool.retain(self.state)
        return replace(self, length=length, pages=pages, state=state, next_state=None)

    def reserve(self, tokens: int) -> None:
        """Make room of this sequence's own for a forward pass of so many tokens."""
        for number in range(self.length // PAGE, pages_for(self.length + tokens)):
            if number == len(self.pages):
                self.pages.append(self.pool.allocate(self.pool.page_bytes))
            elif (shared := self.pages[number]).references > 1:
                self.pages[number] = self.pool.allocate(self.pool.page_bytes)
                self.pages[number].data[:] = shared.data
                self.pool.release(shared)
        if size := self.pool.state_bytes:
            self.state = self.state or self.pool.allocate(size)
            self.next_state = self.next_state or self.pool.allocate(size)

    def extend(self, tokens: int, tentative: int = 0) -> None:
        """Take what a forward pass has written to the reserved room."""
        self.length += tokens
        if previous := self.state:
            self.settled, self.state = self.length - tentative, self.next_state
            # The two states take turns, since fresh memory costs a page fault for each page.
            self.next_state = previous if previous.references == 1 else None
            if not self.next_state:
                self.pool.release(previous)

    def truncate(self, length: int) -> None:
        self._check(length)
        self.length = self.usable(length)
        while len(self.pages) > pages_for(self.length):
            self.pool.release(self.pages.pop())

    def release(self) -> None:
        for state in filter(None, (self.state, self.next_state)):
            self.pool.release(state)
        self.settled, self.state, self.next_state = 0, None, None
        self.truncate(0)

    def _check(self, length: int) -> None:
        if length < self.settled:
            raise ValueError(
                f"a recurrent state of {self.settled} tokens cannot go back to {length}"
            )

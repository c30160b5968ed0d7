"""The fused decoder's KV cache: reference-counted pages, copied on write."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...kernels.attention.paged_kv import PAGE
from ...kernels.matrix import aligned_zeros
from .base import Blocks


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(eq=False)
class Page:
    """PAGE tokens' keys and values, for every layer."""

    data: NDArray[np.int8]
    references: int = 1


class PagePool:
    """Counts the pages in use. Admission bounds them, and a free one goes back to the system."""

    def __init__(self, page_bytes: int) -> None:
        self.page_bytes, self.in_use = page_bytes, 0

    def allocate(self) -> Page:
        page = Page(aligned_zeros(self.page_bytes))
        self.in_use += 1
        return page

    def retain(self, page: Page) -> Page:
        page.references += 1
        return page

    def release(self, page: Page) -> None:
        page.references -= 1
        if not page.references:
            self.in_use -= 1


@dataclass(eq=False)
class PagedKVCache:
    """A sequence's page table. Slots past `length` may hold stale tokens: attention masks them."""

    pool: PagePool
    length: int = 0
    pages: list[Page] = field(default_factory=list)

    def blocks(self) -> Blocks:
        return {id(page): self.pool.page_bytes for page in self.pages}

    def usable(self, length: int) -> int:
        return min(length, self.length)

    def fork(self, length: int) -> Self:
        shared = self.pages[: pages_for(length)]
        return type(self)(self.pool, length, [self.pool.retain(page) for page in shared])

    def reserve(self, tokens: int) -> None:
        """Make the slots of the next `tokens` tokens this sequence's own."""
        for number in range(self.length // PAGE, pages_for(self.length + tokens)):
            if number == len(self.pages):
                self.pages.append(self.pool.allocate())
            elif (shared := self.pages[number]).references > 1:
                self.pages[number] = self.pool.allocate()
                self.pages[number].data[:] = shared.data
                self.pool.release(shared)

    def truncate(self, length: int) -> None:
        self.length = self.usable(length)
        while len(self.pages) > pages_for(self.length):
            self.pool.release(self.pages.pop())

    def release(self) -> None:
        self.truncate(0)

"""Memory for packed weights, on huge pages where the system gives them."""

import mmap
from contextlib import suppress

import numpy as np

from ...kernels.matrix import Bytes, padded

_BLOCK_BYTES = 2**28  # what is never written takes no memory


class Arena:
    """Hands out zeroed arrays that lie end to end, so that even small ones share huge pages.

    A decode step reads every weight, and on small pages it would miss the TLB every 4 KB.
    """

    def __init__(self) -> None:
        self._free: Bytes = np.zeros(0, np.int8)

    def zeros(self, size: int) -> Bytes:
        """Bytes that start on a cache line."""
        if size > len(self._free):
            self._free = _block(max(size, _BLOCK_BYTES))
        taken, self._free = self._free[:size], self._free[padded(size, 64) :]
        return taken


def _block(size: int) -> Bytes:
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # only Linux has them, and not every kernel
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.int8)

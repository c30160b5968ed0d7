"""The cores and the memory that this process may use, which in a container is not all of them."""

import ctypes
import math
import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
_LIBC = ctypes.CDLL(None) if os.name == "posix" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _numbers(root: Path, *files: str) -> list[int]:
    """The numbers in a control group's files; none if they are absent or set no limit."""
    try:
        numbers = [int(word) for file in files for word in (root / file).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def usable_cores(root: Path = CGROUP) -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quota = _numbers(root, "cpu.max") or _numbers(
        root, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    )
    return max(1, min(cores, math.floor(quota[0] / quota[1] + 0.5))) if quota else cores


def memory_limit(root: Path = CGROUP) -> int:
    limits = _numbers(root, "memory.max") + _numbers(root, "memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limits])


def memory_in_use() -> int:
    return int(psutil.Process().memory_info().rss)


def use_threads(count: int) -> None:
    """Set torch's and the kernels' thread counts, which belong to the calling thread."""
    import torch  # not at the top, since the rest of this file serves before it is imported

    from ..kernels import target

    torch.get_num_threads()  # torch would otherwise set this thread's count later, to the newest
    torch.set_num_threads(count)
    target.use_threads(count)


def tune_allocator() -> None:
    """Keep glibc from holding on to freed pictures and activations.

    It would keep a heap for each of the server's threads, and put ever larger arrays in them.
    """
    if _LIBC and hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 2)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 6 * 2**20)  # above what each matmul allocates
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)


def release_memory() -> None:
    """Hand freed memory back to the system."""
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)

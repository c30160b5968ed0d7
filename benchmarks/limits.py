"""What this machine can do at best: multiply from registers, and read from memory."""

import time
from typing import Any

import numba
import numpy as np
from numpy import int16, int32

from vlscore.kernels.matrix import aligned_zeros
from vlscore.kernels.simd import add_dots, load, pointer, prefetch, store, zeros
from vlscore.kernels.target import PANEL, ROWS, UNROLL, routine, threaded

LINE = 2 * PANEL
ROUNDS, MEMORY_BYTES = 400_000, 2**30


@routine
def _multiply(numbers: Any) -> None:
    pairs, sums = pointer(numbers, int32), zeros(int32, PANEL, ROWS)
    for _ in range(ROUNDS):
        for pair in range(0, 32, UNROLL):
            sums = add_dots(sums, pairs + pair, 32, pointer(numbers, int16) + pair * LINE, UNROLL)
    store(pairs, sums, PANEL)


@routine
def _read(numbers: Any) -> None:
    """Four streams, which keep more of memory's requests in flight than one."""
    at, sums, quarter = pointer(numbers, int32), zeros(int32, 16, 4), len(numbers) // 16
    for start in range(0, quarter, 16):
        for stream in range(4):
            prefetch(at + stream * quarter + start + 256)
        sums = sums + load(at + start, 16, 4, quarter)
    store(at, sums, 16)


@threaded
def _on_every_thread(numbers: Any, multiply: bool) -> None:
    for thread in numba.prange(len(numbers)):
        if multiply:
            _multiply(numbers[thread])
        else:
            _read(numbers[thread])


@numba.njit
def _run(numbers: Any, multiply: bool) -> None:
    _on_every_thread(numbers, multiply)


def _seconds(bytes_a_thread: int, multiply: bool) -> float:
    threads = numba.get_num_threads()
    numbers = aligned_zeros(threads * bytes_a_thread).reshape(threads, -1)
    numbers[:] = np.resize(
        np.random.default_rng(0).integers(-127, 127, 4096, np.int8), bytes_a_thread
    )
    times = []
    for _ in range(8):
        began = time.perf_counter()
        _run(numbers, multiply)
        times.append(time.perf_counter() - began)
    return float(np.median(times[1:]))


def operations_a_second() -> float:
    return numba.get_num_threads() * ROUNDS * 32 * ROWS * LINE * 2 / _seconds(8192, True)


def bytes_a_second() -> float:
    each = MEMORY_BYTES // numba.get_num_threads() // 4096 * 4096 + 4 * 1088
    return each * numba.get_num_threads() / _seconds(each, False)

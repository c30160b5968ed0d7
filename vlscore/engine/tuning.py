"""Choosing, by a short measurement, how far ahead a decode step prefetches its weights.

No one distance suits every CPU: prefetching speeds a Zen 3 up, and slows a Zen 4 down. It changes
no bit of any answer. The choice is kept beside the compiled kernels, for later starts.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from ..kernels import target
from ..kernels.matrix import USUAL_LOOK_AHEAD, Matrix, padded

LOOK_AHEADS = (USUAL_LOOK_AHEAD, 0, 512, 2048, 4096)  # in bytes
_FEWEST_BYTES = 300 * 2**20  # any less might stay in the CPU's cache
_ROUNDS = 4
_LEAST_GAIN = 1.02  # over the usual distance, since a smaller one may be chance


def tune_prefetching(matrices: Sequence[Matrix]) -> None:
    """Give the matrices that a decode step reads the distance that is quickest on this machine."""
    sample, size = [], 0
    for matrix in matrices:
        if matrix.format.is_rotated and size < _FEWEST_BYTES:
            sample.append(matrix)
            size += matrix.panels.nbytes
    if size < _FEWEST_BYTES:
        return
    name = f"look-ahead-{get_host_cpu_name()}-{numba.get_num_threads()}-{sample[0].format.name}"
    look_ahead = _remembered(name, lambda: quickest(lambda distance: _seconds(sample, distance)))
    for matrix in matrices:
        matrix.set_look_ahead(look_ahead)


def quickest(seconds: Callable[[int], float]) -> int:
    """The distances take turns, and each is judged by its best time, which noise cannot lower."""
    best = dict.fromkeys(LOOK_AHEADS, math.inf)
    for look_ahead in LOOK_AHEADS * _ROUNDS:
        best[look_ahead] = min(best[look_ahead], seconds(look_ahead))
    best[USUAL_LOOK_AHEAD] /= _LEAST_GAIN
    return min(best, key=best.__getitem__)


def _seconds(matrices: Sequence[Matrix], look_ahead: int) -> float:
    rows = [np.ones((1, padded(matrix.inputs)), np.float32) for matrix in matrices]
    began = time.perf_counter()
    for matrix, row in zip(matrices, rows, strict=True):
        matrix.set_look_ahead(look_ahead)
        matrix.apply(row)
    return time.perf_counter() - began


def _remembered(name: str, measure: Callable[[], int]) -> int:
    if target.CACHE is None:
        return measure()
    with suppress(OSError, ValueError):
        if (kept := int((target.CACHE / name).read_text())) in LOOK_AHEADS:
            return kept
    look_ahead = measure()
    with suppress(OSError):
        (target.CACHE / name).write_text(str(look_ahead))
    return look_ahead

"""int8 weights times int16 activations.

Sums within a group are exact integers, and groups are added in one order, so a row's result has the
same bits in any batch, on any number of threads and at any vector width.

A matrix is a run of panels of PANEL output channels, each read from start to end:
    for each group: PANEL bfloat16 scales, then int8 weights as [pair of inputs][PANEL][2]
    then PANEL float32 biases
"""

from typing import Any

import numpy as np
from numba import prange
from numpy import float32, int8, int16, int32

from .quantize import quantize
from .simd import (
    add_dots,
    claim,
    convert,
    fma,
    load,
    pointer,
    prefetch,
    scratch,
    store,
    view,
    zeros,
)
from .target import GROUP, PANEL, ROWS, UNROLL, inlined, kernel, routine, threaded

PAIRS = GROUP // 2
PAIR_BYTES = 2 * PANEL
GROUP_BYTES = 2 * PANEL + GROUP * PANEL
BIAS_BYTES = 4 * PANEL
TILE_SIZE = ROWS * PANEL
THIRD, TWO_THIRDS = ROWS // 3, 2 * ROWS // 3
LOOK_AHEAD = 2048  # bytes between the weights in use and those being fetched
CACHED_VALUES = 320_000  # activations that stay in a core's L2 cache while the panels stream past
JOBS_A_THREAD = 16  # enough to even out a thread that falls behind


@inlined
def _microkernel(pairs: Any, scales: Any, panel: Any, groups: int, sums: Any, rows: int) -> None:
    store(sums, zeros(float32, PANEL, rows), PANEL)
    for _ in range(groups):
        exact = zeros(int32, PANEL, rows)
        for pair in range(0, PAIRS, UNROLL):
            weights = panel + (pair + 1) * PAIR_BYTES
            prefetch(weights + LOOK_AHEAD)
            exact = add_dots(exact, pairs + pair, PAIRS, weights, UNROLL)
        prefetch(panel + LOOK_AHEAD)
        weight_scales = view(
            convert(load(pointer(panel, int16), PANEL, 1, 0), int32) << 16, float32
        )
        part = convert(exact, float32) * weight_scales
        store(sums, fma(part, load(scales, 1, rows, 1), load(sums, PANEL, rows, PANEL)), PANEL)
        pairs, scales, panel = pairs + ROWS * PAIRS, scales + ROWS, panel + GROUP_BYTES


@routine
def _matmul_jobs(
    values: Any, scales: Any, matrix: int, out: Any, add: bool, threads: int, counter: Any
) -> None:
    """Claim jobs until none is left. A job is a band of rows times a run of panels."""
    (count, width), (tiles, groups, _) = out.shape, scales.shape
    bands = -(-tiles // max(2, CACHED_VALUES // (groups * GROUP * ROWS)))
    panels, runs = width // PANEL, threads * JOBS_A_THREAD
    sums = scratch(TILE_SIZE, float32)
    while True:
        job = claim(counter)
        if job >= bands * runs:
            return
        band, run = job // runs, job % runs
        for number in range(run * panels // runs, (run + 1) * panels // runs):
            panel = pointer(matrix, int8) + number * (groups * GROUP_BYTES + BIAS_BYTES)
            for tile in range(band * tiles // bands, (band + 1) * tiles // bands):
                pairs = pointer(values, int32) + tile * groups * ROWS * PAIRS
                tile_scales = pointer(scales, float32) + tile * groups * ROWS
                rows = min(ROWS, count - tile * ROWS)
                if rows > TWO_THIRDS:
                    _microkernel(pairs, tile_scales, panel, groups, sums, ROWS)
                elif rows > THIRD:
                    _microkernel(pairs, tile_scales, panel, groups, sums, TWO_THIRDS)
                elif rows > 1:
                    _microkernel(pairs, tile_scales, panel, groups, sums, THIRD)
                else:
                    _microkernel(pairs, tile_scales, panel, groups, sums, 1)
                bias = load(pointer(panel + groups * GROUP_BYTES, float32), PANEL, 1, 0)
                for row in range(rows):
                    target = pointer(out, float32) + (tile * ROWS + row) * width + number * PANEL
                    result = load(sums + row * PANEL, PANEL, 1, 0) + bias
                    if add:
                        result = result + load(target, PANEL, 1, 0)
                    store(target, result, 0)


@threaded
def _matmul(
    values: Any, scales: Any, matrix: int, out: Any, add: bool, threads: int, counter: Any
) -> None:
    for _ in prange(threads):
        _matmul_jobs(values, scales, matrix, out, add, threads, counter)


@kernel
def linear(
    x: Any,
    width: int,
    before: int,
    norm: int,
    eps: float,
    matrix: int,
    out: Any,
    add: bool,
    threads: int,
) -> None:
    """Write `before(x) @ matrix.T + bias` to `out`, or add it. See `quantize` for `before`."""
    values, scales = quantize(x, width, before, norm, eps)
    _matmul(values, scales, matrix, out, add, threads, np.zeros(1, np.int64))

"""int8 weights times int16 activations, in groups of 64. `vpmaddwd` cannot saturate on them.

A panel's group:  PANEL bfloat16 scales, then int8 weights as [pair of inputs][PANEL][2]
A tile's group:   int16 activations as [row][GROUP], then a float32 scale for each row
"""

from typing import Any

import numpy as np
from numpy import float32, int8, int16, int32
from numpy.typing import NDArray

from .maths import from_bfloat16, to_int16, up_to_bfloat16
from .matmul import BIAS_BYTES, THIRD, TWO_THIRDS, Call, Format, claim_job, claim_rows, epilogue
from .prologue import activations, moments
from .simd import (
    absolute,
    add_dots,
    convert,
    fma,
    largest,
    load,
    pointer,
    prefetch,
    scratch,
    store,
    zeros,
)
from .target import BLOCK, PANEL, ROWS, TILE_SIZE, UNROLL, inlined, kernel

GROUP = BLOCK
LOOK_AHEAD = 2048  # bytes between the weights in use and those being prefetched
PAIRS, PAIR_BYTES = GROUP // 2, 2 * PANEL
WEIGHT_BYTES = 2 * PANEL + GROUP * PANEL
SCALES = 2 * GROUP * ROWS  # where they start in a tile's group
ACTIVATION_BYTES = SCALES + 64


@kernel
def _pack(weights: Any, first_row: int, panels: Any) -> None:
    rounded = scratch(GROUP, int8)
    for number in range(len(weights)):
        row = first_row + number
        panel = pointer(panels, int8) + row // PANEL * panels.shape[1]
        for group in range(weights.shape[1] // GROUP):
            start = pointer(weights, float32) + number * weights.shape[1] + group * GROUP
            part = load(start, GROUP, 1, 0)
            scale, bits = up_to_bfloat16(
                max(largest(absolute(part)), float32(1e-12)) / float32(127)
            )
            store(rounded, convert(to_int16(part * (float32(1) / scale)), int8), 0)
            column = pointer(panel + group * WEIGHT_BYTES, int16) + row % PANEL
            column[0] = bits
            for pair in range(PAIRS):
                column[(pair + 1) * PANEL] = pointer(rounded, int16)[pair]


def _unpack(groups: NDArray[np.int8], rows: NDArray[np.int64]) -> NDArray[np.float32]:
    pairs = groups.view(int16).reshape(*groups.shape[:2], -1, PANEL)
    columns = np.ascontiguousarray(pairs[rows // PANEL, :, :, rows % PANEL])
    scales = (columns[:, :, :1].astype(int32) << 16).view(float32)
    weights: NDArray[np.float32] = columns[:, :, 1:].view(int8) * scales
    return weights


def _quantize(call: Call) -> None:
    while True:
        first, end = claim_rows(call)
        if first >= end:
            return
        for row in range(first, end):
            x = pointer(call.x, float32) + row * call.stride
            group = pointer(call.tiles, int8) + first // ROWS * call.tile_bytes
            mean, inverse = moments(x, call.width, call.prologue, call.eps)
            for start in range(0, call.width, GROUP):
                part = activations(call, x, start, mean, inverse)
                top = max(largest(absolute(part)), float32(1e-20))
                values = to_int16(part * (float32(32767) / top))
                store(pointer(group, int16) + (row - first) * GROUP, values, 0)
                pointer(group + SCALES, float32)[row - first] = top / float32(32767)
                group = group + ACTIVATION_BYTES


@inlined
def _microkernel(tile: Any, panel: Any, groups: int, sums: Any, rows: int) -> None:
    store(sums, zeros(float32, PANEL, rows), PANEL)
    for _ in range(groups):
        exact = zeros(int32, PANEL, rows)
        for pair in range(0, PAIRS, UNROLL):
            weights = panel + (pair + 1) * PAIR_BYTES
            prefetch(weights + LOOK_AHEAD)
            exact = add_dots(exact, pointer(tile, int32) + pair, PAIRS, weights, UNROLL)
        prefetch(panel + LOOK_AHEAD)
        part = convert(exact, float32) * from_bfloat16(load(pointer(panel, int16), PANEL, 1, 0))
        scales = load(pointer(tile + SCALES, float32), 1, rows, 1)
        store(sums, fma(part, scales, load(sums, PANEL, rows, PANEL)), PANEL)
        tile, panel = tile + ACTIVATION_BYTES, panel + WEIGHT_BYTES


def _matmul(call: Call) -> None:
    groups, sums = call.tile_bytes // ACTIVATION_BYTES, scratch(TILE_SIZE, float32)
    while True:
        claimed, panels, tiles = claim_job(call)
        if not claimed:
            return
        for column in panels:
            panel = pointer(call.panels, int8) + column * (groups * WEIGHT_BYTES + BIAS_BYTES)
            for number in tiles:
                tile = pointer(call.tiles, int8) + number * call.tile_bytes
                rows = call.rows - number * ROWS
                if rows > TWO_THIRDS:
                    _microkernel(tile, panel, groups, sums, ROWS)
                elif rows > THIRD:
                    _microkernel(tile, panel, groups, sums, TWO_THIRDS)
                elif rows > 1:
                    _microkernel(tile, panel, groups, sums, THIRD)
                else:
                    _microkernel(tile, panel, groups, sums, 1)
                epilogue(call, sums, panel + groups * WEIGHT_BYTES, number, column)


W8A16 = Format("w8a16", GROUP, WEIGHT_BYTES, ACTIVATION_BYTES, _pack, _unpack, _quantize, _matmul)

"""Rotated int8 activations times rotated int8 or int4 weights, in groups of 128.

A panel's group:  PANEL bfloat16 scales, then weights as [quad of inputs][PANEL][4]
A tile's group:   ROWS signed rows as `quantize` lays them out, their scales, and their terms
"""

from functools import partial
from typing import Any

import numpy as np
from numpy import float32, int8, int16, int32, uint8
from numpy.typing import NDArray

from .byte_dots import SLICE
from .maths import from_bfloat16, nearest, to_int16, up_to_bfloat16
from .matmul import (
    BIAS_BYTES,
    THIRD,
    TWO_THIRDS,
    Call,
    Format,
    claim_job,
    claim_rows,
    epilogue,
    prefetch_output,
)
from .prologue import activations, moments
from .quantize import byte_dot, store_signed, unsigned_scale
from .rotation import ROTATION, SIZE, rotate
from .simd import (
    absolute,
    convert,
    fma,
    join,
    largest,
    load,
    maximum,
    minimum,
    pointer,
    prefetch,
    scratch,
    store,
    total,
    zeros,
)
from .target import BLOCK, PANEL, ROWS, TILE_SIZE, inlined, kernel, routine

GROUP = SIZE
SCALES_AT, TERMS_AT = GROUP * ROWS, (GROUP + 4) * ROWS  # offsets in a tile's group


def _weight_bytes(bits: int) -> int:
    return 2 * PANEL + GROUP * PANEL * bits // 8


def _activation_bytes(run: int) -> int:
    terms = GROUP // run if run else 1
    return -(-(TERMS_AT + 4 * ROWS * terms) // 64) * 64


_group_bytes, _tile_group_bytes = inlined(_weight_bytes), inlined(_activation_bytes)


@inlined
def int4_levels(weights: Any, scale: Any) -> Any:
    return nearest(minimum(maximum(weights * (float32(1) / scale), -8.0), 7.0))


@inlined
def _int4_scale(weights: Any) -> Any:
    """The int4 scale of least squared error, of those that put the largest weight near -8."""
    top = max(largest(absolute(weights)), float32(1e-12))
    extreme = top if largest(weights) == top else -top
    best, least = top, float32(GROUP)
    for step in range(12):
        scale = up_to_bfloat16(extreme / float32(-7.0 - 0.3 * step))[0]
        miss = (int4_levels(weights, scale) * scale - weights) / top
        error = total(miss * miss)
        if error < least:
            best, least = scale, error
    return best


@inlined
def store_group(panels: Any, row: int, start: int, levels: Any, scale: int, bits: int) -> None:
    """Write a row's signed levels from its `start`th input on, and their scale's 16 bits."""
    rounded = scratch(GROUP, int8)
    store(rounded, convert(to_int16(levels) + 2 ** (bits - 1), int8), 0)
    panel = pointer(panels, int8) + row // PANEL * panels.shape[1]
    group = panel + start // GROUP * _group_bytes(bits)
    pointer(group, int16)[row % PANEL] = scale
    quads, column = pointer(rounded, int32), pointer(group + 2 * PANEL, int32) + row % PANEL
    for line in range(GROUP * bits // 32):
        packed = quads[line] if bits == 8 else quads[2 * line] | quads[2 * line + 1] << 4
        column[line * PANEL] = packed


@inlined
def _pack(weights: Any, first_row: int, panels: Any, bits: int, run: int) -> None:
    for number in range(len(weights)):
        for start in range(0, weights.shape[1], GROUP):
            at = pointer(weights, float32) + number * weights.shape[1] + start
            part = rotate(load(at, GROUP, 1, 0)) * (1 / GROUP)
            scale, stored = up_to_bfloat16(
                unsigned_scale(part, run) if bits == 8 else _int4_scale(part)
            )
            levels = part / scale if bits == 8 else int4_levels(part, scale)
            store_group(panels, first_row + number, start, levels, stored, bits)


def _unpack(groups: NDArray[np.int8], rows: NDArray[np.int64], bits: int) -> NDArray[np.float32]:
    panel, column = np.divmod(rows, PANEL)
    scales = groups[:, :, : 2 * PANEL].view(int16)[panel, :, column, None].astype(int32) << 16
    quads = groups[:, :, 2 * PANEL :].view(uint8).reshape(*groups.shape[:2], -1, PANEL, 4)
    levels = quads[panel, :, :, column]
    if bits == 4:
        levels = np.stack([levels & 15, levels >> 4], axis=-2)
    centred = levels.reshape(len(rows), -1, GROUP) - float32(2 ** (bits - 1))
    # These sums are exact, so no order of them changes a row.
    weights: NDArray[np.float32] = centred @ ROTATION.T * scales.view(float32)
    return weights


@inlined
def _quantize_row(call: Call, row: int, bits: int, run: int) -> None:
    x, slot = pointer(call.x, float32) + row * call.stride, row % ROWS
    group = pointer(call.tiles, int8) + row // ROWS * call.tile_bytes
    mean, inverse = moments(x, call.width, call.prologue, call.eps)
    for start in range(0, call.width, GROUP):
        low, high = activations(call, x, start, mean, inverse), zeros(float32, BLOCK, 1)
        if start + BLOCK < call.width:
            high = activations(call, x, start + BLOCK, mean, inverse)
        factors = load(pointer(call.input_factors, float32) + start, GROUP, 1, 0)
        values, terms = rotate(join(low, high) * factors), pointer(group + TERMS_AT, int32) + slot
        scale = store_signed(values, group + slot * SLICE, terms, GROUP, ROWS, bits, run)
        pointer(group + SCALES_AT, float32)[slot] = scale
        group = group + _tile_group_bytes(run)


@inlined
def _quantize(call: Call, bits: int, run: int) -> None:
    while True:
        first, end = claim_rows(call)
        if first >= end:
            return
        for row in range(first, end):
            _quantize_row(call, row, bits, run)


@inlined
def _microkernel(
    tile: Any, panel: Any, groups: int, sums: Any, rows: int, bits: int, run: int, look_ahead: int
) -> None:
    store(sums, zeros(float32, PANEL, rows), PANEL)
    for _ in range(groups):
        terms, weights = pointer(tile + TERMS_AT, int32), panel + 2 * PANEL
        exact = byte_dot(tile, terms, weights, GROUP, ROWS, rows, bits, run, look_ahead)
        if look_ahead:
            prefetch(panel + look_ahead)
        weight_scales = from_bfloat16(load(pointer(panel, int16), PANEL, 1, 0))
        scaled = exact * weight_scales
        scales = load(pointer(tile + SCALES_AT, float32), 1, rows, 1)
        store(sums, fma(scaled, scales, load(sums, PANEL, rows, PANEL)), PANEL)
        tile, panel = tile + _tile_group_bytes(run), panel + _group_bytes(bits)


@routine
def _matmul(call: Call, bits: int, run: int) -> None:
    groups, sums = call.tile_bytes // _tile_group_bytes(run), scratch(TILE_SIZE, float32)
    biases = groups * _group_bytes(bits)
    while True:
        claimed, panels, tiles = claim_job(call)
        if not claimed:
            return
        for column in panels:
            panel = pointer(call.panels, int8) + column * (biases + BIAS_BYTES)
            look_ahead = call.look_ahead
            for number in tiles:
                tile = pointer(call.tiles, int8) + number * call.tile_bytes
                rows = call.rows - number * ROWS
                prefetch_output(call, number, column)
                if rows > TWO_THIRDS:
                    _microkernel(tile, panel, groups, sums, ROWS, bits, run, look_ahead)
                elif rows > THIRD:
                    _microkernel(tile, panel, groups, sums, TWO_THIRDS, bits, run, look_ahead)
                elif rows > 1:
                    _microkernel(tile, panel, groups, sums, THIRD, bits, run, look_ahead)
                else:
                    _microkernel(tile, panel, groups, sums, 1, bits, run, look_ahead)
                epilogue(call, sums, panel + biases, number, column)
                look_ahead = 0  # the other tiles find the panel in the cache


# Numba caches a function by its name, so each format has its own three.


@kernel
def _pack_w8a8(weights: Any, first_row: int, panels: Any) -> None:
    _pack(weights, first_row, panels, 8, 0)


def _quantize_w8a8(call: Call) -> None:
    _quantize(call, 8, 0)


def _matmul_w8a8(call: Call) -> None:
    _matmul(call, 8, 0)


@kernel
def _pack_w8a8_run8(weights: Any, first_row: int, panels: Any) -> None:
    _pack(weights, first_row, panels, 8, 8)


def _quantize_w8a8_run8(call: Call) -> None:
    _quantize(call, 8, 8)


def _matmul_w8a8_run8(call: Call) -> None:
    _matmul(call, 8, 8)


@kernel
def _pack_w8a8_run16(weights: Any, first_row: int, panels: Any) -> None:
    _pack(weights, first_row, panels, 8, 16)


def _quantize_w8a8_run16(call: Call) -> None:
    _quantize(call, 8, 16)


def _matmul_w8a8_run16(call: Call) -> None:
    _matmul(call, 8, 16)


@kernel
def _pack_w4a8(weights: Any, first_row: int, panels: Any) -> None:
    _pack(weights, first_row, panels, 4, 0)


def _quantize_w4a8(call: Call) -> None:
    _quantize(call, 4, 0)


def _matmul_w4a8(call: Call) -> None:
    _matmul(call, 4, 0)


@kernel
def _pack_w4a8_run64(weights: Any, first_row: int, panels: Any) -> None:
    _pack(weights, first_row, panels, 4, 64)


def _quantize_w4a8_run64(call: Call) -> None:
    _quantize(call, 4, 64)


def _matmul_w4a8_run64(call: Call) -> None:
    _matmul(call, 4, 64)


def _format(name: str, bits: int, run: int, pack: Any, quantizer: Any, matmul: Any) -> Format:
    sizes = GROUP, _weight_bytes(bits), _activation_bytes(run)
    unpack = partial(_unpack, bits=bits)
    return Format(name, *sizes, pack, unpack, quantizer, matmul, is_rotated=True)


W8A8 = _format("w8a8", 8, 0, _pack_w8a8, _quantize_w8a8, _matmul_w8a8)
W8A8_RUN8 = _format("w8a8-run8", 8, 8, _pack_w8a8_run8, _quantize_w8a8_run8, _matmul_w8a8_run8)
W8A8_RUN16 = _format(
    "w8a8-run16", 8, 16, _pack_w8a8_run16, _quantize_w8a8_run16, _matmul_w8a8_run16
)
W4A8 = _format("w4a8", 4, 0, _pack_w4a8, _quantize_w4a8, _matmul_w4a8)
W4A8_RUN64 = _format(
    "w4a8-run64", 4, 64, _pack_w4a8_run64, _quantize_w4a8_run64, _matmul_w4a8_run64
)

"""Float rows to int16, fused with the norm or activation that comes before a linear layer.

The result is laid out for the multiply: [tile][group][row of the tile][GROUP], with one scale for
each row of each group.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy import float32, int16

from .maths import gelu_tanh, times_sigmoid, to_int16
from .simd import absolute, fma, keep_first, largest, load, pointer, store, total, zeros
from .target import GROUP, ROWS, routine, threaded

PLAIN, RMS_NORM, LAYER_NORM, GELU, SWIGLU = range(5)


@routine
def _moments(x: Any, width: int, centred: bool, eps: float) -> tuple[Any, Any]:
    """A row's mean (if `centred`) and the inverse of its deviation. Its padding must be zero."""
    mean = float32(0)
    if centred:
        sums = zeros(float32, GROUP, 1)
        for start in range(0, width, GROUP):
            sums = sums + load(x + start, GROUP, 1, 0)
        mean = total(sums) / float32(width)
    squares = zeros(float32, GROUP, 1)
    for start in range(0, width, GROUP):
        apart = keep_first(load(x + start, GROUP, 1, 0) - mean, width - start, 0.0)
        squares = fma(apart, apart, squares)
    return mean, float32(1 / np.sqrt(total(squares) / width + eps))


@routine
def _quantize_row(
    x: Any, width: int, before: int, norm: Any, eps: float, values: Any, scales: Any
) -> None:
    groups = -(-width // GROUP)
    mean, inverse = float32(0), float32(1)
    if before in (RMS_NORM, LAYER_NORM):
        mean, inverse = _moments(x, width, before == LAYER_NORM, eps)
    for group in range(groups):
        start, second_half = group * GROUP, (groups + group) * GROUP
        part = load(x + start, GROUP, 1, 0)
        if before == GELU:
            part = gelu_tanh(part)
        elif before == SWIGLU:
            part = times_sigmoid(part, part) * load(x + second_half, GROUP, 1, 0)
        elif before != PLAIN:
            gain, shift = load(norm + start, GROUP, 1, 0), load(norm + second_half, GROUP, 1, 0)
            part = fma((part - mean) * inverse, gain, shift)
        top = max(largest(absolute(part)), float32(1e-20))
        scales[group * ROWS] = top / float32(32767)
        store(values + group * ROWS * GROUP, to_int16(part * (float32(32767) / top)), 0)


@threaded
def _quantize_rows(
    x: Any, width: int, before: int, norm: int, eps: float, values: Any, scales: Any
) -> None:
    tile_groups = scales.shape[1] * ROWS
    for number in prange(len(x)):
        row = np.int64(number)
        slot = row // ROWS * tile_groups + row % ROWS
        _quantize_row(
            pointer(x, float32) + row * x.shape[1],
            width,
            before,
            pointer(norm, float32),
            eps,
            pointer(values, int16) + slot * GROUP,
            pointer(scales, float32) + slot,
        )


@routine
def quantize(x: Any, width: int, before: int, norm: int, eps: float) -> tuple[Any, Any]:
    """Apply `before` to each row of `x`, and round it to int16 values and their scales.

    Rows are padded with zeros to whole groups. `norm` is the address of a norm's gains and then its
    shifts, each padded alike. For SWIGLU a row holds the gates and then what they multiply.
    """
    tiles, groups = -(-len(x) // ROWS), -(-width // GROUP)
    values = np.empty((tiles, groups, ROWS * GROUP), int16)
    scales = np.zeros((tiles, groups, ROWS), float32)
    _quantize_rows(x, width, before, norm, eps, values, scales)
    return values, scales

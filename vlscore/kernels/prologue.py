"""The norm or activation before a linear layer, which each format fuses into its quantizer."""

from typing import Any

import numpy as np
from numpy import float32

from .maths import gelu_tanh, times_sigmoid
from .simd import fma, keep_first, load, pointer, prefetch, total, zeros
from .target import BLOCK, inlined, routine

PLAIN, RMS_NORM, LAYER_NORM, GELU, SWIGLU = range(5)
_LOOK_AHEAD = 1024  # values. It runs on into the next row


@routine
def moments(x: Any, width: int, prologue: int, eps: float) -> tuple[Any, Any]:
    """What a norm subtracts from a row, and then multiplies it by. Its padding must be zero."""
    mean = float32(0)
    if prologue not in (RMS_NORM, LAYER_NORM):
        return mean, float32(1)
    if prologue == LAYER_NORM:
        sums = zeros(float32, BLOCK, 1)
        for start in range(0, width, BLOCK):
            sums = sums + load(x + start, BLOCK, 1, 0)
        mean = total(sums) / float32(width)
    squares = zeros(float32, BLOCK, 1)
    for start in range(0, width, BLOCK):
        apart = keep_first(load(x + start, BLOCK, 1, 0) - mean, width - start, 0.0)
        squares = fma(apart, apart, squares)
    return mean, float32(1 / np.sqrt(total(squares) / width + eps))


@inlined
def activations(call: Any, x: Any, start: int, mean: Any, inverse: Any) -> Any:
    """BLOCK of a row's values after the prologue.

    A norm's table has its gains and then its shifts. For SWIGLU the row has the gates and then what
    they multiply. Each of those halves is padded to whole blocks.
    """
    part, second_half = load(x + start, BLOCK, 1, 0), -(-call.width // BLOCK) * BLOCK + start
    for line in range(_LOOK_AHEAD, _LOOK_AHEAD + BLOCK, 16):
        prefetch(x + (start + line))
        if call.prologue == SWIGLU:
            prefetch(x + (second_half + line))
    if call.prologue == GELU:
        part = gelu_tanh(part)
    elif call.prologue == SWIGLU:
        part = times_sigmoid(part, part) * load(x + second_half, BLOCK, 1, 0)
    elif call.prologue != PLAIN:
        norm = pointer(call.norm, float32)
        gain, shift = load(norm + start, BLOCK, 1, 0), load(norm + second_half, BLOCK, 1, 0)
        part = fma((part - mean) * inverse, gain, shift)
    return part

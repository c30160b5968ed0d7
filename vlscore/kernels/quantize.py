"""Rounding the two operands of a byte dot product, and the dot product itself.

One operand is stored unsigned, plus a zero point, so each sum starts at minus that zero point times
the sum of the signed operand.

With a `run` above 0, both are bounded for `vpmaddubsw`. A pair of signed values has
|a0| + |a1| <= 128, so no pair of products saturates. Over each run, the operands' norms multiply to
at most 32,767, so by Cauchy-Schwarz the run's sum fits in int16. The zero point may wrap, as it
cancels. Each run of signed values fills its bound, under an integer multiplier of its own: widening
the sum takes a multiply anyway.

Signed rows are kept `height` at a time, so that a dot product reads them in order:
    their values, as [slice of inputs][row][SLICE]
    their int32 terms, as [term][row]: a starting sum, or for each two runs that and the multipliers
"""

from typing import Any

import numpy as np
from numpy import float32, int8, int16, int32

from .byte_dots import SLICE, add_byte_dots, largest_pairs, run_sums, spread, step, widen
from .maths import nearest, to_int16
from .simd import (
    absolute,
    convert,
    largest,
    load,
    maximum,
    pointer,
    prefetch,
    scratch,
    square_root,
    store,
    total,
    zeros,
)
from .target import PANEL, TILE_SIZE, inlined

UNSIGNED_NORM = 200.0  # of a run of 8-bit values. It gives both operands about equal errors
SIGNED_NORM = 32767 / UNSIGNED_NORM
_SIGNED_NORM_AT_4_BITS = 32767 / 64  # no run of up to 64 of those has a norm above 64
_LONGEST = 128  # of a signed row
_step = inlined(step)


@inlined
def before_rounding(norm: float, run: int) -> Any:
    """The norm that stays within `norm` however a run's values are rounded."""
    return float32(norm - np.sqrt(run) / 2 - 0.01)


@inlined
def unsigned_scale(x: Any, run: int) -> Any:
    """The least scale at which a row of floats may be the unsigned operand, at 8 bits."""
    scale = max(largest(absolute(x)), float32(1e-12)) / float32(127)
    if not run:
        return scale
    levels, allowed = x * (float32(1) / scale), before_rounding(UNSIGNED_NORM, run)
    return scale * max(np.sqrt(largest(run_sums(levels * levels, run))) / allowed, float32(1))


@inlined
def store_signed(
    x: Any, values: Any, terms: Any, length: int, height: int, bits: int, run: int
) -> Any:
    """Round a row of floats to meet unsigned values of so many `bits`, and return its scale."""
    scale, zero_point = max(largest(absolute(x)), float32(1e-20)) / float32(127), 2 ** (bits - 1)
    x = x * (float32(1) / scale)
    if run:
        allowed = before_rounding(SIGNED_NORM if bits == 8 else _SIGNED_NORM_AT_4_BITS, run)
        norms, pairs = square_root(run_sums(x * x, run)), largest_pairs(absolute(x), run)
        multipliers = nearest(maximum(norms * (64 / allowed), pairs * (64 / 127)) + 0.51)
        levels, scale = nearest(x * spread(64.0 / multipliers, run)), scale / float32(64)
        starts, factors = scratch(SLICE, int16), scratch(SLICE, int16)
        store(starts, to_int16(run_sums(levels, run) * -zero_point), 0)
        store(factors, to_int16(multipliers), 0)
        for span in range(length // (2 * run)):
            terms[2 * span * height] = pointer(starts, int32)[span]
            terms[(2 * span + 1) * height] = pointer(factors, int32)[span]
    else:
        levels = nearest(x)
        terms[0] = int32(total(levels)) * -zero_point
    rounded = scratch(_LONGEST, int8)
    store(rounded, convert(to_int16(levels), int8), 0)
    for first in range(0, length, SLICE):
        store(values + first * height, load(rounded + first, SLICE, 1, 0), 0)
    return scale


@inlined
def byte_dot(
    signed: Any,
    terms: Any,
    unsigned: Any,
    length: int,
    height: int,
    rows: int,
    bits: int,
    run: int,
    look_ahead: int,
) -> Any:
    """The exact sums, as floats, of `rows` signed rows of `length` times a panel.

    It prefetches the panel `look_ahead` bytes ahead, or not at all if that is 0.
    """
    span, earlier = 2 * run if run else length, scratch(TILE_SIZE, int32)
    sums = zeros(int32, PANEL, rows)
    for start in range(0, length, span):
        sums = zeros(int32, PANEL, rows) + load(terms, 1, rows, 1)
        for first in range(start, start + span, _step(run)):
            line = unsigned + first * (PANEL * bits // 8)
            if look_ahead:
                for offset in range(0, _step(run) * PANEL * bits // 8, 64):
                    prefetch(line + (look_ahead + offset))
            sums = add_byte_dots(sums, signed + first * height, SLICE * height, line, bits, run)
        if run:
            sums = widen(sums, load(terms + height, 1, rows, 1))
        if start:
            sums = sums + load(earlier, PANEL, rows, PANEL)
        if start + span == length:
            break
        store(earlier, sums, PANEL)
        terms = terms + 2 * height
    return convert(sums, float32)

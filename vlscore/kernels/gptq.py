"""GPTQ: rounding weights to 4 bits so that each makes up for the errors of those before it.

It needs the Hessian of a layer's squared error, which is the sum of its inputs' outer products.
Ours is block-diagonal, in spans of rotated inputs. Every sum is taken in one order, which BLAS does
not promise, so the rounded weights are the same on any number of threads and at any vector width.
"""

from typing import Any

import numpy as np
from numpy import float32

from .maths import up_to_bfloat16
from .rotated import GROUP, int4_levels, store_group
from .rotation import rotate
from .simd import fma, keep_alive, load, maximum, minimum, pointer, scratch, store, zeros
from .target import PANEL, inlined, kernel, routine

SPAN = 4 * GROUP  # twice this takes twice the memory, and left only 3% less error
_QUAD = 4  # the rows of a tile of sums
_TILE_SIZE, _GROUP_SIZE = _QUAD * PANEL, GROUP * PANEL
# Each scale that is tried puts a group's largest weight at one of these levels, before clipping.
_EXTREME_LEVELS = (-7.0, -7.5, -8.0, -8.5, -9.0, -9.5)


@inlined
def _add_products(sums: Any, left: Any, right: Any, count: int) -> Any:
    """`sums + left @ right`. The rows of `left` are SPAN apart, and those of `right` PANEL."""
    for n in range(count):
        sums = fma(load(left + n, 1, _QUAD, SPAN), load(right + n * PANEL, PANEL, 1, 0), sums)
    return sums


@routine
def _rotate_into_columns(rows: Any, start: int, size: int, out: Any) -> None:
    """Rotate `size` numbers of each row, from its `start`th, into a column of `out`."""
    rotated = scratch(GROUP, float32)
    for first in range(0, size, GROUP):
        for row in range(len(rows)):
            at = pointer(rows, float32) + row * rows.shape[1] + start + first
            store(rotated, rotate(load(at, GROUP, 1, 0)), 0)
            for n in range(GROUP):
                out[first + n, row] = rotated[n]


@kernel
def add_to_hessian(inputs: Any, hessian: Any) -> None:
    """Add rows of whole groups to the lower triangles of a Hessian, which is [span, SPAN, SPAN]."""
    rotated = np.empty((SPAN // PANEL, len(inputs), PANEL), float32)
    group = scratch(GROUP, float32)
    for start in range(0, inputs.shape[1], SPAN):
        size = min(SPAN, inputs.shape[1] - start)
        for row in range(len(inputs)):
            for first in range(0, size, GROUP):
                at = pointer(inputs, float32) + row * inputs.shape[1] + start + first
                store(group, rotate(load(at, GROUP, 1, 0)), 0)
                for lane in range(0, GROUP, PANEL):
                    strip = pointer(rotated[(first + lane) // PANEL], float32)
                    store(strip + row * PANEL, load(group + lane, PANEL, 1, 0), 0)
        for top in range(0, size, _QUAD):
            left = pointer(rotated[top // PANEL], float32) + top % PANEL
            for column in range(0, top + 1, PANEL):
                at = pointer(hessian, float32) + (start + top) * SPAN + column
                right = pointer(rotated[column // PANEL], float32)
                sums = load(at, PANEL, _QUAD, SPAN)
                for n in range(0, len(inputs) * PANEL, PANEL):
                    sums = fma(load(left + n, 1, _QUAD, 1), load(right + n, PANEL, 1, 0), sums)
                store(at, sums, SPAN)
    keep_alive((rotated,))


@kernel
def factorize(hessian: Any) -> None:
    """Turn each positive definite span into its factors `L.T @ D @ L`, with D on L's diagonal.

    Row n of L says how much of each earlier weight's error the nth makes up for, and D says what
    the nth weight's own error costs.
    """
    for span in hessian:
        for last in range(SPAN - 1, 0, -1):
            pivots = span[last]
            for row in range(last):
                share, target = pivots[row] / pivots[last], span[row]
                for column in range(row + 1):
                    target[column] -= share * pivots[column]
            for column in range(last):
                pivots[column] /= pivots[last]


# From here on, weights, targets, errors and levels are [input][PANEL], with a lane for each row.
# A target is a weight plus its share of the errors so far.


@routine
def _round_group(
    weights: Any, targets: Any, factors: Any, scales: Any, errors: Any, levels: Any, costs: Any
) -> None:
    """Round a group at each row's scale, and write its errors, its levels and each row's cost."""
    scale, cost = load(scales, PANEL, 1, 0), zeros(float32, PANEL, 1)
    quad_targets = scratch(_TILE_SIZE, float32)
    for quad in range(0, GROUP, _QUAD):
        sums = load(targets + quad * PANEL, PANEL, _QUAD, PANEL)
        store(quad_targets, _add_products(sums, factors + quad * SPAN, errors, quad), PANEL)
        for n in range(quad, quad + _QUAD):
            target = load(quad_targets + (n - quad) * PANEL, PANEL, 1, 0)
            for before in range(quad, n):
                error = load(errors + before * PANEL, PANEL, 1, 0)
                target = fma(error, factors[n * SPAN + before], target)
            level = int4_levels(target, scale)
            store(levels + n * PANEL, level, 0)
            store(errors + n * PANEL, load(weights + n * PANEL, PANEL, 1, 0) - level * scale, 0)
            miss = target - level * scale
            cost = fma(miss * miss, factors[n * SPAN + n], cost)
    store(costs, cost, 0)


@inlined
def _round_at_best_scales(
    weights: Any, targets: Any, factors: Any, best: Any, errors: Any, levels: Any
) -> None:
    """Round a group at each scale in turn, and last at each row's cheapest, which is in `best`."""
    high = low = zeros(float32, PANEL, 1)
    for n in range(GROUP):
        target = load(targets + n * PANEL, PANEL, 1, 0)
        high, low = maximum(high, target), minimum(low, target)
    highs, lows = scratch(PANEL, float32), scratch(PANEL, float32)
    store(highs, maximum(high, 1e-12), 0)
    store(lows, low, 0)
    scales, costs, least = scratch(PANEL, float32), scratch(PANEL, float32), scratch(PANEL, float32)
    for trial, level in enumerate(_EXTREME_LEVELS):
        for lane in range(PANEL):
            extreme = highs[lane] if highs[lane] >= -lows[lane] else lows[lane]
            scales[lane] = up_to_bfloat16(extreme / float32(level))[0]
        _round_group(weights, targets, factors, scales, errors, levels, costs)
        for lane in range(PANEL):
            if not trial or costs[lane] < least[lane]:
                best[lane], least[lane] = scales[lane], costs[lane]
    _round_group(weights, targets, factors, best, errors, levels, costs)


@kernel
def pack(weights: Any, first_row: int, factors: Any, panels: Any) -> None:
    """Pack rows as the 4-bit formats do, but with the feedback of a factorized Hessian."""
    columns, errors = np.zeros((SPAN, PANEL), float32), np.empty((SPAN, PANEL), float32)
    targets, levels = scratch(_GROUP_SIZE, float32), scratch(_GROUP_SIZE, float32)
    scales, row_levels = scratch(PANEL, float32), scratch(GROUP, float32)
    for start in range(0, weights.shape[1], SPAN):
        size = min(SPAN, weights.shape[1] - start)
        for top in range(0, len(weights), PANEL):
            rows, earlier = weights[top : top + PANEL], pointer(errors, float32)
            _rotate_into_columns(rows, start, size, columns)
            for first in range(0, size, GROUP):
                group = pointer(columns, float32) + first * PANEL
                shares = pointer(factors, float32) + (start + first) * SPAN
                for quad in range(0, GROUP, _QUAD):
                    sums = load(group + quad * PANEL, PANEL, _QUAD, PANEL)
                    sums = _add_products(sums, shares + quad * SPAN, earlier, first)
                    store(targets + quad * PANEL, sums, PANEL)
                own = earlier + first * PANEL
                _round_at_best_scales(group, targets, shares + first, scales, own, levels)
                for lane in range(len(rows)):
                    for n in range(GROUP):
                        row_levels[n] = levels[n * PANEL + lane]
                    # The two operands' rotations together multiply a dot product by GROUP.
                    stored = up_to_bfloat16(scales[lane] / GROUP)[1]
                    row, rounded = first_row + top + lane, load(row_levels, GROUP, 1, 0)
                    store_group(panels, row, start + first, rounded, stored, 4)
    keep_alive((columns, errors))

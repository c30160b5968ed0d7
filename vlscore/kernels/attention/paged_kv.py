"""The layout of the paged KV cache, and queries, keys and values quantized to int16.

A page holds PAGE tokens. For each layer, and in it each KV head:
    keys     int16 [panel of tokens][pair of dimensions][PANEL][2]
    values   int16 [panel of dimensions][pair of tokens][PANEL][2]
    float32 rows of PAGE: the keys' scales, the log2 of the values' scales, and their inverses
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numpy import float32, int16

from ..simd import claim, keep_first, load, pointer, scratch, total, zeros
from ..target import PANEL, inlined, routine, threaded

PAGE = 64
MAX_HEAD = 256
# Two vectors no longer than this have a dot product that fits in int32, rounding included.
MAX_LENGTH = 46_000
# PAGE products of a weight and a value fit in int32.
WEIGHT_BITS, MAX_VALUE = 13, 4000

# A span is a run of one sequence's rows. These are the columns of a table of spans.
ROW, COUNT, POSITION, VISIBLE, FIRST_PAGE, OUT_ROW = range(6)


class Heads(NamedTuple):
    """The shape of attention. A row of input holds every query head, then the keys, then values."""

    num_heads: int
    num_kv_heads: int
    head_dim: int
    causal: bool
    scale: float
    eps: float = 0.0
    is_gated: bool = False  # if so, each query is followed by the gate of its head's output


@inlined
def query_width(heads: Heads) -> int:
    return heads.head_dim * (2 if heads.is_gated else 1)


def head_bytes(size: int) -> int:
    return PAGE * (2 * size + 2 * -(-size // PANEL) * PANEL + 3 * 4)


_head_bytes = inlined(head_bytes)


@inlined
def open_page(page: int, layer: int, head: int, heads: Heads) -> tuple[Any, Any, Any]:
    """Pointers to one head's keys, values and scales."""
    start = page + (layer * heads.num_kv_heads + head) * _head_bytes(heads.head_dim)
    keys = pointer(start, int16)
    scales = pointer(start + _head_bytes(heads.head_dim) - 3 * 4 * PAGE, float32)
    return keys, keys + PAGE * heads.head_dim, scales


@inlined
def _squares(x: Any) -> Any:
    block = load(x, 8, 1, 0)
    return block * block


@routine
def _sum_of_squares(x: Any, size: int) -> Any:
    """A vector's squared length, added in one order on every CPU: by 32s, by 4s, then singly."""
    first = second = third = fourth = zeros(float32, 8, 1)
    for i in range(0, size - 31, 32):
        first, second = first + _squares(x + i), second + _squares(x + i + 8)
        third, fourth = third + _squares(x + i + 16), fourth + _squares(x + i + 24)
    sums = keep_first(zeros(float32, 4, 1) + total((first + second) + (third + fourth)), 1, 0)
    for i in range(size // 32 * 32, size - 3, 4):
        block = load(x + i, 4, 1, 0)
        sums = sums + block * block
    result = total(sums)
    for i in range(size // 4 * 4, size):
        result += x[i] * x[i]
    return result


@routine
def _largest_magnitude(x: Any, size: int) -> Any:
    top, bits = np.int32(0), pointer(x, np.int32)
    for i in range(size):
        top = max(top, np.int32(bits[i] & 0x7FFFFFFF))  # floats order as their bits do
    return max(np.int32(top).view(float32), float32(1e-12))


@routine
def _round(x: Any, size: int, scale: Any, out: Any) -> None:
    inverse = float32(1) / scale
    for i in range(size):
        out[i] = np.int32(np.rint(x[i] * inverse))


@routine
def quantize_head(x: Any, heads: Heads, gains: int, cos_sin: Any, half: int, out: Any) -> Any:
    """RMS-norm (if `gains`), apply RoPE to and quantize a query or a key, and return its scale.

    `cos_sin` holds `half` cosines and then as many sines.
    """
    size, head = heads.head_dim, scratch(MAX_HEAD, float32)
    if gains:
        inverse = float32(1 / np.sqrt(_sum_of_squares(x, size) / size + heads.eps))
        for i in range(size):
            head[i] = x[i] * inverse * pointer(gains, float32)[i]
    else:
        for i in range(size):
            head[i] = x[i]
    for i in range(half):
        first, second, cos, sin = head[i], head[half + i], cos_sin[i], cos_sin[half + i]
        head[i], head[half + i] = first * cos - second * sin, second * cos + first * sin
    squares, top = _sum_of_squares(head, size), _largest_magnitude(head, size)
    scale = max(np.sqrt(squares) / float32(MAX_LENGTH), top / float32(32767))
    _round(head, size, scale, out)
    return scale


@routine
def _store_kv_jobs(
    qkv: Any,
    heads: Heads,
    gains: int,
    cos_sin: Any,
    spans: Any,
    pages: Any,
    layer: int,
    counter: Any,
) -> None:
    size, rounded = heads.head_dim, scratch(MAX_HEAD, int16)
    while True:
        job = claim(pointer(counter, np.int64))
        if job >= heads.num_kv_heads * len(spans):
            return
        head, span = job // len(spans), spans[job % len(spans)]
        for offset in range(span[COUNT]):
            row, position = span[ROW] + offset, span[POSITION] + offset
            page, slot = pages[span[FIRST_PAGE] + position // PAGE], position % PAGE
            keys, values, scales = open_page(page, layer, head, heads)

            first_key = row * qkv.shape[1] + heads.num_heads * query_width(heads)
            key = pointer(qkv, float32) + first_key + head * size
            row_cos_sin = pointer(cos_sin, float32) + row * cos_sin.shape[1]
            scales[slot] = quantize_head(
                key, heads, gains, row_cos_sin, cos_sin.shape[1] // 2, rounded
            )
            column = pointer(keys + slot // PANEL * PANEL * size, np.int32) + slot % PANEL
            for pair in range(size // 2):
                column[pair * PANEL] = pointer(rounded, np.int32)[pair]

            value = key + heads.num_kv_heads * size
            scale = _largest_magnitude(value, size) / float32(MAX_VALUE)
            scales[PAGE + slot], scales[2 * PAGE + slot] = np.log2(scale), float32(1) / scale
            _round(value, size, scale, rounded)
            for start in range(0, size, PANEL):
                line = values + start * PAGE + slot // 2 * 2 * PANEL + slot % 2
                for i in range(min(PANEL, size - start)):
                    line[2 * i] = rounded[start + i]


@threaded
def store_kv(
    qkv: Any,
    heads: Heads,
    gains: int,
    cos_sin: Any,
    spans: Any,
    pages: Any,
    layer: int,
    threads: int,
    counter: Any,
) -> None:
    """Write the keys and values of the rows in `spans` to their pages."""
    for _ in prange(threads):
        _store_kv_jobs(qkv, heads, gains, cos_sin, spans, pages, layer, counter)

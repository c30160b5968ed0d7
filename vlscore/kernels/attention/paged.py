"""Paged attention in int16, with an online softmax, so memory is linear in tokens.

Each query keeps its own softmax state and takes the pages in order, so it is batch-invariant.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy import float32, int16, int32

from ..maths import LOG2_E, exp2, times_sigmoid, to_int16
from ..simd import (
    add_dots,
    claim,
    convert,
    fma,
    keep_first,
    largest,
    load,
    pointer,
    prefetch,
    scratch,
    store,
    total,
    zeros,
)
from ..target import PANEL, ROWS, inlined, kernel, routine, threaded
from .paged_kv import (
    COUNT,
    FIRST_PAGE,
    MAX_HEAD,
    OUT_ROW,
    PAGE,
    POSITION,
    ROW,
    VISIBLE,
    WEIGHT_BITS,
    Heads,
    open_page,
    quantize_head,
    query_width,
    store_kv,
)

QUERIES = 192  # in one job: they share each page while it is in the L1 cache
MASKED = -1e30  # finite, so that no difference of two scores is NaN
LINE = 2 * PANEL  # int16 in one pair of a panel
LOOK_AHEAD = 2048
GATE_STEP = 8  # a gated head's size is a multiple of this
# The rows of a job's state are a little over a power of two apart, to spread over the cache's sets.
QUERY_PAIRS = MAX_HEAD // 2 + 16
STATE = MAX_HEAD + PAGE + 16
# A row of state: the output so far, the softmax's denominator by lane, and three numbers.
SUMS, TOP, SCALE, LIMIT = MAX_HEAD, MAX_HEAD + PAGE, MAX_HEAD + PAGE + 1, MAX_HEAD + PAGE + 2
PAGE_PAIRS, TILE_SIZE = PAGE // 2, ROWS * PAGE
QUERIES_SIZE, STATE_SIZE = QUERIES * QUERY_PAIRS, QUERIES * STATE


@inlined
def _dot(left: Any, stride: int, right: Any, pairs: int, rows: int) -> Any:
    exact = zeros(int32, PANEL, rows)
    for pair in range(pairs):
        if rows < ROWS:  # a decode step reads each page once, from memory
            prefetch(right + pair * LINE + LOOK_AHEAD)
            prefetch(right + pair * LINE + LOOK_AHEAD + PANEL)
        exact = add_dots(exact, left + pair, stride, right + pair * LINE, 1)
    return convert(exact, float32)


@inlined
def _attend_page(queries: Any, state: Any, page: Any, start: int, size: int, rows: int) -> None:
    """Update the online softmax of a tile of queries with one page."""
    keys, values, scales = page
    scores, weights = scratch(TILE_SIZE, float32), scratch(TILE_SIZE, int16)
    tops, kept, gained = scratch(ROWS, float32), scratch(ROWS, float32), scratch(ROWS, float32)
    for first in range(0, PAGE, PANEL):
        raw = _dot(queries, QUERY_PAIRS, keys + first * size, size // 2, rows)
        raw = raw * load(scales + first, PANEL, 1, 0)
        # A value's scale joins its score, so that the integer weights carry it.
        value_scales = load(scales + PAGE + first, PANEL, 1, 0)
        store(scores + first, fma(raw, load(state + SCALE, 1, rows, STATE), value_scales), PAGE)

    for row in range(rows):
        line, visible = load(scores + row * PAGE, PAGE, 1, 0), state[row * STATE + LIMIT] - start
        if visible < PAGE:
            line = keep_first(line, visible, MASKED)
            store(scores + row * PAGE, line, 0)
        tops[row] = largest(line)
    for row in range(rows):
        # Weights are scaled by the page's own top, or an attention sink would round them away.
        own, top = state + row * STATE, max(tops[row], state[row * STATE + TOP])
        kept[row], gained[row] = own[TOP] - top, tops[row] - top
        own[TOP] = top
    store(kept, exp2(load(kept, rows, 1, 0)), 0)
    store(gained, exp2(load(gained, rows, 1, 0)), 0)
    for row in range(rows):
        if tops[row] == float32(MASKED):  # the whole page is in this query's future
            gained[row] = 0
        line = exp2(load(scores + row * PAGE, PAGE, 1, 0) - (tops[row] - float32(WEIGHT_BITS)))
        store(weights + row * PAGE, to_int16(line), 0)
        sums = state + row * STATE + SUMS
        mass = line * load(scales + 2 * PAGE, PAGE, 1, 0)
        store(sums, fma(mass, gained[row], load(sums, PAGE, 1, 0) * kept[row]), 0)

    for first in range(0, size, PANEL):
        part = _dot(pointer(weights, int32), PAGE_PAIRS, values + first * PAGE, PAGE_PAIRS, rows)
        before = load(state + first, PANEL, rows, STATE) * load(kept, 1, rows, 1)
        store(state + first, fma(part, load(gained, 1, rows, 1), before), STATE)


@routine
def _attend_pages(
    queries: Any, state: Any, count: int, pages: Any, layer: int, head: int, heads: Heads
) -> None:
    for start in range(0, int(state[(count - 1) * STATE + LIMIT]), PAGE):
        page = open_page(pages[start // PAGE], layer, head, heads)
        first = 0
        while first < count:
            rows = ROWS if count - first > ROWS // 2 else 2
            if state[(min(first + rows, count) - 1) * STATE + LIMIT] > start:
                tile, tile_state = queries + first * QUERY_PAIRS, state + first * STATE
                if rows == ROWS:
                    _attend_page(tile, tile_state, page, start, heads.head_dim, ROWS)
                else:
                    _attend_page(tile, tile_state, page, start, heads.head_dim, 2)
            first += rows


@inlined
def _gate(output: Any, gates: Any, size: int) -> None:
    for i in range(0, size, GATE_STEP):
        gate = load(gates + i, GATE_STEP, 1, 0)
        store(output + i, times_sigmoid(load(output + i, GATE_STEP, 1, 0), gate), 0)


@routine
def _attend_jobs(
    qkv: Any,
    heads: Heads,
    gains: int,
    cos_sin: Any,
    spans: Any,
    pages: Any,
    layer: int,
    out: Any,
    counter: Any,
) -> None:
    """Claim jobs until none is left. A job is a span's queries that share one KV head."""
    size, group_size = heads.head_dim, heads.num_heads // heads.num_kv_heads
    queries, state = scratch(QUERIES_SIZE, int32), scratch(STATE_SIZE, float32)
    while True:
        job = claim(pointer(counter, np.int64))
        if job >= heads.num_kv_heads * len(spans):
            return
        head, span = job // len(spans), spans[job % len(spans)]
        count = span[COUNT] * group_size
        for i in range(min(QUERIES, count + ROWS) * STATE):
            state[i] = 0
        for query in range(count):
            offset, number = query // group_size, head * group_size + query % group_size
            row, own = span[ROW] + offset, state + query * STATE
            scale = quantize_head(
                pointer(qkv, float32) + row * qkv.shape[1] + number * query_width(heads),
                heads,
                gains,
                pointer(cos_sin, float32) + row * cos_sin.shape[1],
                cos_sin.shape[1] // 2,
                pointer(queries + query * QUERY_PAIRS, int16),
            )
            own[TOP], own[SCALE] = MASKED, scale * heads.scale * LOG2_E
            own[LIMIT] = span[POSITION] + offset + 1 if heads.causal else span[VISIBLE]
        table = pointer(pages, np.int64) + span[FIRST_PAGE]
        _attend_pages(queries, state, count, table, layer, head, heads)
        for query in range(count):
            offset, number = query // group_size, head * group_size + query % group_size
            own = state + query * STATE
            target = pointer(out, float32) + (span[OUT_ROW] + offset) * out.shape[1] + number * size
            inverse = float32(1) / total(load(own + SUMS, PAGE, 1, 0))
            for i in range(size):
                target[i] = own[i] * inverse
            if heads.is_gated:
                column = (span[ROW] + offset) * qkv.shape[1] + (2 * number + 1) * size
                _gate(target, pointer(qkv, float32) + column, size)


@threaded
def _attend(
    qkv: Any,
    heads: Heads,
    gains: int,
    cos_sin: Any,
    spans: Any,
    pages: Any,
    layer: int,
    out: Any,
    threads: int,
    counter: Any,
) -> None:
    for _ in prange(threads):
        _attend_jobs(qkv, heads, gains, cos_sin, spans, pages, layer, out, counter)


@kernel
def attention(
    qkv: Any,
    heads: Heads,
    gains: tuple[int, int],
    cos_sin: Any,
    new: Any,
    queried: Any,
    pages: Any,
    layer: int,
    out: Any,
    threads: int,
) -> None:
    """Store the keys and values of the spans `new`, and attend from the spans `queried`.

    `gains` are the addresses of the query's and the key's RMS norm, or zeros. `cos_sin` has a row
    of rotary cosines and sines for each row of `qkv`; it may have no columns.
    """
    store_kv(qkv, heads, gains[1], cos_sin, new, pages, layer, threads, np.zeros(1, np.int64))
    _attend(
        qkv, heads, gains[0], cos_sin, queried, pages, layer, out, threads, np.zeros(1, np.int64)
    )

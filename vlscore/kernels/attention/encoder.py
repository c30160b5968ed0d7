"""A vision encoder's attention in int8, for heads of 64, with an online softmax.

Queries and keys are rotated, and keys and values lose their means, which changes no result and
leaves less to round. Each lane of a register is one query, so the softmax needs no horizontal sums.

For each head, a page of PAGE tokens holds, in the layout of `quantize`:
    a signed row for each key, and one for each dimension of the values
    each key's scale, each dimension's scale for the values, and the keys' terms
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import float32, int8, int32, int64

from ..byte_dots import SLICE
from ..maths import LOG2_E, ROUNDER, ROUNDER_BITS, exp2, nearest, rough_exp2, to_int16
from ..matmul import run_on_every_thread
from ..matrix import Floats, aligned_zeros
from ..quantize import (
    SIGNED_NORM,
    UNSIGNED_NORM,
    before_rounding,
    byte_dot,
    store_signed,
    unsigned_scale,
)
from ..rotation import rotate
from ..simd import (
    absolute,
    claim,
    column_maxima,
    convert,
    fma,
    join,
    largest,
    load,
    maximum,
    pointer,
    prefetch,
    scratch,
    square_root,
    store,
    view,
    zeros,
)
from ..target import LANES, PANEL, callback, inlined, kernel, routine
from .paged_kv import PAGE

HEAD, HALF, RUN = 64, 32, 16
ROWS = LANES // 2
MASKED = -1e30
_SCORES_A_SLICE = 10**8
# Offsets in a page.
VALUES, KEY_SCALES = PAGE * HEAD, 2 * PAGE * HEAD
VALUE_SCALES, KEY_TERMS = KEY_SCALES + 4 * PAGE, KEY_SCALES + 8 * PAGE
TERMS = HEAD // RUN * PAGE
PAGE_BYTES = KEY_TERMS + 4 * TERMS
MEAN_BYTES = 4 * HEAD  # the values' mean follows a head's pages
BLOCK_SIZE = PAGE * PANEL
_TOP_LEVEL = 254.0  # with room for `rough_exp2`'s error
_TOP_EXPONENT = 127 + math.log2(_TOP_LEVEL)
_ROUNDERS = int(np.int64(ROUNDER_BITS * 0x0101_0101).astype(int32))  # of four packed levels
_REFERENCE_STEP = 32.0  # in powers of two
_ROWS_AHEAD = 8


class Call(NamedTuple):
    """Attention within one picture. Arrays are addresses."""

    qkv: int  # rows of every query head, then the keys, then the values
    stride: int
    length: int
    num_heads: int
    cos_sin: int  # rows of HEAD, or 0 for no RoPE
    pages: int
    out: int
    first_job: int
    end_job: int
    threads: int
    counter: int


SIGNATURE = numba.void(numba.typeof(Call(*[0] * len(Call._fields))))


def head_bytes(length: int) -> int:
    return -(-length // PAGE) * PAGE_BYTES + MEAN_BYTES


_head_bytes = inlined(head_bytes)


@inlined
def _head_at(call: Call, row: int, column: int) -> Any:
    return pointer(call.qkv, float32) + row * call.stride + column * HEAD


@inlined
def _prefetch_head(at: Any) -> None:
    """The rows of a head are too far apart for the CPU to guess."""
    for offset in range(0, HEAD + 1, 16):
        prefetch(at + min(offset, HEAD - 1))


@inlined
def _with_rope(call: Call, row: int, column: int) -> Any:
    first, second = (
        load(_head_at(call, row, column), HALF, 1, 0),
        load(_head_at(call, row, column) + HALF, HALF, 1, 0),
    )
    if call.cos_sin:
        angles = pointer(call.cos_sin, float32) + row * HEAD
        cos, sin = load(angles, HALF, 1, 0), load(angles + HALF, HALF, 1, 0)
        first, second = first * cos - second * sin, second * cos + first * sin
    return join(first, second)


@routine
def _store_values(call: Call, column: int, first: int, mean: Any, page: Any, run: int) -> None:
    """Quantize values with a scale for each dimension, such that no run of tokens overflows."""
    count, rounded = min(PAGE, call.length - first), scratch(HEAD, int8)
    scales, allowed = zeros(float32, HEAD, 1) + 1e-12, before_rounding(SIGNED_NORM, RUN)
    for number in range(PAGE // RUN):
        squares = zeros(float32, HEAD, 1)
        for place in range(RUN):
            token = _token_of(number, place)
            if token < count:
                value = load(_head_at(call, first + token, column), HEAD, 1, 0)
                value = value - load(mean, HEAD, 1, 0)
                scales = maximum(scales, absolute(value) * (1 / 127))
                squares = fma(value, value, squares)
        if run:
            scales = maximum(scales, square_root(squares) / allowed)
    store(pointer(page + VALUE_SCALES, float32), scales, 0)
    inverses = 1.0 / scales
    for token in range(count):
        value = load(_head_at(call, first + token, column), HEAD, 1, 0) - load(mean, HEAD, 1, 0)
        store(rounded, convert(to_int16(value * inverses), int8), 0)
        column_of = page + (VALUES + token // SLICE * SLICE * HEAD + token % SLICE)
        for dimension in range(HEAD):
            column_of[dimension * SLICE] = rounded[dimension]


@inlined
def _token_of(number: int, place: int) -> int:
    """The token at a place in the run of that number: a run takes one pair from each quad."""
    return number // 2 * 2 * RUN + number % 2 * 2 + place // 2 * 4 + place % 2


@inlined
def _store_kv(call: Call, run: int) -> None:
    """Claim heads until none is left, and fill their pages, which start as zeros."""
    while True:
        head = claim(pointer(call.counter, int64))
        if head >= call.num_heads:
            return
        key, value = call.num_heads + head, 2 * call.num_heads + head
        page = pointer(call.pages, int8) + head * _head_bytes(call.length)
        value_mean = pointer(page + (_head_bytes(call.length) - MEAN_BYTES), float32)
        keys, values = zeros(float32, HEAD, 1), zeros(float32, HEAD, 1)
        for row in range(call.length):
            _prefetch_head(_head_at(call, row + _ROWS_AHEAD, key))
            _prefetch_head(_head_at(call, row + _ROWS_AHEAD, value))
            keys = keys + _with_rope(call, row, key)
            values = values + load(_head_at(call, row, value), HEAD, 1, 0)
        key_mean = keys / float32(call.length)
        store(value_mean, values / float32(call.length), 0)
        for first in range(0, call.length, PAGE):
            for token in range(min(PAGE, call.length - first)):
                _prefetch_head(_head_at(call, first + token + _ROWS_AHEAD, key))
                _prefetch_head(_head_at(call, first + token, value))
                rotated = rotate(_with_rope(call, first + token, key) - key_mean)
                signed, terms = page + token * SLICE, pointer(page + KEY_TERMS, int32) + token
                scale = store_signed(rotated, signed, terms, HEAD, PAGE, 8, run)
                pointer(page + KEY_SCALES, float32)[token] = scale
            _store_values(call, value, first, value_mean, page, run)
            page = page + PAGE_BYTES


@routine
def _store_queries(call: Call, head: int, first: int, queries: Any, scales: Any, run: int) -> None:
    """Quantize a panel of queries, with the scales that turn their sums into base-2 scores."""
    rounded = scratch(HEAD, int8)
    for lane in range(PANEL):
        _prefetch_head(_head_at(call, first + lane + _ROWS_AHEAD, head))
        query = rotate(_with_rope(call, min(first + lane, call.length - 1), head))
        scale = unsigned_scale(query, run)
        store(rounded, convert(to_int16(query * (float32(1) / scale)) + 128, int8), 0)
        for quad in range(HEAD // 4):
            pointer(queries, int32)[quad * PANEL + lane] = pointer(rounded, int32)[quad]
        scales[lane] = scale * float32(LOG2_E * HEAD**-0.5 / HEAD)


@inlined
def _scores(page: Any, count: int, queries: Any, scores: Any, run: int) -> Any:
    """Write the scores of a page's keys, short of the queries' scales. Gives each query's top."""
    top = zeros(float32, PANEL, 1) + MASKED
    for token in range(0, PAGE, ROWS):
        keys, terms = page + token * SLICE, pointer(page + KEY_TERMS, int32) + token
        raw = byte_dot(keys, terms, queries, HEAD, PAGE, ROWS, 8, run, 0)
        tile = raw * load(pointer(page + KEY_SCALES, float32) + token, 1, ROWS, 1)
        store(scores + token * PANEL, tile, PANEL)
        top = maximum(top, column_maxima(tile))
    if count < PAGE:
        top = zeros(float32, PANEL, 1) + MASKED
        for token in range(count, PAGE):
            store(scores + token * PANEL, top, 0)
        for token in range(count):
            top = maximum(top, load(scores + token * PANEL, PANEL, 1, 0))
    return top


@inlined
def _probabilities(scores: Any, top: Any, scale: Any, packed: Any, run: int) -> tuple[Any, Any]:
    """Round a page's probabilities to the bytes of `packed`.

    Gives the step of each query's bytes, as a share of its top probability, and their sum. A page
    has its own step, or an attention sink would round the other pages away.
    """
    slope, inverse = scale * 2.0**23, zeros(float32, PANEL, 1) + 1.0
    offset = fma(top * -1.0, slope, _TOP_EXPONENT * 2**23)
    if run:
        longest = zeros(float32, PANEL, 1)
        for number in range(PAGE // RUN):
            squares = zeros(float32, PANEL, 1)
            for place in range(RUN):
                at = scores + _token_of(number, place) * PANEL
                power, correction = rough_exp2(fma(load(at, PANEL, 1, 0), slope, offset))
                probability = power * correction
                store(at, probability, 0)
                squares = fma(probability, probability, squares)
            longest = maximum(longest, squares)
        inverse = before_rounding(UNSIGNED_NORM, RUN) / square_root(longest)
    mass = zeros(int32, PANEL, 1)
    for quad in range(PAGE // 4):
        four = zeros(int32, PANEL, 1) - _ROUNDERS
        for byte in range(4):
            x, y = load(scores + (4 * quad + byte) * PANEL, PANEL, 1, 0), inverse
            if not run:
                x, y = rough_exp2(fma(x, slope, offset))
            level = view(fma(x, y, ROUNDER), int32)
            four, mass = four + (level << 8 * byte), mass + level
        store(pointer(packed, int32) + quad * PANEL, four, 0)
    return 1.0 / (inverse * _TOP_LEVEL), convert(mass & 0xFFFF, float32)  # without the rounders


@inlined
def _add_values(page: Any, terms: Any, packed: Any, weights: Any, sums: Any, run: int) -> None:
    for row in range(0, HEAD, ROWS):
        values, at = page + (VALUES + row * SLICE), sums + row * PANEL
        raw = byte_dot(values, terms, packed, PAGE, HEAD, ROWS, 8, run, 0)
        part = raw * load(pointer(page + VALUE_SCALES, float32) + row, 1, ROWS, 1)
        store(at, fma(part, load(weights, PANEL, 1, 0), load(at, PANEL, ROWS, PANEL)), PANEL)


@inlined
def _attend(call: Call, run: int) -> None:
    """Claim jobs until none is left. A job is one head's panel of queries.

    Sums are relative to a coarse reference near the top score, so they are seldom rescaled.
    """
    queries, scales = scratch(BLOCK_SIZE, int8), scratch(PANEL, float32)
    scores, packed = scratch(BLOCK_SIZE, float32), scratch(BLOCK_SIZE, int8)
    sums, weights = scratch(BLOCK_SIZE, float32), scratch(PANEL, float32)
    value_terms = scratch(TERMS, int32)  # probabilities have no zero point
    for number in range(TERMS):
        value_terms[number] = 0x0001_0001 if number // HEAD % 2 else 0
    while True:
        job = call.first_job + claim(pointer(call.counter, int64))
        if job >= call.end_job:
            return
        head, panel = divmod(job, -(-call.length // PANEL))
        _store_queries(call, head, panel * PANEL, queries, scales, run)
        out = pointer(call.out, float32) + (panel * PANEL * call.num_heads + head) * HEAD
        page = pointer(call.pages, int8) + head * _head_bytes(call.length)
        for at in range(0, BLOCK_SIZE, PANEL):
            store(sums + at, zeros(float32, PANEL, 1), 0)
        reference, denominator = zeros(float32, PANEL, 1) + MASKED, zeros(float32, PANEL, 1)
        for first in range(0, call.length, PAGE):
            top = _scores(page, call.length - first, queries, scores, run)
            scale = load(scales, PANEL, 1, 0)
            step, mass = _probabilities(scores, top, scale, packed, run)
            top = top * scale
            raised = maximum(reference, nearest(top * (1 / _REFERENCE_STEP)) * _REFERENCE_STEP)
            if largest(raised - reference) > 0:
                kept = exp2(reference - raised, -64.0)
                for at in range(0, BLOCK_SIZE, PANEL):
                    store(sums + at, load(sums + at, PANEL, 1, 0) * kept, 0)
                reference, denominator = raised, denominator * kept
            gained = exp2(top - reference, -60.0) * step
            denominator = fma(mass, gained, denominator)
            store(weights, gained, 0)
            _add_values(page, value_terms, packed, weights, sums, run)
            page = page + PAGE_BYTES
        store(weights, 1.0 / denominator, 0)
        for lane in range(min(PANEL, call.length - panel * PANEL)):
            _prefetch_head(out + _ROWS_AHEAD * call.num_heads * HEAD)
            for row in range(HEAD):
                out[row] = sums[row * PANEL + lane] * weights[lane] + pointer(page, float32)[row]
            out = out + call.num_heads * HEAD


def _store_unbounded(call: Call) -> None:
    _store_kv(call, 0)


def _attend_unbounded(call: Call) -> None:
    _attend(call, 0)


def _store_bounded(call: Call) -> None:
    _store_kv(call, RUN)


def _attend_bounded(call: Call) -> None:
    _attend(call, RUN)


@kernel
def _run(function: int, call: Call) -> None:
    run_on_every_thread(function, call)


@dataclass(frozen=True, eq=False)
class Int8Attention:
    name: str
    store_kv: Callable[[Call], None]
    attend: Callable[[Call], None]

    @cached_property
    def entry_points(self) -> tuple[Any, Any]:
        return callback(self.store_kv, SIGNATURE), callback(self.attend, SIGNATURE)

    def __call__(
        self,
        qkv: Floats,
        num_heads: int,
        cos_sin: Floats | None = None,
        pause: Callable[[], None] = lambda: None,
        out: Floats | None = None,
    ) -> Floats:
        """Every row attends to all of them. `pause` is called between slices of the work."""
        length, counter = len(qkv), np.zeros(1, int64)
        pages = aligned_zeros(num_heads * head_bytes(length))
        out = np.empty((length, num_heads * HEAD), float32) if out is None else out
        addresses = [0 if array is None else array.ctypes.data for array in (cos_sin, pages, out)]

        def run(function: Any, first_job: int, end_job: int) -> None:
            counter[0], shape = 0, (qkv.shape[1], length, num_heads)
            jobs = first_job, end_job, numba.get_num_threads(), counter.ctypes.data
            _run(function.address, Call._make((qkv.ctypes.data, *shape, *addresses, *jobs)))

        store_kv, attend = self.entry_points
        run(store_kv, 0, 0)
        jobs, step = num_heads * -(-length // PANEL), max(1, _SCORES_A_SLICE // (PANEL * length))
        for first in range(0, jobs, step):
            pause()
            run(attend, first, min(first + step, jobs))
        return out


INT8_ATTENTION = Int8Attention("attention", _store_unbounded, _attend_unbounded)
INT8_ATTENTION_RUN16 = Int8Attention("attention-run16", _store_bounded, _attend_bounded)

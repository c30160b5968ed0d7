"""Attention from Python: tables of spans, and self-attention with no cache."""

from collections.abc import Callable, Iterator
from itertools import chain

import numba
import numpy as np
from numpy.typing import NDArray

from ..matrix import Floats, aligned_zeros, padded
from .paged import GATE_STEP, QUERIES, attention
from .paged_kv import MAX_HEAD, PAGE, Heads, head_bytes

Span = tuple[int, int, int, int, int, int]
_PRODUCTS_A_SLICE = 10**10


def supported(heads: Heads) -> bool:
    group_size, remainder = divmod(heads.num_heads, heads.num_kv_heads)
    return (
        heads.head_dim <= MAX_HEAD
        and not heads.head_dim % (GATE_STEP if heads.is_gated else 2)
        and not remainder
        and group_size <= QUERIES
    )


def split(
    heads: Heads, row: int, count: int, position: int, first_page: int, out_row: int
) -> Iterator[Span]:
    """One sequence's rows as spans that each fit a job. The columns are named in `paged_kv`."""
    step = QUERIES // (heads.num_heads // heads.num_kv_heads)
    for start in range(0, count, step):
        size = min(step, count - start)
        yield row + start, size, position + start, position + count, first_page, out_row + start


def table(spans: list[Span]) -> NDArray[np.int64]:
    return np.array(spans, np.int64).reshape(-1, 6)


def self_attention(
    qkv: Floats,
    heads: Heads,
    lengths: list[int],
    cos_sin: Floats | None = None,
    pause: Callable[[], None] = lambda: None,
) -> Floats:
    """Attention within each run of rows, as in a vision encoder, giving padded rows.

    `pause` is called between slices of the work.
    """
    rows = np.cumsum([0, *lengths])
    first_pages = np.cumsum([0, *(-(-length // PAGE) for length in lengths)])
    runs = zip(rows, lengths, first_pages, strict=False)
    spans = table([*chain(*(split(heads, row, n, 0, page, row) for row, n, page in runs))])
    page_bytes = heads.num_kv_heads * head_bytes(heads.head_dim)
    room = aligned_zeros(first_pages[-1] * page_bytes)
    pages = room.ctypes.data + page_bytes * np.arange(first_pages[-1])
    if cos_sin is None:
        cos_sin = np.empty((len(qkv), 0), np.float32)
    out = np.zeros((len(qkv), padded(heads.num_heads * heads.head_dim)), np.float32)
    step = max(1, _PRODUCTS_A_SLICE // (QUERIES * max(lengths) * out.shape[1]))
    for start in range(0, len(spans), step):
        pause()
        new, queried = spans[:0] if start else spans, spans[start : start + step]
        attention(qkv, heads, (0, 0), cos_sin, new, queried, pages, 0, out, numba.get_num_threads())
    return out

"""A dense decoder's whole forward pass, as one compiled call."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from .attention.paged import attention
from .attention.paged_kv import Heads
from .matmul import linear
from .prologue import PLAIN, RMS_NORM, SWIGLU
from .target import BLOCK, inlined, kernel

# The columns of the table of layers, each an address.
ATTENTION_NORM, QKV, QUERY_NORM, KEY_NORM, OUTPUT, MLP_NORM, GATE_UP, DOWN = range(8)


class DecoderWeights(NamedTuple):
    layers: Any
    final_norm: int
    head: int
    width: int
    mlp_width: int
    heads: Heads


class ForwardBatch(NamedTuple):
    hidden: Any  # [row, padded width], changed in place
    cos_sin: Any
    deepstack: Any  # [layer, row, padded width], for the first few layers
    pages: Any
    spans: Any
    logit_rows: Any  # the rows whose logits are wanted
    logit_spans: Any


@inlined
def _buffer(rows: int, width: int) -> Any:
    return np.zeros((rows, -(-width // BLOCK) * BLOCK), float32)


@inlined
def _copy_rows(source: Any, rows: Any) -> Any:
    out = _buffer(len(rows), source.shape[1])
    for row in range(len(rows)):
        for column in range(source.shape[1]):
            out[row, column] = source[rows[row], column]
    return out


@kernel
def forward(weights: DecoderWeights, batch: ForwardBatch, logits: Any, threads: int) -> None:
    """Run every row through the layers, and write the logits of `logit_rows`."""
    hidden, spans, heads, width = batch.hidden, batch.spans, weights.heads, weights.width
    # Numba would compile `linear` again for each constant argument: a cast makes it a variable.
    plain, normed, gated = np.int64(PLAIN), np.int64(RMS_NORM), np.int64(SWIGLU)
    write, add, none, eps = np.bool_(False), np.bool_(True), np.int64(0), heads.eps
    mixed_width = heads.num_heads * heads.head_dim
    qkv = _buffer(len(hidden), mixed_width + 2 * heads.num_kv_heads * heads.head_dim)
    mixed = _buffer(len(hidden), mixed_width)
    gates = _buffer(len(hidden), 2 * -(-weights.mlp_width // BLOCK) * BLOCK)
    for number in range(len(weights.layers)):
        layer = weights.layers[number]
        linear(hidden, width, normed, layer[ATTENTION_NORM], eps, layer[QKV], qkv, write, threads)
        last = number == len(weights.layers) - 1
        if last:  # a row with no logits owes this layer only its key and value
            hidden, spans = _copy_rows(hidden, batch.logit_rows), batch.logit_spans
            mixed, gates = mixed[: len(hidden)], gates[: len(hidden)]
        gains = layer[QUERY_NORM], layer[KEY_NORM]
        attention(
            qkv,
            heads,
            gains,
            batch.cos_sin,
            batch.spans,
            spans,
            batch.pages,
            number,
            mixed,
            threads,
        )
        linear(mixed, mixed_width, plain, none, eps, layer[OUTPUT], hidden, add, threads)
        linear(hidden, width, normed, layer[MLP_NORM], eps, layer[GATE_UP], gates, write, threads)
        linear(gates, weights.mlp_width, gated, none, eps, layer[DOWN], hidden, add, threads)
        if number < len(batch.deepstack):
            for row in range(len(hidden)):
                source = batch.logit_rows[row] if last else row
                for column in range(width):
                    hidden[row, column] += batch.deepstack[number, source, column]
    linear(hidden, width, normed, weights.final_norm, eps, weights.head, logits, write, threads)

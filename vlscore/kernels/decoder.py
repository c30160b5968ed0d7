"""A dense decoder's whole forward pass, as one compiled call."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from . import delta_net
from .attention.paged import attention
from .attention.paged_kv import Heads, query_width
from .matmul import linear, run_on_every_thread
from .prologue import PLAIN, RMS_NORM, SWIGLU
from .simd import address, keep_alive
from .target import BLOCK, inlined, kernel

# The columns of the table of layers, each an address. DELTA is 0 in a layer of attention.
ATTENTION_NORM, QKV, QUERY_NORM, KEY_NORM, DELTA, OUTPUT, MLP_NORM, GATE_UP, DOWN = range(9)


class DecoderWeights(NamedTuple):
    layers: Any
    final_norm: int
    head: int
    width: int
    mlp_width: int
    heads: Heads
    delta_heads: delta_net.DeltaHeads = delta_net.DeltaHeads()
    delta_kernel: int = 0  # its address


class ForwardBatch(NamedTuple):
    hidden: Any  # [row, padded width], changed in place
    cos_sin: Any
    deepstack: Any  # [layer, row, padded width], for the first few layers
    pages: Any
    spans: Any
    logit_rows: Any  # the rows whose logits are wanted
    logit_spans: Any
    runs: Any  # each sequence's rows and recurrent states, if there are DeltaNet layers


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


@inlined
def _delta_net(
    weights: DecoderWeights,
    batch: ForwardBatch,
    parameters: int,
    layer: int,
    projected: Any,
    out: Any,
    threads: int,
) -> None:
    counter, heads = np.zeros(1, np.int64), weights.delta_heads
    call = delta_net.Call(
        heads.num_key_heads,
        heads.num_value_heads,
        heads.key_dim,
        heads.value_dim,
        address(batch.hidden),
        weights.width,
        weights.heads.eps,
        address(projected),
        projected.shape[1],
        parameters,
        address(batch.runs),
        len(batch.runs),
        layer,
        address(out),
        out.shape[1],
        threads,
        address(counter),
    )
    run_on_every_thread(weights.delta_kernel, call)
    keep_alive((batch, projected, out, counter))


@kernel
def forward(weights: DecoderWeights, batch: ForwardBatch, logits: Any, threads: int) -> None:
    """Run every row through the layers, and write the logits of `logit_rows`."""
    hidden, heads, delta, width = batch.hidden, weights.heads, weights.delta_heads, weights.width
    # Numba would compile `linear` again for each constant argument: a cast makes it a variable.
    plain, normed, gated = np.int64(PLAIN), np.int64(RMS_NORM), np.int64(SWIGLU)
    write, add, none, eps = np.bool_(False), np.bool_(True), np.int64(0), heads.eps
    rows, attention_width = len(hidden), heads.num_heads * heads.head_dim
    delta_width = delta.num_value_heads * delta.value_dim
    qkv = _buffer(
        rows, heads.num_heads * query_width(heads) + 2 * heads.num_kv_heads * heads.head_dim
    )
    projected = _buffer(rows, 2 * delta.num_key_heads * delta.key_dim + 2 * delta_width)
    attended, recalled = _buffer(rows, attention_width), _buffer(rows, delta_width)
    gates = _buffer(rows, 2 * -(-weights.mlp_width // BLOCK) * BLOCK)
    delta_layers = np.int64(0)
    for number in range(len(weights.layers)):
        layer, last = weights.layers[number], number == len(weights.layers) - 1
        inputs = projected if layer[DELTA] else qkv
        linear(
            hidden, width, normed, layer[ATTENTION_NORM], eps, layer[QKV], inputs, write, threads
        )
        # In the last layer, a row with no logits owes only its key and value, or its state.
        if layer[DELTA]:
            _delta_net(weights, batch, layer[DELTA], delta_layers, projected, recalled, threads)
            mixed = _copy_rows(recalled, batch.logit_rows) if last else recalled
            mixed_width, delta_layers = delta_width, delta_layers + 1
        else:
            mixed = attended[: len(batch.logit_rows)] if last else attended
            mixed_width = attention_width
            attention(
                qkv,
                heads,
                (layer[QUERY_NORM], layer[KEY_NORM]),
                batch.cos_sin,
                batch.spans,
                batch.logit_spans if last else batch.spans,
                batch.pages,
                number - delta_layers,
                mixed,
                threads,
            )
        if last:
            hidden, gates = _copy_rows(hidden, batch.logit_rows), gates[: len(mixed)]
        linear(mixed, mixed_width, plain, none, eps, layer[OUTPUT], hidden, add, threads)
        linear(hidden, width, normed, layer[MLP_NORM], eps, layer[GATE_UP], gates, write, threads)
        linear(gates, weights.mlp_width, gated, none, eps, layer[DOWN], hidden, add, threads)
        if number < len(batch.deepstack):
            for row in range(len(hidden)):
                source = batch.logit_rows[row] if last else row
                for column in range(width):
                    hidden[row, column] += batch.deepstack[number, source, column]
    linear(hidden, width, normed, weights.final_norm, eps, weights.head, logits, write, threads)

"""A dense decoder's whole step, as one compiled call."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from .attention import attention
from .multiply import linear
from .pages import Heads
from .rows import PLAIN, RMS_NORM, SWIGLU
from .target import GROUP, inlined, kernel

# The columns of the table of layers, each an address.
ATTENTION_NORM, QKV, QUERY_NORM, KEY_NORM, OUTPUT, MLP_NORM, GATE_UP, DOWN = range(8)


class Weights(NamedTuple):
    layers: Any
    final_norm: int
    head: int
    width: int
    mlp_width: int
    heads: Heads


class Step(NamedTuple):
    hidden: Any  # [row, padded width], changed in place
    turns: Any
    additions: Any  # [layer, row, padded width], for the first few layers
    pages: Any
    spans: Any
    read_rows: Any  # the rows whose logits are wanted
    read_spans: Any


@inlined
def _buffer(rows: int, width: int) -> Any:
    return np.zeros((rows, -(-width // GROUP) * GROUP), float32)


@inlined
def _copy_rows(source: Any, rows: Any) -> Any:
    out = _buffer(len(rows), source.shape[1])
    for row in range(len(rows)):
        for column in range(source.shape[1]):
            out[row, column] = source[rows[row], column]
    return out


@kernel
def run_step(weights: Weights, step: Step, logits: Any, threads: int) -> None:
    """Run every row through the layers, and write the logits of those that are read."""
    hidden, spans, heads, width = step.hidden, step.spans, weights.heads, weights.width
    # Numba would compile `linear` again for each constant argument: a cast makes it a variable.
    plain, normed, gated = np.int64(PLAIN), np.int64(RMS_NORM), np.int64(SWIGLU)
    write, add, none, eps = np.bool_(False), np.bool_(True), np.int64(0), heads.eps
    mixed_width = heads.queries * heads.size
    qkv = _buffer(len(hidden), mixed_width + 2 * heads.keys * heads.size)
    mixed = _buffer(len(hidden), mixed_width)
    gates = _buffer(len(hidden), 2 * -(-weights.mlp_width // GROUP) * GROUP)
    for number in range(len(weights.layers)):
        layer = weights.layers[number]
        linear(hidden, width, normed, layer[ATTENTION_NORM], eps, layer[QKV], qkv, write, threads)
        last = number == len(weights.layers) - 1
        if last:  # a row that nobody reads owes this layer only its key and value
            hidden, spans = _copy_rows(hidden, step.read_rows), step.read_spans
            mixed, gates = mixed[: len(hidden)], gates[: len(hidden)]
        gains = layer[QUERY_NORM], layer[KEY_NORM]
        attention(
            qkv, heads, gains, step.turns, step.spans, spans, step.pages, number, mixed, threads
        )
        linear(mixed, mixed_width, plain, none, eps, layer[OUTPUT], hidden, add, threads)
        linear(hidden, width, normed, layer[MLP_NORM], eps, layer[GATE_UP], gates, write, threads)
        linear(gates, weights.mlp_width, gated, none, eps, layer[DOWN], hidden, add, threads)
        if number < len(step.additions):
            for row in range(len(hidden)):
                source = step.read_rows[row] if last else row
                for column in range(width):
                    hidden[row, column] += step.additions[number, source, column]
    linear(hidden, width, normed, weights.final_norm, eps, weights.head, logits, write, threads)

"""Gated DeltaNet, the linear attention of Qwen3.5: a causal convolution, then the delta rule.

One token-by-token loop serves prefill, decode and verification, so it is batch-invariant.

A pass reads one recurrent state and writes another, so a failed pass spoils nothing. It may leave
its last few tokens tentative: those stay out of the state's matrix, and their inputs are kept
beside it. The next pass replays as many of them as were accepted.

For each layer, and in it each value head, a state holds in float32:
    the matrix, as [strip of value dimensions][key dimension][STRIP]
    a window of inputs: the convolution's history, then the tentative tokens
"""

from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import float32, int64

from .maths import times_sigmoid
from .matrix import Floats, pad_columns, padded
from .prologue import RMS_NORM, moments
from .simd import claim, fma, load, pointer, scratch, store, total, zeros
from .target import BLOCK, callback, inlined, routine

MAX_DIM, TAPS, MOST_TENTATIVE = 128, 4, 12
HISTORY = TAPS - 1
STEP = 16  # a head's dimensions are a multiple of this
STRIP = 32  # of a matrix's columns, which stay in the L1 cache for a window of tokens

# Offsets in one token's inputs to one head.
QUERY, KEY, VALUE, DECAY = (n * MAX_DIM for n in range(4))
BETA, TOKEN = DECAY + 1, DECAY + STEP
WINDOW, MATRIX = (HISTORY + MOST_TENTATIVE) * TOKEN, MAX_DIM * MAX_DIM
# Offsets in one head's parameters, which begin with a row of TOKEN for each tap.
GAINS = TAPS * TOKEN
RATE, STEP_BIAS, GATE_WEIGHTS = GAINS + MAX_DIM, GAINS + MAX_DIM + 1, GAINS + MAX_DIM + STEP

# A run is one sequence's rows. These are the columns of a table of runs; the last two are states.
ROW, COUNT, TENTATIVE, REPLAYED, SOURCE, TARGET = range(6)


class DeltaHeads(NamedTuple):
    """The shape of a layer. A row of input holds the queries, keys, values and output gates."""

    num_key_heads: int = 0
    num_value_heads: int = 0
    key_dim: int = 0
    value_dim: int = 0


class Call(NamedTuple):
    """One layer's arguments. Arrays are addresses."""

    num_key_heads: int  # these four are its DeltaHeads, since `prange` takes no nested tuple
    num_value_heads: int
    key_dim: int
    value_dim: int
    hidden: int  # the layer's input, before its norm
    width: int
    eps: float
    projected: int
    projected_stride: int
    parameters: int
    runs: int
    num_runs: int
    layer: int  # among those of this kind
    out: int
    out_stride: int
    threads: int
    counter: int


SIGNATURE = numba.void(numba.typeof(Call._make([0] * 6 + [0.0] + [0] * 10)))


def supported(heads: DeltaHeads, taps: int) -> bool:
    sizes_fit = all(size <= MAX_DIM and not size % STEP for size in heads[2:])
    return sizes_fit and taps == TAPS and not heads.num_value_heads % heads.num_key_heads


def _matrix_size(heads: DeltaHeads) -> int:
    return heads.key_dim * -(-heads.value_dim // STRIP) * STRIP


_compiled_matrix_size = inlined(_matrix_size)


def state_bytes(heads: DeltaHeads) -> int:
    """The size of one layer's recurrent state."""
    return 4 * heads.num_value_heads * (_matrix_size(heads) + WINDOW)


class Parameters(NamedTuple):
    """A layer's small weights, which stay float32, with a row for each value head."""

    table: Floats

    @classmethod
    def of(
        cls,
        heads: DeltaHeads,
        convolution: Floats,  # [channel, tap]
        gate_weights: Floats,  # [decay or beta, head, width], times the gains of the input's norm
        log_rates: Floats,
        step_biases: Floats,
        gains: Floats,
    ) -> "Parameters":
        count, keys = heads.num_value_heads, heads.num_key_heads * heads.key_dim
        taps = np.zeros((count, TAPS, TOKEN), float32)
        parts = np.split(convolution, [keys, 2 * keys])
        sizes = heads.key_dim, heads.key_dim, heads.value_dim
        for start, size, part in zip((QUERY, KEY, VALUE), sizes, parts, strict=True):
            by_head = part.reshape(-1, size, TAPS).transpose(0, 2, 1)
            taps[:, :, start : start + size] = by_head.repeat(count // len(by_head), axis=0)
        table = np.zeros((count, GATE_WEIGHTS + 2 * padded(gate_weights.shape[-1])), float32)
        table[:, :GAINS], table[:, GAINS : GAINS + len(gains)] = taps.reshape(count, -1), gains
        table[:, RATE], table[:, STEP_BIAS] = np.exp(log_rates), step_biases
        table[:, GATE_WEIGHTS:] = np.hstack([pad_columns(each) for each in gate_weights])
        return cls(table)

    @property
    def address(self) -> int:
        return int(self.table.ctypes.data)


@inlined
def _copy(source: Any, target: Any, count: int) -> None:
    for i in range(0, count, STEP):
        store(target + i, load(source + i, STEP, 1, 0), 0)


@routine
def _gather(call: Call, head: int, parameters: Any, row: int, token: Any) -> None:
    """Collect one token's inputs to a head. Its decay and beta come from float32 weights."""
    num_key_heads, num_value_heads, key_dim, value_dim = call[:4]
    projected = pointer(call.projected, float32) + row * call.projected_stride
    keys, query = num_key_heads * key_dim, head // (num_value_heads // num_key_heads) * key_dim
    _copy(projected + query, token + QUERY, key_dim)
    _copy(projected + (keys + query), token + KEY, key_dim)
    _copy(projected + (2 * keys + head * value_dim), token + VALUE, value_dim)

    stride = -(-call.width // BLOCK) * BLOCK
    x, weights = pointer(call.hidden, float32) + row * stride, parameters + GATE_WEIGHTS
    for_decay = for_beta = zeros(float32, STRIP, 1)
    for i in range(0, stride, STRIP):
        part = load(x + i, STRIP, 1, 0)
        for_decay = fma(part, load(weights + i, STRIP, 1, 0), for_decay)
        for_beta = fma(part, load(weights + (stride + i), STRIP, 1, 0), for_beta)
    inverse = np.float64(moments(x, call.width, int64(RMS_NORM), call.eps)[1])
    step = np.logaddexp(0.0, total(for_decay) * inverse + parameters[STEP_BIAS])
    token[DECAY] = np.exp(max(-parameters[RATE] * step, -40.0))  # any less would make denormals
    token[BETA] = 1 / (1 + np.exp(-total(for_beta) * inverse))


@inlined
def _convolve(inputs: Any, taps: Any, size: int, out: Any) -> Any:
    """The convolution of a vector and its SiLU. Gives the result's squared length."""
    squares = zeros(float32, STEP, 1)
    for i in range(0, size, STEP):
        sums = zeros(float32, STEP, 1)
        for at in range(0, TAPS * TOKEN, TOKEN):
            sums = fma(load(inputs + (at + i), STEP, 1, 0), load(taps + (at + i), STEP, 1, 0), sums)
        result = times_sigmoid(sums, sums)
        store(out + i, result, 0)
        squares = fma(result, result, squares)
    return total(squares)


@routine
def _prepare(heads: DeltaHeads, parameters: Any, inputs: Any, token: Any) -> None:
    """A token's query and key, normalised, and its value. `inputs` begins with its history."""
    for start, length in (QUERY, heads.key_dim**-0.5), (KEY, 1.0):
        squares = _convolve(inputs + start, parameters + start, heads.key_dim, token + start)
        scale = float32(length / np.sqrt(squares + 1e-6))
        for i in range(start, start + heads.key_dim, STEP):
            store(token + i, load(token + i, STEP, 1, 0) * scale, 0)
    store(token + (VALUE + (heads.value_dim - STEP) // STRIP * STRIP), zeros(float32, STRIP, 1), 0)
    _convolve(inputs + VALUE, parameters + VALUE, heads.value_dim, token + VALUE)
    token[DECAY], token[BETA] = inputs[HISTORY * TOKEN + DECAY], inputs[HISTORY * TOKEN + BETA]


@inlined
def _delta_rule(token: Any, column: int, key_dim: int, before: Any, after: Any) -> None:
    """Update one strip of a matrix with a token, whose value is replaced by its output."""
    decay, recalled = token[DECAY], zeros(float32, STRIP, 1)
    for i in range(key_dim):
        recalled = fma(load(before + i * STRIP, STRIP, 1, 0), token[KEY + i], recalled)
    value = token + (VALUE + column)
    delta, out = (
        (load(value, STRIP, 1, 0) - recalled * decay) * token[BETA],
        zeros(float32, STRIP, 1),
    )
    for i in range(key_dim):
        line = fma(delta, token[KEY + i], load(before + i * STRIP, STRIP, 1, 0) * decay)
        out = fma(line, token[QUERY + i], out)
        store(after + i * STRIP, line, 0)
    store(value, out, 0)


@routine
def _advance(
    heads: DeltaHeads,
    parameters: Any,
    window: Any,
    count: int,
    tokens: Any,
    source: Any,
    target: Any,
) -> None:
    """Take a matrix through a window's tokens, from `source` to `target`, which may be the same."""
    for at in range(0, count * TOKEN, TOKEN):
        _prepare(heads, parameters, window + at, tokens + at)
    for column in range(0, heads.value_dim, STRIP):
        before, after = source + column * heads.key_dim, target + column * heads.key_dim
        for at in range(0, count * TOKEN, TOKEN):
            _delta_rule(tokens + at, column, heads.key_dim, before, after)
            before = after


@routine
def _write(call: Call, head: int, parameters: Any, row: int, output: Any) -> None:
    """Write a token's output, RMS-normed and gated."""
    num_key_heads, num_value_heads, key_dim, size = call[:4]
    column = 2 * num_key_heads * key_dim + (num_value_heads + head) * size
    gates = pointer(call.projected, float32) + (row * call.projected_stride + column)
    out = pointer(call.out, float32) + (row * call.out_stride + head * size)
    squares = zeros(float32, STEP, 1)
    for i in range(0, size, STEP):
        squares = fma(load(output + i, STEP, 1, 0), load(output + i, STEP, 1, 0), squares)
    inverse = float32(1 / np.sqrt(total(squares) / size + call.eps))
    for i in range(0, size, STEP):
        gate, gains = load(gates + i, STEP, 1, 0), load(parameters + (GAINS + i), STEP, 1, 0)
        store(
            out + i, load(output + i, STEP, 1, 0) * inverse * gains * times_sigmoid(gate, gate), 0
        )


@routine
def _run_head(call: Call, run: Any, head: int) -> None:
    heads = DeltaHeads(*call[:4])
    size = _compiled_matrix_size(heads)
    offset = (call.layer * heads.num_value_heads + head) * (size + WINDOW)
    source, target = pointer(run[SOURCE], float32) + offset, pointer(run[TARGET], float32) + offset
    stride = GATE_WEIGHTS + 2 * -(-call.width // BLOCK) * BLOCK
    parameters = pointer(call.parameters, float32) + head * stride
    window, tokens = scratch(WINDOW, float32), scratch(WINDOW, float32)
    unkept = scratch(MATRIX, float32)  # where the tentative tokens leave the matrix

    count, matrix = run[REPLAYED], source
    _copy(source + size, window, (HISTORY + count) * TOKEN)
    if count:
        _advance(heads, parameters, window, count, tokens, matrix, target)
        matrix = target
    row, end = run[ROW], run[ROW] + run[COUNT]
    certain_end = end - run[TENTATIVE]
    while row < end:
        _copy(window + count * TOKEN, window, HISTORY * TOKEN)
        is_certain = row < certain_end
        count = min(MOST_TENTATIVE, (certain_end if is_certain else end) - row)
        for number in range(count):
            _gather(call, head, parameters, row + number, window + (HISTORY + number) * TOKEN)
        _advance(heads, parameters, window, count, tokens, matrix, target if is_certain else unkept)
        for number in range(count):
            _write(call, head, parameters, row + number, tokens + (number * TOKEN + VALUE))
        row, matrix = row + count, target
    kept = window + (count - run[TENTATIVE]) * TOKEN
    _copy(kept, target + size, (HISTORY + run[TENTATIVE]) * TOKEN)


def _run_jobs(call: Call) -> None:
    """Claim jobs until none is left. A job is one run's rows in one value head."""
    while True:
        number, head = divmod(claim(pointer(call.counter, int64)), call.num_value_heads)
        if number >= call.num_runs:
            return
        _run_head(call, pointer(call.runs, int64) + number * (TARGET + 1), head)


class _DeltaNet:
    """The kernel, compiled on first use, so that only a model with such layers waits for it."""

    name = "delta-net"

    @cached_property
    def entry_points(self) -> tuple[Any]:
        return (callback(_run_jobs, SIGNATURE),)


DELTA_NET = _DeltaNet()

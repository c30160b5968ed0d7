"""w8a16 and int16 attention against float arithmetic. `test_int8_kernels` has the others."""

import numba
import numpy as np
import pytest
import torch
from torch.nn import functional

from vlscore.kernels import prologue as modes
from vlscore.kernels.attention.paged_kv import Heads
from vlscore.kernels.attention.spans import self_attention
from vlscore.kernels.matrix import Matrix, Norm, pad_columns
from vlscore.kernels.w8a16 import W8A16


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def packed(weights, format=W8A16):
    matrix = Matrix(*weights.shape, format)
    if format.is_rotated:
        matrix.equalize([weights])
    matrix.set_rows(0, weights)
    return matrix, matrix.rows(np.arange(len(weights)))


def error(ours, truth):
    return np.linalg.norm(ours - np.asarray(truth)) / np.linalg.norm(truth)


ODD_SHAPES = [(1, 1, 1), (3, 3420, 65), (25, 70, 4304), (700, 1100, 33)]
SEEDED_SHAPES = np.random.default_rng(0).integers(1, (40, 300, 200), (20, 3)).tolist()


@pytest.mark.parametrize(("count", "inputs", "outputs"), ODD_SHAPES + SEEDED_SHAPES)
def test_linear_at_any_shape(count, inputs, outputs):
    x, weights, bias = normal(1, count, inputs), normal(2, outputs, inputs), normal(3, outputs)
    matrix, rounded = packed(weights)
    matrix.set_bias(0, bias)
    assert error(rounded, weights) < 0.008
    assert error(matrix(x), x @ rounded.T + bias) < 1e-4


def test_an_outlier_channel_leaves_the_others_their_precision():
    x, weights = normal(1, 9, 512), normal(2, 64, 512)
    x[:, 7] *= 1000
    weights[:, 7] = 0  # so that the outlier cannot hide the others' error
    matrix, rounded = packed(weights)
    assert error(matrix(x), x @ rounded.T) < 0.005


def test_the_largest_products_do_not_overflow_and_zeros_stay_zero():
    matrix, rounded = packed(np.full((40, 256), -3, np.float32))
    x = np.repeat(np.float32([[1e20], [-1e-12], [0]]), 256, axis=1)
    assert np.allclose(matrix(x), x @ rounded.T, rtol=1e-5, atol=0)


def assert_batch_invariant(format):
    x, (matrix, _) = normal(1, 31, 200), packed(normal(2, 130, 200), format)
    whole, threads = matrix(x), numba.get_num_threads()
    for count in range(1, 14):
        assert np.array_equal(matrix(x[5 : 5 + count]), whole[5 : 5 + count])
    numba.set_num_threads(1)
    try:
        assert np.array_equal(matrix(x), whole)
    finally:
        numba.set_num_threads(threads)


def test_a_row_has_the_same_bits_in_any_batch_and_on_any_threads():
    assert_batch_invariant(W8A16)


@pytest.mark.parametrize("width", [64, 100])
def test_fused_norms_activations_and_residual(width):
    x, gains, shifts = normal(1, 7, width) * 4 + 2, normal(2, width), normal(3, width)
    x[0, :2] = 200, -200
    (matrix, rounded), up = packed(normal(4, 64, width)), normal(5, 7, width)
    t, g, s = map(torch.from_numpy, (x, gains, shifts))
    cases = {
        modes.RMS_NORM: (functional.rms_norm(t, [width], g, 1e-6), Norm.of(gains, None, 1e-6)),
        modes.LAYER_NORM: (
            functional.layer_norm(t, [width], g, s, 1e-6),
            Norm.of(gains, shifts, 1e-6),
        ),
        modes.GELU: (functional.gelu(t, approximate="tanh"),),
        modes.SWIGLU: (functional.silu(t) * torch.from_numpy(up),),
    }
    for mode, (expected, *norm) in cases.items():
        rows = (
            np.hstack([pad_columns(x), pad_columns(up)]) if mode == modes.SWIGLU else pad_columns(x)
        )
        residual = normal(6, 7, 64)
        truth = residual + expected.numpy() @ rounded.T
        assert error(matrix.apply(rows, mode, *norm, out=residual, add=True), truth) < 3e-4, mode


def float_attention(qkv, heads):
    split = torch.from_numpy(qkv).double().view(1, len(qkv), -1, heads.head_dim).transpose(1, 2)
    q, k, v = split.split([heads.num_heads, heads.num_kv_heads, heads.num_kv_heads], 1)
    out = functional.scaled_dot_product_attention(
        q, k, v, is_causal=heads.causal, scale=heads.scale, enable_gqa=True
    )
    return out.transpose(1, 2).reshape(len(qkv), -1).numpy()


def attend(qkv, heads, lengths=None):
    return self_attention(qkv, heads, lengths or [len(qkv)])[:, : heads.num_heads * heads.head_dim]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "size"), [(2, 2, 64), (4, 2, 128), (7, 1, 72), (3, 3, 6), (4, 1, 256)]
)
@pytest.mark.parametrize("length", [1, 63, 65, 421])
def test_attention_at_any_shape(causal, queries, keys, size, length):
    heads = Heads(queries, keys, size, causal, size**-0.5)
    qkv = normal(length, length, (queries + 2 * keys) * size)
    assert error(attend(qkv, heads), float_attention(qkv, heads)) < 1e-3


def test_attention_keeps_the_mass_behind_a_sink():
    heads, qkv = Heads(1, 1, 64, False, 1.0), normal(0, 2000, 192) * 0.01
    qkv[:, 0], qkv[0, 64] = 1, 11  # each other key weighs 1/60,000 of the first
    qkv[1:, 128:] += 1
    assert error(attend(qkv, heads), float_attention(qkv, heads)) < 0.05


def test_attention_does_not_overflow_on_equal_full_range_vectors():
    heads = Heads(1, 1, 128, False, 128**-0.5)
    assert np.allclose(attend(np.full((128, 384), 3, np.float32), heads), 3, rtol=1e-3)


def test_attention_has_the_same_bits_whatever_follows_or_runs_beside():
    heads, qkv = Heads(4, 2, 64, True, 0.125), normal(0, 300, 512)
    whole = attend(qkv, heads)
    for length in 1, 7, 64, 131:
        assert np.array_equal(attend(qkv[:length], heads), whole[:length])
    assert np.array_equal(attend(np.vstack([qkv[200:], qkv]), heads, [100, 300])[100:], whole)

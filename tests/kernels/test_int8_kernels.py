"""The rotated formats and int8 attention, for every kind of CPU, against float arithmetic."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from vlscore.kernels import prologue
from vlscore.kernels.attention.paged_kv import Heads
from vlscore.kernels.formats import ATTENTIONS, FORMATS
from vlscore.kernels.matrix import Matrix, Norm, pad_columns
from vlscore.kernels.rotation import ROTATION

from .test_kernels import (
    ODD_SHAPES,
    SEEDED_SHAPES,
    assert_batch_invariant,
    error,
    float_attention,
    normal,
    packed,
)

formats = pytest.mark.parametrize(
    "format", [f for f in FORMATS if f.is_rotated], ids=lambda f: f.name
)
attentions = pytest.mark.parametrize("attention", ATTENTIONS, ids=lambda each: each.name)


def hostile_rows(seed):
    """Groups that are extreme as they stand, and groups that the rotation makes extreme."""
    draw, lanes = np.random.default_rng(seed), np.arange(128)
    rows = [np.ones(128), lanes == draw.integers(128), normal(seed, 128), lanes < 2, lanes < 32]
    rows += [(-1.0) ** (lanes // period) for period in (1, 2, 4)]
    rows += [lanes % 4 < 2, (lanes % 4 < 2) & (lanes < 16), draw.choice([-1, 1], 128)]
    rows += [normal(seed + n, 128) * np.where(draw.random(128) < 0.02 * n, 1000, 1) for n in (1, 4)]
    plain = np.float32(rows)
    both = np.vstack([plain, plain @ ROTATION.T])
    return np.vstack([both, -both])


@formats
def test_linear_at_any_shape(format):
    for count, inputs, outputs in ODD_SHAPES[1:] + SEEDED_SHAPES:
        x, weights, bias = normal(1, count, inputs), normal(2, outputs, inputs), normal(3, outputs)
        matrix, rounded = packed(weights, format)
        matrix.set_bias(0, bias)
        assert error(rounded, weights) < (0.12 if "w4" in format.name else 0.009)
        assert error(matrix(x), x @ rounded.T + bias) < 0.013


@formats
@pytest.mark.parametrize("seed", range(8))
def test_no_input_overflows_or_saturates(format, seed):
    """Every row meets itself, which is the worst case. A wrapped sum is off by a whole product."""
    rows, sizes = hostile_rows(seed), np.float32([1e-12, 1, 1e20])
    (matrix := Matrix(*rows.shape, format)).set_rows(0, rows)
    rounded = matrix.rows(np.arange(len(rows))).astype(float)
    for x in (rows * size for size in sizes):
        bound = np.outer(np.linalg.norm(x.astype(float), axis=1), np.linalg.norm(rounded, axis=1))
        assert np.all(np.abs(matrix(x) - x @ rounded.T) <= 0.02 * bound)
    assert not matrix(0 * rows).any()


@formats
def test_small_weights_for_an_outlier_channel_keep_the_others_precise(format):
    x, weights = normal(1, 9, 512), normal(2, 64, 512)
    x[:, 7] *= 50
    weights[:, 7] /= 50
    matrix, rounded = packed(weights, format)
    assert error(matrix(x), x @ rounded.T) < 0.013


@formats
def test_a_row_is_batch_invariant_on_any_threads(format):
    assert_batch_invariant(format)


@formats
@pytest.mark.parametrize("width", [64, 100, 192])
def test_fused_norms_activations_and_residual(format, width):
    x, up, gains = normal(1, 7, width) * 4 + 2, normal(2, 7, width), normal(3, width)
    (matrix, rounded), t = packed(normal(4, 64, width), format), torch.from_numpy(x)
    cases = {
        prologue.RMS_NORM: functional.rms_norm(t, [width], eps=1e-6).numpy() * gains,
        prologue.LAYER_NORM: functional.layer_norm(t, [width], eps=1e-6).numpy() * gains,
        prologue.GELU: functional.gelu(t, approximate="tanh").numpy(),
        prologue.SWIGLU: functional.silu(t).numpy() * up,
    }
    for mode, expected in cases.items():
        rows, residual = np.hstack([pad_columns(x), pad_columns(up)]), normal(5, 7, 64)
        truth = residual + expected @ rounded.T
        result = matrix.apply(rows, mode, Norm.of(gains, None, 1e-6), residual, add=True)
        assert error(result, truth) < 0.013


def heads(count):
    return Heads(count, count, 64, False, 0.125)


@attentions
@pytest.mark.parametrize("length", [1, 63, 65, 421])
def test_attention_at_any_length_with_rope(attention, length):
    qkv, angles = normal(length, length, 9, 64), normal(1, length, 1, 32) * 3
    cos, sin, turned = np.cos(angles), np.sin(angles), qkv.copy()
    first, second = qkv[:, :6, :32], qkv[:, :6, 32:]
    turned[:, :6] = np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=2)
    ours = attention(qkv.reshape(length, -1), 3, np.hstack([cos[:, 0], sin[:, 0]]))
    assert error(ours, float_attention(turned.reshape(length, -1), heads(3))) < 0.025


@attentions
def test_attention_is_not_hurt_by_large_means(attention):
    qkv = normal(0, 300, 192)
    qkv[:, 64:] += 100 * normal(1, 128)
    truth = float_attention(qkv, heads(1))
    assert error(attention(qkv, 1) - truth.mean(0), truth - truth.mean(0)) < 0.03


@attentions
def test_attention_keeps_the_mass_behind_a_sink(attention):
    qkv = normal(0, 2000, 192) * 0.01
    qkv[:, 0], qkv[0, 64] = 8, 11  # each other key weighs 1/60,000 of the first
    qkv[1:, 128:] += 1
    assert error(attention(qkv, 1), float_attention(qkv, heads(1))) < 0.08


@attentions
@pytest.mark.parametrize("seed", range(4))
def test_attention_does_not_overflow(attention, seed):
    """With flat probabilities and values of one sign, a run's sum is as large as it can be."""
    values = (
        np.repeat(np.float32([1, -1]), 64)[:, None] * hostile_rows(seed)[seed::4][:8, :8].ravel()
    )
    pairs = np.where(np.arange(128) % 64 < 2, 1, 0)[:, None]
    for picked in np.arange(128)[:, None] < 64, pairs * (np.arange(128)[:, None] < 64):
        qkv = np.float32(
            np.hstack([np.ones((128, 64)), np.tile(5.0 * picked, 64), values * picked])
        )
        assert error(attention(qkv, 1), float_attention(qkv, heads(1))) < 0.02

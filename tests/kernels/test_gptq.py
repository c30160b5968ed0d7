"""GPTQ's kernels against NumPy, and the recording of a matrix's inputs."""

import numpy as np
import pytest
import torch

from vlscore.engine.loading.hessian import Hessian
from vlscore.kernels import gptq, prologue
from vlscore.kernels.matrix import Matrix, pad_columns
from vlscore.kernels.rotated import W4A8, W4A8_RUN64
from vlscore.kernels.rotation import ROTATION

from .test_int8_kernels import hostile_rows
from .test_kernels import error, normal, packed

formats = pytest.mark.parametrize("format", [W4A8, W4A8_RUN64], ids=lambda f: f.name)


def correlated(seed, count, width):
    """Rows that mostly lie in a few directions, as a trained layer's inputs do."""
    return normal(seed, count, 12) @ normal(99, 12, width) + normal(seed + 1, count, width) / 2


def factors_of(matrix, inputs):
    (hessian := Hessian(matrix)).add(inputs)
    return hessian.factorize()


def test_the_hessian_and_its_factors_match_numpys():
    x, hessian = normal(1, 701, 640), np.zeros((2, gptq.SPAN, gptq.SPAN), np.float32)
    gptq.add_to_hessian(x[:1], hessian)
    gptq.add_to_hessian(x[1:], hessian)
    rotated = pad_columns(x @ np.kron(np.eye(5), ROTATION), gptq.SPAN)
    expected = np.stack([span.T @ span for span in np.hsplit(rotated, 2)])
    assert error(np.tril(hessian), np.tril(expected)) < 1e-5
    identity = np.eye(gptq.SPAN, dtype=np.float32)
    gptq.factorize(factors := hessian + 1000 * identity)
    for span, whole in zip(factors, expected + 1000 * identity, strict=True):
        lower = np.tril(span, -1) + identity
        assert error(lower.T * np.diag(span) @ lower, whole) < 1e-5


@formats
@pytest.mark.parametrize(("inputs", "outputs"), [(100, 33), (512, 64), (1100, 70)])
def test_feedback_halves_the_error_on_new_inputs(format, inputs, outputs):
    weights, bias, x = normal(1, outputs, inputs), normal(2, outputs), correlated(3, 50, inputs)
    matrix, _ = packed(weights, format)
    matrix.set_bias(0, bias)
    plain = error(matrix(x) - bias, x @ weights.T)
    matrix.set_rows(0, weights, factors_of(matrix, correlated(5, 300, inputs)))
    assert error(matrix(x) - bias, x @ weights.T) < plain / 2


def test_a_rows_bits_do_not_depend_on_the_rows_packed_with_it():
    weights, whole, in_parts = normal(1, 70, 600), Matrix(70, 600, W4A8), Matrix(70, 600, W4A8)
    factors = factors_of(whole, correlated(2, 100, 600))
    whole.set_rows(0, weights, factors)
    for first, end in (38, 70), (0, 1), (1, 38):
        in_parts.set_rows(first, weights[first:end], factors)
    assert whole.data.tobytes() == in_parts.data.tobytes()


@pytest.mark.parametrize("size", [1e-8, 1, 1e8])
def test_extreme_weights_and_inputs_stay_close(size):
    weights = np.vstack([hostile_rows(0) * np.float32(size), np.zeros((1, 128), np.float32)])
    matrix = Matrix(*weights.shape, W4A8)
    for inputs in weights[:1], weights, correlated(1, 9, 128):
        matrix.set_rows(0, weights, factors_of(matrix, inputs))
        misses = np.linalg.norm(matrix.rows(np.arange(len(weights))) - weights, axis=1)
        assert np.all(misses <= 0.25 * np.linalg.norm(weights, axis=1))


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("count", [0, 3])
def test_a_matrix_with_no_usable_input_gets_no_factors(value, count):
    assert factors_of(Matrix(4, 128, W4A8), np.full((count, 128), value, np.float32)) is None


def test_a_recording_has_the_inputs_after_the_prologue_and_stays_in_its_room():
    matrix, gate, up = packed(normal(1, 8, 100), W4A8_RUN64)[0], *normal(2, 2, 7, 100)
    rows = np.hstack([pad_columns(gate), pad_columns(up)])
    unrecorded = matrix.apply(rows, prologue.SWIGLU)
    matrix.start_recording(10)
    for part in slice(2), slice(2, 7), slice(7):
        assert np.array_equal(matrix.apply(rows[part], prologue.SWIGLU), unrecorded[part])
    expected = torch.nn.functional.silu(torch.from_numpy(gate)).numpy() * up
    assert error(matrix.stop_recording(), expected) < 1e-4

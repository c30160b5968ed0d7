"""The Gated DeltaNet kernel, against transformers' module."""

import random

import numpy as np
import pytest
import torch
from transformers import Qwen3_5TextConfig
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5GatedDeltaNet

from vlscore.kernels import delta_net
from vlscore.kernels.delta_net import DELTA_NET, MOST_TENTATIVE, DeltaHeads, Parameters
from vlscore.kernels.matrix import pad_columns
from vlscore.kernels.simd import call_at
from vlscore.kernels.target import kernel

from ..support.checkpoints import plant_slow_decays
from .test_kernels import error, normal

WIDTH, EPS = 72, 1e-6


@kernel
def call_kernel(function, call):
    call_at(function, call)


class Layer:
    """Transformers' module, and the kernel on the same weights."""

    @torch.no_grad()
    def __init__(self, *shape):
        torch.manual_seed(0)
        self.heads = heads = DeltaHeads(*shape)
        config = Qwen3_5TextConfig(
            hidden_size=WIDTH,
            linear_num_key_heads=heads.num_key_heads,
            linear_num_value_heads=heads.num_value_heads,
            linear_key_head_dim=heads.key_dim,
            linear_value_head_dim=heads.value_dim,
        )
        self.module = net = Qwen3_5GatedDeltaNet(config, 0).requires_grad_(False)
        net.out_proj = torch.nn.Identity()
        net.norm.weight += 0.3 * torch.randn_like(net.norm.weight)
        plant_slow_decays(net)
        gates = torch.stack([net.in_proj_a.weight, net.in_proj_b.weight])
        tensors = net.conv1d.weight[:, 0], gates, net.A_log, net.dt_bias, net.norm.weight
        self.parameters = Parameters.of(heads, *(tensor.numpy() for tensor in tensors))

    def inputs(self, length):
        """Rows of the hidden state and of its projection, and transformers' output for them."""
        hidden, net = normal(1, length, WIDTH) * 3, self.module
        x = torch.nn.functional.rms_norm(torch.from_numpy(hidden), [WIDTH], eps=EPS)
        projected = torch.cat([net.in_proj_qkv(x), net.in_proj_z(x)], dim=1).numpy()
        return pad_columns(hidden), projected, net(x[None])[0].numpy()

    def new_state(self):
        return np.zeros(delta_net.state_bytes(self.heads), np.int8)

    def run(self, hidden, projected, state=None, tentative=0, replayed=0):
        source, target = self.new_state() if state is None else state, self.new_state()
        target[:] = -1  # NaN, wherever it is not written
        out = np.zeros((len(hidden), self.heads.num_value_heads * self.heads.value_dim), np.float32)
        run = np.array(
            [0, len(hidden), tentative, replayed, source.ctypes.data, target.ctypes.data]
        )
        counter = np.zeros(1, np.int64)
        call = delta_net.Call(
            *(*self.heads, hidden.ctypes.data, WIDTH, EPS, projected.ctypes.data),
            *(projected.shape[1], self.parameters.address, run.ctypes.data, 1, 0),
            *(out.ctypes.data, out.shape[1], 1, counter.ctypes.data),
        )
        call_kernel(DELTA_NET.entry_points[0].address, call)
        return out, target


@pytest.mark.parametrize("shape", [(2, 2, 128, 128), (2, 4, 16, 16), (1, 3, 64, 48)])
@pytest.mark.parametrize("length", [1, 3, 13, 400])
def test_the_output_equals_transformers(shape, length):
    layer = Layer(*shape)
    hidden, projected, expected = layer.inputs(length)
    assert error(layer.run(hidden, projected)[0], expected) < 1e-4


def test_the_planted_decays_remember_tokens_from_long_ago():
    """With fast ones, a state that was lost or stale would pass every test."""
    layer = Layer(2, 2, 128, 128)
    hidden, projected, expected = layer.inputs(400)
    forgetful = layer.run(hidden[300:], projected[300:])[0]
    assert error(forgetful[-20:], expected[-20:]) > 0.1


@pytest.mark.parametrize("seed", range(6))
def test_any_chunks_and_any_rejected_tokens_leave_the_same_bits(seed):
    layer, draw = Layer(1, 2, 32, 48), random.Random(seed)
    hidden, projected, _ = layer.inputs(200)
    whole, state, start, accepted = layer.run(hidden, projected)[0], None, 0, 0
    while start < 150:
        certain, tentative = draw.choice([1, 1, 2, 12, 30]), draw.randint(0, MOST_TENTATIVE)
        replayed, accepted = accepted, draw.randint(0, tentative)
        end = start + certain + accepted
        rows = [*range(start, end), *draw.sample(range(200), tentative - accepted)]
        out, state = layer.run(hidden[rows], projected[rows], state, tentative, replayed)
        assert np.array_equal(out[: end - start], whole[start:end])
        start = end

"""Torch modules that run on our kernels, to swap into transformers' models."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from ...kernels.attention.paged_kv import Heads
from ...kernels.attention.spans import self_attention, supported
from ...kernels.matrix import Matrix

ENCODER_ATTENTION = "vlscore"


class QuantizedLinear(nn.Module):
    def __init__(self, matrix: Matrix) -> None:
        super().__init__()
        self.matrix = matrix
        self.weight = torch.empty(0)  # transformers reads the activations' dtype from it

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        out = torch.from_numpy(self.matrix(x.reshape(-1, x.shape[-1]).numpy()))
        return out.contiguous().view(*x.shape[:-1], self.matrix.outputs)


class QuantizedEmbedding(QuantizedLinear):
    def __init__(self, matrix: Matrix, scale: float) -> None:
        super().__init__(matrix)
        self.scale = scale

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        rows = torch.from_numpy(self.matrix.rows(x.flatten().numpy()) * self.scale)
        return rows.view(*x.shape, -1)


class QuantizedExperts(nn.Module):
    def __init__(
        self, gate_up: list[Matrix], down: list[Matrix], activation: Callable[..., torch.Tensor]
    ) -> None:
        super().__init__()
        self.gate_up, self.down = [*map(QuantizedLinear, gate_up)], [*map(QuantizedLinear, down)]
        self.activation = activation

    def forward(self, x: torch.Tensor, chosen: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        out = torch.zeros_like(x)
        for expert in chosen.unique().tolist():
            rows, rank = torch.where(chosen == expert)
            gate, up = self.gate_up[expert](x[rows]).chunk(2, dim=-1)
            result = self.down[expert](self.activation(gate) * up)
            out.index_add_(0, rows, result * shares[rows, rank, None])
        return out


class PatchLinear(nn.Module):
    """A Conv3d whose kernel covers its whole input is a linear layer, and far faster as one."""

    def __init__(self, convolution: nn.Conv3d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        weight: torch.Tensor = self.weight
        if all(torch.equal(frame, patches[:, :, 0]) for frame in patches.unbind(2)[1:]):
            patches, weight = patches[:, :, 0], weight.sum(2)  # a picture repeats its one frame
        return nn.functional.linear(patches.flatten(1), weight.flatten(1), self.bias)


def _encoder_attention(
    module: nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    batch, count, length, size = query.shape
    heads = Heads(count, key.shape[1], size, False, float(scaling))
    if attention_mask is not None or not supported(heads):
        options |= {"scaling": scaling, "is_causal": False}
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)[0], None
    qkv = torch.cat([part.transpose(1, 2) for part in (query, key, value)], dim=2)
    out = self_attention(
        qkv.reshape(batch * length, -1).contiguous().numpy(), heads, [length] * batch
    )
    return torch.from_numpy(out)[:, : count * size].view(batch, length, count, size), None


AttentionInterface.register(ENCODER_ATTENTION, _encoder_attention)

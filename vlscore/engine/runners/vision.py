"""The vision encoder: its fused block, and a run of it that can be suspended and resumed."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from greenlet import getcurrent, greenlet
from PIL import Image

from plugins.base import BlockNames, Layout

from ...kernels.attention.encoder import HEAD
from ...kernels.attention.paged_kv import Heads
from ...kernels.attention.spans import self_attention, supported
from ...kernels.matrix import Floats, pad_columns, padded
from ...kernels.prologue import GELU, LAYER_NORM
from ..jobs import Visual
from ..loading.recipes import Recipe
from ..loading.weights import Weights

_MLP_ROWS = 384  # so that the wide activations stay in the cache


class EncoderSpec(NamedTuple):
    parameters: int
    width: int
    depth: int

    @classmethod
    def of(cls, blocks: Any) -> Self:
        width = min(p.shape[-1] for p in blocks[0].parameters() if p.ndim == 2)
        return cls(sum(parameter.numel() for parameter in blocks.parameters()), width, len(blocks))


class _Coroutine(greenlet):
    """The encoder on a stack of its own, so that transformers' loop can be suspended."""


def yield_point(*_: Any) -> None:
    """Where an `Encoding` may be suspended. It also serves as a module's forward pre-hook."""
    if isinstance(current := getcurrent(), _Coroutine) and current.parent:
        current.parent.switch(None)


class Encoding:
    """One picture's or clip's way through the vision encoder."""

    def __init__(
        self,
        encode: Callable[[list[Image.Image], Layout], Floats],
        frames: list[Image.Image],
        visual: Visual,
    ) -> None:
        self.visual, self.seconds = visual, 0.0
        self._coroutine = _Coroutine(lambda: encode(frames, visual.layout))

    def resume(self, seconds: float) -> Floats | None:
        """Run for about so long, and give the features if it has ended."""
        until = time.monotonic() + seconds
        features: Floats | None = self._coroutine.switch()
        while features is None and time.monotonic() < until:
            features = self._coroutine.switch()
        return features

    def cancel(self) -> None:
        self._coroutine.throw()


def heads_of(block: Any, names: BlockNames) -> Heads:
    attention = block.get_submodule(names.attention)
    count, size = attention.num_heads, attention.head_dim
    return Heads(count, count, size, False, size**-0.5)


def can_fuse(block: Any, names: BlockNames, activation: str) -> bool:
    return activation in ("gelu_pytorch_tanh", "gelu_new") and supported(heads_of(block, names))


class _Workspace(NamedTuple):
    """Large activations. Each block hands them on with its output, as fresh memory is slow."""

    qkv: Floats
    mixed: Floats
    wide: Floats


class FusedBlock:
    """Stands in for a block's `forward`, with its norms, GELU and residuals fused into matmuls."""

    def __init__(
        self,
        block: Any,
        path: str,
        names: BlockNames,
        weights: Weights,
        recipe: Recipe,
        in_place: bool,
    ) -> None:
        self.in_place = in_place
        self.heads, format = heads_of(block, names), recipe.encoder
        self.int8_attention = recipe.encoder_attention if self.heads.head_dim == HEAD else None
        self.attention_norm, self.mlp_norm = (
            weights.norm(f"{path}.{name}", block.get_submodule(name).eps)
            for name in (names.attention_norm, names.mlp_norm)
        )
        self.qkv = weights.matrix(format, *(f"{path}.{name}" for name in names.qkv))
        self.output, self.up, self.down = (
            weights.matrix(format, f"{path}.{name}")
            for name in (names.output, names.up, names.down)
        )

    def __call__(
        self, hidden_states: torch.Tensor, *_: Any, position_embeddings: Any = None, **__: Any
    ) -> Any:
        length, width = hidden_states.shape[-2:]
        own = hidden_states if self.in_place else hidden_states.clone()
        hidden = pad_columns(own.reshape(-1, width).numpy())
        cos_sin = None if position_embeddings is None else pack_cos_sin(*position_embeddings)
        room = getattr(hidden_states, "workspace", None) or self._workspace(length)
        for start in range(0, len(hidden), length):
            rows = hidden[start : start + length]
            self.qkv.apply(rows, LAYER_NORM, self.attention_norm, room.qkv)
            self.output.apply(self._attention(room, cos_sin), out=rows, add=True)
        for start in range(0, len(hidden), _MLP_ROWS):
            yield_point()
            rows = hidden[start : start + _MLP_ROWS]
            wide = self.up.apply(rows, LAYER_NORM, self.mlp_norm, room.wide[: len(rows)])
            self.down.apply(wide, GELU, out=rows, add=True)
        result: Any = torch.from_numpy(hidden)[:, :width].contiguous().view(hidden_states.shape)
        result.workspace = room
        return result

    def _workspace(self, length: int) -> _Workspace:
        shapes = (
            (length, self.qkv.outputs),
            (length, self.output.inputs),
            (_MLP_ROWS, self.up.outputs),
        )
        return _Workspace(*(np.empty((rows, padded(width)), np.float32) for rows, width in shapes))

    def _attention(self, room: _Workspace, cos_sin: Floats | None) -> Floats:
        if self.int8_attention:
            count = self.heads.num_heads
            return self.int8_attention(room.qkv, count, cos_sin, yield_point, room.mixed)
        return self_attention(room.qkv, self.heads, [len(room.qkv)], cos_sin, yield_point)


def pack_cos_sin(cos: torch.Tensor, sin: torch.Tensor) -> np.ndarray:
    """Transformers repeats each angle for a head's second half. The kernels take each once."""
    half = cos.shape[-1] // 2
    return torch.cat([cos[..., :half], sin[..., :half]], dim=-1).reshape(-1, 2 * half).numpy()

"""The Llama-style decoder on our kernels: one compiled call for a whole batch, batch-invariant."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from plugins.prompt import Prompt

from ...kernels import decoder as kernel
from ...kernels.matrix import NO_NORM, Floats, Matrix, Norm, pad_columns, padded
from ...kernels.paged_kv import PAGE, Heads, head_bytes
from ...kernels.spans import Span, split, supported, table
from ...kernels.target import ROWS
from ..kv_cache.pool import PagedKVCache, PagePool
from ..loading.weights import Weights
from .decoder import ForwardInput, position_ids
from .vision import pack_cos_sin


def _heads(decoder: Any) -> Heads:
    config, size = decoder.config, decoder.layers[0].self_attn.head_dim
    keys, eps = config.num_key_value_heads, float(config.rms_norm_eps)
    return Heads(config.num_attention_heads, keys, size, True, size**-0.5, eps)


def can_fuse(decoder: Any) -> bool:
    config = decoder.config
    return (
        config.hidden_act == "silu"
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
        and decoder.rotary_emb.rope_type not in ("dynamic", "longrope")  # these follow the length
        and supported(_heads(decoder))
    )


def _layer(weights: Weights, path: str, eps: float) -> tuple[Matrix | Norm, ...]:
    """In the order of the kernel's columns."""
    attention, mlp = f"{path}.self_attn", f"{path}.mlp"
    normed = f"{attention}.q_norm.weight" in weights.shapes
    return (
        weights.norm(f"{path}.input_layernorm", eps),
        weights.matrix(*(f"{attention}.{part}_proj" for part in "qkv")),
        *(weights.norm(f"{attention}.{part}_norm", eps) if normed else NO_NORM for part in "qk"),
        weights.matrix(f"{attention}.o_proj"),
        weights.norm(f"{path}.post_attention_layernorm", eps),
        weights.matrix(f"{mlp}.gate_proj", f"{mlp}.up_proj", whole_groups=True),
        weights.matrix(f"{mlp}.down_proj"),
    )


class FusedDecoder:
    batches = True

    def __init__(
        self, decoder: Any, path: str, weights: Weights, embedding: Matrix, head: Matrix
    ) -> None:
        config, heads = decoder.config, _heads(decoder)
        self._rotary, self._embedding, self._head = decoder.rotary_emb, embedding, head
        # The kernel holds only addresses, so these must live as long as it does.
        self._layers = [
            _layer(weights, f"{path}.layers.{n}", heads.eps) for n in range(len(decoder.layers))
        ]
        self._norm = weights.norm(f"{path}.norm", heads.eps)
        self._weights = kernel.DecoderWeights(
            np.array([[part.address for part in layer] for layer in self._layers], np.int64),
            self._norm.address,
            head.address,
            config.hidden_size,
            config.intermediate_size,
            heads,
        )
        self.pool = PagePool(len(self._layers) * heads.num_kv_heads * head_bytes(heads.head_dim))
        self.token_bytes = self.pool.page_bytes // PAGE

    def new_kv_cache(self) -> PagedKVCache:
        return PagedKVCache(self.pool)

    def chunk_end(self, prompt: Prompt, start: int, token_budget: int) -> int:
        """Equal chunks of whole tiles: a short last one would read every weight for little."""
        left = len(prompt.ids) - start
        chunks = -(-left // token_budget)
        return start + min(left, padded(-(-left // chunks), ROWS))

    def prefix_end(self, prompt: Prompt) -> int:
        return len(prompt.ids)

    def forward(self, inputs: Sequence[ForwardInput]) -> list[Floats]:
        batch = self._plan(inputs)
        logits = np.empty((len(batch.logit_rows), padded(self._head.outputs)), np.float32)
        kernel.forward(self._weights, batch, logits, numba.get_num_threads())
        for run in inputs:
            run.kv_cache.length += len(run.ids)
        ends = np.cumsum([run.num_logits for run in inputs])
        return np.split(logits[:, : self._head.outputs], ends[:-1])

    def _plan(self, inputs: Sequence[ForwardInput]) -> kernel.ForwardBatch:
        heads = self._weights.heads
        hidden = pad_columns(self._embedding.rows(np.concatenate([run.ids for run in inputs])))
        levels = max(1 if run.features is None else len(run.features) for run in inputs)
        deepstack = np.zeros((levels - 1, *hidden.shape), np.float32)
        spans: list[Span] = []
        logit_spans: list[Span] = []
        logit_rows: list[int] = []
        pages: list[int] = []
        row = 0
        for kv_cache, ids, _, num_logits, visual, features in inputs:
            end, length = row + len(ids), kv_cache.length + len(ids)
            kv_cache.reserve(len(ids))
            if visual is not None and features is not None:
                rows, width = row + np.flatnonzero(visual), features.shape[-1]
                hidden[rows, :width], deepstack[:, rows, :width] = features[0], features[1:]
            spans += split(heads, row, len(ids), kv_cache.length, len(pages), row)
            logit_spans += split(
                heads,
                end - num_logits,
                num_logits,
                length - num_logits,
                len(pages),
                len(logit_rows),
            )
            logit_rows += range(end - num_logits, end)
            pages += [page.data.ctypes.data for page in kv_cache.pages]
            row = end
        cos_sin = self._cos_sin(np.concatenate([run.positions for run in inputs], axis=1))
        addresses, read = np.array(pages, np.int64), np.array(logit_rows, np.int64)
        return kernel.ForwardBatch(
            hidden, cos_sin, deepstack, addresses, table(spans), read, table(logit_spans)
        )

    def _cos_sin(self, positions: NDArray[np.int64]) -> Floats:
        """From the model's own rotary module, so that every kind of M-RoPE is exact."""
        return pack_cos_sin(*self._rotary(torch.empty(0), position_ids(positions)))

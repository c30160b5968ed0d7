"""The Llama-style decoder on our kernels: one compiled call for a whole batch, batch-invariant."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from plugins.decoder_spec import DecoderSpec
from plugins.prompt import Prompt

from ...kernels import decoder as kernel
from ...kernels.attention.paged_kv import PAGE, Heads, head_bytes
from ...kernels.attention.spans import Span, split, supported, table
from ...kernels.matrix import NO_NORM, Floats, Matrix, Norm, pad_columns, padded
from ...kernels.target import ROWS
from ..kv_cache.pool import PagedKVCache, PagePool
from ..loading.recipes import Recipe
from ..loading.weights import Weights
from .decoder import ForwardInput, position_ids
from .vision import pack_cos_sin


def _heads(spec: DecoderSpec) -> Heads:
    _, _, num_heads, num_kv_heads, head_dim = spec.layers[0]
    return Heads(num_heads, num_kv_heads, head_dim, True, head_dim**-0.5, spec.norm_eps)


def can_fuse(spec: DecoderSpec) -> bool:
    alike = len(set(spec.layers)) == 1 and spec.layers[0].kind == "full_attention"
    return spec.llama_style and alike and supported(_heads(spec))


def _layer(spec: DecoderSpec, number: int, weights: Weights, recipe: Recipe) -> list[Matrix | Norm]:
    """One layer's weights, in the order of the kernel's columns."""
    names, path = spec.names, f"{spec.layers_path}.{number}"

    def norm(name: str) -> Norm:
        exists = f"{path}.{name}.weight" in weights.shapes
        return weights.norm(f"{path}.{name}", spec.norm_eps) if exists else NO_NORM

    def matrix(*parts: str, whole_blocks: bool = False) -> Matrix:
        modules = (f"{path}.{part}" for part in parts)
        format = recipe.decoder_format(names.query in parts, number, len(spec.layers))
        return weights.matrix(format, *modules, whole_blocks=whole_blocks)

    return [
        norm(names.attention_norm),
        matrix(names.query, names.key, names.value),
        norm(names.query_norm),
        norm(names.key_norm),
        matrix(names.output),
        norm(names.mlp_norm),
        matrix(names.gate, names.up, whole_blocks=True),
        matrix(names.down),
    ]


class FusedDecoder:
    batches = True

    def __init__(
        self,
        spec: DecoderSpec,
        rotary: Any,
        weights: Weights,
        recipe: Recipe,
        embedding: Matrix,
        head: Matrix,
    ) -> None:
        self._spec, self._rotary, self._embedding, self._head = spec, rotary, embedding, head
        # The kernel holds only addresses, so these must live as long as it does.
        self._layers = [_layer(spec, n, weights, recipe) for n in range(len(spec.layers))]
        self._norm = weights.norm(f"{spec.path}.{spec.names.final_norm}", spec.norm_eps)
        self.pool = PagePool(sum(x.num_kv_heads * head_bytes(x.head_dim) for x in spec.layers))
        self.token_bytes = self.pool.page_bytes // PAGE

    @cached_property
    def _weights(self) -> kernel.DecoderWeights:
        """The kernel's weights, made at the first pass, once the formats are compiled."""
        return kernel.DecoderWeights(
            np.array([[part.address for part in layer] for layer in self._layers], np.int64),
            self._norm.address,
            self._head.address,
            self._spec.width,
            self._spec.mlp_width,
            _heads(self._spec),
        )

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
        """RoPE's angles from the model's own module, so that every kind of M-RoPE is exact."""
        return pack_cos_sin(*self._rotary(torch.empty(0), position_ids(positions)))

"""A dense decoder on our kernels: one compiled call for a whole batch, batch-invariant."""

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
from ...kernels.attention.paged_kv import PAGE, head_bytes
from ...kernels.attention.spans import Span, split, table
from ...kernels.delta_net import DELTA_NET, MOST_TENTATIVE, state_bytes
from ...kernels.matrix import Floats, Matrix, pad_columns, padded
from ...kernels.target import ROWS
from ..kv_cache.pool import PagedKVCache, Pool, pages_for
from ..loading.recipes import Recipe
from ..loading.weights import Weights
from .decoder import ForwardInput, position_ids
from .fused_layers import delta_heads_of, heads_of, read_layer, read_norm
from .vision import pack_cos_sin


class FusedDecoder:
    shares_passes = is_batch_invariant = verifies_drafts = True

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
        self._layers = [read_layer(spec, n, weights, recipe) for n in range(len(spec.layers))]
        self._norm = read_norm(spec, weights, f"{spec.path}.{spec.names.final_norm}")
        page_bytes = sum(x.num_kv_heads * head_bytes(x.head_dim) for x in spec.layers)
        self.token_bytes = page_bytes // PAGE
        self.state_bytes = sum(state_bytes(delta_heads_of(spec)) for x in spec.layers if x.delta)
        self.forks_anywhere = not self.state_bytes
        self.pool = Pool(page_bytes, self.state_bytes)

    @cached_property
    def _weights(self) -> kernel.DecoderWeights:
        """The kernel's weights, made at the first pass, once the formats are compiled."""
        return kernel.DecoderWeights(
            np.array([[part.address for part in layer] for layer in self._layers], np.int64),
            self._norm.address,
            self._head.address,
            self._spec.width,
            self._spec.mlp_width,
            heads_of(self._spec),
            delta_heads_of(self._spec),
            DELTA_NET.entry_points[0].address if self.state_bytes else 0,
        )

    @property
    def matrices(self) -> list[Matrix]:
        """Those that every decode step reads."""
        parts = [part for layer in self._layers for part in layer]
        return [*(part for part in parts if isinstance(part, Matrix)), self._head]

    def new_kv_cache(self) -> PagedKVCache:
        return PagedKVCache(self.pool)

    def limit_memory(self, size: int) -> None:
        self.pool.capacity = size

    def fork_bytes(self, length: int, tokens: int) -> int:
        return (pages_for(tokens) + 1) * self.pool.page_bytes + self.state_bytes

    def chunk_end(self, prompt: Prompt, start: int, stop: int, token_budget: int) -> int:
        """Equal chunks of whole tiles: a short last one would read every weight for little."""
        left = stop - start
        chunks = -(-left // token_budget)
        return start + min(left, padded(-(-left // chunks), ROWS))

    def snapshots(self, prompt: Prompt, branch: int) -> list[int]:
        """A recurrent state is also kept after the pictures, and where other prompts branch off."""
        end = len(prompt.ids)
        if self.forks_anywhere:
            return [end]
        pictures_end = int(prompt.slots[-1][-1]) + 1 if prompt.slots else 0
        lengths = {prompt.public_length, pictures_end, end}
        # A state is large, and the last one can go back over its tentative tokens.
        if branch < end - MOST_TENTATIVE and not any(0 <= branch - n < PAGE for n in {0, *lengths}):
            lengths.add(branch)
        return sorted(lengths - {0})

    def forward(self, inputs: Sequence[ForwardInput]) -> list[Floats]:
        batch = self._plan(inputs)
        logits = np.empty((len(batch.logit_rows), padded(self._head.outputs)), np.float32)
        kernel.forward(self._weights, batch, logits, numba.get_num_threads())
        for run in inputs:
            run.kv_cache.extend(len(run.ids), min(run.num_tentative, MOST_TENTATIVE))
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
        runs: list[Span] = []
        pages: list[int] = []
        row = 0
        for kv_cache, ids, _, num_logits, visual, features, num_tentative in inputs:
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
            pages += [page.address for page in kv_cache.pages]
            if self.state_bytes:
                counts = min(num_tentative, MOST_TENTATIVE), kv_cache.length - kv_cache.settled
                states = kv_cache.state.address, kv_cache.next_state.address
                runs.append((row, len(ids), *counts, *states))
            row = end
        cos_sin = self._cos_sin(np.concatenate([run.positions for run in inputs], axis=1))
        addresses, read = np.array(pages, np.int64), np.array(logit_rows, np.int64)
        return kernel.ForwardBatch(
            hidden,
            cos_sin,
            deepstack,
            addresses,
            table(spans),
            read,
            table(logit_spans),
            table(runs),
        )

    def _cos_sin(self, positions: NDArray[np.int64]) -> Floats:
        """RoPE's angles from the model's own module, so that every kind of M-RoPE is exact."""
        return pack_cos_sin(*self._rotary(torch.empty(0), position_ids(positions)))

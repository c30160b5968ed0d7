"""Transformers' own decoder, for `float32` and for the families that are not fused.

Torch's kernels are not batch-invariant. So sequences run one at a time, and a prefill's chunks
depend on the prompt alone: an answer then does not depend on what else runs.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from transformers import DynamicCache

from plugins.base import Chunk, Plugin
from plugins.decoder_spec import DecoderSpec
from plugins.prompt import Prompt

from ...kernels.matrix import Floats
from ..kv_cache.base import Blocks
from .decoder import ForwardInput, position_ids

_CHUNK = 128


def _tensor_bytes(value: Any) -> int:
    if isinstance(value, torch.Tensor):
        return value.nbytes
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return sum(map(_tensor_bytes, items))


@dataclass(eq=False)
class StockKVCache:
    """Transformers' cache. It forks only whole, as a recurrent state cannot be truncated."""

    cache: Any
    length: int = 0
    is_shared: bool = False

    def blocks(self) -> Blocks:
        return {id(self.cache): _tensor_bytes([vars(layer) for layer in self.cache.layers])}

    def usable(self, length: int) -> int:
        return self.length if self.length <= length else 0

    def fork(self, length: int) -> Self:
        self.truncate(length)
        self.is_shared = True
        return replace(self)

    def truncate(self, length: int) -> None:
        if length != self.length:
            raise ValueError("this KV cache cannot be truncated")

    def writable(self) -> Any:
        if self.is_shared:
            self.cache, self.is_shared = copy.deepcopy(self.cache), False
        return self.cache

    def release(self) -> None:
        self.cache = None


class StockDecoder:
    shares_passes = is_batch_invariant = verifies_drafts = forks_anywhere = False

    def __init__(self, model: Any, plugin: Plugin, spec: DecoderSpec) -> None:
        self._model, self._plugin = model, plugin
        self._config, self._head = (
            model.config.get_text_config(),
            model.get_submodule(spec.names.head),
        )
        self.token_bytes = 2 * 4 * sum(layer.num_kv_heads * layer.head_dim for layer in spec.layers)
        self.state_bytes = 4 * spec.state_size

    def new_kv_cache(self) -> StockKVCache:
        return StockKVCache(DynamicCache(config=self._config))

    def limit_memory(self, size: int) -> None:
        """Transformers allocates as it likes, so admission alone bounds this decoder."""

    def fork_bytes(self, length: int, tokens: int) -> int:
        return (length + tokens) * self.token_bytes + self.state_bytes

    def chunk_end(self, prompt: Prompt, start: int, stop: int, token_budget: int) -> int:
        ends = [int(slot[-1]) + 1 for slot in prompt.slots if slot[-1] >= start]
        end = min(start + _CHUNK, stop, *ends)
        if self._plugin.reads_pictures_whole and ends and prompt.slots[-len(ends)][0] < end:
            return ends[0]
        return end

    def snapshots(self, prompt: Prompt, branch: int) -> list[int]:
        if prompt.slots:
            return [int(prompt.slots[-1][-1]) + 1]
        return [(len(prompt.ids) - 1) // _CHUNK * _CHUNK]

    def forward(self, inputs: Sequence[ForwardInput]) -> list[Floats]:
        return [self._forward(run) for run in inputs]

    def _forward(self, run: ForwardInput) -> Floats:
        visual = np.zeros(len(run.ids), bool) if run.visual is None else run.visual
        chunk = Chunk(
            torch.from_numpy(run.ids)[None],
            position_ids(run.positions),
            torch.from_numpy(visual)[None],
            None if run.features is None else torch.from_numpy(run.features),
        )
        hidden = self._plugin.run_decoder(self._model, chunk, run.kv_cache.writable())[0]
        run.kv_cache.length += len(run.ids)
        logits = self._head(hidden[len(hidden) - run.num_logits :])
        return self._plugin.finish_logits(logits).numpy()

"""What the engine needs from a decoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from plugins.base import Ids
from plugins.prompt import Prompt

from ...kernels.matrix import Floats
from ..kv_cache.base import KVCache


class ForwardInput(NamedTuple):
    """The next tokens of one sequence."""

    kv_cache: Any
    ids: Ids
    positions: Ids
    num_logits: int  # how many of the last tokens' logits are wanted
    visual: NDArray[np.bool_] | None = None  # which tokens take a row of `features`
    features: Floats | None = None  # [level, visual token, width]


class Decoder(Protocol):
    # Whether inputs share one batch-invariant pass, which changes no KV cache if it fails.
    batches: bool  # such a decoder can also truncate, and so verify drafts
    token_bytes: int  # of KV cache

    def new_kv_cache(self) -> KVCache: ...

    def forward(self, inputs: Sequence[ForwardInput]) -> list[Floats]:
        """Extend each input's KV cache, and give its logits as [token, vocabulary]."""

    def chunk_end(self, prompt: Prompt, start: int, token_budget: int) -> int:
        """Where the prefill chunk that begins at `start` ends."""

    def prefix_end(self, prompt: Prompt) -> int:
        """The chunk's end at which the KV cache goes to the prefix cache."""


def position_ids(positions: Ids) -> torch.Tensor:
    """As transformers takes them: [batch, token], or [axis, batch, token] for several axes."""
    tensor = torch.from_numpy(np.ascontiguousarray(positions))
    return tensor if len(positions) == 1 else tensor[:, None]

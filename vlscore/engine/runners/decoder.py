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
    num_tentative: int = 0  # how many of the last tokens may be truncated; never the first


class Decoder(Protocol):
    shares_passes: bool  # several inputs run as one pass, which changes no KV cache if it fails
    is_batch_invariant: bool  # no logit depends on the batch, or on where a chunk ends
    verifies_drafts: bool  # its KV cache can drop tentative tokens
    forks_anywhere: bool  # or else a KV cache forks only at a snapshot
    token_bytes: int  # of KV cache
    state_bytes: int  # of a sequence's recurrent state, whatever its length

    def new_kv_cache(self) -> KVCache: ...

    def forward(self, inputs: Sequence[ForwardInput]) -> list[Floats]:
        """Extend each input's KV cache, and give its logits as [token, vocabulary]."""

    def limit_memory(self, size: int) -> None:
        """Refuse a pass that would take all KV caches past so many bytes, if they are counted."""

    def fork_bytes(self, length: int, tokens: int) -> int:
        """The most that a fork of `length` tokens holds of its own, once it has `tokens` more."""

    def chunk_end(self, prompt: Prompt, start: int, stop: int, token_budget: int) -> int:
        """Where the prefill chunk that begins at `start` ends, which is not after `stop`."""

    def snapshots(self, prompt: Prompt, branch: int) -> list[int]:
        """The rising lengths at which the KV cache goes to the prefix cache.

        Other prompts are known to share the first `branch` tokens.
        """


def position_ids(positions: Ids) -> torch.Tensor:
    """As transformers takes them: [batch, token], or [axis, batch, token] for several axes."""
    tensor = torch.from_numpy(np.ascontiguousarray(positions))
    return tensor if len(positions) == 1 else tensor[:, None]
